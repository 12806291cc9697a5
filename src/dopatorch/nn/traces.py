"""Eligibility traces: e ← γλ·e + ∇."""

import math
from typing import Literal

import torch
from torch import Tensor

from dopatorch.core import Gradient, Part, hyper, state
from dopatorch.core.tensors import per_learner, put_row

TraceKind = Literal["accumulating", "replacing"]
NEGLIGIBLE = 1e-6
"""A ring forgets a visit once its trace has decayed to less than this share."""


class Trace(Part):
    """The trace for γλ = 0, which is just the newest gradient."""

    def forward(self, gradient: Gradient) -> Gradient:
        """Decay, take in the gradient, and return the trace."""
        return gradient

    def clear(self, where: Tensor | None = None) -> None:
        """Forget the past, for all learners or for some."""


class _Decaying(Trace):
    values: Tensor

    def __init__(self, decay: float, replacing: bool) -> None:
        super().__init__()
        self.decay, self.replacing = hyper(decay), replacing

    def clear(self, where: Tensor | None = None) -> None:
        if where is None:
            self.values.zero_()
        else:
            self.values.masked_fill_(per_learner(where, self.values), 0)


class DenseTrace(_Decaying):
    """One trace per weight."""

    def __init__(self, decay: float, replacing: bool, size: int) -> None:
        super().__init__(decay, replacing)
        self.values = state(torch.zeros(size))

    def forward(self, gradient: Gradient) -> Gradient:
        decayed = self.values * self.decay[:, None]
        # Arithmetic on subnormal numbers is many times slower, and long unused traces would all be such.
        self.values.copy_(torch.where(decayed.abs() < math.sqrt(torch.finfo(decayed.dtype).tiny), 0, decayed))
        if self.replacing:
            old = torch.where(gradient.values != 0, gradient.touched(self.values), 0)
            gradient._replace(values=-old).add_to(self.values)
        return Gradient.dense(gradient.add_to(self.values))


class RingTrace(_Decaying):
    """The last few gradients, so that a step costs the same however large the table is."""

    def __init__(self, decay: float, replacing: bool, capacity: int, count: int, width: int) -> None:
        super().__init__(decay, replacing)
        self.rows = state(torch.zeros(capacity, count, dtype=torch.int64))
        self.values = state(torch.zeros(capacity, count, width))
        self.oldest = state(0)

    def forward(self, gradient: Gradient) -> Gradient:
        self.values *= per_learner(self.decay, self.values)
        if self.replacing:
            same = self.rows[..., None, None] == gradient.rows[:, None, None, :, None]
            self.values.masked_fill_((same & (gradient.values[:, None, None] != 0)).any(3), 0)
        put_row(self.rows, self.oldest, gradient.rows)
        put_row(self.values, self.oldest, gradient.values)
        self.oldest.copy_((self.oldest + 1) % self.rows.shape[1])
        return Gradient(self.rows.flatten(1), self.values.flatten(1, 2))


def make_trace(decay: float, example: Gradient, weight: Tensor, kind: TraceKind = "accumulating") -> Trace:
    """The cheapest trace with γλ = `decay`, for gradients like `example` of one learner's `weight`."""
    if decay == 0:
        return Trace()
    _, count, width = example.values.shape
    if decay < 1:
        capacity = 16 * math.ceil(math.log(NEGLIGIBLE) / math.log(decay) / 16)  # nearby λ share a program
        if 4 * capacity * count * width < weight.numel():  # scattered entries cost about four dense ones
            return RingTrace(decay, kind == "replacing", capacity, count, width)
    return DenseTrace(decay, kind == "replacing", weight.numel())
