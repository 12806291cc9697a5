import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents.neural_sarsa import NeuralSarsa
from dopatorch.envs.arrays import ArrayMDP
from dopatorch.envs.maze import Maze
from dopatorch.errors import SettingError
from dopatorch.nn import EpsilonGreedy, Schedule
from dopatorch.rules.gates import Timing

EXACT = {"dtype": "float64", "engine": "fused", "threads": 1}
GRID = Maze(text=["S...", "....", "....", "...G"], step_reward=0.0, goal_reward=1.0)
EVERY_STEP = {"seeds": "all", "episodes": "all"}


def chain(*rewards):
    count = len(rewards) + 1
    return ArrayMDP(np.eye(count, k=1)[:, None], np.array([*rewards, 0.0])[:, None], [count - 1])


def table(results, learner=0):
    return results.learner(learner).agent.value.table[0].numpy()


def on_chain(agent, *rewards, episodes=2000):
    return table(dopatorch.train(agent, chain(*rewards), episodes=episodes, **EXACT))[:-1, 0]


def test_the_constants_of_both_gates():
    local, shared = NeuralSarsa().timing(), NeuralSarsa(gate="global").timing()
    assert (local.kappa, local.tau, local.gamma) == pytest.approx((0.4999, 0.4524, 0.9049), abs=1e-4)
    assert (shared.kappa, shared.tau, shared.tau_back) == pytest.approx((0.2417, 0.2041, 0.0304), abs=1e-4)
    assert shared.gamma == pytest.approx(0.770, abs=0.001)


@given(st.integers(0, 10), st.floats(5, 20))
def test_a_long_local_gate_discounts_by_the_gap(gap, theta):
    timing = Timing("local", 600, gap, theta, 0, 400)
    assert (timing.kappa, timing.gamma) == pytest.approx((0.5, math.exp(-gap / theta)), abs=1e-9)


def test_weights_on_a_chain():
    expected = [0.556, 0.613, 0.676, 0.745, 0.822, 0.907]
    assert on_chain(NeuralSarsa(), 0, 0, 0, 0, 0, 1) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("settings", "episodes", "ratio"),
    [
        ({}, 2000, 0.9067),
        ({"mu": 0.01}, 10000, 0.9052),
        ({"mu": 0.2}, 2000, 0.9122),
        ({"gap": 0}, 2000, 1.000),
        ({"gap": 3}, 2000, 0.745),
        ({"offset": 5, "check_timing": False}, 2000, 1.105),
    ],
)
def test_the_ratio_of_neighbours(settings, episodes, ratio):
    w = on_chain(NeuralSarsa(**settings), 0, 0, 0, 0, 0, 1, episodes=episodes)
    assert w[:-1] / w[1:] == pytest.approx(ratio, abs=0.002)


def test_mixed_rewards():
    w, gamma = on_chain(NeuralSarsa(), 0, 0.5, -1, 1, episodes=1500), math.exp(-0.1)
    assert w == pytest.approx([0.342, 0.377, -0.085, 0.907], abs=0.001)
    q = [np.polyval([1, -1, 0.5, 0][: 4 - k], gamma) for k in range(4)]
    assert w == pytest.approx(gamma * np.array(q), abs=0.003)


def test_a_global_gate_makes_values_depend_on_the_predecessor():
    w = on_chain(NeuralSarsa(gate="global"), *[0] * 9, 1, episodes=4000)
    ratios = w[:-1] / w[1:]
    assert ratios[0] == pytest.approx(0.845, abs=0.005)
    assert ratios[3:] == pytest.approx(0.771, abs=0.005)


def test_a_global_gate_that_sees_inputs_rise_diverges():
    agent = NeuralSarsa(gate="global", offset=5, length=30, check_timing=False)
    assert agent.timing().kappa == pytest.approx(-0.243, abs=0.005)
    assert np.abs(on_chain(agent, *[0] * 9, 1, episodes=4000)).max() > 1e6


def test_weights_do_not_settle_if_the_gate_never_shuts():
    agent = NeuralSarsa(gate="global", offset=0, length=101, check_timing=False)
    early, late = (on_chain(agent, 0, 0, 0, 0, 0, 1, episodes=n) for n in (2000, 2050))
    assert np.abs(late - early).max() > 0.1


def moves(results, learner):
    """Each episode's (state, action, reward) rows, and whether it ended in a terminal state."""
    trace, ended = results.trace[results.trace.learner == learner], results.table("terminated")[learner]
    for episode, steps in trace.groupby("episode"):
        yield list(zip(steps.state, steps.action, steps.reward)), ended[episode]


