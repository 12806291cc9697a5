"""Filters that stretch brief inputs in time, so that inputs which come apart can still be correlated."""

import math

import torch
from torch import Tensor

from dopatorch.core import Fraction, Part, Positive, hyper, state
from dopatorch.errors import BadValue
from dopatorch.rules.hebbian import low_pass


class Filter(Part):
    """Two stages for each channel. A call takes one step's inputs (learners, channels) and filters them."""

    def build(self, channels: int) -> None:
        """Create the stages of this many channels."""
        self.stages = state(torch.zeros(2, channels))

    def clear(self) -> None:
        """Forget all input."""
        self.stages.zero_()

    def _keep(self, first: Tensor, second: Tensor) -> None:
        stages = torch.stack([first, second], 1)
        # Products of tails that are left to decay would be subnormal, which is many times slower.
        self.stages.copy_(torch.where(stages.abs() < math.sqrt(torch.finfo(stages.dtype).tiny), 0, stages))


class BandPass(Filter):
    """A pulse becomes h(t) = (exp(−a·t) − exp(−b·t)) / σ, with t in steps.

    Args:
        a: the rate of the fall.
        b: the rate of the rise, which must be higher.
        sigma: σ.
    """

    def __init__(self, a: Positive = 0.3, b: Positive = 0.33, sigma: Positive = 0.03) -> None:
        super().__init__()
        if b <= a:
            raise BadValue("b", f"={b:g} is not valid: it must exceed a={a:g}, or the filter gives no hump")
        self.a = hyper(a)
        self.b = hyper(b)
        self.sigma = hyper(sigma)
        self.kept = state([math.exp(-a), math.exp(-b)])

    def forward(self, x: Tensor) -> Tensor:
        slow, fast = (self.kept[..., None] * self.stages + x[:, None]).unbind(1)
        self._keep(slow, fast)
        return (slow - fast) / self.sigma[:, None]


class Cascade(Filter):
    """Two low-pass filters in a row, each z += rate·(input − z).

    Args:
        rate: of both.
    """

    def __init__(self, rate: Fraction = 0.2) -> None:
        super().__init__()
        self.rate = hyper(rate)

    def forward(self, x: Tensor) -> Tensor:
        first = low_pass(self.stages[:, 0], x, self.rate[:, None])
        second = low_pass(self.stages[:, 1], first, self.rate[:, None])
        self._keep(first, second)
        return second
