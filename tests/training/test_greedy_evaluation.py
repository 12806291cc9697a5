"""Greedy episodes show the weights of their moment, and leave no mark on the training."""

import numpy as np
import pandas as pd
import pytest
import torch
from budget_support import COMMAND, MAZE, Branching, assert_same_runs, interrupted
from support import events

import dopatorch
from dopatorch import agents, envs, nn
from dopatorch.core import weights
from dopatorch.core.part import learner_tensors
from dopatorch.errors import SettingError

SLOW = pytest.mark.slow
CASES = {
    "sarsa": (agents.Sarsa(lam=0.8), MAZE, {}),
    "eager": (agents.QLearning(), MAZE, {"engine": "eager"}),
    "relay": (agents.QLearning(), envs.Gymnasium("FrozenLake-v1"), {}),
    "python": pytest.param(Branching(), MAZE, {}, marks=SLOW),
    "visits": pytest.param(agents.QLearning(visit_power=1.0), MAZE, {}, marks=SLOW),
    "dqn": pytest.param(agents.DQN(batch=4, warmup=4), MAZE, {}, marks=SLOW),
    "reinforce": pytest.param(agents.Reinforce(), MAZE, {}, marks=SLOW),
    "continuing": pytest.param(agents.Sarsa(), MAZE.replace(continuing=True), {}, marks=SLOW),
    "trials": pytest.param(agents.NeuronalTD(), envs.Conditioning("A+ ..."), {}, marks=SLOW),
}


@pytest.mark.parametrize(("agent", "env", "settings"), CASES.values(), ids=list(CASES))
def test_training_has_the_same_bits_with_and_without(agent, env, settings):
    settings = {"seeds": 2, "episodes": 7, "max_steps": 20} | settings
    plain = dopatorch.train(agent, env, **settings)
    tested = dopatorch.train(agent, env, evaluation={"every": 3, "episodes": 2}, **settings)
    pd.testing.assert_frame_equal(tested.episodes, plain.episodes, check_exact=True)
    for k in range(2):
        ours, theirs = (learner_tensors(each.learner(k).agent) for each in (tested, plain))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
    assert list(tested.evaluations) == ["learner", "episode", "steps", "return"]
    assert list(tested.evaluations.episode) == [3, 3, 6, 6] * 2
    assert plain.evaluations.empty


@pytest.mark.parametrize("policy", [nn.EpsilonGreedy(1.0), nn.Gibbs(0.0)])
def test_a_learner_that_behaves_at_random_is_tested_on_the_shortest_path(policy):
    agent = agents.QLearning(policy=policy, alpha=1.0)
    results = dopatorch.train(agent, MAZE, seeds=3, episodes=40, evaluation={"every": 40, "episodes": 5})
    assert results.table("steps")[:, -10:].mean() > 10
    assert list(results.evaluations.steps) == [4] * 15


def test_a_learners_evaluations_depend_on_nothing_but_its_seed():
    settings = {"episodes": 4, "max_steps": 20, "evaluation": {"every": 1, "episodes": 3}}
    crowd = dopatorch.train(agents.QLearning(), MAZE, seeds=5, **settings).evaluations
    alone = dopatorch.train(agents.QLearning(), MAZE, seed=3, **settings | {"evaluation": {"every": 2}})
    same = crowd.query("learner == 3 and episode % 2 == 0").groupby("episode").head(1)
    assert np.array_equal(same[["steps", "return"]], alone.evaluations[["steps", "return"]])
    assert crowd.query("episode == 1").steps.nunique() > 1


def test_the_weights_are_neither_copied_nor_written():
    run = dopatorch.train(agents.QLearning(), MAZE, episodes=1).run
    run = type(run).checked(run.build, episodes=4, evaluation={"every": 2})
    run.advance()
    (examiner,) = run._examiners
    twin = examiner.engine.program
    assert twin.agent.value.weight.data_ptr() == run.cohorts[0].agent.value.weight.data_ptr()
    assert not any("weight" in name for name in examiner.own)


class Lucky(agents.Agent):
    def build(self, task):
        self.count = weights(0)

    def begin_episode(self, observation):
        pass

    def act(self):
        return self.count % 4

    def learn(self, transition):
        self.count += 1
        return {}


class Decided(Lucky):
    def act_greedily(self):
        return torch.zeros_like(self.count)


class Restless(agents.QLearning):
    def act(self):
        return self.policy.random.integers(4)


class Polite(agents.QLearning):
    def act(self):
        return super().act()


@SLOW
def test_exploration_beside_the_policy_does_not_pass_for_greedy():
    settings = {"episodes": 40, "evaluation": {"every": 40}}
    with pytest.raises(SettingError, match="act_greedily"):
        dopatorch.train(Restless(), MAZE, **settings)
    agent = Polite(policy=nn.EpsilonGreedy(1.0), alpha=1.0)
    assert list(dopatorch.train(agent, MAZE, **settings).evaluations.steps) == [4]


def test_an_agent_with_no_policy_says_how_it_acts_greedily():
    settings = {"episodes": 1, "max_steps": 9, "evaluation": {"every": 1}, "engine": "eager"}
    with pytest.raises(SettingError, match="act_greedily"):
        dopatorch.train(Lucky(), MAZE, **settings)
    assert list(dopatorch.train(Decided(), MAZE, **settings).evaluations.steps) == [9]


@SLOW
def test_evaluations_are_stored_logged_and_resumed(command):
    run = (*COMMAND, "episodes=20", "evaluation.every=5", "evaluation.episodes=2")
    assert command(*run, "hydra.run.dir=whole")[0] == 0
    interrupted(command, 25, *run, "hydra.run.dir=stopped")
    assert command("resume=stopped")[0] == 0
    assert_same_runs("whole", "stopped", ("episodes", "evaluations"))
    means = dopatorch.load("whole").evaluations.groupby("episode")["return"].mean()
    logged = {step + 1: x.simple_value for _, tag, step, x in events("stopped") if tag == "evaluation/return"}
    assert logged == pytest.approx(means.to_dict())


@pytest.mark.parametrize("evaluation", [{"episodes": 3}, {"every": 11}])
def test_an_evaluation_that_never_comes_is_refused(evaluation):
    with pytest.raises(SettingError, match="would have no effect"):
        dopatorch.train(agents.QLearning(), MAZE, episodes=10, evaluation=evaluation)
