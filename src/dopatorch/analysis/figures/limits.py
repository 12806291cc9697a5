"""Limits of axes that show where results differ, and not only how bad the worst is."""

import math

import numpy as np
from matplotlib.axes import Axes

GAIN = 2  # how much larger the rest must come out, for anything to be left off an axis
START = 0.1  # the share of the episodes that may be off the axis, for curves to be told apart
LONE_START = 0.02  # of a curve on its own, whose point is the learning
MARGIN = 0.05


def past_the_start(axes: Axes) -> str:
    """Fit the y axis to learning curves after their start, if that would flatten the rest.

    Returns:
        The sentence that says what is left off, if anything is.
    """
    curves = [np.asarray(line.get_ydata(), float) for line in axes.lines]
    curves = [curve[np.isfinite(curve)] for curve in curves]
    start = START if len(curves) > 1 else LONE_START
    later = np.concatenate([[], *(curve[math.ceil(start * len(curve)) :] for curve in curves)])
    if not len(later) or (len(curves) > 1 and np.ptp(later) == 0):  # they differ only at the start
        return ""
    everything = np.concatenate(curves)
    room = max(np.ptp(later), abs(np.median(later))) / 4  # so that some of the learning shows
    low = max(axes.dataLim.y0, later.min() - room)
    high = min(axes.dataLim.y1, later.max() + room)
    if not 0 < GAIN * (high - low) < np.ptp(everything):
        return ""
    margin = MARGIN * (high - low)
    axes.set_ylim(low - margin, high + margin)
    furthest = everything[np.maximum(low - everything, everything - high).argmax()]
    return f"{axes.get_ylabel()} starts off the axis, as far as {float(f'{furthest:.3g}'):,g}."


def worst_shown(scores: np.ndarray, leaders: np.ndarray, sign: int) -> float:
    """The worst score that an axis should reach, which leaves off those far behind all the others.

    Args:
        leaders: scores that must be shown.
        sign: 1 if more is better, and −1 if less is.
    """
    merits = sign * scores[np.isfinite(scores)]
    if not len(merits):
        return math.nan
    best = merits.max()
    last_leader = np.min(sign * leaders[np.isfinite(leaders)], initial=best)
    # The last term keeps the slopes of a plateau, on which most settings tie.
    reach = max(5 * (best - np.median(merits)), 1.5 * (best - last_leader), 2 * abs(best))
    return sign * (best - reach if 0 < GAIN * reach < np.ptp(merits) else merits.min())
