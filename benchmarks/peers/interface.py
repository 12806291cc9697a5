"""What a peer offers to the entry point."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    """The record of a run. Each field is (learner, episode)."""

    steps: np.ndarray
    returns: np.ndarray
    terminated: np.ndarray
    readings: dict[str, np.ndarray] | None = None  # The task's own measures.


# Compiled already. Takes uint32 seeds (learner,) and float32 hyperparameters (learner, hyperparameter).
Run = Callable[[np.ndarray, np.ndarray], Rows]
