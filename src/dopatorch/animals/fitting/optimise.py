"""Many small minimisations over the unit cube, stepped together by a damped Newton method."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dopatorch.progress import progress_bar

Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The values of the numbered problems, (rows,), at some points, (rows, dimensions)."""

OFFSET = 1e-5  # of the finite differences
TOLERANCE = 1e-7  # on the gain that Newton's method still expects
SAME_BASIN = 0.02  # a search ends this near to a better one of the same problem
MAX_ITERATIONS = 300


class Minimum(NamedTuple):
    """For each problem, the best point, the value there, and whether its search came to rest."""

    point: np.ndarray
    value: np.ndarray
    converged: np.ndarray


def stencil(dimensions: int) -> np.ndarray:
    """The offsets that determine a quadratic: one step along each axis, then one along each pair of axes."""
    axes = np.eye(dimensions)
    pairs = [a + b for a, b in itertools.combinations_with_replacement(axes, 2)]
    return np.reshape([*axes, *pairs], (dimensions + len(pairs), dimensions))


def derivatives(
    objective: Objective, problems: np.ndarray, x: np.ndarray, value: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the Hessian, by differences toward the inside of the cube."""
    count, n = x.shape
    h = np.where(x < 0.5, OFFSET, -OFFSET)
    points = x[:, None] + stencil(n) * h[:, None]
    around = objective(problems.repeat(points.shape[1]), points.reshape(-1, n))
    rise = around.reshape(count, -1) - value[:, None]
    i, j = np.triu_indices(n)
    hessian = np.empty((count, n, n))
    hessian[:, i, j] = hessian[:, j, i] = (rise[:, n:] - rise[:, i] - rise[:, j]) / (h[:, i] * h[:, j])
    return rise[:, :n] / h - h / 2 * hessian.diagonal(0, 1, 2), hessian


def newton_step(x: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """−(|H| + μ)⁻¹·g, where μ keeps it within `radius`. Coordinates that press against a bound stay there."""
    step = -gradient
    held = np.zeros(x.shape, bool)
    for _ in range(2):  # the second pass also holds those that only the first step would take outside
        held |= ((x <= 0) & (step < 0)) | ((x >= 1) & (step > 0))
        slope = np.where(held, 0, gradient)
        curvature, axes = np.linalg.eigh(np.where(held[:, None] | held[:, :, None], 0, hessian))
        damping = np.linalg.norm(slope, axis=1) / radius + 1e-9
        along = np.einsum("kij,ki->kj", axes, slope) / (np.abs(curvature) + damping[:, None])
        step = np.where(held, 0, -np.einsum("kij,kj->ki", axes, along))
    return step


def screen(objective: Objective, count: int, candidates: np.ndarray) -> np.ndarray:
    """Each problem's best of each restart's candidates, (restarts, candidates, dimensions)."""
    problems = np.arange(count).repeat(candidates.shape[1])
    best = []
    with progress_bar(len(candidates), "Choosing starts", "restart") as bar:
        for points in candidates:
            values = objective(problems, np.tile(points, (count, 1))).reshape(count, -1)
            best.append(points[values.argmin(1)])
            bar.update()
    return np.stack(best, 1)


def minimise(objective: Objective, starts: np.ndarray) -> Minimum:
    """The best of each problem's searches, which begin at `starts`, (problems, restarts, dimensions)."""
    count, restarts, n = starts.shape
    problems = np.arange(count).repeat(restarts)
    x = starts.reshape(count * restarts, n).copy()
    value = objective(problems, x)
    gradient = np.zeros_like(x)
    hessian = np.zeros((len(x), n, n))
    radius = np.full(len(x), 0.25)
    converged = np.full(len(x), n == 0)
    searching = np.isfinite(value) & ~converged
    moved = searching.copy()
    with progress_bar(len(x), "Fitting", "restart") as bar:
        for _ in range(MAX_ITERATIONS):
            k = np.flatnonzero(moved & searching)
            if len(k):
                with np.errstate(invalid="ignore"):
                    gradient[k], hessian[k] = derivatives(objective, problems[k], x[k], value[k])
                searching[k] = np.isfinite(hessian[k]).all((1, 2))
            k = np.flatnonzero(searching)
            gain = -(gradient[k] * newton_step(x[k], gradient[k], hessian[k], np.ones(len(k)))).sum(1)
            converged[k] = (gain < TOLERANCE) | (radius[k] < TOLERANCE)
            k = k[~converged[k]]
            if not len(k):
                break
            proposal = (x[k] + newton_step(x[k], gradient[k], hessian[k], radius[k])).clip(0, 1)
            proposed = objective(problems[k], proposal)
            better = proposed < value[k]
            distance = np.linalg.norm(proposal - x[k], axis=1)
            radius[k] = np.where(better, radius[k] * 4, distance / 2).clip(1e-9, 1e3)
            moved[k] = better
            x[k[better]] = proposal[better]
            value[k[better]] = proposed[better]
            searching &= ~converged & ~_followers(x.reshape(starts.shape), value.reshape(count, restarts))
            bar.update((~searching).sum() - bar.n)
    best = value.reshape(count, restarts).argmin(1) + np.arange(count) * restarts
    return Minimum(x[best], value[best], converged[best])


def _followers(x: np.ndarray, value: np.ndarray) -> np.ndarray:
    """The searches that have all but joined their problem's best one. Near a bound, "near" is finer."""
    leader = value.argmin(1)[:, None]
    ahead = np.take_along_axis(x, leader[..., None], 1)
    near = np.abs(np.arcsin(np.sqrt(x)) - np.arcsin(np.sqrt(ahead))).max(2) < SAME_BASIN
    return (near & (np.arange(x.shape[1]) != leader)).ravel()
