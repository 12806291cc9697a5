"""The Adam optimiser (Kingma & Ba 2015)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from dopatorch.core import Fraction, Part, Positive, hyper, weights
from dopatorch.core.tensors import share

Memory = Annotated[Fraction, Field(lt=1)]


class Adam(Part):
    """Turns each gradient into its running mean over its running root mean square, as torch's Adam does.

    A gradient that is 0 throughout counts as none, and changes nothing. That is how a step is masked.
    """

    def __init__(self, beta1: Memory = 0.9, beta2: Memory = 0.999, epsilon: Positive = 1e-8) -> None:
        super().__init__()
        # Held as 1 − β, which keeps its digits in float32.
        self.rate1, self.rate2, self.epsilon = hyper(1 - beta1), hyper(1 - beta2), hyper(epsilon)

    def build(self, size: int) -> None:
        # The last entry averages a constant 1, and so is 1 − βᵗ, the correction for starting at 0.
        self.mean, self.square = weights(torch.zeros(size + 1)), weights(torch.zeros(size + 1))

    def forward(self, gradient: Tensor) -> Tensor:
        """(learners, size) to the same."""
        given, gradient = (gradient != 0).any(1), pad(gradient, (0, 1), value=1.0)
        mean = _average(self.mean, gradient, self.rate1 * given)
        square = _average(self.square, gradient**2, self.rate2 * given)
        return given[:, None] * mean / (square.sqrt() + self.epsilon[:, None])


def _average(running: Tensor, new: Tensor, rate: Tensor) -> Tensor:
    moved = running + rate[:, None] * (new - running)
    running.copy_(torch.where(moved.abs() < 1e-30, 0, moved))  # a dead unit's would turn subnormal, and slow
    return share(running[:, :-1], running[:, -1:])
