"""What a user gets back from a run of their own code: the trained agent, on every engine and from disk."""

import importlib
import textwrap

import numpy as np
import pytest
import torch

import dopatorch
from dopatorch.agents import Agent, QLearning, Sarsa
from dopatorch.core import Stream, hyper, weights
from dopatorch.core.origin import is_library
from dopatorch.envs import Cliff, Conditioning, Maze
from dopatorch.errors import SettingError
from dopatorch.nn import EpsilonGreedy, Gibbs, Schedule

ROOM = ["S...", "....", "...G"]
NUMPY_Q = """
import numpy as np
import torch
from dopatorch.agents import Agent

class NumpyQ(Agent):
    def build(self, task):
        self.q = np.zeros((task.observations.size, task.actions.size))

    def begin_episode(self, observation):
        self.s = int(observation.state)

    def act(self):
        return torch.tensor([self.q[self.s].argmax()])

    def learn(self, t):
        following, action = int(t.observation.state), int(t.action)
        target = float(t.reward) + (0 if t.terminated else self.q[following].max())
        self.q[self.s, action] += 0.5 * (target - self.q[self.s, action])
        self.s = following
        return {}
"""


def numpy_q():
    namespace = {"__name__": __name__}
    exec(NUMPY_Q, namespace)
    return namespace["NumpyQ"]()


@pytest.mark.parametrize(
    ("policy", "make_greedy"),
    [
        (EpsilonGreedy(1.0, Schedule("linear", 0.1, 100)), lambda policy: policy.epsilon.zero_()),
        (EpsilonGreedy(1.0, Schedule("inverse", 0.1, 100)), lambda policy: policy.epsilon.zero_()),
        (Gibbs(1.0, Schedule("linear", 0.1, 100)), lambda policy: policy.beta.fill_(1e4)),
    ],
)
def test_a_learner_that_is_made_greedy_is_greedy_whatever_its_schedule(policy, make_greedy):
    learner = dopatorch.train(QLearning(policy=policy, alpha=0.5, gamma=1.0), Cliff(), episodes=500).learner(
        0
    )
    make_greedy(learner.agent.policy)
    assert set(dopatorch.evaluate(learner, episodes=50)["return"]) == {-13}


def test_a_learner_shows_its_annealed_value():
    agent = QLearning(policy=EpsilonGreedy(1.0, Schedule("linear", 0.0, 20)))
    learner = dopatorch.train(agent, Cliff(), episodes=11, max_steps=5).learner(0)
    assert float(learner.agent.policy.epsilon) == pytest.approx(0.5)


def test_an_agent_that_learns_in_numpy_comes_back_trained_and_evaluation_teaches_it_nothing():
    trained = dopatorch.train(numpy_q(), Maze(text=ROOM), episodes=60).learner(0)
    assert dopatorch.evaluate(trained, episodes=8).steps.tolist() == [5] * 8
    novice = dopatorch.train(numpy_q(), Maze(text=ROOM), episodes=1).learner(0)
    before = novice.agent.q.copy()
    assert dopatorch.evaluate(novice, episodes=30).steps.nunique() == 1
    np.testing.assert_array_equal(novice.agent.q, before)


def test_a_stored_agent_that_learns_in_numpy_comes_back_trained(command, tmp_path):
    (tmp_path / "numpy_rule.py").write_text(textwrap.dedent(NUMPY_Q))
    own = ("agent._target_=numpy_rule.NumpyQ", "~features", "~policy", "figures=[]")
    status, _, error = command("experiment=cliff", *own, "seeds=2", "episodes=3", "hydra.run.dir=run")
    assert status == 0, error
    expected = dopatorch.train(numpy_q(), Cliff(), episodes=3).learner(0).agent.q
    assert expected.any()
    np.testing.assert_array_equal(dopatorch.load("run").learner(1, trust=True).agent.q, expected)


def test_a_probe_takes_back_what_an_agent_learns_in_python():
    class Counts(Agent):
        def build(self, task):
            self.trials = 0

        def begin_episode(self, observation):
            self.trials += 1

        def act(self):
            return torch.tensor([0])

        def learn(self, transition):
            return {}

    results = dopatorch.train(Counts(), Conditioning("3 A+; 2 A?"))
    assert results.learner(0).agent.trials == 3


def test_a_torch_optimiser_steps_its_own_learner():
    class WithOptimiser(QLearning):
        def build(self, task):
            super().build(task)
            self.sgd = torch.optim.SGD([self.value.weight], lr=0.5)

        def update(self, here, t, there):
            delta = t.reward + self.state_value(there) * ~t.terminated - self.value.at(here.code, t.action)
            change = self.value.eligibility(here.code, t.action).times(-delta)
            self.value.weight.grad = change.add_to(torch.zeros_like(self.value.weight))
            self.sgd.step()
            return {}

    tables = [
        dopatorch.train(agent, Cliff(), seeds=2, episodes=2, max_steps=20).learner(1).agent.value.table
        for agent in (WithOptimiser(), QLearning(alpha=0.5, gamma=1.0))
    ]
    assert tables[0].any()
    torch.testing.assert_close(*tables)


