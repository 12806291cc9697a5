"""The Adam optimiser (Kingma & Ba 2015)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.core import Fraction, Gradient, NonNegative, Positive, hyper, weights
from dopatorch.core.tensors import share
from dopatorch.nn.optimiser import Optimiser, Update

Persistence = Annotated[Fraction, Field(lt=1)]


class Adam(Optimiser):
    """θ += α·m / (√v + ε), where m and v are running means of δ·e and of its square, as in torch's Adam.

    A δ·e that is 0 throughout counts as no step, and changes nothing. Each step visits every weight.

    Args:
        beta1: the share of m that a step keeps.
        beta2: the share of v.
        epsilon: ε.
    """

    def __init__(
        self, beta1: Persistence = 0.9, beta2: Persistence = 0.999, epsilon: Positive = 1e-8
    ) -> None:
        super().__init__()
        # Held as 1 − β, which keeps its digits in float32.
        self.rate1 = hyper(1 - beta1)
        self.rate2 = hyper(1 - beta2)
        self.epsilon = hyper(epsilon)

    def build(self, weight: Tensor) -> None:
        # The last entry averages a constant 1, and so is 1 − βᵗ, the correction for starting at 0.
        # Neither needs checking for overflow: by the next step, that has made the weights NaN.
        self.mean = weights(torch.zeros(weight.numel() + 1), finite=False)
        self.square = weights(torch.zeros(weight.numel() + 1), finite=False)

    def forward(self, update: Update) -> Gradient:
        ascent, given = update.ascent()
        mean = _average(self.mean, ascent, self.rate1 * given)
        square = _average(self.square, ascent**2, self.rate2 * given)
        return Gradient.dense(mean / (square.sqrt() + self.epsilon[:, None])).times(update.rate * given)


class AdamW(Adam):
    """Adam, with weights that also shrink by α·`weight_decay` of themselves at each step, as in torch's.

    Args:
        beta1: the share of m that a step keeps.
        beta2: the share of v.
        epsilon: ε.
        weight_decay: that factor.
    """

    def __init__(
        self,
        beta1: Persistence = 0.9,
        beta2: Persistence = 0.999,
        epsilon: Positive = 1e-8,
        weight_decay: NonNegative = 0.01,
    ) -> None:
        super().__init__(beta1, beta2, epsilon)
        self.weight_decay = hyper(weight_decay)

    def forward(self, update: Update) -> Gradient:
        _, taken = update.ascent()
        decay = Gradient.dense(update.weight).times(update.rate * self.weight_decay * taken)
        return Gradient.dense(super().forward(update).values - decay.values)


def _average(running: Tensor, new: Tensor, rate: Tensor) -> Tensor:
    mean = running[:, :-1]
    correction = running[:, -1:]
    moved = mean + rate[:, None] * (new - mean)
    mean.copy_(torch.where(moved.abs() < 1e-30, 0, moved))  # a dead unit's would turn subnormal, and slow
    correction += rate[:, None] * (1 - correction)
    return mean * share(torch.ones_like(correction), correction)
