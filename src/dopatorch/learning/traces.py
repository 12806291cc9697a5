"""Eligibility traces: e ← γλ·e + ∇."""

import math
from typing import Literal, Self

import torch
from torch import Tensor, nn

from dopatorch.core import Gradient, Part, state
from dopatorch.core.gradient import MANY_ENTRIES
from dopatorch.core.loops import loop_recorder
from dopatorch.core.tensors import per_learner, put_row
from dopatorch.errors import SettingError
from dopatorch.nn import Approximator, Features

TraceKind = Literal["accumulating", "replacing"]
NEGLIGIBLE = 1e-6
"""A ring forgets a visit once its trace has decayed to less than this share."""


class Dense(Part):
    """One trace for each of `size` weights."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.values = state(torch.zeros(size))

    def forward(self, gradient: Gradient, decay: Tensor, replacing: bool) -> Gradient:
        """Decay, take in the gradient, and return the trace."""
        decayed = self.values * decay[:, None]
        # Arithmetic on subnormal numbers is many times slower, and long unused traces would all be such.
        self.values.copy_(torch.where(decayed.abs() < math.sqrt(torch.finfo(decayed.dtype).tiny), 0, decayed))
        if replacing:
            old = torch.where(gradient.values != 0, gradient.touched(self.values), 0)
            Gradient(gradient.rows, -old).add_to(self.values)
        return Gradient.dense(gradient.add_to(self.values))


class Ring(Part):
    """The last `capacity` gradients, so that a step costs the same however large the table is."""

    def __init__(self, capacity: int, count: int, width: int) -> None:
        super().__init__()
        self.rows = state(torch.zeros(capacity, count, dtype=torch.int64))
        self.values = state(torch.zeros(capacity, count, width))
        self.oldest = state(0)
        self.merges = count == width == 1 and capacity >= MANY_ENTRIES
        """Whether a weight has one entry at most. The fused engine can then add them all in vectors."""

    def forward(self, gradient: Gradient, decay: Tensor, replacing: bool) -> Gradient:
        """Decay, take in the gradient, and return the trace."""
        if self.merges:
            gradient = self._merge(gradient, decay, replacing)
        else:
            self.values *= per_learner(decay, self.values)
        if replacing and not self.merges:
            same = self.rows[..., None, None] == gradient.rows[:, None, None, :, None]
            self.values.masked_fill_((same & (gradient.values[:, None, None] != 0)).any(3), 0)
        put_row(self.rows, self.oldest, gradient.rows)
        put_row(self.values, self.oldest, gradient.values)
        self.oldest.copy_((self.oldest + 1) % self.rows.shape[1])
        return self.total()

    def _merge(self, gradient: Gradient, decay: Tensor, replacing: bool) -> Gradient:
        """Decay, and take out the trace of the gradient's one weight. Returns that weight's new trace."""
        same = (self.rows == gradient.rows[:, None])[..., None]
        earlier = torch.where(same, self.values, 0).sum(1) * decay[:, None, None]
        self.values.copy_(torch.where(same, 0, self.values * per_learner(decay, self.values)))
        if replacing:
            earlier = torch.where(gradient.values != 0, 0, earlier)
        return Gradient(gradient.rows, earlier + gradient.values)

    def total(self) -> Gradient:
        """Returns the trace, which is the sum of all that the ring holds."""
        return Gradient(self.rows.flatten(1), self.values.flatten(1, 2))


class Trace(Part):
    """An eligibility trace. It reads γ and λ at each step, and its agent clears it as an episode begins.

    Args:
        gamma: the agent's γ, from `hyper()`.
        lam: its λ.
        kind: `accumulating` adds the gradient. `replacing` puts it in the place of what it touches.
        like: a gradient of the shape that all will have. With it, only as many of the latest gradients are
            kept as γλ calls for, if that is quicker than a trace for each weight.
    """

    past: Dense | Ring | None
    """None while γλ = 0."""
    highest: float
    """The γλ up to which `past` forgets nothing that matters."""

    def __init__(
        self, gamma: Tensor, lam: Tensor, kind: TraceKind = "accumulating", like: Gradient | None = None
    ) -> None:
        super().__init__()
        self.gamma = gamma
        self.lam = lam
        self.replacing = kind == "replacing"
        self.extent = None if like is None else tuple(like.values.shape[1:])
        self.outgrown = state(False)

    @classmethod
    def of(
        cls,
        function: Approximator,
        features: Features,
        gamma: Tensor,
        lam: Tensor,
        kind: TraceKind = "accumulating",
    ) -> Self:
        """Returns the quickest trace of `function.eligibility`, for a function of these features."""
        if kind == "replacing" and lam > 0:
            features.require_binary("trace=replacing")
        return cls(gamma, lam, kind, like=function.eligibility(features.blank()))

    @property
    def decay(self) -> Tensor:
        """γλ, (learners,)."""
        return self.gamma * self.lam

    def build(self, weight: Tensor) -> None:
        """Create the trace of one learner's weights, (1, …)."""
        self.size = weight.numel()
        self.reserve(float(self.decay))

    def reserve(self, decay: float) -> None:
        """In an agent's `build`: make room for any γλ up to `decay`."""
        self.past = None
        self.highest = 0.0
        if self.extent and decay == 0:
            return
        if self.extent and decay < 1:
            capacity = 16 * math.ceil(math.log(NEGLIGIBLE) / math.log(decay) / 16)  # nearby λ share a program
            if 4 * capacity * math.prod(self.extent) < self.size:  # a scattered entry costs about four
                self.past = Ring(capacity, *self.extent)
                self.highest = (1.01 * NEGLIGIBLE) ** (1 / capacity)  # with a margin for rounding
                return
        self.past = Dense(self.size)
        self.highest = math.inf

    def forward(self, gradient: Gradient) -> Gradient:
        """Decay, take in the gradient, and return the trace."""
        decay = self.decay
        if self.highest < math.inf:
            self.outgrown |= decay > self.highest
            if loop_recorder.get() is None and self.outgrown.any():  # a recorded step cannot change shape
                self._make_dense()
        return self.past(gradient, decay, self.replacing) if self.past else gradient

    def _make_dense(self) -> None:
        dense = Dense(self.size)
        dense.values = self.gamma.new_zeros(len(self.gamma), self.size)
        if isinstance(self.past, Ring):
            self.past.total().add_to(dense.values)
        self.past = dense
        self.highest = math.inf

    def scale(self, factor: Tensor) -> None:
        """Multiply each learner's trace by its factor, (learners,)."""
        if self.past:
            self.past.values *= per_learner(factor, self.past.values)

    def clear(self, where: Tensor | None = None) -> None:
        """Forget the past: of all learners, or of those for which `where`, (learners,), is true."""
        if self.past and where is None:
            self.past.values.zero_()
        elif self.past and where is not None:
            self.past.values.masked_fill_(per_learner(where, self.past.values), 0)


def traces_in(root: nn.Module) -> list[Trace]:
    """Returns every trace within a module."""
    return [part for part in root.modules() if isinstance(part, Trace)]


def require_room_in_traces(root: nn.Module) -> None:
    """Refuse a population whose γλ has risen beyond what its traces were made for.

    In a loop of the user's own a trace makes room for itself. In a run its shape is fixed.
    """
    for trace in traces_in(root):
        if trace.outgrown.any():
            raise SettingError(
                "gamma·lam rose during the run, beyond what the agent's trace was made for; construct the "
                "agent with the highest values and lower them in place, or call the trace's reserve(highest)"
            )