def test_a_value_held_in_a_bound_method_follows_the_grid(caplog):
    class Utility:
        def __init__(self, aversion):
            self.aversion = aversion

        def of(self, reward):
            return torch.where(reward < -1, self.aversion * reward, reward)

    class Averse(QLearning):
        def __init__(self, aversion: float = 1.0):
            super().__init__(alpha=0.5, gamma=1.0)
            self.utility = Utility(aversion).of

        def learn(self, transition):
            return super().learn(transition._replace(reward=self.utility(transition.reward)))

    size = {"episodes": 5, "max_steps": 100}
    grid = dopatorch.train(Averse(), Cliff(), grid={"agent.aversion": [0.0, 1.0]}, **size).table("return")
    alone = [dopatorch.train(Averse(x), Cliff(), **size).table("return")[0] for x in (0.0, 1.0)]
    np.testing.assert_array_equal(grid, alone)
    assert "agent.utility" in caplog.text


def test_points_that_differ_only_in_hypers_share_a_population():
    class Scaled(QLearning):
        def __init__(self, scale: float = 1.0):
            super().__init__()
            self.scales = {"reward": hyper(scale)}
            self.start = weights(torch.randn(()) + Stream().normal()[0])
            self.utility = lambda reward: self.scales["reward"] * reward

    results = dopatorch.train(Scaled(), Cliff(), seeds=2, episodes=1, grid={"agent.scale": [1.0, 2.0]})
    assert len(results.run.cohorts) == 1
    assert float(results.learner(3).agent.utility(1.0)) == 2
    starts = [float(results.learner(k).agent.start) for k in range(4)]
    assert starts[0] == starts[2] != starts[1] == starts[3]


def test_a_run_leaves_the_global_generators_alone():
    class Noisy(QLearning):
        def end_episode(self, episode):
            return {"noise": torch.rand(1) + np.random.rand()}

    torch.manual_seed(1)
    np.random.seed(1)
    expected = torch.rand(1), np.random.rand()
    torch.manual_seed(1)
    np.random.seed(1)
    dopatorch.train(Noisy(), Cliff(), seeds=2, episodes=1, max_steps=3)
    assert (torch.rand(1), np.random.rand()) == expected


def test_a_network_whose_draw_all_learners_would_share_is_refused():
    class Masked(torch.nn.Linear):
        def __init__(self, inputs, outputs):
            super().__init__(inputs, outputs)
            self.gain = np.random.rand()

    with pytest.raises(SettingError, match="Masked.gain is drawn at random"):
        dopatorch.train(Sarsa(value=Masked), Cliff())


def test_dividing_by_the_number_of_learners_is_refused_while_there_is_nothing_to_divide():
    class Averages(QLearning):
        def learn(self, transition):
            late = torch.where(transition.terminated, transition.reward, 0)
            return super().learn(transition._replace(reward=late / len(late)))

    with pytest.raises(SettingError, match="mixes learners"):
        dopatorch.train(Averages(), Cliff(), seeds=2)


def test_a_constructor_may_pass_settings_on_to_its_parent():
    class Forwards(QLearning):
        def __init__(self, gain: float = 1.0, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.gain = hyper(gain)

    size = {"episodes": 3, "max_steps": 50, "grid": {"agent.alpha": [0.1, 0.9]}}
    ours = dopatorch.train(Forwards(alpha=0.5, gamma=1.0), Cliff(), **size)
    plain = dopatorch.train(QLearning(gamma=1.0), Cliff(), **size)
    assert ours.learner(1).agent.value.table.equal(plain.learner(1).agent.value.table)
    with pytest.raises(SettingError, match="alpah"):
        Forwards(alpah=0.5)
    with pytest.raises(SettingError, match="by name"):
        Forwards(1.0, None)


def test_a_grid_may_list_parts():
    policies = [EpsilonGreedy(0.1), EpsilonGreedy(0.5)]
    results = dopatorch.train(Sarsa(), Cliff(), episodes=1, max_steps=5, grid={"agent.policy": policies})
    assert [float(results.learner(k).agent.policy.epsilon) for k in (0, 1)] == pytest.approx([0.1, 0.5])
    assert "epsilon=0.5" in results.label(1)


@pytest.mark.parametrize("installed", [True, False])
def test_a_package_on_the_path_is_a_library_if_it_was_installed(installed, tmp_path, monkeypatch):
    name = f"on_the_path_{installed}"
    (tmp_path / name).mkdir()  # a namespace package, which has no file
    if installed:
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module(name)
    assert is_library(name) == installed
