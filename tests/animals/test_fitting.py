import dataclasses
import functools
from pathlib import Path

import choice_reference as reference
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import QLearning
from dopatorch.animals.fitting import learners, sessions
from dopatorch.animals.fitting.choices import MISSED, Choices, read_choices
from dopatorch.animals.fitting.fit import fit
from dopatorch.animals.fitting.models import Model, Parameter
from dopatorch.animals.fitting.optimise import minimise
from dopatorch.animals.fitting.simulated import likely_payoffs, simulate
from dopatorch.animals.fitting.variants import FallibleQLearning, HabitualGibbs
from dopatorch.cli.fit import SAMPLE
from dopatorch.envs.bandits import Bandit
from dopatorch.errors import SettingError
from dopatorch.experiments.animals.models import models
from dopatorch.nn import Gibbs

DATA = Path(__file__).parents[3] / "shared" / "data"
NAMES = ["actor_critic", "forgetting", "full", "gain_loss", "perseveration", "q_learning", "side_bias"]
QUICK = [
    name if name in ("q_learning", "full", "actor_critic") else pytest.param(name, marks=pytest.mark.slow)
    for name in NAMES
]


def shipped(name, bounds=None, priors=None):
    return models(name, bounds or {}, priors or {})[0]


@functools.cache
def sample():
    """Two subjects with two short sessions each, some of which start or end with a missed trial."""
    choices = read_choices(SAMPLE)
    trials = choices.trials[choices.trials.subject < "m3"].groupby(["subject", "session"]).head(60)
    trials = trials.reset_index(drop=True)
    trials.loc[[0, 59, 239], ["choice", "reward"]] = MISSED, np.nan
    return Choices(trials, choices.arms)


@functools.cache
def fitted(name):
    return fit(shipped(name), sample(), engine="fused")


def by_subject(choices):
    return [reference.sessions_of(trials) for _, trials in choices.answered.groupby("subject", sort=False)]


def bounds_of(model):
    return {name: each.bounds for name, each in model.free.items()}


