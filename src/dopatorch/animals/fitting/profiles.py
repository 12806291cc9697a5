"""Profile-likelihood intervals: how far a parameter can move while the others make up for it."""

import numpy as np
from scipy import special

from dopatorch.animals.fitting.optimise import Minimum, Objective, minimise, positive

LONGEST_STEP = 0.2  # of the cube, so that the other parameters can follow
PRECISION = 0.005  # in standard errors
ROUGHLY = 1e-4  # the tolerance of each search
MAX_ITERATIONS = 40


def profile_intervals(objective: Objective, best: Minimum, level: float) -> np.ndarray:
    """The lower and the upper ends in the unit cube, (2, problems, dimensions).

    At an end, the least objective over the other coordinates exceeds the best by half of χ²(1) at `level`.
    If it never rises so far, the end is the bound. Each end has a row in the arrays below.
    """
    count, n = best.point.shape
    side, problem, axis = np.indices((2, count, n)).reshape(3, -1)
    outward = 2 * side - 1
    centre = best.point[problem, axis]
    room = np.abs(side - centre)
    wanted = special.ndtri((1 + level) / 2)  # a deviance z is √(2·rise)
    spread = np.sqrt(np.linalg.inv(positive(best.hessian) + np.eye(n))[problem, axis, axis])

    inside = np.zeros((2, len(side)))  # the distance and the deviance of the furthest point within
    outside = np.full((2, len(side)), np.inf)  # and of the nearest beyond
    others = best.point[problem][np.arange(n) != axis[:, None]].reshape(len(side), max(n - 1, 0))
    distance = np.minimum(wanted * spread, LONGEST_STEP).clip(max=room)
    k = np.flatnonzero(room > 0)
    for iteration in range(MAX_ITERATIONS):
        if not len(k):
            break
        held = (centre + outward * distance).clip(0, 1)
        least = _profile(objective, problem[k], axis[k], held[k], others[k])
        deviance = np.sqrt(2 * (least.value - best.value[problem[k]]).clip(0))
        within = deviance < wanted
        inside[:, k[within]] = distance[k[within]], deviance[within]
        outside[:, k[~within]] = distance[k[~within]], deviance[~within]
        others[k[within]] = least.point[within]
        is_open = (inside[0, k] < room[k]) & (inside[0, k] < 0.9999 * outside[0, k])
        k = k[is_open & (np.abs(deviance - wanted) > PRECISION)]
        distance[k] = _next_distance(inside[:, k], outside[:, k], wanted, 1.02 + iteration / 4).clip(
            max=room[k]
        )
    ends = np.where(distance < room, centre + outward * distance, side)
    return ends.reshape(2, count, n)


def _profile(
    objective: Objective, problems: np.ndarray, axes: np.ndarray, held: np.ndarray, others: np.ndarray
) -> Minimum:
    """The minimum of each row over its `others`, while one axis is `held`.

    A parameter on a bound can switch another off, as α = 0 does β. So the search may start from there too.
    """

    def restricted(rows: np.ndarray, free: np.ndarray) -> np.ndarray:
        points = np.repeat(held[rows, None], free.shape[1] + 1, 1)
        points[np.arange(points.shape[1]) != axes[rows, None]] = free.ravel()
        return objective(problems[rows], points)

    count, n = others.shape
    on_bounds = [np.where(np.eye(n), bound, others[:, None]) for bound in (0, 1)]
    starts = np.concatenate([others[:, None], *on_bounds], 1)
    values = restricted(np.arange(count).repeat(2 * n + 1), starts.reshape(count * (2 * n + 1), n))
    return minimise(restricted, starts[np.arange(count), values.reshape(count, -1).argmin(1), None], ROUGHLY)


@np.errstate(all="ignore")
def _next_distance(inside: np.ndarray, outside: np.ndarray, wanted: float, haste: float) -> np.ndarray:
    """The deviance grows about linearly, so interpolate. Until the end has been passed, extrapolate."""
    near, near_deviance = inside
    far, far_deviance = outside
    share = ((wanted - near_deviance) / (far_deviance - near_deviance)).clip(0.1, 0.9)
    further = np.minimum(haste * near * wanted / near_deviance, near + LONGEST_STEP)
    return np.where(np.isfinite(far), near + share * (far - near), further)
