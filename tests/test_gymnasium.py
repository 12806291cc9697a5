import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import dopatorch
import dopatorch.gym
from dopatorch.agents import Sarsa
from dopatorch.core import Box, Discrete
from dopatorch.envs import Cliff
from dopatorch.envs.gym import Gymnasium
from dopatorch.errors import SettingError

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
