import functools

import group_reference as reference
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import dopatorch
from dopatorch.agents import QLearning
from dopatorch.analysis.statistics import holm
from dopatorch.animals.fitting.models import Model, Parameter
from dopatorch.errors import SettingError
from dopatorch.nn import Gibbs

TRUTH, *DATA = reference.group(0, subjects=24, shift=2)
TRIALS = reference.table(*DATA)


@functools.cache
def fits(hierarchical):
    models = ["q_learning", "random"]
    return dopatorch.fit(TRIALS, models, hierarchical=hierarchical, simulations=24, threads=1, verbose=False)


def estimates(hierarchical):
    return fits(hierarchical).table.query("model == 'q_learning'")


def test_pooled_estimates_are_nearer_the_truth_and_lie_in_their_intervals():
    errors = [
        ((estimates(x)[["alpha", "beta"]] - reference.natural(TRUTH)) ** 2).mean() for x in (False, True)
    ]
    assert (errors[1] < errors[0]).all()
    for table in map(estimates, (False, True)):
        assert table.eval("alpha_low <= alpha <= alpha_high and beta_low <= beta <= beta_high").all()


def test_each_pooled_estimate_is_the_mode_under_the_reported_population():
    population = fits(True).population()
    prior = population[population.group.isna()]
    assert prior.scale.tolist() == ["logit", "log"]
    nll = reference.likelihood(*DATA)

    def cost(h):
        return nll(np.arange(24), reference.natural(h)) - stats.norm.logpdf(h, prior["mean"], prior.sd).sum(1)

    table = estimates(True)
    h = np.column_stack([special.logit(table.alpha), np.log(table.beta)])
    np.testing.assert_allclose(table.nll - table.log_prior, cost(h))
    assert all((cost(h + step) > cost(h)).all() for step in 0.01 * np.vstack([np.eye(2), -np.eye(2)]))


def test_pooled_estimates_know_nothing_of_the_groups():
    blind = dopatorch.fit(TRIALS.drop(columns="group"), hierarchical=True, threads=1, verbose=False)
    pd.testing.assert_frame_equal(blind.table, estimates(True)[blind.table.columns])


def test_a_true_difference_is_found_at_its_size_although_the_estimates_are_shrunk():
    alpha = fits(True).differences().iloc[0]
    assert alpha[["parameter", "group", "minus", "scale"]].tolist() == ["alpha", "odd", "even", "logit"]
    assert alpha.low < TRUTH[1::2, 0].mean() - TRUTH[::2, 0].mean() < alpha.high
    assert alpha.p_holm < 0.01
    shrunk = special.logit(estimates(True).alpha.to_numpy())
    assert alpha.difference > shrunk[1::2].mean() - shrunk[::2].mean()
    typical = fits(True).population().query("parameter == 'alpha'").set_index("group").estimate
    assert special.logit(typical["odd"]) - special.logit(typical["even"]) == pytest.approx(
        alpha.difference, 0.02
    )


def test_separate_estimates_are_compared_by_welchs_test():
    values = estimates(False)[["alpha", "beta"]].to_numpy()
    expected = stats.ttest_ind(values[1::2], values[::2], equal_var=False)
    found = fits(False).differences()
    np.testing.assert_allclose(found.p, expected.pvalue)
    np.testing.assert_allclose(found[["low", "high"]].T, expected.confidence_interval())


def test_holms_correction_skips_what_could_not_be_tested():
    np.testing.assert_allclose(
        holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9])), [0.09, np.nan, 0.04, 0.09, 0.9]
    )


@pytest.mark.parametrize("hierarchical", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_distinct_models_are_selected_and_recovered(hierarchical):
    result = fits(hierarchical)
    assert result.comparison().model.tolist() == ["q_learning", "random"]
    assert result.selection().protected_exceedance[0] > 0.99
    own = result.confusion().query("simulated == fitted")
    assert own["first"].all()
    assert own.share[0] > 0.8
    assert result.confusion().subjects.sum() == 48


def test_the_report_says_when_a_model_is_not_recovered(tmp_path):
    result = dopatorch.fit(TRIALS[:800], ["q_learning", "gain_loss"], simulations=8, threads=1, verbose=False)
    assert "See .confusion()" in repr(result)
    result.save(tmp_path)
    assert {x.stem for x in tmp_path.glob("*.parquet")} == {
        "fits",
        "trials",
        "differences",
        "selection",
        "confusion",
    }
    for text in (repr(result), (tmp_path / "report.html").read_text()):
        assert "Of the subjects simulated from gain_loss, it is the best model for only" in text
        assert "first for all" in text


@pytest.mark.slow
@pytest.mark.parametrize("groups", [1, 2, 5, 24])
def test_a_hierarchical_fit_is_reported_with_any_number_of_groups(groups, tmp_path):
    trials = TRIALS.assign(group=TRIALS.subject % groups)
    result = dopatorch.fit(trials, ["q_learning", "random"], hierarchical=True, simulations=0, verbose=False)
    result.save(tmp_path)
    compared = groups if 1 < groups <= 20 else 0
    assert len(pd.read_parquet(tmp_path / "group.parquet")) == 2 * (1 + compared)
    assert (tmp_path / "differences.parquet").exists() == bool(compared)
    assert ("groups are not compared" in str(result.warnings)) == (groups == 24)
    assert "No recovery was simulated" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hierarchical": True}, "needs 4 subjects or more, and the table has 3"),
        ({"hierarchical": True, "priors": {"alpha": ("beta", 2, 2)}}, "priors has no effect"),
        ({"frequency_prior": 0.5}, "no effect with one model"),
        ({"confusion": False}, "no effect with one model"),
        ({"draws": 50}, "no effect without hierarchical=true"),
        ({"intervals": 95}, "intervals"),
    ],
)
def test_senseless_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        dopatorch.fit(TRIALS[:300], verbose=False, **settings)


def test_a_parameter_is_never_overwritten_by_an_interval():
    parameters = {"rate": Parameter("alpha", (0, 1)), "rate_low": Parameter("policy.beta", (0, 9))}
    with pytest.raises(SettingError, match="rate_low is a parameter and the end of an interval"):
        dopatorch.fit(TRIALS, Model("mine", QLearning(policy=Gibbs()), parameters), verbose=False)
