"""Every subject's parameters, from a likelihood: each by itself, or pooled as draws from one population."""

from functools import cached_property

import numpy as np
from scipy import special

from dopatorch.animals.fitting.hierarchy import Population, empirical_bayes, integrated_bic
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.optimise import Objective
from dopatorch.animals.fitting.profiles import profile_intervals
from dopatorch.animals.fitting.search import search, values_at
from dopatorch.animals.fitting.settings import DRAWS
from dopatorch.animals.fitting.uncertainty import Beliefs, sample

RESTARTS = 5  # for each free parameter
POOLED_RESTARTS = 2  # a prior leaves fewer basins
REACH = 10  # how far an unbounded scale goes toward a bound that it cannot reach
VAGUE = 2.5  # the standard deviation of a logit or a logarithm, before any data
SCALES = {
    "logit": (special.logit, special.expit),
    "log": (np.log, np.exp),
    "identity": (np.positive, np.positive),
}
"""The way to each unbounded scale, and the way back."""


class Separate:
    """Each subject's most likely parameters or, where they have priors, most probable ones.

    Args:
        nll: takes subjects' numbers, and the free parameters of each, (rows, free).
        count: of subjects.
    """

    def __init__(self, model: Model, nll: Objective, count: int, restarts: int | None, seed: int) -> None:
        self.model = model
        self.nll = nll
        restarts = restarts or max(1, RESTARTS * len(model.free))
        self.found = search(self._objective, count, model, restarts, seed)
        self.values = values_at(model, self.found.point)
        self.log_prior = model.log_prior(self.values)

    def intervals(self, level: float) -> np.ndarray:
        """The lower and the upper ends of profile-likelihood intervals, (2, subjects, free)."""
        return values_at(self.model, profile_intervals(self._objective, self.found, level))

    def _objective(self, subjects: np.ndarray, points: np.ndarray) -> np.ndarray:
        values = values_at(self.model, points)
        return self.nll(subjects, values) - self.model.log_prior(values)


class Pooled:
    """Each subject's most probable parameters, as one of a population that is normal on unbounded scales.

    The arguments are those of `Separate`. The population takes the place of the model's own priors.
    """

    def __init__(self, model: Model, nll: Objective, count: int, restarts: int | None, seed: int) -> None:
        self.nll = nll
        self.seed = seed
        self.draws = DRAWS
        """The effective number that `beliefs` should rest on."""
        self.bounds = np.reshape([each.bounds for each in model.free.values()], (-1, 2)).astype(float)
        self.scales = ["identity" if low < 0 else "log" if high > 1 else "logit" for low, high in self.bounds]
        self.vague = self._vague()
        restarts = restarts or max(1, POOLED_RESTARTS * len(model.free))
        self.posteriors = empirical_bayes(self._unbounded_nll, self.vague, count, restarts, seed)
        self.population = self.posteriors.population
        self.found = self.posteriors.found
        self.values = self.natural(self.posteriors.modes)
        self.log_prior = self.population.log_density(self.posteriors.modes)

    @property
    def is_at_rest(self) -> bool:
        """Whether EM converged."""
        return self.posteriors.likeliest_population().is_like(self.population)

    def integrated_bic(self, choices: int) -> float:
        """Of all the subjects, who made this many choices together."""
        return integrated_bic(self._unbounded_nll, self.posteriors, choices, self.seed)

    def beliefs_by(self, group: np.ndarray) -> Beliefs:
        """The posterior if the subjects are in these groups, numbered from 0, each with a mean of its own."""
        return sample(self._unbounded_nll, self.posteriors, self.vague, group, self.draws, self.seed)

    @cached_property
    def beliefs(self) -> Beliefs:
        """The posterior with all the subjects as one group."""
        return self.beliefs_by(np.zeros(len(self.values), int))

    def intervals(self, level: float) -> np.ndarray:
        """The lower and the upper ends of credible intervals, (2, subjects, free). They reach the modes."""
        ends = np.quantile(self.beliefs.subjects, [(1 - level) / 2, (1 + level) / 2], axis=0)
        low, high = self.natural(ends)
        return np.array([np.minimum(low, self.values), np.maximum(high, self.values)])

    @np.errstate(over="ignore")
    def natural(self, h: np.ndarray) -> np.ndarray:
        """The parameters, (..., free), from their unbounded scales."""
        values = np.empty(h.shape)
        for k, scale in enumerate(self.scales):
            values[..., k] = SCALES[scale][1](h[..., k])
        return values.clip(*self.bounds.T)

    def _vague(self) -> Population:
        """What is assumed before any data, with the bounds as its limits."""
        with np.errstate(divide="ignore"):
            low, high = np.reshape([SCALES[x][0](b) for x, b in zip(self.scales, self.bounds)], (-1, 2)).T
        low = np.where(np.isfinite(low), low, high.clip(max=0) - REACH)
        high = np.where(np.isfinite(high), high, low.clip(min=0) + REACH)
        is_signed = self.bounds[:, 0] < 0
        mean = np.where(is_signed, (low + high) / 2, np.clip(0, low, high))
        return Population(mean, np.where(is_signed, (high - low) / 4, VAGUE) ** 2, low, high)

    def _unbounded_nll(self, subjects: np.ndarray, h: np.ndarray) -> np.ndarray:
        return self.nll(subjects, self.natural(h))
