"""Empirical Bayes by expectation-maximisation, after Huys et al. (2011).

Each subject's parameters h are a draw from the population's N(μ, diag v), which is estimated with them.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from dopatorch.animals.fitting.optimise import Minimum, Objective, minimise, screen
from dopatorch.progress import progress_bar

TOLERANCE = 1e-3  # on the change of μ and √v
MAX_ITERATIONS = 1000
DRAWS = 2000  # of each subject, for the integrated likelihood
BATCH = 100
WIDER = 1.3  # than Laplace's approximation, are the draws around a subject's mode


@dataclass(frozen=True)
class Population:
    """A normal distribution of parameters, (free,), within limits."""

    mean: np.ndarray
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def log_density(self, h: np.ndarray) -> np.ndarray:
        """Of each row."""
        return -((h - self.mean) ** 2 / self.variance + np.log(2 * np.pi * self.variance)).sum(-1) / 2

    def draw(self, shape: tuple[int, ...], seed: int) -> np.ndarray:
        """Parameters of new subjects, (*shape, free)."""
        noise = np.random.default_rng(seed).standard_normal((*shape, len(self.mean)))
        return (self.mean + np.sqrt(self.variance) * noise).clip(self.low, self.high)

    def to_cube(self, h: np.ndarray) -> np.ndarray:
        return (h - self.low) / (self.high - self.low)

    def from_cube(self, points: np.ndarray) -> np.ndarray:
        return self.low + points * (self.high - self.low)

    def is_like(self, other: "Population") -> bool:
        moves = [self.mean - other.mean, np.sqrt(self.variance) - np.sqrt(other.variance)]
        return bool((np.abs(moves) < TOLERANCE).all())


@dataclass(frozen=True)
class Posteriors:
    """Laplace's approximation N(m, S) for each subject, with the population as its prior."""

    population: Population
    found: Minimum
    """Of NLL(h) − ln N(h; μ, v), over the cube of the limits."""

    @property
    def modes(self) -> np.ndarray:
        """m, (subjects, free)."""
        return self.population.from_cube(self.found.point)

    @property
    def covariances(self) -> np.ndarray:
        """S, (subjects, free, free). Where the likelihood curves the wrong way, it is the prior's."""
        population = self.population
        sd = np.sqrt(population.variance)
        unit = sd / (population.high - population.low)
        precision, axes = np.linalg.eigh(self.found.hessian * np.outer(unit, unit))
        return axes / precision.clip(min=1)[:, None] @ axes.mT * np.outer(sd, sd)

    @property
    def evidence(self) -> np.ndarray:
        """Each subject's log evidence, −NLL(m) + ln N(m; μ, v) + ½·ln det(2πS)."""
        return -self.found.value + np.linalg.slogdet(2 * np.pi * self.covariances).logabsdet / 2

    def likeliest_population(self) -> Population:
        """The M-step: μ = mean m, and v = mean((m − μ)² + diag S)."""
        variance = self.modes.var(0) + self.covariances.diagonal(0, 1, 2).mean(0)
        return Population(self.modes.mean(0), variance, self.population.low, self.population.high)


def posteriors(
    nll: Objective,
    population: Population,
    count: int,
    before: Posteriors | None,
    candidates: np.ndarray | None,
) -> Posteriors:
    """The E-step. It searches from the modes of the step `before`, and from the best of any `candidates`."""

    def objective(subjects: np.ndarray, points: np.ndarray) -> np.ndarray:
        h = population.from_cube(points)
        return nll(subjects, h) - population.log_density(h)

    starts = [before.found.point[:, None]] if before else []
    if candidates is not None:
        starts.append(screen(objective, count, population.to_cube(candidates)))
    hessian = before.found.hessian if before and candidates is None else None
    return Posteriors(population, minimise(objective, np.concatenate(starts, 1), hessian=hessian))


def iterations(
    nll: Objective, population: Population, count: int, restarts: int, seed: int
) -> Iterator[Posteriors]:
    """The steps of EM for `count` subjects, until the population is at rest.

    The first searches widely. So does each that follows a rest, as a subject may by then have a better mode.
    """
    shape = restarts, 4 * len(population.mean) + 1
    latest = None
    widely = True
    while True:
        latest = posteriors(nll, population, count, latest, population.draw(shape, seed) if widely else None)
        yield latest
        population = latest.likeliest_population()
        at_rest = population.is_like(latest.population)
        if not np.isfinite(latest.found.value).all() or (at_rest and widely):
            return
        widely = at_rest


def empirical_bayes(nll: Objective, start: Population, count: int, restarts: int, seed: int) -> Posteriors:
    """The last step of EM. `nll` takes subjects' numbers and their h."""
    with progress_bar(MAX_ITERATIONS, "Pooling", "iteration") as bar:
        for latest in itertools.islice(iterations(nll, start, count, restarts, seed), MAX_ITERATIONS):  # noqa: B007
            bar.update()
    return latest


def integrated_bic(nll: Objective, last: Posteriors, choices: int, seed: int) -> float:
    """−2·Σ ln E[likelihood] + 2·free·ln(choices), with the expectation over the population.

    Few draws from the population come near a subject's peak, so half are made around it. Weights undo that.
    """
    population, modes = last.population, last.modes[:, None]
    count, _, free = modes.shape
    root = WIDER * np.linalg.cholesky(last.covariances)
    unroot = np.linalg.inv(root)
    log_volume = np.linalg.slogdet(np.sqrt(2 * np.pi) * root).logabsdet[:, None]
    random = np.random.default_rng(seed)
    total = np.full(count, -np.inf)
    for _ in range(DRAWS // BATCH):
        far, near = random.standard_normal((2, count, BATCH // 2, free))
        h = np.concatenate([population.mean + np.sqrt(population.variance) * far, modes + near @ root.mT], 1)
        prior = population.log_density(h)
        around = -(((h - modes) @ unroot.mT) ** 2).sum(2) / 2 - log_volume
        weight = prior - np.logaddexp(prior, around) + np.log(2)
        logs = weight - nll(np.arange(count).repeat(BATCH), h.reshape(count * BATCH, free)).reshape(count, -1)
        total = np.logaddexp(total, special.logsumexp(logs, axis=1, b=1 / DRAWS))
    return float(-2 * total.sum() + 2 * free * np.log(choices))
