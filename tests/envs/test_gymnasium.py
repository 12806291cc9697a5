import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from support import assert_same_state

import dopatorch
import dopatorch.gym
from dopatorch.agents import QLearning, Reinforce, Sarsa
from dopatorch.analysis import exact
from dopatorch.core import Box, Discrete
from dopatorch.envs import Cliff
from dopatorch.envs.arrays import ArrayMDP
from dopatorch.envs.gym import Gymnasium
from dopatorch.errors import SettingError
from dopatorch.experiments.assemble import instantiate
from dopatorch.nn import EpsilonGreedy, Gaussian, Linear, Raw

NEEDED = {"mdp": {"transitions": [[[0.5, 0.5]], [[1, 0]]], "rewards": [[1], [0]]}}


@pytest.mark.filterwarnings("ignore:.*Box (action|observation) space")
@pytest.mark.parametrize("task", dopatorch.gym.TASKS)
def test_our_tasks_pass_gymnasiums_check(task):
    check_env(gymnasium.make(f"dopatorch/{task}-v0", **NEEDED.get(task, {})).unwrapped)


def test_a_task_exported_and_imported_again_teaches_the_same():
    there_and_back = Gymnasium("dopatorch.gym:dopatorch/cliff-v0")
    ours, theirs = (
        dopatorch.train(Sarsa(), env, seeds=2, episodes=2, max_steps=60) for env in (Cliff(), there_and_back)
    )
    assert ours.episodes.equals(theirs.episodes)
    assert np.allclose(*(each.learner(1).agent.value.weight for each in (ours, theirs)))


def test_an_exported_task_masks_truncates_and_follows_its_clock():
    env = gymnasium.make("dopatorch/maze-v0", text=["S.G"], bumps="illegal", change_at=1, new_goal=[0, 1])
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [0, 1, 0, 0]
    assert [env.step(1)[2:4] for _ in range(2)] == [(False, False), (True, False)]
    env.reset()
    assert env.step(1)[2]
    env = gymnasium.make("dopatorch/arena-v0")
    env.reset(seed=0)
    assert [env.step(6)[3] for _ in range(300)] == [False] * 299 + [True]
    with pytest.raises(gymnasium.error.InvalidAction):
        env.step(-1)


def test_a_learner_among_others_equals_that_learner_alone():
    """Their episodes end at different times, so the engine narrows the population."""
    env = Gymnasium("FrozenLake-v1")
    many, alone = (dopatorch.train(Sarsa(), env, episodes=12, **who) for who in ({"seeds": 4}, {"seed": 2}))
    assert many.table("steps")[2].tolist() == alone.table("steps")[0].tolist()
    assert len(np.unique(many.table("steps"), axis=0)) == 4


@pytest.mark.parametrize(
    ("agent", "name"),
    [(Sarsa(), "FrozenLake-v1"), (Reinforce(Raw(), Gaussian(), alpha=1e-5), "Pendulum-v1")],
    ids=["table", "continuous"],
)
def test_a_fused_agent_learns_what_an_eager_one_does(agent, name):
    settings = {"seeds": 3, "episodes": 6, "max_steps": 9, "dtype": "float64", "record": {"seeds": 2}}
    fused, eager = (dopatorch.train(agent, Gymnasium(name), engine=x, **settings) for x in ("fused", "eager"))
    pd.testing.assert_frame_equal(fused.episodes, eager.episodes)
    pd.testing.assert_frame_equal(fused.trace, eager.trace)
    assert_same_state(*(each.run.cohorts[0].agent for each in (fused, eager)))
    assert len(dopatorch.evaluate(fused.learner(2), episodes=2)) == 2


def test_a_step_of_ones_own_is_never_bypassed():
    class Doubled(Gymnasium):
        def step(self, action):
            outcome = super().step(action)
            return outcome._replace(reward=2 * outcome.reward)

    assert dopatorch.train(Sarsa(), Doubled("MountainCar-v0"), episodes=1, max_steps=5).table("return") == -10


def test_a_time_limit_truncates_and_the_run_may_lengthen_it():
    env = Gymnasium("MountainCar-v0")
    for limit, steps in ((None, 200), (210, 210)):
        episodes = dopatorch.train(Sarsa(), env, episodes=1, max_steps=limit).episodes
        assert (episodes.steps[0], episodes.terminated[0]) == (steps, False)


