"""Means over seeds, with their uncertainty."""

import math
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
NORMAL_FROM = 2000  # seeds; beyond this the bootstrap adds only time


class Interval(NamedTuple):
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def mean_interval(samples: np.ndarray) -> Interval:
    """The mean over the first axis, with a 95% percentile bootstrap interval.

    Samples that are NaN throughout are left out; the caller says so. One sample gives no interval.
    """
    samples = np.asarray(samples, float)
    samples = samples[~np.isnan(samples).all(tuple(range(1, samples.ndim)))]
    count, nothing = len(samples), np.full(samples.shape[1:], np.nan)
    mean = samples.mean(0) if count else nothing
    if count < 2:
        return Interval(mean, nothing, nothing)
    if count >= NORMAL_FROM:
        margin = 1.96 * samples.std(0, ddof=1) / np.sqrt(count)
        return Interval(mean, mean - margin, mean + margin)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES) / count
    return Interval(mean, *np.quantile(np.tensordot(draws, samples, 1), [0.025, 0.975], axis=0))


def block_means(series: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The middles and the means of at most this many blocks along the last axis."""
    length = series.shape[-1]
    starts = np.arange(0, length, -(-length // most))
    sizes = np.diff(starts, append=length)
    return starts + (sizes - 1) / 2, np.add.reduceat(series, starts, -1, float) / sizes


def number(x: float | np.ndarray) -> str:
    return "–" if math.isnan(x) else "never" if x == math.inf else f"{x:.4g}"
