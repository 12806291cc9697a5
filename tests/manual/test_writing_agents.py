"""The agents and the task of docs/writing_agents.md, each against a plain loop."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import dopatorch
from dopatorch.agents import QLearning, Sarsa
from dopatorch.envs import Maze
from dopatorch.errors import SettingError
from dopatorch.nn import Lookup

PAGE = Path(__file__).parents[2] / "docs/writing_agents.md"
ALPHA, GAMMA, LAM = 0.1, 0.9, 0.7
PHI = np.random.default_rng(0).uniform(0, 0.6, (8, 4))
RUN = {"seeds": 3, "episodes": 12, "dtype": "float64", "engine": "eager", "record": {"seeds": "all"}}


@pytest.fixture(scope="module")
def page():
    """Its classes, without the runs that test_package.py makes."""
    source = "".join(re.findall(r"^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S))
    tree = ast.parse(source)
    tree.body = [each for each in tree.body if "results" not in ast.unparse(each)]
    names = {"__name__": "__main__"}
    exec(compile(tree, str(PAGE), "exec"), names)
    return names


def episodes_of(results, learner):
    """For each episode, the states (stones left), actions and rewards."""
    for _, steps in results.trace.query(f"learner == {learner}").groupby("episode"):
        actions = steps.action.to_numpy()
        yield 7 - np.cumsum([0, *(actions + 1)])[:-1], actions, steps.reward.to_numpy()


def test_sarsa_from_nothing_is_the_shipped_one(page):
    settings = {"alpha": ALPHA, "gamma": GAMMA, "lam": LAM}
    own, shipped = (
        dopatorch.train(kind(**settings), Maze(text=["S.", ".G"]), **RUN).trace
        for kind in (page["MySarsa"], Sarsa)
    )
    assert own.equals(shipped)


def test_true_online_sarsa(page):
    agent = page["TrueOnlineSarsa"](Lookup(PHI), None, ALPHA, GAMMA, LAM)
    results = dopatorch.train(agent, page["Stones"](), **RUN)
    w = np.zeros((4, 3))
    for states, actions, rewards in episodes_of(results, 2):
        xs = [np.outer(PHI[s], np.eye(3)[a]) for s, a in zip(states, actions)] + [0 * w]
        z, old = 0 * w, 0.0
        for x, next_x, reward in zip(xs, xs[1:], rewards):
            q, next_q = np.sum(w * x), np.sum(w * next_x)
            z = GAMMA * LAM * z + (1 - ALPHA * GAMMA * LAM * np.sum(z * x)) * x
            w = w + ALPHA * (reward + GAMMA * next_q - old) * z - ALPHA * (q - old) * x
            old = next_q
    np.testing.assert_allclose(results.learner(2).agent.value.table[0], w, atol=1e-12)


@pytest.mark.parametrize("n", [1, 2, 5])
def test_n_step_sarsa(page, n):
    results = dopatorch.train(page["NStepSarsa"](None, None, n, ALPHA, GAMMA), page["Stones"](), **RUN)
    q = np.zeros((8, 3))
    for states, actions, rewards in episodes_of(results, 1):
        for t, pair in enumerate(zip(states, actions)):
            gain = sum(GAMMA**k * reward for k, reward in enumerate(rewards[t : t + n]))
            if t + n < len(states):
                gain += GAMMA**n * q[states[t + n], actions[t + n]]
            q[pair] += ALPHA * (gain - q[pair])
    np.testing.assert_allclose(results.learner(1).agent.value.table[0], q, atol=1e-12)
    assert results.table("largest_weight")[1, -1] == pytest.approx(np.abs(q).max())


def test_illegal_actions_are_neither_taken_nor_counted_in_a_target(page):
    results = dopatorch.train(QLearning(alpha=1.0, gamma=1.0), page["Stones"](), **RUN | {"episodes": 40})
    assert all((actions < states).all() for states, actions, _ in episodes_of(results, 0))
    assert results.learner(0).agent.value.table[0, 4, 2] == -2  # it leaves one stone, and one legal action


def test_a_mask_that_the_task_does_not_declare_is_refused(page):
    class Undeclared(page["Stones"]):
        masks_actions = False

    with pytest.raises(SettingError, match="sets masks_actions = True"):
        dopatorch.train(QLearning(), Undeclared(), **RUN)
