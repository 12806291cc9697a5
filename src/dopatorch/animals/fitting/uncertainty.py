"""What a hierarchical fit leaves uncertain, from draws of the whole posterior.

EM takes the population as known, and each subject's mode as its mean. Intervals from EM alone would be too
narrow and off centre.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from dopatorch.animals.fitting.chains import Chains, Guide
from dopatorch.animals.fitting.hierarchy import Population, Posteriors
from dopatorch.animals.fitting.optimise import Objective
from dopatorch.progress import progress_bar

SIDE_BY_SIDE = 512  # subjects of all the chains, so that each call of the likelihood is worth its overhead
WARM_UP = (4, 4, 6, 6)  # sweeps for each free parameter. After each stage the guide is made anew.
BLOCK = 10  # likewise, between looks at the effective number of draws
PATIENCE = 250  # sweeps for each draw that is wanted
KEPT = 2000  # draws of each subject; between this and twice as many are kept


class Mixture(NamedTuple):
    """Distributions that are normal given each draw. Both arrays are (draws, ...)."""

    mean: np.ndarray
    variance: np.ndarray

    def below(self, x: np.ndarray | float) -> np.ndarray:
        """The probability of each distribution below `x`."""
        return special.ndtr((x - self.mean) / np.sqrt(self.variance)).mean(0)

    def quantile(self, share: float) -> np.ndarray:
        own = self.mean + special.ndtri(share) * np.sqrt(self.variance)
        low, high = own.min(0), own.max(0)
        for _ in range(20):
            middle = (low + high) / 2
            too_low = self.below(middle) < share
            low = np.where(too_low, middle, low)
            high = np.where(too_low, high, middle)
        return middle

    def summary(self, level: float) -> np.ndarray:
        """The median, and the ends of the central interval that holds this share, (3, ...)."""
        return np.array([self.quantile(x) for x in (0.5, (1 - level) / 2, (1 + level) / 2)])

    def difference(self, first: int, second: int) -> "Mixture":
        """Of two distributions along the next axis, which are independent given a draw."""
        mean = self.mean[:, first] - self.mean[:, second]
        return Mixture(mean, self.variance[:, first] + self.variance[:, second])

    def p_value(self) -> np.ndarray:
        """Twice the probability on the less likely side of 0."""
        return 2 * np.minimum(self.below(0), Mixture(-self.mean, self.variance).below(0))


class Beliefs(NamedTuple):
    """The posterior, on the unbounded scales."""

    subjects: np.ndarray
    """(draws, subjects, free)."""
    means: Mixture
    """(draws, groups, free)."""
    effective: float
    """How many independent draws the least well known mean or spread is worth."""


def sample(
    nll: Objective, start: Posteriors, prior: Population, group: np.ndarray, draws: int, seed: int
) -> Beliefs:
    """Runs chains until they are worth this many `draws`, or for too long. Groups are numbered from 0."""
    count = int(np.clip(SIDE_BY_SIDE // len(group), 8, 64))
    chains = Chains(nll, start, prior, group, count, seed)
    free = len(prior.mean)
    subjects: list[np.ndarray] = []
    means = []
    trace: list[np.ndarray] = []
    stride = 1
    effective = 0.0
    with progress_bar(draws, "Sampling", "draw") as bar:
        for sweeps in WARM_UP:
            _warm_up(chains, max(sweeps * free, 10))
        while effective < draws and count * len(trace) < PATIENCE * draws:
            for _ in range(BLOCK * free):
                chains.sweep()
                if len(trace) % stride == 0:
                    subjects.append(chains.h.astype(np.float32))
                if count * len(subjects) > 2 * KEPT:
                    subjects = subjects[::2]
                    stride *= 2
                means.append(chains.means_given_subjects())
                trace.append(np.concatenate([chains.mean, chains.sd], 1))
            effective = effective_draws(np.array(trace)).min()
            bar.update(min(effective, draws) - bar.n)
    return Beliefs(np.concatenate(subjects), Mixture(*map(np.concatenate, zip(*means))), effective)


def effective_draws(trace: np.ndarray) -> np.ndarray:
    """From (sweeps, chains, ...), by how well the means of the chains' halves agree. Sweeps are even."""
    halves = np.concatenate([half.mean(0) for half in np.split(trace, 2)])
    return len(halves) * trace.var((0, 1)) / halves.var(0, ddof=1)


def _warm_up(chains: Chains, sweeps: int) -> None:
    subjects, centres, variances = [], [], []
    for _ in range(sweeps):
        chains.sweep(tuning=True)
        subjects.append(chains.h)
        centres.append(chains.mean)
        variances.append(chains.sd**2)
    h = np.concatenate(subjects)
    apart = (h - h.mean(0)).swapaxes(0, 1)
    centre = np.concatenate(centres)
    variance = np.mean(variances, (0, 1, 2)) + centre.var(0).mean(0)
    chains.guide = Guide.of(h.mean(0), apart.mT @ apart / len(h), centre.mean(0)[chains.group], variance)
