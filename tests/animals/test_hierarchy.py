import itertools

import group_reference as reference
import numpy as np
import pytest
from scipy import signal, special, stats

from dopatorch.animals.fitting import hierarchy
from dopatorch.animals.fitting.estimates import Pooled, Separate
from dopatorch.animals.fitting.hierarchy import Population, empirical_bayes, integrated_bic, iterations
from dopatorch.animals.fitting.uncertainty import effective_draws, sample
from dopatorch.experiments.animals.models import models

LIMITS = np.array([-20.0]), np.array([20.0])
VAGUE = Population(np.zeros(1), np.full(1, 6.25), *LIMITS)
FIVE = np.array([-1, 0, 1, 2, 5.0])
(Q_LEARNING,) = models("q_learning", {}, {})


def noisy(observed, sd=1.0):
    """Each subject gives one y ~ N(h, sd²)."""
    sd = np.broadcast_to(sd, len(observed))
    return lambda k, h: ((h[:, 0] - observed[k]) / sd[k]) ** 2 / 2 + np.log(2 * np.pi * sd[k] ** 2) / 2


def test_one_step_of_em_is_the_closed_form():
    first = next(iterations(noisy(FIVE), Population(np.zeros(1), np.ones(1), *LIMITS), 5, 1, 0))
    after = first.likeliest_population()
    np.testing.assert_allclose([after.mean[0], after.variance[0]], [0.7, 1.56], atol=1e-3)


def test_the_limit_of_em_is_the_closed_form(monkeypatch):
    monkeypatch.setattr(hierarchy, "TOLERANCE", 1e-5)
    last = empirical_bayes(noisy(FIVE), VAGUE, 5, 1, 0)
    found = last.population.mean[0], last.population.variance[0], last.evidence.sum()
    np.testing.assert_allclose(found, [1.4, 3.24, -10.7061], atol=1e-3)
    np.testing.assert_allclose(last.covariances, 0.7642, atol=1e-3)
    assert integrated_bic(noisy(FIVE), last, 5, 0) == pytest.approx(24.631, abs=0.2)


def test_em_recovers_a_population_of_q_learners_and_nears_each_one():
    start = Population(np.zeros(2), np.full(2, 6.25), np.full(2, -10.0), np.array([10, np.log(50)]))
    results = []
    for seed in range(10):
        h, *data = reference.group(seed)
        nll = reference.likelihood(*data)
        steps = iterations(lambda k, x, nll=nll: nll(k, reference.natural(x)), start, 40, 2, 0)
        first, *_, last = itertools.islice(steps, 40)
        errors = [np.sqrt(((each.modes - h) ** 2).mean(0)) for each in (first, last)]
        results.append([last.population.mean, np.sqrt(last.population.variance), *errors])
    np.testing.assert_allclose(np.mean(results, 0)[:2], [(-0.62, 1.24), (0.61, 0.37)], atol=0.15)
    np.testing.assert_allclose(np.mean(results, 0)[2:], [(0.53, 0.28), (0.38, 0.20)], atol=0.08)


def test_the_chains_give_the_posterior_that_a_grid_does():
    """The likelihoods are steps, with a plateau on one side, so that no normal approximation would do."""
    edge = np.array([2.8, 0.8, -0.3, 0.7, -0.1, 0.1, 1.8, 1.2])
    side = np.array([1, 1, -1, -1, 1, -1, -1, 1])
    group = np.arange(8) % 2

    def nll(k, h):
        return -special.log_ndtr(side[k] * (h[:, 0] - edge[k]))

    beliefs = sample(nll, empirical_bayes(nll, VAGUE, 8, 1, 0), VAGUE, group, 6000, 0)
    *means, sd = np.meshgrid(*[np.linspace(-10, 10, 70)] * 2, np.linspace(0.1, 10, 50), sparse=True)
    prior = -(means[0] ** 2 + means[1] ** 2 + sd**2) / 12.5
    data = sum(special.log_ndtr(s * (means[g] - x) / np.hypot(sd, 1)) for x, s, g in zip(edge, side, group))
    weight = special.softmax(prior + data)
    difference = means[1] - means[0]
    found = beliefs.means.difference(1, 0)
    assert found.mean.mean() == pytest.approx((weight * difference).sum(), abs=0.1)
    assert (found.mean**2 + found.variance).mean() == pytest.approx((weight * difference**2).sum(), rel=0.06)
    below = (weight * np.heaviside(-difference, 0.5)).sum()
    assert found.p_value().item() == pytest.approx(2 * min(below, 1 - below), abs=0.03)
    z = (means[0] - edge[0]) / np.hypot(sd, 1)
    first = means[0] + sd**2 / np.hypot(sd, 1) * np.exp(stats.norm.logpdf(z) - special.log_ndtr(z))
    assert beliefs.subjects[:, 0].mean() == pytest.approx((weight * first).sum(), abs=0.15)