class Echo(gymnasium.Env):
    """Shows the action that it was given."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action, 0, False, False, {}


@pytest.mark.parametrize(
    ("space", "ours", "action", "seen"),
    [
        (gymnasium.spaces.Discrete(3, start=-1), Discrete(3), 2, 2),
        (gymnasium.spaces.MultiDiscrete([2, 3], start=[1, 5]), Discrete(6), 4, 4),
        (gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(4)] * 2), Discrete(16), 7, 7),
        (gymnasium.spaces.Box(0, 1, (2, 1)), Box((0, 0), (1, 1)), [0.5, 7.0], [0.5, 1.0]),
    ],
)
def test_spaces_are_translated_both_ways(space, ours, action, seen):
    env = Gymnasium(Echo, {"space": space})
    assert env.observations == env.actions == ours
    env.reset()
    assert env.step(torch.tensor([action])).observation.state[0].tolist() == seen


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["CartPol-v1"], "Did you mean: `CartPole`"),
        (["CartPole-v1", {"slippery": True}], "slippery"),
        ([Echo, {"space": gymnasium.spaces.Text(3)}], "neither discrete nor a box"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(SettingError, match=message):
        Gymnasium(*settings)


def test_a_stored_run_imports_no_module_through_its_id_unless_trusted():
    config = {"_target_": "dopatorch.envs.gym.Gymnasium", "id": "dopatorch.gym:dopatorch/cliff-v0"}
    assert instantiate(config).actions == Discrete(4)
    with pytest.raises(SettingError, match="trust=true"):
        instantiate(config, trusted=False)


def regrets(results, name, start, gamma, **options):
    """How far each learner's greedy policy falls short, by dynamic programming on Gymnasium's own table."""
    table = gymnasium.make(name, **options).unwrapped.P
    odds, rewards, ends = *np.zeros((2, len(table), 4, len(table))), set()
    for state, actions in table.items():
        for action, outcomes in actions.items():
            for probability, reached, reward, ended in outcomes:
                odds[state, action, reached] += probability
                rewards[state, action, reached] = reward
                ends |= {int(reached)} if ended else set()
    model = ArrayMDP(odds, rewards, sorted(ends), start).model
    learnt = (results.learner(k).agent.value.table[0].numpy() for k in results.learners.learner)
    values = [exact.evaluate_policy(model, exact.greedy_policy(model, q), gamma)[start] for q in learnt]
    return exact.value_iteration(model, gamma).values[start] - np.array(values)


@pytest.mark.parametrize(
    ("name", "start", "options", "initial"),
    [("FrozenLake-v1", 0, {"is_slippery": False}, 1.0), ("CliffWalking-v1", 36, {}, 0.0)],
)
def test_optimistic_q_learning_soon_solves_a_deterministic_task(name, start, options, initial):
    agent = QLearning(policy=EpsilonGreedy(0.0), value=Linear(initial), alpha=1.0)
    results = dopatorch.train(agent, Gymnasium(name, options), episodes=50)
    assert regrets(results, name, start, 0.95, **options) == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
def test_q_learning_finds_the_optimal_policy_of_frozen_lake():
    results = dopatorch.experiment("frozen_lake", "seeds=10")
    assert regrets(results, "FrozenLake-v1", 0, 0.99) == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
def test_q_learning_finds_the_optimal_policy_of_cliff_walking():
    results = dopatorch.experiment("cliff", "env=gymnasium", "env.id=CliffWalking-v1", "seeds=10")
    assert regrets(results, "CliffWalking-v1", 36, 1.0) == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
def test_an_mlp_solves_cartpole():
    results = dopatorch.experiment("cartpole", "seeds=10")
    assert (results.table("return")[:, -100:].mean(1) >= 475).sum() >= 8


@pytest.mark.parametrize(
    "overrides",
    [
        ["env.id=CartPole-v1"],
        ["env.id=Blackjack-v1"],
        ["env.id=Pendulum-v1", "agent=reinforce", "policy=gaussian"],
    ],
)
def test_naming_an_environment_is_enough_on_the_command_line(overrides, command):
    short = ["seeds=2", "episodes=1", "max_steps=10", "engine=eager", "figures=[]", "hydra.run.dir=run"]
    status, printed, errors = command("env=gymnasium", *overrides, *short)
    assert status == 0, errors
    assert printed.startswith("gymnasium: ")
