"""The search for each subject's best parameters: its scales, its starts, and when it has looked enough."""

import numpy as np
from scipy import special

from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.optimise import AS_LOW, Minimum, Objective, minimise, screen

FINEST = np.exp(-6)  # of a range. Nearer than this to 0 or 1, a scale is linear again.
FINEST_SIGNED = 0.02  # likewise around 0, for a parameter that may be negative
CONFIRMING = 3  # searches from different starts must reach the best peak
ROUNDS = 4  # of searches, at most
ON_BOUND = 1e-6  # of the cube


def _shares(points: np.ndarray, low: float, high: float) -> np.ndarray:
    """How far from `low` to `high` a parameter is, at these points of [0, 1]."""
    bounds = np.array([low, high], float)
    finest = FINEST * (high - low)
    natural: np.ufunc
    if low < 0:
        ends = np.arcsinh(bounds / (FINEST_SIGNED * (high - low)))
        natural = np.sinh
    elif high <= 1:
        ends = np.log((bounds + finest) / (1 - bounds + finest))
        natural = special.expit
    else:
        ends = np.log(bounds + finest)
        natural = np.exp
    least, most = natural(ends)
    return ((natural(ends[0] * (1 - points) + ends[1] * points) - least) / (most - least)).clip(0, 1)


def values_at(model: Model, points: np.ndarray) -> np.ndarray:
    """The free parameters at points of the unit cube, (..., free).

    Rates, gains and biases matter by their order of magnitude, and so does the distance of a discount from 1.
    On logarithmic scales, a peak at α = 0.01 or γ = 0.99 is as wide as any, and α·β's valley is straight.
    """
    shares = np.empty(points.shape)
    for k, parameter in enumerate(model.free.values()):
        shares[..., k] = _shares(points[..., k], *parameter.bounds)
    return model.scaled(shares)


def _candidates(model: Model, restarts: int, random: np.random.Generator) -> np.ndarray:
    """Starting points in the cube, (restarts, candidates, free).

    A restart's candidates share one coordinate, or the best of each would all lie in one basin. The restarts
    take the coordinates in turn, and those of one coordinate divide its range among them.
    """
    free = len(model.free)
    stratum, axis = np.divmod(np.arange(restarts), max(1, free))
    anchors = (stratum + random.random(restarts)) / np.bincount(axis)[axis]
    drawn = random.random((restarts, 4 * free + 1, free))
    anchored = axis[:, None] == np.arange(free)
    even = np.where(anchored[:, None], anchors[:, None, None], drawn)
    low, high = np.reshape([each.bounds for each in model.free.values()], (-1, 2)).T
    is_gain = (low >= 0) & (high > 1)
    if not is_gain.any():
        return even
    # A tiny α with a large β is a common narrow peak, so more of the points go that way.
    return np.select([is_gain, low >= 0], [1 - (1 - even) ** 2, even**1.4], even)


def search(objective: Objective, count: int, model: Model, restarts: int, seed: int) -> Minimum:
    """The least of each of `count` problems over the cube of a model's free parameters.

    Where few searches found the best peak, another as narrow may have been missed. Such a problem gets
    further rounds of `restarts`, and has not `converged` until its peak is confirmed.
    """
    random = np.random.default_rng(seed)
    needed = min(CONFIRMING, restarts)
    best = minimise(objective, screen(objective, count, _candidates(model, restarts, random)))
    for _ in range(ROUNDS - 1):
        if len(doubtful := np.flatnonzero(best.reached < needed)):
            _search_again(objective, best, doubtful, _candidates(model, restarts, random))
    return best._replace(converged=best.converged & (best.reached >= needed))


def _search_again(objective: Objective, best: Minimum, problems: np.ndarray, candidates: np.ndarray) -> None:
    """Revises `best` for these problems. A search from the old peak leads, so that worse ones end early."""

    def own(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        return objective(problems[rows], points)

    starts = [best.point[problems, None], screen(own, len(problems), candidates)]
    found = minimise(own, np.concatenate(starts, 1))
    is_same_peak = found.value > best.value[problems] - AS_LOW
    found.reached[is_same_peak] += best.reached[problems[is_same_peak]] - 1
    for old, new in zip(best, found):
        old[problems] = new


def at_bound(found: Minimum) -> np.ndarray:
    """For each problem, whether any parameter lies on a bound."""
    return (np.minimum(found.point, 1 - found.point) < ON_BOUND).any(1)
