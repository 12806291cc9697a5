"""Every subject's parameters, from a likelihood: each by itself, or pooled as draws from one population."""

from functools import cached_property

import numpy as np
from scipy import special

from dopatorch.animals.fitting.hierarchy import empirical_bayes, integrated_bic
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.optimise import Objective, minimise, screen
from dopatorch.animals.fitting.profiles import profile_intervals
from dopatorch.animals.fitting.uncertainty import Beliefs, MixedModel, mixed_model

RESTARTS = 5  # for each free parameter
POOLED_RESTARTS = 2  # a prior leaves fewer basins
STRETCH = 6  # the search is logarithmic in a positive parameter, down to exp(−STRETCH) of its range
REACH = 10  # how far an unbounded scale goes toward a bound that it cannot reach
SCALES = {
    "logit": (special.logit, special.expit),
    "log": (np.log, np.exp),
    "identity": (np.positive, np.positive),
}
"""The way to each unbounded scale, and the way back."""


class Separate:
    """Each subject's most likely parameters or, where they have priors, most probable ones.

    Rates and inverse temperatures matter by their order of magnitude, and trade off as α·β does. The search
    therefore stretches the low end of a positive parameter, which straightens those valleys.

    Args:
        nll: takes subjects' numbers, and the free parameters of each, (rows, free).
        count: of subjects.
    """

    def __init__(self, model: Model, nll: Objective, count: int, restarts: int | None, seed: int) -> None:
        self.model = model
        self.nll = nll
        self.positive = np.array([each.bounds[0] >= 0 for each in model.free.values()], bool)
        candidates = self._candidates(restarts or max(1, RESTARTS * len(model.free)), seed)
        self.found = minimise(self._objective, screen(self._objective, count, candidates))
        self.values = self._values(self.found.point)
        self.log_prior = model.log_prior(self.values)

    def intervals(self, level: float) -> np.ndarray:
        """The lower and the upper ends of profile-likelihood intervals, (2, subjects, free)."""
        return self._values(profile_intervals(self._objective, self.found, level))

    def _values(self, points: np.ndarray) -> np.ndarray:
        stretched = np.expm1(STRETCH * points) / np.expm1(STRETCH)
        return self.model.scaled(np.where(self.positive, stretched, points))

    def _objective(self, subjects: np.ndarray, points: np.ndarray) -> np.ndarray:
        values = self._values(points)
        return self.nll(subjects, values) - self.model.log_prior(values)

    def _candidates(self, restarts: int, seed: int) -> np.ndarray:
        """Starting points in the cube, (restarts, candidates, free).

        The likelihood of a subject who learns little peaks in corners, such as a tiny α with the largest β.
        So the ends get most of the points. A restart's candidates share one coordinate, or the best of each
        would all lie in one basin.
        """
        random = np.random.default_rng(seed)
        free = len(self.positive)
        strata = random.permuted(np.tile(np.arange(restarts)[:, None], free), axis=0)
        anchors = (strata + random.random(strata.shape)) / restarts
        drawn = random.random((restarts, 4 * free + 1, free))
        anchored = np.arange(restarts)[:, None] % max(1, free) == np.arange(free)
        even = np.where(anchored[:, None], anchors[:, None], drawn)
        stretched = np.log1p(special.expit(12 * even - 7) * np.expm1(STRETCH)) / STRETCH
        return np.where(self.positive, stretched, 0.5 + (even - 0.5) ** 3 * 2)


class Pooled:
    """Each subject's most probable parameters, as one of a population that is normal on unbounded scales.

    The arguments are those of `Separate`. The population takes the place of the model's own priors.
    """

    def __init__(self, model: Model, nll: Objective, count: int, restarts: int | None, seed: int) -> None:
        self.nll = nll
        self.seed = seed
        self.bounds = np.reshape([each.bounds for each in model.free.values()], (-1, 2)).astype(float)
        self.scales = ["identity" if low < 0 else "log" if high > 1 else "logit" for low, high in self.bounds]
        with np.errstate(divide="ignore"):
            low, high = np.reshape([SCALES[x][0](b) for x, b in zip(self.scales, self.bounds)], (-1, 2)).T
        low = np.where(np.isfinite(low), low, high.clip(max=0) - REACH)
        high = np.where(np.isfinite(high), high, low.clip(min=0) + REACH)
        restarts = restarts or max(1, POOLED_RESTARTS * len(model.free))
        self.posteriors = empirical_bayes(self._unbounded_nll, low, high, count, restarts, seed)
        self.population = self.posteriors.population
        self.found = self.posteriors.found
        self.values = self._values(self.posteriors.modes)
        self.log_prior = self.population.log_density(self.posteriors.modes)

    @property
    def is_at_rest(self) -> bool:
        """Whether EM converged."""
        return self.posteriors.likeliest_population().is_like(self.population)

    def integrated_bic(self, choices: int) -> float:
        """Of all the subjects, who made this many choices together."""
        return integrated_bic(self._unbounded_nll, self.population, len(self.values), choices, self.seed)

    def beliefs_by(self, group: np.ndarray) -> list[Beliefs]:
        """About each free parameter, if the subjects are in these groups, numbered from 0."""
        return [self._mixed.beliefs(k, group) for k in range(len(self.scales))]

    @cached_property
    def beliefs(self) -> list[Beliefs]:
        """About each free parameter, with all the subjects as one group."""
        return self.beliefs_by(np.zeros(len(self.values), int))

    def intervals(self, level: float) -> np.ndarray:
        """The lower and the upper ends of credible intervals, (2, subjects, free)."""
        ends = np.empty((2, *self.values.shape))
        for k, each in enumerate(self.beliefs):
            ends[..., k] = each.subjects.interval(level)
        return self._values(ends)

    def value(self, k: int, h: np.ndarray) -> np.ndarray:
        """Parameter k, from its unbounded scale."""
        return SCALES[self.scales[k]][1](h).clip(*self.bounds[k])

    @cached_property
    def _mixed(self) -> MixedModel:
        return mixed_model(self._unbounded_nll, self.posteriors, self.seed)

    def _values(self, h: np.ndarray) -> np.ndarray:
        values = np.empty_like(h)
        for k in range(h.shape[-1]):
            values[..., k] = self.value(k, h[..., k])
        return values

    def _unbounded_nll(self, subjects: np.ndarray, h: np.ndarray) -> np.ndarray:
        return self.nll(subjects, self._values(h))
