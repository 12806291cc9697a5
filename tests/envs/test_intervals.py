"""Designs with intervals between trials, contexts, drawn delays and background rewards."""

import numpy as np
import pytest
import torch

import dopatorch
from dopatorch.agents import NeuronalTD, RescorlaWagner
from dopatorch.envs import Conditioning
from dopatorch.errors import SettingError
from dopatorch.nn import BeliefState, Laser, Microstimuli, Presence, SerialCompound
from dopatorch.rules.conditioning import microstimuli

SESSION = Conditioning(
    "20 A+(at=3|6, odds=3|1, p=0.5), 20 B(at=2, for=6) A+(at=4, iti=2) ...", 10, 1, iti=5.0, background=0.2
)
EAGER = {"engine": "eager", "dtype": "float64", "record": {"seeds": 1}}


def test_delays_intervals_and_background_rewards_come_at_their_rates():
    results = dopatorch.train(RescorlaWagner(), SESSION, episodes=20_000, record={"seeds": 1}, threads=1)
    trials = results.episodes
    first = trials.query("trial_type == 0")
    assert first.reward_at.value_counts(normalize=True).to_dict() == pytest.approx(
        {3: 0.75, 6: 0.25}, abs=0.02
    )
    end = np.where(trials.trial_type == 1, 8, np.where(trials.rewarded, trials.reward_at, 6))
    gaps = trials.steps - end
    np.testing.assert_allclose(gaps.groupby(trials.trial_type).mean(), [5, 2], rtol=0.03)
    np.testing.assert_allclose((gaps == 1).groupby(trials.trial_type).mean(), [0.2, 0.5], atol=0.02)
    steps = results.trace
    between = steps.step > end[steps.episode]
    assert steps.reward[between].mean() == pytest.approx(0.2, abs=0.01)
    assert steps.reward[~between].sum() == trials.rewarded.sum()


def test_memories_and_traces_run_on_through_the_intervals():
    agent = NeuronalTD(Microstimuli(3, 0.2, 0.9), alpha=0.3, gamma=0.9, lam=0.8)
    results = dopatorch.train(agent, SESSION.replace(context="box"), episodes=25, **EAGER)
    units = np.vstack([microstimuli(torch.arange(1000.0).double(), 3, 0.2, 0.9), np.zeros(3)])
    ages = np.array([-1, -1, 0, -1])  # A, B, the context and the reward
    weight = np.zeros(12)
    trace = np.zeros(12)
    expected = []
    for step in results.trace.itertuples():
        before = units[ages].ravel()
        onsets = [step.step == 1, step.step == 2 and step.trial_type == 1, True, step.reward > 0]
        ages = np.where(onsets, 0, ages + (ages >= 0))
        expected.append(step.reward + 0.9 * weight @ units[ages].ravel() - weight @ before)
        trace = 0.72 * trace + before
        weight += 0.3 * expected[-1] * trace
    np.testing.assert_allclose(results.trace.delta, expected, atol=1e-9)
    at_cue = results.trace.query("step == 1").delta
    np.testing.assert_array_equal(results.episodes.delta_cue, at_cue)


def test_a_model_without_time_learns_the_same_with_intervals_and_a_background():
    env = Conditioning("6 A+ / 6 B- / 6 AB+(size=2); A?", 4, 1, 2)
    plain, spaced = (
        dopatorch.train(RescorlaWagner(), each, **EAGER).episodes.prediction
        for each in (env, env.replace(iti=3.0, background=0.5))
    )
    np.testing.assert_allclose(spaced, plain)


def test_contexts_give_renewal():
    env = Conditioning("30 A+ @X; 30 A- @Y; A? @Y; A?", 3, 1, 1, context="X")
    probes = dopatorch.train(RescorlaWagner(0.3), env, **EAGER).episodes.query("probe")
    np.testing.assert_allclose(probes.prediction, [0, 0.75], atol=1e-6)


@pytest.mark.parametrize("features", [SerialCompound(), Presence(), BeliefState()])
def test_readings_refer_to_the_cue_and_not_to_the_context(features):
    env = Conditioning("5 A+ / 5 +", 8, 2, 3, context="box")
    results = dopatorch.train(NeuronalTD(features, alpha=0.3), env, **EAGER)
    cued = results.episodes.query("trial_type == 0")
    steps = results.trace.query("trial_type == 0")
    assert results.trace.query("step == 0").value.iloc[-1] > 0
    assert set(cued.cue_at) == {2}
    np.testing.assert_array_equal(cued.delta_cue, steps.query("step == 2").delta)
    np.testing.assert_array_equal(
        cued.peak_value, steps.query("2 <= step < 5").groupby("episode").value.max()
    )
    assert results.episodes.query("trial_type == 1")[["delta_cue", "peak_value"]].isna().all(axis=None)


def test_the_laser_spares_a_trial_whose_cue_came_only_in_an_earlier_one():
    agent = NeuronalTD(alpha=0.0, laser=Laser("reward", "B", stimulation=1.0))
    trials = dopatorch.train(agent, Conditioning("3 B+ / 3 A+", 4, 1, 2, iti=2.0), **EAGER).episodes
    assert trials.delta_reward.tolist() == [2, 1] * 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"design": "A+(at=20|30, odds=1)"}, "as many odds"),
        ({"design": "A+(sd=2)"}, "needs a jitter"),
        ({"design": "A+(at=20|40)"}, "timed for step 40"),
        ({"design": "A+(at=2|20, jitter=3)"}, "timed for step 2 ± 3"),
        ({"design": "A+(background=0.1)"}, "iti must be set"),
        ({"design": "A+ @"}, "name of a context"),
        ({"design": "AB+", "context": "B"}, "both a cue and a context"),
        ({"background": 0.1}, "set iti"),
        ({"iti": 5.0, "spread": 1.0}, "spread needs"),
    ],
)
def test_what_cannot_be_meant_is_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        dopatorch.train(NeuronalTD(), Conditioning(**settings), episodes=1, engine="eager")
