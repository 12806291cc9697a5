"""Neuronal TD and its representations, against closed forms and a plain loop."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents.pavlovian import NeuronalTD
from dopatorch.envs import Cliff
from dopatorch.envs.conditioning import Conditioning
from dopatorch.errors import SettingError
from dopatorch.nn.representations import Microstimuli, Presence, SerialCompound

EXACT = {"engine": "fused", "dtype": "float64", "threads": 1}


def trials(agent, env, recorded="all"):
    """δ and v as (trials, steps)."""
    trace = dopatorch.train(agent, env, record={"seeds": 1, "episodes": recorded}, **EXACT).trace
    return (trace[name].to_numpy().reshape(-1, env.max_steps) for name in ("delta", "value"))


def test_the_error_moves_one_step_earlier_on_each_trial():
    delta, value = trials(NeuronalTD(alpha=1, gamma=1), Conditioning("6 A+", steps=8, cue_at=2, interval=3))
    np.testing.assert_array_equal(delta, np.eye(8)[[5, 4, 3, 2, 2, 2]])
    assert [set(np.flatnonzero(row == 1)) for row in value[:4]] == [set(), {4}, {3, 4}, {2, 3, 4}]
    assert set(value.flat) == {0, 1}


@pytest.fixture(scope="module")
def standard():
    return tuple(trials(NeuronalTD(), Conditioning("500 A+; +?; A+?; A?; A+?")))


def test_the_three_panels(standard):
    delta, value = standard
    expected = np.zeros((3, 40))
    expected[:, [10, 30]] = [[0, 1], [0.6676, 0], [0.6676, -1]]
    np.testing.assert_allclose(delta[500:503], expected, atol=1e-4)
    np.testing.assert_allclose(value[501, 10:30], 0.98 ** np.arange(19, -1, -1), atol=1e-4)
    assert not value[501, :10].any()
    assert not value[501, 30:].any()


def test_probes_do_not_learn(standard):
    np.testing.assert_array_equal(standard[0][501], standard[0][503])


def test_the_error_is_binomial_over_trial_and_time(standard):
    j, n = np.arange(20), np.arange(1, 501)[:, None]
    np.testing.assert_allclose(standard[0][:500, 30 - j], 0.98**j * binom.pmf(j, n - 1, 0.1), 0, 1e-12)


def test_a_reward_spread_over_time():
    env = Conditioning("1000 A+", steps=250, cue_at=100, interval=100, size=2, spread=5)
    (delta,), (value,) = trials(NeuronalTD(alpha=0.2, gamma=1), env, [-1])
    np.testing.assert_allclose(delta, 2 * np.eye(250)[100], atol=0.005)
    np.testing.assert_allclose(value[100:181], 2, atol=0.005)
    np.testing.assert_allclose(value[[200, 220]], [0.920, 0], atol=0.005)


@pytest.mark.parametrize(
    ("lam", "alpha", "count", "overlap", "between"),
    [(0, 0.1, 500, 0.0001, 0.380), (0.9, 0.005, 1500, 0.209, 0.036), (0.9, 0.1, 100, 0.200, 0.038)],
)
def test_traces_make_the_error_jump(lam, alpha, count, overlap, between):
    table = dopatorch.train(NeuronalTD(alpha=alpha, lam=lam), Conditioning(f"{count} A+"), **EXACT).episodes
    assert np.minimum(table.delta_cue, table.delta_reward).max() == pytest.approx(overlap, abs=0.005)
    assert table.delta_between.max() == pytest.approx(between, abs=0.005)


def test_microstimuli_soften_omission_and_an_early_reward():
    env = Conditioning("1000 A+; A+?; A?; A+(at=20)?", steps=500)
    (usual, omitted, early), _ = trials(NeuronalTD(Microstimuli(), alpha=0.01, lam=0.95), env, [-3, -2, -1])
    np.testing.assert_allclose(usual[[10, 30]], [0.631, 0.139], atol=0.005)
    assert (omitted.argmin(), omitted.min()) == (37, pytest.approx(-0.067, abs=0.005))
    assert early[21:].min() == pytest.approx(-0.041, abs=0.005)
    (early,), _ = trials(NeuronalTD(alpha=0.01, lam=0.95), env, [-1])
    assert (early.argmin(), early.min()) == (30, pytest.approx(-1, abs=0.005))


def plain_loop(alpha, gamma, lam, floor, count):
    """δ on steps 0 to 6, with A at step 1 and a reward at step 4, and three microstimuli each."""

    def units(age):
        y = 0.8**age
        return (age >= 0) * y * np.exp(-((y - np.arange(1, 4) / 3) ** 2) / 0.08) / np.sqrt(2 * np.pi)

    w, deltas = np.zeros(6), []
    for _ in range(count):
        e, before = np.zeros(6), np.zeros(6)
        for t in range(4 + 32):  # until the reward's memory has faded, 0.8³¹ < 0.001
            x = np.concatenate([units(t - 1), units(t - 4)])
            deltas.append(max(floor, (t == 4) + gamma * w @ x - w @ before))
            e = gamma * lam * e + before
            w, before = w + alpha * deltas[-1] * e, x
    return np.reshape(deltas, (count, -1))[:, :7].ravel()


@settings(max_examples=4)
@given(st.floats(0, 1), st.floats(0.1, 1), st.floats(0.1, 1), st.floats(-0.1, 0))
def test_it_equals_a_plain_loop(alpha, gamma, lam, floor):
    agent = NeuronalTD(Microstimuli(3, 0.2, 0.8), alpha=alpha, gamma=gamma, lam=lam, floor=floor)
    env = Conditioning("4 A+", steps=7, cue_at=1, interval=3)
    trace = dopatorch.train(agent, env, record={"seeds": 1}, **EXACT | {"engine": "eager"}).trace
    np.testing.assert_allclose(trace.delta, plain_loop(alpha, gamma, lam, floor, 4), atol=1e-12)


@pytest.mark.parametrize("features", [SerialCompound(3), Presence(), Microstimuli(4)])
def test_fused_equals_eager(features):
    design = "2 A+(size=1|2, p=0.7), B(at=0, for=2)A-; AB? / A+"
    env = Conditioning(design, steps=6, cue_at=1, interval=3, jitter=1, spread=0.5)
    assert_fused_equals_eager(NeuronalTD(features, lam=0.5, floor=-0.1), env, steps=40)


def test_it_needs_a_conditioning_task():
    with pytest.raises(SettingError, match="NeuronalTD needs cues and trials"):
        dopatorch.train(NeuronalTD(), Cliff())
