"""What an engine runs, and what it gives back. Engines know this much and no reinforcement learning."""

from enum import IntEnum
from typing import Protocol

import numpy as np
from torch import Tensor

from dopatorch.core import Part, state

Row = dict[str, Tensor]
Rows = dict[str, np.ndarray]

FUNCTIONS = ("begin_episode", "step", "end_episode")


class Phase(IntEnum):
    """Which of `FUNCTIONS` a learner needs next."""

    BEGIN = 0
    STEP = 1
    END = 2
    STOPPED = 3


class Program(Part):
    """Three branch-free functions, which set `phase` to say what comes next."""

    def __init__(self) -> None:
        super().__init__()
        self.phase = state(int(Phase.BEGIN))
        self.watched = state(False)  # whether this learner's steps are recorded

    def begin_episode(self) -> None:
        raise NotImplementedError

    def step(self) -> Row:
        raise NotImplementedError

    def end_episode(self) -> Row:
        raise NotImplementedError


class Sink(Protocol):
    """Takes rows as they are made, from any thread. They are valid only during the call."""

    def add_episodes(self, rows: Rows) -> None:
        """What `end_episode` returned."""

    def add_steps(self, rows: Rows) -> None:
        """What `step` returned for watched learners."""


class Engine:
    """Runs a program."""

    name = "eager"
    """As a run's summary gives it."""
    compile_seconds = 0.0
    """Spent on compiling since the engine was made."""
    side_by_side = False
    """Whether a step of a few learners takes as long as a step of thousands."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def advance(self, steps: int, sink: Sink | None = None) -> int:
        """Take up to `steps` steps with each learner, and return how many all took together."""
        raise NotImplementedError

    def tune(self, steps: int, seconds_left: float, sink: Sink | None = None) -> None:
        """Look for a quicker way to the same results before a chunk of `steps`, and advance if need be."""
