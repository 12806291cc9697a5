"""What is learnt in conditioning does not depend on where a trial is cut."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dopatorch
from dopatorch.agents import TD, BasalGanglia, MonteCarlo, NeuronalTD, RescorlaWagner
from dopatorch.envs import Conditioning
from dopatorch.errors import SettingError
from dopatorch.nn import Linear, Microstimuli, Presence, SerialCompound

READINGS = ["return", "delta_cue", "delta_between", "delta_reward", "prediction", "peak_value", "response"]
BRIEF = Microstimuli(6, decay=0.9)
MIXED = "30 A+, 10 A-, 10 +, 10 AB+(at=6); A?; B?"


@pytest.mark.parametrize(("design", "expected"), [("600 A+, 600 +", 0.7), ("600 A+", 1.0)])
def test_microstimuli_predict_the_reward_in_short_trials(design, expected):
    results = dopatorch.experiment(
        "schultz", "features=microstimuli", f'env.design="{design}"', "record.seeds=0"
    )
    assert results.episodes.query("cue_at >= 0").prediction.tail(100).mean() == approx(expected, abs=0.05)


def short_and_long(agent, design, **task):
    env = Conditioning(design, 10, cue_at=2, interval=6, **task)
    results = dopatorch.train(agent, env, grid={"env.steps": [10, 120]}, record={"seeds": 1})
    assert results.summary["engine"] == "fused"
    assert results.trace.query("learner == 0").step.tolist() == [*range(10)] * results.settings.episodes
    assert set(results.table("steps", 0).flat) == {10}
    return results


@pytest.mark.parametrize(
    ("agent", "design", "task"),
    [
        (NeuronalTD(BRIEF, alpha=0.3, lam=0.9), MIXED, {}),
        (NeuronalTD(SerialCompound(), alpha=0.3), "30 A(at=0)+, 30 A(at=5)-; A?", {}),
        (NeuronalTD(Presence(1.0)), "30 A(for=30)+, 10 AB-; A(for=30)?", {}),
        pytest.param(NeuronalTD(BRIEF, alpha=0.3), MIXED, {"spread": 3.0}, marks=pytest.mark.slow),
        pytest.param(BasalGanglia(BRIEF, alpha=0.3), MIXED, {}, marks=pytest.mark.slow),
        (RescorlaWagner(), MIXED, {}),
    ],
    ids=["microstimuli", "serial compound", "presence", "spread reward", "basal ganglia", "Rescorla-Wagner"],
)
def test_every_reading_is_that_of_a_trial_that_is_long_enough(agent, design, task):
    episodes = short_and_long(agent, design, **task).episodes
    short, long = (episodes[episodes.learner == k][READINGS].to_numpy(float) for k in (0, 1))
    assert np.nanmax(short[:, READINGS.index("prediction")]) > 0.1
    np.testing.assert_allclose(short, long, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("agent", [TD(BRIEF, alpha=0.3), MonteCarlo(BRIEF, alpha=0.3)], ids=["TD", "MC"])
def test_so_are_the_values_of_agents_that_know_nothing_of_trials(agent):
    trace = short_and_long(agent, MIXED).trace.query("step < 10")
    short, long = trace.value.to_numpy().reshape(2, -1)
    assert short.max() > 0.1
    np.testing.assert_allclose(short, long, atol=2e-3)


def test_first_weights_that_are_not_0_are_unlearnt_beyond_the_cut_too():
    results = short_and_long(NeuronalTD(value=Linear(0.5), alpha=0.3), "300 A+")
    assert results.table("prediction")[0, -1] == approx(1, abs=1e-3)


def test_max_steps_cuts_the_record_and_not_the_learning():
    env = Conditioning(MIXED, 120, cue_at=2, interval=6)
    results = dopatorch.train(NeuronalTD(BRIEF, alpha=0.3, lam=0.9), env, grid={"max_steps": [10, 120]})
    short, long = (x[READINGS].reset_index(drop=True) for _, x in results.episodes.groupby("learner"))
    pd.testing.assert_frame_equal(short, long, atol=2e-3)


def test_what_would_never_end_is_refused():
    with pytest.raises(SettingError, match="decay"):
        Microstimuli(decay=1.0)
    with pytest.raises(SettingError, match="cue A lasts"):
        Conditioning("A(for=1000000)+")
