"""Measures: functions of the results that give a number per learner, for `learners.parquet`."""

from typing import Literal, NamedTuple

import numpy as np


class Measure(NamedTuple):
    values: np.ndarray
    """(learners,). NaN is missing, for a count too."""
    label: str
    over_seeds: Literal["mean", "median", "count"] = "mean"
    """How the headline figure is formed. For a median, inf can stand for "never"."""
    beyond: str = "never"
    """What a table says for a figure of inf."""
