"""Curves against the steps of training, for learners whose episodes end at different steps."""

import math

import numpy as np


def block_ends(total_steps: int, most: int) -> np.ndarray:
    """The last steps of at most this many blocks."""
    size = math.ceil(total_steps / most)
    return np.minimum(np.arange(size, total_steps + size, size), total_steps)


def finishing_steps(steps: np.ndarray, completed: np.ndarray) -> np.ndarray:
    """From the steps of each (learner, episode), the step of training that ended it. inf if none has."""
    done = np.arange(steps.shape[1]) < completed[:, None]
    return np.where(done, steps.cumsum(1, float), np.inf)


def by_steps(values: np.ndarray, when: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each learner's mean of the values that fall in each block, (learners, blocks).

    A block without any repeats the learner's latest value. It is NaN before the first.

    Args:
        values: (learners, values). NaN is left out.
        when: the step of each value, ascending. inf is left out.
        ends: the last step of each block.
    """
    means = np.full((len(values), len(ends)), np.nan)
    for learner, (own, steps) in enumerate(zip(values.astype(float), when)):
        known = ~np.isnan(own) & (steps <= ends[-1])
        if not known.any():
            continue
        blocks = np.searchsorted(ends, steps[known])
        counts = np.bincount(blocks, minlength=len(ends))
        sums = np.bincount(blocks, own[known], len(ends))
        latest = np.append(np.nan, own[known])[counts.cumsum()]
        means[learner] = np.where(counts > 0, sums / np.maximum(counts, 1), latest)
    return means
