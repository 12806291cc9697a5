"""The four models on the phenomena of conditioning, and on chancy rewards."""

import numpy as np
import pytest
from scipy.stats import expectile
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents.pavlovian import NeuronalTD
from dopatorch.agents.rescorla_wagner import AdaptiveGain, DistributionalTD, RescorlaWagner
from dopatorch.envs.conditioning import Conditioning
from dopatorch.nn.representations import Microstimuli, Presence, SerialCompound
from dopatorch.studies.trials import pairing, probe

FUSED = {"engine": "fused", "threads": 1}
BRIEF = {"steps": 3, "cue_at": 1, "interval": 1}


def experiment(name, *overrides):
    return dopatorch.experiment(name, "engine=fused", "threads=1", *overrides)


def test_eight_phenomena_in_seven_models():
    table = experiment("conditioning").learners
    prediction, peak = (table[name].to_numpy().reshape(7, 9).T for name in ("prediction", "peak_value"))
    expected = {
        "acquisition": [1, 1, 0.68, 0.82],
        "extinction": [0, 0, 0, 0],
        "blocking": [0, 0, 0, 0.06],
        "overshadowing": [0.5, 0.5, 0.34, 0.45],
        "inhibition": [-1, -0.98, -0.62, -0.67],
    }
    np.testing.assert_allclose(prediction[:5, :4], list(expected.values()), atol=0.01)
    np.testing.assert_allclose(peak[5, :4], [-0.49, 0.12, 0.09, 0.09], atol=0.01)
    np.testing.assert_allclose(
        prediction[6:, 4], [200 / 40601, 3 / 14, 3 / 4], rtol=1e-3
    )  # Kalman's closed forms
    assert np.flatnonzero(prediction[6] < prediction[3] - 0.1).tolist() == [4]  # backward blocking
    assert np.flatnonzero(prediction[7] < prediction[8] - 0.1).tolist() == [4, 5]  # latent inhibition


@pytest.mark.parametrize("features", [SerialCompound(150), Presence(), Microstimuli(6)])
def test_second_order_conditioning_is_transient(features):
    env = Conditioning("200 A+; 200 B(at=100, for=25) A-; B(at=100, for=25)?", 300, cue_at=125, interval=25)
    table = dopatorch.train(NeuronalTD(features, alpha=0.05, gamma=0.97, lam=0.95), env, **FUSED).episodes
    assert table.peak_value.iloc[-1] < 0.01


def test_the_interval_effect():
    table = experiment("interval", "grid={env.interval:[0,5,25,50,100]}").learners
    response = table.response.to_numpy().reshape(4, 5)
    expected = [[0, 2.86, 5.29, 5.37, 5.37], [0, 2.21, 4.00, 2.25, 0.38], [0, 2.86, 4.90, 4.75, 1.55]]
    np.testing.assert_allclose(response[1:], expected, atol=0.05)
    assert np.ptp(response[0]) < 1e-4  # Rescorla-Wagner has no time


def test_rescorla_wagner_follows_its_closed_form():
    env = Conditioning("30 AB+", **BRIEF)
    table = dopatorch.train(RescorlaWagner(), env, dtype="float64", **FUSED).episodes
    np.testing.assert_allclose(table.delta_reward, 0.8 ** np.arange(30), 0, 1e-12)


def late_errors(agent):
    """δ as (probabilities, trials, steps)."""
    grid, record = {"env.probability": [0.25, 0.5, 0.75]}, {"seeds": 1}
    trace = dopatorch.train(agent, Conditioning("12000 A+"), grid=grid, record=record, **FUSED).trace
    return (trace[name].to_numpy().reshape(3, 12000, 40)[:, 2000:] for name in ("delta", "reward"))


def test_responses_follow_the_probability_of_reward_with_no_ramp():
    for p, delta, reward in zip((0.25, 0.5, 0.75), *late_errors(NeuronalTD(alpha=0.02, lam=0.9))):
        given = reward[:, 30] > 0
        found = delta[:, 10].mean(), delta[given, 30].mean(), delta[~given, 30].mean()
        np.testing.assert_allclose(found, [p * 0.98**20, 1 - p, -p], atol=0.02)
        np.testing.assert_allclose(delta[:, 11:30].mean(0), 0, atol=0.02)


def test_an_asymmetric_readout_makes_a_ramp():
    delta, _ = late_errors(NeuronalTD(alpha=0.8, gamma=1))
    readout = np.where(delta < 0, delta / 6, delta).mean(1)
    np.testing.assert_allclose(readout[:, 29], [0.127, 0.166, 0.126], atol=0.015)
    assert (np.diff(readout[:, [15, 22, 29]]) > 0).all()


def test_the_gain_adapts_to_the_size_of_reward():
    means = experiment("reward_size").learners.groupby(["condition", "env.size"]).delta_rewarded.mean()
    np.testing.assert_allclose(means["Fixed gain"], [0.025, 0.075, 0.25], atol=0.005)
    np.testing.assert_allclose(means["Adaptive gain"], 1, atol=0.05)


@pytest.mark.slow
def test_each_cue_has_a_gain_of_its_own():
    design = "6000 A+(size=0.05), 6000 B+(size=0.5); A+(size=0.05, p=1)?; B+(size=0.5, p=1)?"
    results = dopatorch.train(
        AdaptiveGain(), Conditioning(design, probability=0.5, **BRIEF), seeds=50, **FUSED
    )
    np.testing.assert_allclose(results.table("delta_reward")[:, -2:].mean(0), 1, atol=0.05)


def test_channels_learn_the_expectiles():
    env = Conditioning("60000 A+(size=0.1|0.3|1.2|2.5|5|10|20)", **BRIEF)
    found = dopatorch.train(DistributionalTD(), env, **FUSED).episodes.filter(like="reversal")[10000:].mean()
    exact = [expectile([0.1, 0.3, 1.2, 2.5, 5, 10, 20], tau) for tau in (0.1, 0.25, 0.5, 0.75, 0.9)]
    np.testing.assert_allclose(found, [1.68, 3.15, 5.58, 9.00, 13.26], atol=0.15)
    np.testing.assert_allclose(found, exact, atol=0.15)


def test_schultz_records_every_step_and_its_probes_follow_the_grid():
    results = experiment("schultz", "+grid.env.interval=[20,5]", "seeds=2", "episodes=600")
    assert len(results.trace) == 2 * 2 * 600 * 40
    for point, interval in enumerate([20, 5]):
        trial = probe(results, 2 * point, pairing(results, point))
        assert (trial.cue_at, trial.reward_at) == (10, 10 + interval)
        np.testing.assert_allclose(trial.delta, 0.98**interval * np.eye(40)[10], atol=1e-4)


@pytest.mark.parametrize("agent", [RescorlaWagner(), DistributionalTD(), AdaptiveGain()])
def test_fused_equals_eager(agent):
    assert_fused_equals_eager(agent, Conditioning("2 A+(size=1|2), AB-, +; B?", **BRIEF))
