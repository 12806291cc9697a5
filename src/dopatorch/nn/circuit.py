"""The pieces of a basal-ganglia critic (after Houk, Adams & Barto 1995)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from dopatorch.core import Index, Part, Real, hyper, state
from dopatorch.core.tensors import pick_row, put_row
from dopatorch.nn.features import Code, Sparse

Delay = Annotated[Index, Field(le=1000)]


class DelayLine(Part):
    """Remembers a tensor for at least `longest` steps."""

    def __init__(self, example: Tensor, longest: int) -> None:
        super().__init__()
        depth = 2 ** max(2, longest.bit_length())  # nearby delays share a program, and a mask wraps the index
        self.past, self.newest = state(example.new_zeros(depth, *example.shape[1:])), state(0)

    def _slot(self, delay: Tensor | int) -> Tensor:
        return (self.newest - delay) & (self.past.shape[1] - 1)

    def push(self, value: Tensor) -> None:
        self.newest += 1
        put_row(self.past, self._slot(0), value)

    def forward(self, delay: Tensor) -> Tensor:
        return pick_row(self.past, self._slot(delay))


class Pathway(Part):
    """Passes a signal on `delay` steps later, multiplied by `gain`."""

    def __init__(self, gain: Real = 1.0, delay: Delay = 0) -> None:
        super().__init__()
        self.gain, self.delay = hyper(gain), state(delay)


class Cortex(Part):
    """Holds the code x and its recent past. A synapse can change `eligibility` steps after it fired."""

    def __init__(self, eligibility: Delay = 1) -> None:
        super().__init__()
        self.eligibility = state(eligibility)

    def build(self, blank: Code, longest: int) -> None:
        self.sparse = isinstance(blank, Sparse)
        self.lines = nn.ModuleList(DelayLine(each, longest) for each in self._tensors(blank))

    def _tensors(self, code: Code) -> tuple[Tensor, ...]:
        return code if isinstance(code, Sparse) else (code,)

    def push(self, code: Code) -> None:
        for line, each in zip(self.lines, self._tensors(code)):
            line.push(each)  # type: ignore[operator]

    def forward(self, delay: Tensor) -> Code:
        """x as it was some steps ago."""
        tensors = [line(delay) for line in self.lines]
        return Sparse(*tensors) if self.sparse else tensors[0]


class DopamineCells(Part):
    """DA = excitation − inhibition, relative to the tonic rate. It cannot fall below a `floor`."""

    def __init__(self, floor: Real | None = None) -> None:
        super().__init__()
        self.floor = None if floor is None else hyper(floor)

    def forward(self, excitation: Tensor, inhibition: Tensor) -> Tensor:
        net = excitation - inhibition
        return net if self.floor is None else torch.maximum(net, self.floor)
