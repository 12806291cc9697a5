"""What a simulation counts only if its run asks for it. Other runs lack these tensors, and their cost."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dopatorch.core import Count, Part, state
from dopatorch.engine.program import Row
from dopatorch.errors import Unknown

BOOKKEEPING = {"learner", "episode", "step"}


class Budget(Part):
    """The steps that a learner may take in all."""

    def __init__(self, steps: Count) -> None:
        super().__init__()
        self.steps = state(steps)
        self.unfinished = state(0)  # the steps of the episode in which the budget ran out


class Means(Part):
    """Each episode's mean of some of the signals of its steps."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = tuple(names)
        self.sums = state(torch.zeros(len(names), dtype=torch.float64), finite=False)

    def add(self, row: Row, counted: Tensor) -> None:
        """Take in a step, for the learners whose step is `counted`. A vector counts as its mean."""
        for k, name in enumerate(self.names):
            if name not in row or name in BOOKKEEPING:
                raise Unknown("signal in record.means", name, row.keys() - BOOKKEEPING)
            value = row[name].double().reshape(len(counted), -1).mean(1)
            self.sums[:, k] += torch.where(counted, value, 0)

    def columns(self, steps: Tensor) -> Row:
        """Returns the means over an episode of this many steps, as NAME_mean."""
        return {f"{name}_mean": self.sums[:, k] / steps for k, name in enumerate(self.names)}
