"""What a measure returns: a number per learner, for a column of `learners.parquet`."""

from typing import Literal, NamedTuple

import numpy as np


class Measure(NamedTuple):
    """A number for each learner, and how a report sums them up over the seeds."""

    values: np.ndarray
    """(learners,). NaN is missing, for a count too."""
    label: str
    """The heading of its column in a report."""
    over_seeds: Literal["mean", "median", "count"] = "mean"
    """How the headline figure is formed. For a median, inf can stand for "never"."""
    beyond: str = "never"
    """What a table says for a figure of inf."""


def count_text(sizes: np.ndarray | int, unit: str) -> str:
    """A count with its unit, such as "50 episodes", or "10 to 14 trials" for counts that differ."""
    least = np.min(sizes)
    most = np.max(sizes)
    if least < most:
        return f"{least:,} to {most:,} {unit}s"
    return f"1 {unit}" if most == 1 else f"{most:,} {unit}s"
