"""Means over seeds, with their uncertainty."""

import math
from typing import NamedTuple

import numpy as np
import scipy

TAIL = 0.025  # to each side of an interval


class Interval(NamedTuple):
    """A mean, and the ends of its 95% confidence interval."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _student(samples: np.ndarray) -> Interval:
    known = ~np.isnan(samples)
    count = known.sum(0)
    with np.errstate(all="ignore"):
        mean = samples.sum(0, where=known) / count
        variance = ((samples - mean) ** 2).sum(0, where=known) / (count - 1)
        t = scipy.special.stdtrit(count - 1, 1 - TAIL) if len(samples) > 1 else np.nan
        margin = t * np.sqrt(variance / count)
        return Interval(mean, mean - margin, mean + margin)


def mean_interval(samples: np.ndarray) -> Interval:
    """The mean over the first axis, with Student's 95% interval. Zeros and ones get Clopper and Pearson's.

    Missing samples are left out; the caller says so. One sample gives no interval.
    """
    samples = np.asarray(samples, float)
    mean, low, high = _student(samples)
    known = ~np.isnan(samples)
    zeros = samples == 0
    ones = samples == 1
    if len(samples) > 1 and zeros.any() and ones.any() and (zeros | ones | ~known).all():
        count = known.sum(0)
        total = ones.sum(0)
        low = np.where(total > 0, scipy.special.betaincinv(total, count - total + 1, TAIL), mean)
        high = np.where(total < count, scipy.special.betaincinv(total + 1, count - total, 1 - TAIL), mean)
    return Interval(mean, low, high)


def paired_interval(first: np.ndarray, second: np.ndarray) -> Interval:
    """The mean of `first − second` over the first axis, with Student's 95% interval for pairs.

    Zeros and ones get Bonett and Price's, since their differences are often all 0. Pairs with a missing
    sample are left out; the caller says so.
    """
    with np.errstate(invalid="ignore"):
        differences = np.subtract(first, second, dtype=float)
    both = np.array([first, second], float)
    known = ~np.isnan(both).any(0)
    if np.isinf(both[:, known]).any():  # inf − inf is not a missing sample
        undefined = np.full(differences.shape[1:], np.nan)
        return Interval(undefined, undefined, undefined)
    student = _student(differences)
    if len(differences) < 2 or not np.isin(both[:, known], (0, 1)).all():
        return student
    count = known.sum(0) + 2
    wins = ((differences > 0).sum(0) + 1) / count
    losses = ((differences < 0).sum(0) + 1) / count
    middle = wins - losses
    margin = scipy.special.ndtri(1 - TAIL) * np.sqrt((wins + losses - middle**2) / count)
    return Interval(student.mean, np.maximum(middle - margin, -1), np.minimum(middle + margin, 1))


@np.errstate(invalid="ignore", divide="ignore")
def welch(
    first: np.ndarray, second: np.ndarray, level: float = 1 - 2 * TAIL
) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the difference of the means with its interval, (3, columns), and the p-value."""
    sizes = np.array([[len(first)], [len(second)]])
    squares = np.array([x.var(0) for x in (first, second)]) / (sizes - 1)  # of each mean's standard error
    error = np.sqrt(squares.sum(0))
    freedom = error**4 / (squares**2 / (sizes - 1)).sum(0)
    difference = first.mean(0) - second.mean(0)
    margin = scipy.special.stdtrit(freedom, (1 + level) / 2) * error
    p = 2 * scipy.special.stdtr(freedom, -np.abs(difference) / error)
    return np.array([difference, difference - margin, difference + margin]), p


def holm(p: np.ndarray) -> np.ndarray:
    """The p-values, corrected for their number by Holm's method. NaN is no test."""
    order = np.argsort(p)
    tests = np.count_nonzero(~np.isnan(p))
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * (tests - np.arange(len(p))))
    return corrected.clip(max=1)


def mean_where(table: np.ndarray, chosen: np.ndarray | bool = True) -> np.ndarray:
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


def with_interval(mean: float, low: float, high: float) -> str:
    """A mean as text, such as "-18.6 (-21.1 to -16.1)". The interval's half width keeps two digits."""
    if not math.isfinite(high - low):
        return number(mean)
    margin = (high - low) / 2
    if not 1e-4 < margin < 1e5:
        return f"{number(mean)} ({number(low)} to {number(high)})"
    places = max(0, 1 - math.floor(math.log10(margin)))
    return f"{mean:z.{places}f} ({low:z.{places}f} to {high:z.{places}f})"


def number(x: float | np.ndarray) -> str:
    """A figure as text, to four digits. NaN is a dash, and inf is "never"."""
    if math.isnan(x):
        return "–"
    return "never" if x == math.inf else f"{x:.4g}"
