"""Means over seeds, with their uncertainty."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

TAIL = 0.025  # to each side of an interval


class Interval(NamedTuple):
    """A mean, and the ends of its 95% confidence interval."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def mean_interval(samples: np.ndarray) -> Interval:
    """The mean over the first axis, with Student's 95% interval. Zeros and ones get Clopper and Pearson's.

    Missing samples are left out; the caller says so. One sample gives no interval.
    """
    samples = np.asarray(samples, float)
    known = ~np.isnan(samples)
    count = known.sum(0)
    total = samples.sum(0, where=known)
    with np.errstate(all="ignore"):
        mean = total / count
        variance = ((samples - mean) ** 2).sum(0, where=known) / (count - 1)
        margin = special.stdtrit(count - 1, 1 - TAIL) * np.sqrt(variance / count)
        low = mean - margin
        high = mean + margin
    zeros = samples == 0
    ones = samples == 1
    if len(samples) > 1 and zeros.any() and ones.any() and (zeros | ones | ~known).all():
        low = np.where(total > 0, special.betaincinv(total, count - total + 1, TAIL), mean)
        high = np.where(total < count, special.betaincinv(total + 1, count - total, 1 - TAIL), mean)
    return Interval(mean, low, high)


def mean_where(table: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row's mean over its chosen entries that are not NaN, or NaN if it has none."""
    chosen = chosen & ~np.isnan(table)
    with np.errstate(invalid="ignore"):
        return table.sum(1, float, where=chosen) / chosen.sum(1)


def final_window(length: int, wanted: int | None) -> int:
    """How many of a run's last episodes count as its end.

    It is as many as are wanted, if that leaves the first fifth of the run out, and otherwise a tenth.
    """
    if wanted is not None and 5 * wanted <= 4 * length:
        return wanted
    return max(1, length // 10)


def block_means(series: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The middles and the means of at most this many blocks along the last axis."""
    length = series.shape[-1]
    starts = np.arange(0, length, math.ceil(length / most))
    sizes = np.diff(starts, append=length)
    return starts + (sizes - 1) / 2, np.add.reduceat(series, starts, -1, float) / sizes


def number(x: float | np.ndarray) -> str:
    """A figure as text, to four digits. NaN is a dash, and inf is "never"."""
    if math.isnan(x):
        return "–"
    return "never" if x == math.inf else f"{x:.4g}"
