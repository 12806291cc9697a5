import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents.correlation import ICO, ISO, ISO3, Hebb
from dopatorch.envs import Cliff
from dopatorch.envs.reflex import Pairing, ReflexLoop
from dopatorch.errors import SettingError
from dopatorch.nn.filters import BandPass, Cascade
from dopatorch.rules import hebbian

EXACT = {"dtype": "float64", "engine": "fused", "threads": 1}
FINE = BandPass(0.003, 0.0033, 0.03)  # the usual filter with dt = 0.01


def hump(t):
    return torch.where(t > 0, (torch.exp(-0.3 * t) - torch.exp(-0.33 * t)) / 0.03, 0)


@pytest.mark.parametrize(
    ("rule", "closed_form", "dt", "expected"),
    [
        (ISO, hebbian.stdp_window, 1, {1: 0.579, 3.18: 0.927, 10: 0.341, -3.18: -0.927}),
        (ICO, hebbian.stdp_window, 1, {1: 0.579, 3.18: 0.927, 10: 0.341, -3.18: -0.927}),
        (Hebb, hebbian.hebb_window, 0.01, {3.18: 5.898, -3.18: 5.898}),
    ],
)
def test_the_window_of_plasticity(rule, closed_form, dt, expected):
    grid = {"env.interval": [round(100 * each) for each in expected]}
    results = dopatorch.train(rule(1e-9, filter=FINE), Pairing(length=10_000), episodes=1, grid=grid, **EXACT)
    simulated = results.table("w_1")[:, 0] / 1e-9 * dt
    assert simulated == pytest.approx(list(expected.values()), abs=0.001)
    theory = closed_form(torch.tensor(list(expected), dtype=torch.float64), 0.3, 0.33, 0.03)
    assert simulated == pytest.approx(theory.numpy(), abs=1e-4)


def test_which_weights_hold_still_once_pairing_stops():
    results = dopatorch.experiment("hebbian", "dtype=float64", "engine=fused")
    drift = results.learners.set_index("condition").drift
    assert drift["Hebb"] == pytest.approx(3000, rel=0.02)
    assert drift["ISO without midpoint"] == pytest.approx(1.46, abs=0.005)
    assert drift["ISO"] == pytest.approx(0.9999, abs=0.00005)
    assert drift["ICO"] == 1
    # With x₁ alone, a gate on one step multiplies w₁ by 1 + μ·M·½Δ(u²) in each trial.
    u, gate = hump(torch.arange(5.0).double()), (math.exp(-1) - math.exp(-1.1)) / 0.035
    assert drift["ISO3"] == pytest.approx(float(1 + 0.0005 * gate * (u[4] ** 2 - u[3] ** 2)) ** 1000)


def test_iso3_is_stable_only_if_its_gate_meets_the_peak():
    t = torch.arange(0, 30, 0.01, dtype=torch.float64)
    u = hump(t)[:, None]
    self_term = hebbian.iso(torch.ones_like(u[1:]), u[:-1], u[1:])[:, 0]
    middle = (t[1:] + t[:-1]) / 2
    assert self_term[(middle - 3.177).abs() < 0.25].sum() == pytest.approx(0.0002, abs=0.0005)
    assert self_term[(middle - 1.25).abs() < 0.25].sum() == pytest.approx(0.171, abs=0.005)


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=30), st.floats(-2, 2))
def test_the_midpoint_cancels_the_self_term_of_any_input_that_dies_away(values, w):
    u = torch.tensor([0.0, *values, 0.0], dtype=torch.float64)[:, None]
    weight = torch.full_like(u[1:], w)
    assert hebbian.iso(weight, u[:-1], u[1:]).sum() == pytest.approx(0, abs=1e-12)
    surplus = w * float((u.diff(dim=0) ** 2).sum()) / 2
    assert hebbian.iso(weight, u[:-1], u[1:], midpoint=False).sum() == pytest.approx(surplus, abs=1e-12)


def in_the_loop(rule, episodes=60, **grid):
    results = dopatorch.train(
        rule(1.0, 0.5, filter=Cascade()), ReflexLoop(), episodes=episodes, grid=grid, **EXACT
    )
    return results.table("w_1"), results.table("energy")


def test_ico_learns_to_silence_the_reflex():
    w, energy = in_the_loop(ICO, **{"agent.mu": [0.0, 1.0], "env.warning": [10, 15]})
    assert energy[0, -1] == pytest.approx(4.33, abs=0.02)
    assert w[2, 9] == pytest.approx(0.759, abs=0.005)
    assert w[2, 59] == pytest.approx(0.9998, abs=0.0001)
    assert energy[2, -1] < 1e-5
    assert energy[3, -1] == pytest.approx(2.26, abs=0.02)


def test_at_a_high_rate_iso_misses_to_a_side_that_depends_on_its_derivative():
    w, _ = in_the_loop(ISO, **{"agent.total_derivative": [True, False]})
    assert w[:, -1] == pytest.approx([1.25, 0.81], abs=0.02)


@pytest.mark.parametrize(("rule", "warning", "delay"), [(ICO, 0, 1), (ICO, 20, 32), (ISO, 10, 10)])
def test_the_loop_equals_a_plain_one(rule, warning, delay):
    w, expected = 0.0, []
    for _ in range(3):
        first, u, v = np.zeros(2), np.zeros((401, 2)), np.zeros(401)
        for t in range(1, 401):
            first[1] += 0.2 * ((10 <= t < 20) - first[1])
            u[t, 1] = u[t - 1, 1] + 0.2 * (first[1] - u[t - 1, 1])
            first[0] += 0.2 * (u[max(t - warning, 0), 1] - v[max(t - delay, 0)] - first[0])
            u[t, 0] = u[t - 1, 0] + 0.2 * (first[0] - u[t - 1, 0])
            v[t] = 0.5 * u[t, 0] + w * u[t, 1]
            rise = u[t] - u[t - 1]
            w += (u[t, 1] + u[t - 1, 1]) / 2 * (rise[0] if rule is ICO else rise @ [0.5, w])
        expected.append(w)
    assert in_the_loop(rule, 3, **{"env.warning": [warning], "env.delay": [delay]})[0][0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("rule", [Hebb, ISO, ICO, ISO3])
def test_fused_equals_eager(rule):
    assert_fused_equals_eager(rule(0.1), Pairing(pairings=1))
    assert_fused_equals_eager(rule(0.1, filter=Cascade()), ReflexLoop(2, 2, 1, 3))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: dopatorch.train(ISO(), Cliff()), "env=pairing"),
        (lambda: Pairing(interval=-150), "length=100 ends the trial before"),
        (lambda: BandPass(0.3, 0.3), "must exceed a"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(SettingError, match=message):
        attempt()
