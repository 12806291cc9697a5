import itertools

import group_reference as reference
import numpy as np
import pytest
from scipy import special, stats

from dopatorch.animals.fitting import hierarchy
from dopatorch.animals.fitting.estimates import Pooled, Separate
from dopatorch.animals.fitting.hierarchy import Population, empirical_bayes, integrated_bic, iterations
from dopatorch.animals.fitting.uncertainty import mixed_model
from dopatorch.experiments.animals.models import models

LIMITS = np.array([-20.0]), np.array([20.0])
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
    last = empirical_bayes(noisy(FIVE), *LIMITS, 5, 1, 0)
    found = last.population.mean[0], last.population.variance[0], last.evidence.sum()
    np.testing.assert_allclose(found, [1.4, 3.24, -10.7061], atol=1e-3)
    np.testing.assert_allclose(last.covariances, 0.7642, atol=1e-3)
    assert integrated_bic(noisy(FIVE), last.population, 5, 5, 0) == pytest.approx(24.631, abs=0.5)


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


def test_with_equal_noise_a_difference_of_means_has_students_distribution():
    """A flat prior on a spread that dwarfs the noise costs one degree of freedom."""
    observed = np.random.default_rng(0).normal(0, 1, 12)
    group = np.arange(12) % 2
    nll = noisy(observed, 0.01)
    means = mixed_model(nll, empirical_bayes(nll, *LIMITS, 12, 1, 0), 0).beliefs(0, group).groups
    squares = sum(((x - x.mean()) ** 2).sum() for x in (observed[::2], observed[1::2]))
    expected = stats.t.interval(
        0.95, 9, observed[::2].mean() - observed[1::2].mean(), np.sqrt(squares / 9 / 3)
    )
    np.testing.assert_allclose(np.ravel(means.differences([0], [1]).interval(0.95)), expected, atol=2e-3)


def test_subjects_intervals_are_those_of_the_posterior_on_a_grid():
    observed = np.array([2.8, 0.8, -0.3, 0.7, -0.1, 0.1, 1.8, 1.2])
    noise = np.array([1.5, 1.0, 1.6, 1.1, 0.9, 1.1, 1.0, 1.8])
    nll = noisy(observed, noise)
    mixed = mixed_model(nll, empirical_bayes(nll, *LIMITS, 8, 1, 0), 0)
    ends = mixed.beliefs(0, np.zeros(8, int)).subjects.interval(0.9)
    mean, sd = (x.reshape(-1, 1) for x in np.meshgrid(np.linspace(-6, 8, 141), np.linspace(0.02, 8, 200)))
    weight = special.softmax(stats.norm.logpdf(observed, mean, np.hypot(sd, noise)).sum(1))
    variance = 1 / (sd**-2 + noise**-2)
    centre = variance * (mean / sd**2 + observed / noise**2)
    below = [weight @ stats.norm.cdf(end, centre, np.sqrt(variance)) for end in ends]
    np.testing.assert_allclose(below, [[0.05] * 8, [0.95] * 8], atol=0.005)


def test_a_parameter_that_changes_nothing_gets_a_wide_interval():
    _, *data = reference.group(0, subjects=6)
    nll = reference.likelihood(*data)
    pooled = Pooled(
        Q_LEARNING, lambda k, x: nll(k, np.column_stack([np.full(len(k), 0.4), x[:, 1]])), 6, None, 0
    )
    low, high = pooled.intervals(0.95)[..., 0]
    assert (low < 0.01).all()
    assert (high > 0.99).all()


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
    for seed in range(100):
        h, *data = reference.group(seed)
        truth = reference.natural(h)
        both = [kind(Q_LEARNING, reference.likelihood(*data), 40, None, 0) for kind in (Separate, Pooled)]
        covered.append([(np.diff(each.intervals(0.95) > truth, axis=0)[0]).mean(0) for each in both])
        errors.append([((each.values - truth) ** 2).mean(0) for each in both])
        below = [each.groups.differences([0], [1]).below(0) for each in both[1].beliefs_by(np.arange(40) % 2)]
        found.append(np.abs(np.subtract(below, 0.5)) > 0.475)
    np.testing.assert_allclose(np.mean(covered, 0), 0.94, atol=0.04)
    assert (np.diff(np.mean(errors, 0), axis=0) < 0).all()
    assert np.sum(found) <= stats.binom.ppf(0.99, np.size(found), 0.05)