@pytest.mark.parametrize("name", QUICK)
@given(shares=st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_the_likelihood_is_that_of_a_scalar_loop(name, shares):
    model = fitted(name).model
    values = model.scaled(np.tile(shares[: len(model.free)], (2, 1)))
    expected = [reference.nll(own, dict(zip(model.free, values[0]))) for own in by_subject(sample())]
    np.testing.assert_allclose(
        fitted(name).sessions.nll(np.array([1, 0]), values), expected[::-1], rtol=1e-11
    )


@pytest.mark.parametrize("name", QUICK)
def test_a_fit_is_as_good_as_scipys(name):
    table, model = fitted(name).table, fitted(name).model
    best = [reference.best_nll(own, bounds_of(model), 4) for own in by_subject(sample())]
    assert (table.nll <= np.add(best, 1e-3)).all()
    assert table.converged.all()
    assert (table.trials + table.missed).tolist() == [120, 120]
    np.testing.assert_allclose(table.aic, 2 * table.nll + 2 * len(model.free))
    np.testing.assert_allclose(table.bic, 2 * table.nll + len(model.free) * np.log(table.trials))


@pytest.mark.parametrize(("name", "kind"), [("full", "value"), ("actor_critic", "preference")])
def test_regressors_are_those_of_a_scalar_loop(name, kind):
    trials, rows = fitted(name).regressors(), []
    for own, values in zip(by_subject(sample()), fitted(name).estimates):
        parameters = dict(zip(fitted(name).model.free, values))
        rows += [(*q, delta) for each in own for _, q, delta in reference.trial_by_trial(each, parameters)]
    answered = trials[~trials.missed]
    np.testing.assert_allclose(answered[[f"{kind}_left", f"{kind}_right", "delta"]], rows, atol=1e-10)
    np.testing.assert_allclose(answered.value + answered.delta, answered.reward, atol=1e-12)
    assert trials.delta[trials.missed].isna().all()
    assert trials[f"{kind}_right"].notna().all()
    assert trials.loc[[0, 1, 60], f"{kind}_right"].tolist() == [0, 0, 0]


def test_learners_that_take_turns_or_run_eagerly_give_the_same_likelihood(monkeypatch):
    monkeypatch.setattr(learners, "POPULATION_BYTES", 1000)
    q, subjects = fitted("q_learning"), np.array([0, 1, 1])
    cramped = sessions.Sessions(q.model, sample(), copies=10, engine="eager")
    assert len(cramped.learners.population.phase) < 6
    np.testing.assert_allclose(
        cramped.nll(subjects, q.estimates[subjects]), q.table.nll[subjects], rtol=1e-12
    )


def test_large_rewards_do_not_underflow_the_likelihood():
    points = dataclasses.replace(sample(), trials=sample().trials.assign(reward=sample().trials.reward * 100))
    table = fit(shipped("q_learning"), points, engine="fused").table
    np.testing.assert_allclose(table.nll, fitted("q_learning").table.nll, atol=1e-3)
    np.testing.assert_allclose(table.beta * 100, fitted("q_learning").table.beta, rtol=0.01)


def test_priors_move_the_estimate_to_the_posterior_mode():
    model = shipped("q_learning", priors={"alpha": ["beta", 20, 5], "beta": ["gamma", 2, 0.5]})
    table = fit(model, sample(), engine="fused").table

    def penalty(p):
        return -stats.beta.logpdf(p["alpha"], 20, 5) - stats.gamma.logpdf(p["beta"], 2, scale=0.5)

    inside = {"alpha": (0.01, 0.99), "beta": (0.01, 20)}
    best = [reference.best_nll(own, inside, 2, penalty) for own in by_subject(sample())]
    np.testing.assert_allclose(table.nll - table.log_prior, best, atol=1e-4)
    assert Parameter("bias", (-5, 5), ("normal", 1, 2)).log_prior(0.3) == pytest.approx(
        stats.norm.logpdf(0.3, 1, 2)
    )


def test_an_estimate_on_a_bound_is_flagged_and_a_fixed_parameter_is_not_counted():
    table = fit(
        shipped("q_learning", {"alpha": [0.3, 0.3], "beta": [0, 0.5]}), sample(), engine="fused"
    ).table
    assert table[["alpha", "beta", "at_bound"]].to_numpy().tolist() == [[0.3, 0.5, True]] * 2
    np.testing.assert_allclose(table.aic, 2 * table.nll + 2)
    assert not fitted("q_learning").table.at_bound.any()


def test_a_setting_that_shapes_the_agent_cannot_be_fitted():
    with pytest.raises(SettingError, match="cannot fit decay"):
        fit(Model("mine", QLearning(policy=Gibbs()), {"decay": Parameter("decay", (0, 1))}), sample())


@given(st.lists(st.floats(-0.5, 1.5), min_size=3, max_size=3))
def test_the_search_ends_where_no_move_within_the_bounds_goes_downhill(centre):
    curvature = np.array([[10, 6, 1], [6, 5, 2], [1, 2, 3]])
    starts = np.random.default_rng(0).random((1, 1, 3))
    found = minimise(lambda _, x: ((x - centre) @ curvature * (x - centre)).sum(1), starts)
    (x,) = found.point
    assert found.converged.all()
    np.testing.assert_allclose((x - 2 * curvature @ (x - centre)).clip(0, 1), x, atol=3e-3)


def test_the_variants_fuse():
    agent = FallibleQLearning(policy=HabitualGibbs(3, 0.5, -1), alpha=0.4, alpha_loss=0.1, forgetting=0.2)
    assert_fused_equals_eager(agent, Bandit(arms=3), steps=8)


def test_simulated_agents_choose_as_a_scalar_loop_does():
    random, count, length = np.random.default_rng(0), 2000, 20
    trials = pd.DataFrame({"subject": np.arange(count).repeat(length), "session": 1, "choice": 0})
    trials = trials.assign(reward=trials.index % 2, reward_probability_a=0.8, reward_probability_b=0.2)
    design = Choices(trials, ["a", "b"])
    ours = simulate(
        shipped("q_learning"), design, np.tile([0.3, 4], (count, 1)), likely_payoffs(design)
    ).trials
    theirs = [np.mean(list(reference.bandit_subject(0.3, 4, length, random)), 0) for _ in range(count)]
    assert (
        stats.ttest_ind(ours.groupby("subject")[["choice", "reward"]].mean(), theirs).pvalue > 0.001
    ).all()


def test_without_a_schedule_payoffs_come_from_nearby_outcomes_of_the_same_arm():
    trials = pd.DataFrame({"subject": 1, "session": [1] * 100 + [2] * 100, "choice": [0, 1] * 100})
    payoffs = likely_payoffs(Choices(trials.assign(reward=trials.index), ["a", "b"]))
    assert (payoffs % 2 == [0, 1]).all()
    assert (payoffs // 100 == trials[["session"]].to_numpy() - 1).all()
    assert 10 < np.abs(payoffs - np.arange(200)[:, None]).max() <= 21


def test_parameters_are_recovered_from_a_hundred_subjects():
    random = np.random.default_rng(0)
    truth = random.uniform([0.1, 1], [0.7, 8], (100, 2))
    rows = [
        (k, 1, *row)
        for k, p in enumerate(truth.tolist())
        for row in reference.bandit_subject(*p, 1000, random)
    ]
    choices = Choices(pd.DataFrame(rows, columns=["subject", "session", "choice", "reward"]), ["a", "b"])
    found = fit(shipped("q_learning"), choices, engine="fused").estimates
    assert (stats.pearsonr(truth, found).statistic > 0.9).all()


REAL = {
    "aind_foraging/trials.csv": {
        "columns": {"reward": ["rewarded_historyL", "rewarded_historyR"]},
        "missed": 2,
    },
    "hbayesdm/bandit2arm_exampleData.txt": {},
}


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data are not beside this checkout")
@pytest.mark.parametrize("file", REAL)
@pytest.mark.parametrize(
    "name", [x if x == "q_learning" else pytest.param(x, marks=pytest.mark.slow) for x in NAMES]
)
def test_fits_to_real_files_are_as_good_as_scipys(name, file):
    model, choices = shipped(name), read_choices(DATA / file, **REAL[file])
    table = fit(model, choices, engine="fused").table
    assert table.missed.sum() == (355 if "aind" in file else 0)
    for own, (_, row) in zip(by_subject(choices), table.iterrows()):
        assert row.nll == pytest.approx(reference.nll(own, dict(row[list(model.free)])), abs=1e-9)
        assert row.nll <= reference.best_nll(own, bounds_of(model)) + 1e-3


def test_a_setting_that_one_step_trials_never_use_is_not_fitted():
    model = Model("discounting", QLearning(policy=Gibbs()), {"gamma": Parameter("gamma", (0, 1))})
    with pytest.raises(SettingError, match="cannot fit gamma: it needs .* more than one step"):
        dopatorch.fit(dopatorch.datasets.CHOICES, model, verbose=False)
