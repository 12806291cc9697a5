"""What a hierarchical fit leaves uncertain, given that its population is only an estimate too.

EM takes μ and v as known, and each subject's mode as its mean. So its intervals are too narrow and off
centre. Here each subject's log likelihood is replaced by the quadratic that fits it best over the whole
posterior, which makes a linear mixed model. Its means are integrated out exactly, and its spreads on a grid.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from dopatorch.animals.fitting.hierarchy import Posteriors
from dopatorch.animals.fitting.optimise import Objective

SPREADS = 100  # on the grid
PASSES = 8  # of fitting the quadratics, each over the posteriors that the last ones gave
DAMPING = 0.4
DRAWS = 64  # for each subject, parameter and pass


class Mixture(NamedTuple):
    """Distributions that are normal at each spread of the grid. All three are (spreads, distributions)."""

    weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    def below(self, x: np.ndarray | float) -> np.ndarray:
        """The probability of each distribution below `x`."""
        return (self.weight * special.ndtr((x - self.mean) / np.sqrt(self.variance))).sum(0)

    def quantile(self, share: float) -> np.ndarray:
        own = self.mean + special.ndtri(share) * np.sqrt(self.variance)
        low, high = own.min(0), own.max(0)
        for _ in range(40):
            middle = (low + high) / 2
            too_low = self.below(middle) < share
            low = np.where(too_low, middle, low)
            high = np.where(too_low, high, middle)
        return middle

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the central interval that holds this share."""
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def differences(self, first: np.ndarray, second: np.ndarray) -> "Mixture":
        """Of these pairs of distributions, which must be independent at any one spread."""
        mean = self.mean[:, first] - self.mean[:, second]
        return Mixture(self.weight, mean, self.variance[:, first] + self.variance[:, second])


class Beliefs(NamedTuple):
    """About one parameter, on its unbounded scale."""

    subjects: Mixture
    groups: Mixture
    """Their means."""


class _Solution(NamedTuple):
    """The posterior at one v. Means are (subjects, free) or (groups, free), and covariances have one more."""

    log_likelihood: float
    subject_mean: np.ndarray
    subject_covariance: np.ndarray
    group_mean: np.ndarray
    group_covariance: np.ndarray


@dataclass(frozen=True)
class MixedModel:
    """Subjects whose log likelihoods are slope·h − h·curvature·h / 2, in groups with the same spreads."""

    slope: np.ndarray
    curvature: np.ndarray
    variance: np.ndarray
    """An estimate of v."""
    low: np.ndarray
    high: np.ndarray

    def beliefs(self, k: int, group: np.ndarray) -> Beliefs:
        """About parameter k, with a flat prior on its spread. The other spreads stay at their estimates.

        `group` has each subject's, numbered from 0.
        """
        widest = (self.high[k] - self.low[k]) / 2
        spreads = np.geomspace(min(np.sqrt(self.variance[k]), widest) / 10, widest, SPREADS)
        logs, subjects, groups = [], [], []
        for spread in spreads:
            x = self.solve(np.where(np.arange(len(self.low)) == k, spread**2, self.variance), group)
            logs.append(x.log_likelihood + np.log(spread))
            subjects.append(np.array([x.subject_mean[:, k], x.subject_covariance[:, k, k]]))
            groups.append(np.array([x.group_mean[:, k], x.group_covariance[:, k, k]]))
        weight = special.softmax(logs)[:, None]
        return Beliefs(Mixture(weight, *np.stack(subjects, 1)), Mixture(weight, *np.stack(groups, 1)))

    def solve(self, variance: np.ndarray, group: np.ndarray) -> _Solution:
        """The posterior of the subjects and of their groups' means, given v."""
        covariance = np.linalg.inv(self.curvature + np.diag(1 / variance))  # given the group's mean
        pull = covariance / variance  # how far a subject follows that mean
        own = _times(covariance, self.slope)

        vague = (self.high - self.low) ** -2.0  # a prior's precision, in case no subject tells
        group_covariance = np.linalg.inv(_sums(self.curvature @ pull, group) + np.diag(vague))
        group_slope = _sums(own / variance, group) + vague * (self.low + self.high) / 2
        group_mean = _times(group_covariance, group_slope)

        volume = np.linalg.slogdet(pull).logabsdet.sum() + np.linalg.slogdet(group_covariance).logabsdet.sum()
        height = (own * self.slope).sum() + (group_mean * group_slope).sum()
        return _Solution(
            (volume + height) / 2,
            own + _times(pull, group_mean[group]),
            covariance + pull @ group_covariance[group] @ pull.mT,
            group_mean,
            group_covariance,
        )


def mixed_model(nll: Objective, posteriors: Posteriors, seed: int) -> MixedModel:
    """Starts from the result of EM, and refines the quadratics and v in turn. It knows of no groups."""
    population = posteriors.population
    mean, covariance = posteriors.modes, posteriors.covariances
    variance = population.variance
    precision = np.linalg.inv(covariance)
    slope = _times(precision, mean) - population.mean / variance
    model = MixedModel(slope, precision - np.diag(1 / variance), variance, population.low, population.high)
    together = np.zeros(len(mean), int)
    random = np.random.default_rng(seed)
    for _ in range(PASSES):
        true_mean, true_covariance = _moments(nll, model, mean, covariance, random)
        matched = model.curvature + np.linalg.inv(true_covariance) - np.linalg.inv(covariance)
        curvature = _upward(matched, variance)
        shift = _times(np.linalg.inv(covariance), true_mean - mean)
        slope = model.slope + shift + _times(curvature - model.curvature, true_mean)
        model = replace(model, slope=slope, curvature=curvature, variance=variance)
        for _ in range(5):  # steps of EM, which now need no likelihoods
            _, mean, covariance, _, _ = model.solve(variance, together)
            variance = mean.var(0) + covariance.diagonal(0, 1, 2).mean(0)
    return model


def _moments(
    nll: Objective, model: MixedModel, mean: np.ndarray, covariance: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's posterior mean and covariance with its own likelihood in place of the quadratic.

    The draws have the given moments exactly, so the noise is only in proportion to the quadratic's error.
    """
    count, n = mean.shape
    z = random.standard_normal((DRAWS * n // 2, n))
    z = np.concatenate([z, -z])
    z = z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / len(z))).T
    h = mean[:, None] + z @ np.linalg.cholesky(covariance).mT
    quadratic = (h * (model.slope[:, None] - h @ model.curvature / 2)).sum(2)
    true = -nll(np.arange(count).repeat(len(z)), h.reshape(-1, n)).reshape(count, -1)
    weight = special.softmax(true - quadratic, axis=1)
    weight = (1 - DAMPING) * weight + DAMPING / len(z)
    centre = np.einsum("kd,kdi->ki", weight, h)
    apart = h - centre[:, None]
    return centre, (weight[..., None] * apart).mT @ apart


def _upward(curvature: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Flat along any axis where it is negative, since with a wider prior that would have no peak."""
    unit = np.sqrt(np.outer(variance, variance))
    sizes, axes = np.linalg.eigh(curvature * unit)
    return axes * sizes.clip(min=0)[:, None] @ axes.mT / unit


def _sums(x: np.ndarray, group: np.ndarray) -> np.ndarray:
    total = np.zeros((group.max() + 1, *x.shape[1:]))
    np.add.at(total, group, x)
    return total


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("kij,kj->ki", matrices, vectors)
