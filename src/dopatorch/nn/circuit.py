"""The pieces of a basal-ganglia critic (after Houk, Adams & Barto 1995)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from dopatorch.core import Index, Part, Real, hyper, state
from dopatorch.core.tensors import pick_row, put_row
from dopatorch.nn.features import Encoding, Sparse

Delay = Annotated[Index, Field(le=1000)]


class DelayLine(Part):
    """Remembers a tensor like `example`, (1, …), for at least `longest` steps."""

    def __init__(self, example: Tensor, longest: int) -> None:
        super().__init__()
        depth = 2 ** max(2, longest.bit_length())  # nearby delays share a program, and a mask wraps the index
        self.past = state(example.new_zeros(depth, *example.shape[1:]))
        self.newest = state(0)

    def _slot(self, delay: Tensor | int) -> Tensor:
        return (self.newest - delay) & (self.past.shape[1] - 1)

    def push(self, value: Tensor) -> None:
        """Take in the newest value, (learners, …)."""
        self.newest += 1
        put_row(self.past, self._slot(0), value)

    def forward(self, delay: Tensor) -> Tensor:
        """Returns the value as it was `delay` steps ago, (learners, …)."""
        return pick_row(self.past, self._slot(delay))


class Pathway(Part):
    """Passes a signal on.

    Args:
        gain: what it is multiplied by.
        delay: the steps that it takes.
    """

    def __init__(self, gain: Real = 1.0, delay: Delay = 0) -> None:
        super().__init__()
        self.gain = hyper(gain)
        self.delay = state(delay)


class Cortex(Part):
    """Holds the code x and its recent past.

    Args:
        eligibility: the steps from a synapse's firing to the time at which it can change.
    """

    def __init__(self, eligibility: Delay = 1) -> None:
        super().__init__()
        self.eligibility = state(eligibility)

    def build(self, blank: Encoding, longest: int) -> None:
        """Make room for `longest` steps of codes like `blank`."""
        self.sparse = isinstance(blank, Sparse)
        self.lines = nn.ModuleList(DelayLine(each, longest) for each in self._tensors(blank))

    def _tensors(self, code: Encoding) -> tuple[Tensor, ...]:
        return code if isinstance(code, Sparse) else (code,)

    def push(self, code: Encoding) -> None:
        """Take in the newest code."""
        for line, each in zip(self.lines, self._tensors(code)):
            line.push(each)  # type: ignore[operator]

    def forward(self, delay: Tensor) -> Encoding:
        """Returns x as it was `delay` steps ago."""
        tensors = [line(delay) for line in self.lines]
        return Sparse(*tensors) if self.sparse else tensors[0]


class DopamineCells(Part):
    """DA = excitation − inhibition, relative to the tonic rate.

    Args:
        floor: the least DA that the cells can signal, if there is to be one.
    """

    def __init__(self, floor: Real | None = None) -> None:
        super().__init__()
        self.floor = None if floor is None else hyper(floor)

    def forward(self, excitation: Tensor, inhibition: Tensor) -> Tensor:
        """Returns DA, (learners,)."""
        net = excitation - inhibition
        return net if self.floor is None else torch.maximum(net, self.floor)
