"""Many small minimisations over the unit cube, stepped together by a damped quasi-Newton method."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dopatorch.progress import progress_bar

Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The values of the numbered problems, (rows,), at some points, (rows, dimensions)."""

OFFSET = 1e-5  # of the finite differences for a Hessian
FINE_OFFSET = 1e-7  # and of those for a gradient alone
TOLERANCE = 1e-7  # on the gain that Newton's method still expects
SAME_BASIN = 0.1  # a search ends once it is, or is heading, this near to a better one of the same problem
HOPELESS = 50  # or once it trails that one by this many times the gain that it expects
AS_LOW = 0.01  # minima that differ by less are equally good
MAX_ITERATIONS = 500


class Minimum(NamedTuple):
    """Each problem's best point, and the value and the Hessian there."""

    point: np.ndarray
    value: np.ndarray
    hessian: np.ndarray
    converged: np.ndarray
    """Whether the best search came to rest."""
    reached: np.ndarray
    """How many of the searches ended there, on their way there, or as low."""


def stencil(dimensions: int) -> np.ndarray:
    """The offsets that determine a quadratic: one step along each axis, then one along each pair of axes."""
    axes = np.eye(dimensions)
    pairs = [a + b for a, b in itertools.combinations_with_replacement(axes, 2)]
    return np.reshape([*axes, *pairs], (dimensions + len(pairs), dimensions))


