"""Markov chains over a whole hierarchy: each subject's parameters h, each group's mean μ, and the spread σ.

The priors are μ ~ N(centre, width²) and σ ~ |N(0, width²)|, from the population that EM starts with.
"""

from typing import NamedTuple

import numpy as np

from dopatorch.animals.fitting.hierarchy import Population, Posteriors
from dopatorch.animals.fitting.optimise import Objective

TEMPER = 0.7  # a guide is flatter than the likelihood, so that it reaches the tails
ACCEPTED = 0.4  # the share of shifts and stretches that their sizes are tuned for


class Guide(NamedTuple):
    """Each subject's log likelihood, roughly: slope·h − |rootᵀ·h|² / 2. It bears only on the speed."""

    slope: np.ndarray
    root: np.ndarray

    @classmethod
    def of(
        cls, mean: np.ndarray, covariance: np.ndarray, centre: np.ndarray, variance: np.ndarray
    ) -> "Guide":
        """From the subjects' posterior moments under the prior N(centre, variance)."""
        sd = np.sqrt(variance)
        spreads, axes = np.linalg.eigh(covariance / np.outer(sd, sd))
        curvatures = TEMPER * (1 / spreads.clip(1e-12, 1) - 1)
        root = axes * np.sqrt(curvatures)[:, None] / sd[:, None]
        return cls(_times(root @ root.mT, mean) + (mean - centre) / variance, root)

    def __call__(self, h: np.ndarray) -> np.ndarray:
        return (h * self.slope).sum(-1) - (_times(self.root.mT, h) ** 2).sum(-1) / 2


class Chains:
    """Independent chains that move together. They start around the result of EM.

    Attributes:
        h: (chains, subjects, free).
        mean: (chains, groups, free).
        sd: (chains, 1, free).
    """

    def __init__(
        self, nll: Objective, start: Posteriors, prior: Population, group: np.ndarray, count: int, seed: int
    ) -> None:
        self.nll = nll
        self.prior = prior
        self.group = group
        self.members = np.eye(group.max() + 1)[group].T
        self.random = np.random.default_rng(seed)
        population = start.population
        self.guide = Guide.of(start.modes, start.covariances, population.mean, population.variance)
        self.h = np.tile(start.modes, (count, 1, 1))
        self.cost = self._nll(self.h)
        self.mean = np.tile(population.mean, (count, len(self.members), 1))
        self.sd = np.sqrt(population.variance) * self.random.lognormal(0, 0.5, self.mean[:, :1].shape)
        self.sizes = np.full((2, len(population.mean)), 0.1)
        self.sweeps = 0

    def sweep(self, tuning: bool = False) -> None:
        """Three moves that each need the likelihood, and a draw of the population after each."""
        for move in (self._follow_guide, self._redraw_one):
            move()
            self._draw_population()
        kind, k = divmod(self.sweeps % self.sizes.size, self.sizes.shape[1])
        accepted = (self._shift, self._stretch)[kind](k, self.sizes[kind, k])
        self._draw_population()
        if tuning:
            self.sizes[kind, k] *= np.exp(1.5 * (accepted.mean() - ACCEPTED))
        self.sweeps += 1

    def means_given_subjects(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the variance of each μ, which is normal given h and σ."""
        precision = self.members.sum(1, keepdims=True) / self.sd**2 + 1 / self.prior.variance
        pull = self.members @ self.h / self.sd**2 + self.prior.mean / self.prior.variance
        return pull / precision, 1 / precision

    def _draw_population(self) -> None:
        centre, variance = self.means_given_subjects()
        self.mean = centre + np.sqrt(variance) * self.random.standard_normal(centre.shape)
        squares = ((self.h - self.mean[:, self.group]) ** 2).sum(1, keepdims=True)
        # A draw as if the prior of σ were flat, which the real prior then accepts or not.
        sd = np.sqrt(squares / self.random.chisquare(len(self.group) - 1, squares.shape))
        self.sd = np.where(self._accepts((self.sd**2 - sd**2) / (2 * self.prior.variance)), sd, self.sd)

    def _follow_guide(self) -> None:
        """A Crank–Nicolson step, which would always be accepted if the guide were the likelihood."""
        guide, h = self.guide, self.h
        reach = self.random.uniform(0, 2.5, (*h.shape[:2], 1)).clip(max=1)
        kept = np.sqrt(1 - reach**2)
        first, second = self.random.standard_normal((2, *h.shape))
        noise = _times(guide.root, first) + second / self.sd
        pull = guide.slope + self.mean[:, self.group] / self.sd**2
        precision = guide.root @ guide.root.mT + np.eye(h.shape[2]) / self.sd[..., None] ** 2
        step = np.linalg.solve(precision, ((1 - kept) * pull + reach * noise)[..., None])[..., 0]
        proposal = kept * h + step
        cost = self._nll(proposal)
        self._take(self._accepts(self.cost - cost + guide(h) - guide(proposal)), proposal, cost)

    def _redraw_one(self) -> None:
        """One parameter of each subject is drawn from the population, which crosses plateaus and valleys."""
        free = self.h.shape[2]
        chosen = self.random.integers(free, size=(*self.cost.shape, 1)) == np.arange(free)
        drawn = self.mean[:, self.group] + self.sd * self.random.standard_normal(chosen.shape[:2])[..., None]
        proposal = np.where(chosen, drawn, self.h)
        cost = self._nll(proposal)
        self._take(self._accepts(self.cost - cost), proposal, cost)

    # Where the data say little, subjects and population hold each other in place. These two move both.

    def _shift(self, k: int, size: float) -> np.ndarray:
        shift = np.zeros_like(self.mean)
        shift[..., k] = size * self.random.standard_normal(shift.shape[:2])
        proposal = self.h + shift[:, self.group]
        cost = self._nll(proposal)
        gain = self.prior.log_density(self.mean + shift) - self.prior.log_density(self.mean)
        accepted = self._accepts(gain + (self.cost - cost) @ self.members.T)
        self._take(accepted[:, self.group], proposal, cost)
        self.mean += shift * accepted[..., None]
        return accepted

    def _stretch(self, k: int, size: float) -> np.ndarray:
        factor = np.ones_like(self.sd)
        factor[..., k] = self.random.lognormal(0, size, factor.shape[:2])
        proposal = self.h + (factor - 1) * (self.h - self.mean[:, self.group])
        cost = self._nll(proposal)
        gain = (np.log(factor) - self.sd**2 * (factor**2 - 1) / (2 * self.prior.variance)).sum(2)
        accepted = self._accepts(gain + (self.cost - cost).sum(1, keepdims=True))
        self._take(accepted, proposal, cost)
        self.sd = np.where(accepted[..., None], self.sd * factor, self.sd)
        return accepted

    def _nll(self, h: np.ndarray) -> np.ndarray:
        """(chains, subjects). An overflow costs a finite amount, so that differences stay numbers."""
        chains, subjects, free = h.shape
        costs = self.nll(np.tile(np.arange(subjects), chains), h.reshape(-1, free))
        return costs.reshape(chains, -1).clip(max=1e100)

    def _accepts(self, log_ratio: np.ndarray) -> np.ndarray:
        return -self.random.standard_exponential(log_ratio.shape) < log_ratio

    def _take(self, accepted: np.ndarray, h: np.ndarray, cost: np.ndarray) -> None:
        self.h = np.where(accepted[..., None], h, self.h)
        self.cost = np.where(accepted, cost, self.cost)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]