@pytest.mark.parametrize("bumps", ["illegal", "stay"])
def test_weights_are_gamma_times_tabular_sarsas_values(bumps):
    results = dopatorch.train(
        NeuralSarsa(mu=0.1), GRID.replace(bumps=bumps), seeds=3, episodes=500, record=EVERY_STEP, **EXACT
    )
    gamma, alpha = math.exp(-0.1), 1 - math.exp(-0.05)
    for learner in range(3):
        q = np.zeros((16, 4))
        for rows, ended in moves(results, learner):
            assert ended
            for (s, a, r), after in zip(rows, [*rows[1:], None]):
                q[s, a] += alpha * (r + (gamma * q[after[:2]] if after else 0) - q[s, a])
        assert q.max() > 0.99
        assert np.abs(table(results, learner) - gamma * q).max() < 0.02
    assert (results.table("steps")[:, -100:].mean(1) < 7.3).all()


def test_a_pair_that_follows_itself_is_discounted():
    results = dopatorch.train(
        NeuralSarsa(initial=1.0), ArrayMDP([[[1]]], [[0]]), episodes=1, max_steps=20, **EXACT
    )
    alpha, gamma = 1 - math.exp(-0.025), math.exp(-0.1)
    repeated = table(results)[0, 0]
    assert repeated == pytest.approx((1 - alpha * (1 - gamma)) ** 20, abs=0.002)
    last_visit = on_chain(NeuralSarsa(initial=repeated), 0, episodes=1)
    assert last_visit == pytest.approx([0.930], abs=0.002)  # with merged humps it would be 0.974


@pytest.mark.parametrize("settings", [{"length": 9}, {"gate": "global", "offset": -3, "length": 5}])
def test_it_equals_every_input_simulated_at_every_tick(settings):
    """Short visits, so that several humps overlap. Pairs recur among them, and μ falls and then stays."""
    settings = settings | {"schedule": Schedule("linear", end=0.1, episodes=2), "check_timing": False}
    agent = NeuralSarsa(
        policy=EpsilonGreedy(0.8), mu=0.3, duration=12, gap=2, theta=4.0, initial=0.3, **settings
    )
    env = Maze(text=["S.G"], step_reward=-0.2, goal_reward=1.0)
    results = dopatorch.train(agent, env, episodes=4, record=EVERY_STEP, **EXACT)
    timing, w = agent.timing(), np.full((3, 4), 0.3)
    repeats = 0
    for mu, (rows, _) in zip([0.3, 0.2, 0.1, 0.1], moves(results, 0), strict=True):
        states, actions, rewards = map(np.array, zip(*rows))
        repeats += sum(a == b for a, b in itertools.pairwise(rows))
        onsets, u = 14 * np.arange(len(rows) + 1), np.zeros(len(rows) + 1)
        for t in range(-14, onsets[-1] + 14):
            new = u + (1 - math.exp(-1 / 4)) * (((onsets <= t) & (t < onsets + 12)) - u)
            since = t - onsets - timing.offset - (12 if timing.gate == "local" else 0)
            gate = (since >= 0) & (since < timing.length)
            unreset = t < onsets[1:] + timing.opening + timing.length
            rise = w[states, actions] @ (new - u)[:-1] + rewards @ ((new - u)[1:] * unreset)
            change = mu * (gate if timing.gate == "local" else gate.any()) * (u + new) / 2 * rise
            np.add.at(w, (states, actions), change[:-1])
            u = new
    assert repeats
    assert np.abs(w - 0.3).max() > 0.05
    assert table(results) == pytest.approx(w, abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"offset": 5}, r"γ = 1\.10"),
        ({"gate": "global", "offset": 5, "length": 30}, r"κ = -0\.243"),
        ({"gap": 60}, "γ = 0"),
        ({"length": 200}, "does not fit"),
        ({"theta": 1e5, "check_timing": False}, "visits overlap"),
    ],
)
def test_bad_timing_is_refused_with_the_reason(settings, reason):
    with pytest.raises(SettingError, match=reason):
        NeuralSarsa(**settings)


@pytest.mark.parametrize("gate", ["local", "global"])
def test_fused_equals_eager(gate):
    assert_fused_equals_eager(NeuralSarsa(gate=gate, initial=0.5), Maze(text=["S.", ".G"]))


def test_a_grid_over_timing_is_one_program_in_which_each_learner_keeps_its_own():
    settings = {"episodes": 3, "dtype": "float64", "engine": "eager"}
    both = dopatorch.train(NeuralSarsa(), chain(0, 1), grid={"agent.length": [20, 50]}, **settings)
    alone = dopatorch.train(NeuralSarsa(length=20), chain(0, 1), **settings)
    assert len(both.run.cohorts) == 1
    assert table(both, 0) == pytest.approx(table(alone), abs=1e-15)
    assert table(both, 1) != pytest.approx(table(alone), abs=1e-5)


def test_the_experiment_navigates():
    results = dopatorch.experiment("neural_sarsa", "seeds=10", "engine=fused")
    assert results.table("steps")[:, 0].mean() > 80
    assert results.learners.final_steps.mean() < 13  # the shortest path has 10