def test_the_effective_number_of_draws_is_that_of_an_autoregression():
    noise = np.random.default_rng(0).standard_normal((700, 200))
    trace = signal.lfilter([1], [1, -0.8], noise, axis=0)[100:]
    assert effective_draws(trace) == pytest.approx(trace.size * (1 - 0.8) / (1 + 0.8), rel=0.2)


def test_a_parameter_that_changes_nothing_gets_a_wide_interval():
    _, *data = reference.group(0, subjects=6)
    nll = reference.likelihood(*data)
    pooled = Pooled(
        Q_LEARNING, lambda k, x: nll(k, np.column_stack([np.full(len(k), 0.4), x[:, 1]])), 6, None, 0
    )
    low, high = pooled.intervals(0.95)[..., 0]
    assert (low < 0.02).all()
    assert (high > 0.98).all()


@pytest.mark.filterwarnings("error")
def test_a_population_beyond_its_bound_stays_on_it():
    _, *data = reference.group(0, subjects=6, trials=40)
    (model,) = models("q_learning", {"alpha": (0.4, 0.4), "beta": (0.1, 1.2)}, {})
    nll = reference.likelihood(*data)
    pooled = Pooled(model, lambda k, x: nll(k, np.column_stack([np.full(len(k), 0.4), x])), 6, None, 0)
    np.testing.assert_allclose([pooled.values, pooled.intervals(0.95)[1]], 1.2, rtol=0.01)


def test_profile_intervals_are_those_of_a_fine_grid():
    random = np.random.default_rng(0)
    truth = np.exp(random.uniform([-3, -1], [0, 2], (12, 2)))  # some learn next to nothing
    nll = reference.likelihood(*reference.reversals(truth, 50, random))
    separate = Separate(Q_LEARNING, nll, 12, None, 0)
    axes = [np.append(0, np.geomspace(1e-3, 1, 120)) * top for top in (1, 20)]
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
    ends = separate.intervals(0.95)
    for k in range(12):
        within = grid[
            nll(np.full(len(grid), k), grid) < separate.found.value[k] + stats.chi2.ppf(0.95, 1) / 2
        ]
        np.testing.assert_allclose(
            ends[:, k] / [1, 20], [within.min(0), within.max(0)] / np.array([1, 20]), 0.08, 2e-3
        )


@pytest.mark.slow
def test_intervals_cover_the_truth_and_no_difference_is_seldom_found():
    covered, errors, found = [], [], []
    for seed in range(50):
        h, *data = reference.group(seed)
        truth = reference.natural(h)
        both = [kind(Q_LEARNING, reference.likelihood(*data), 40, None, 0) for kind in (Separate, Pooled)]
        covered.append([(np.diff(each.intervals(0.95) > truth, axis=0)[0]).mean(0) for each in both])
        errors.append([((each.values - truth) ** 2).mean(0) for each in both])
        found.append(both[1].beliefs_by(np.arange(40) % 2).means.difference(0, 1).p_value() < 0.05)
    np.testing.assert_allclose(np.mean(covered, 0), 0.94, atol=0.04)
    assert (np.diff(np.mean(errors, 0), axis=0) < 0).all()
    assert np.sum(found) <= stats.binom.ppf(0.99, np.size(found), 0.05)