def _rises(
    objective: Objective, problems: np.ndarray, x: np.ndarray, value: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """The objective less `value`, at each of `offsets`, (rows, offsets, dimensions), from `x`."""
    points = (x[:, None] + offsets).reshape(-1, x.shape[1])
    return objective(problems.repeat(offsets.shape[1]), points).reshape(len(x), -1) - value[:, None]


def derivatives(
    objective: Objective, problems: np.ndarray, x: np.ndarray, value: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the Hessian, by differences toward the inside of the cube."""
    count, n = x.shape
    h = np.where(x < 0.5, OFFSET, -OFFSET)
    rise = _rises(objective, problems, x, value, stencil(n) * h[:, None])
    i, j = np.triu_indices(n)
    hessian = np.empty((count, n, n))
    hessian[:, i, j] = hessian[:, j, i] = (rise[:, n:] - rise[:, i] - rise[:, j]) / (h[:, i] * h[:, j])
    return rise[:, :n] / h - h / 2 * hessian.diagonal(0, 1, 2), hessian


def positive(hessian: np.ndarray) -> np.ndarray:
    """|H|, which has the same axes, and the sizes of the curvatures along them."""
    curvature, axes = np.linalg.eigh(hessian)
    return axes * np.abs(curvature)[:, None] @ axes.mT


def bfgs(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The Hessian, revised for a step that changed the gradient so. Powell's damping keeps it positive."""
    expected = np.einsum("kij,kj->ki", hessian, step)
    assumed = (step * expected).sum(1)
    met = (step * change).sum(1)
    trust = np.where(met < 0.2 * assumed, 0.8 * assumed / (assumed - met), 1)[:, None]
    change = trust * change + (1 - trust) * expected
    return hessian - _along(expected, step) + _along(change, step)


def _along(y: np.ndarray, step: np.ndarray) -> np.ndarray:
    """y·yᵀ / (y·step), or 0 where the objective is straight."""
    scale = (y * step).sum(1)
    return y[:, :, None] * y[:, None] / np.where(scale > 0, scale, np.inf)[:, None, None]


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


class _Searches:
    """A row for each restart of each problem. A method takes the numbers of the rows to work on.

    A Hessian costs many evaluations, so it is measured at the start and at the end, and revised in between.
    """

    def __init__(self, objective: Objective, starts: np.ndarray, hessian: np.ndarray | None) -> None:
        count, self.restarts, n = starts.shape
        self.objective = objective
        self.problem = np.arange(count).repeat(self.restarts)
        self.x = starts.reshape(len(self.problem), n).copy()
        self.value = objective(self.problem, self.x)
        self.aim = self.x.copy()
        self.gradient = np.zeros_like(self.x)
        self.measured = np.zeros((len(self.x), n, n)) if hessian is None else hessian[self.problem]
        self.hessian = positive(self.measured)
        self.is_measured = np.zeros(len(self.x), bool)
        self.radius = np.full(len(self.x), 0.25)
        self.going = np.isfinite(self.value) & (n > 0)
        self.converged = np.full(len(self.x), n == 0)

    def leaders(self) -> np.ndarray:
        """Each problem's best row."""
        return self.value.reshape(-1, self.restarts).argmin(1) + np.arange(0, len(self.x), self.restarts)

    def joins(self, k: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Which searches are near the `others`, or are heading there."""
        return _near(self.x[k], self.x[others]) | _near(self.aim[k], self.x[others])

    def measure(self, k: np.ndarray) -> None:
        if len(k):
            self.gradient[k], hessian = derivatives(self.objective, self.problem[k], self.x[k], self.value[k])
            self.going[k] = np.isfinite(hessian).all((1, 2))
            self.measured[k] = np.where(self.going[k, None, None], hessian, 0)
            self.hessian[k] = positive(self.measured[k])
            self.is_measured[k] = True

    def revise(self, k: np.ndarray, step: np.ndarray) -> None:
        """Find the gradient after a step, and learn the curvature from its change."""
        if len(k):
            x = self.x[k]
            h = np.where(x < 0.5, FINE_OFFSET, -FINE_OFFSET)
            rise = _rises(self.objective, self.problem[k], x, self.value[k], np.eye(x.shape[1]) * h[:, None])
            gradient = rise / h - h / 2 * self.hessian[k].diagonal(0, 1, 2)
            self.hessian[k] = bfgs(self.hessian[k], step, gradient - self.gradient[k])
            self.gradient[k] = gradient
            self.going[k] = np.isfinite(gradient).all(1) & np.isfinite(self.hessian[k]).all((1, 2))
            self.is_measured[k] = False

    def review(self, k: np.ndarray, tolerance: float) -> np.ndarray:
        """End the searches that are done or beaten. Returns true for those that are still going downhill."""
        x = self.x[k]
        step = newton_step(x, self.gradient[k], self.hessian[k], np.ones(len(k)))
        gain = -(self.gradient[k] * step).sum(1)
        at_rest = (gain < tolerance) | (self.radius[k] < TOLERANCE)
        self.converged[k] = at_rest & self.is_measured[k]
        leader = self.leaders()[self.problem[k]]
        self.aim[k] = (x + step).clip(0, 1)
        joins = self.joins(k, leader)
        trails = self.value[k] - self.value[leader] > HOPELESS * gain
        self.going[k] = ~self.converged[k] & ((k == leader) | ~(joins | trails))
        return ~at_rest

    def advance(self, k: np.ndarray) -> None:
        if len(k):
            x = self.x[k]
            proposal = (x + newton_step(x, self.gradient[k], self.hessian[k], self.radius[k])).clip(0, 1)
            proposed = self.objective(self.problem[k], proposal)
            better = proposed < self.value[k]
            distance = np.linalg.norm(proposal - x, axis=1)
            self.radius[k] = np.where(better, self.radius[k] * 4, distance / 2).clip(1e-9, 1e3)
            self.x[k[better]] = proposal[better]
            self.value[k[better]] = proposed[better]
            self.revise(k[better], (proposal - x)[better])


def _near(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Near a bound, "near" is finer."""
    return np.abs(np.arcsin(np.sqrt(x)) - np.arcsin(np.sqrt(y))).max(1, initial=0) < SAME_BASIN


@np.errstate(invalid="ignore", divide="ignore")
def minimise(
    objective: Objective, starts: np.ndarray, tolerance: float = TOLERANCE, hessian: np.ndarray | None = None
) -> Minimum:
    """The best of each problem's searches, which begin at `starts`, (problems, restarts, dimensions).

    A guess at each problem's `hessian` saves measuring it at the starts.
    """
    searches = _Searches(objective, starts, hessian)
    k = np.flatnonzero(searches.going)
    if hessian is None:
        searches.measure(k)
    else:
        searches.revise(k, np.zeros_like(searches.x[k]))
    with progress_bar(len(searches.x), "Fitting", "restart") as bar:
        for _ in range(MAX_ITERATIONS):
            k = np.flatnonzero(searches.going)
            if not len(k):
                break
            downhill = searches.review(k, tolerance)
            searches.measure(k[searches.going[k] & ~downhill])
            searches.advance(k[searches.going[k] & downhill])
            bar.update((~searches.going).sum() - bar.n)
    best = searches.leaders()
    leader = best[searches.problem]
    as_low = searches.value < searches.value[leader] + AS_LOW
    reached = (as_low | searches.joins(np.arange(len(leader)), leader)).reshape(len(best), -1).sum(1)
    return Minimum(
        searches.x[best], searches.value[best], searches.measured[best], searches.converged[best], reached
    )
