"""What an optimiser is. Each function has one, so the interface is here, and `learning` builds on it."""

from typing import NamedTuple

import torch
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Fraction, Gradient, Part, Positive, hyper, weights


class Update(NamedTuple):
    """All that an optimiser is told about one step of learning."""

    weight: Tensor
    """θ, (learners, …)"""
    gradient: Gradient
    """∇, of this step alone."""
    eligibility: Gradient
    """e, which is ∇ where there is no trace."""
    error: Tensor
    """δ, (learners,)"""
    rate: Tensor
    """α, (learners,)"""
    target: Tensor | None = None
    """What δ is the distance to, (learners,), if the rule says."""
    taken: Tensor | None = None
    """True for the learners that take a step, (learners,). By default, those whose δ·e is not 0."""

    def ascent(self) -> tuple[Tensor, Tensor]:
        """Returns δ·e for every weight, (learners, weights), and whether each learner takes a step."""
        ascent = (
            self.eligibility.times(self.error)
            .add_to(torch.zeros_like(self.weight))
            .reshape(len(self.weight), -1)
        )
        return ascent, (ascent != 0).any(1) if self.taken is None else self.taken


class Optimiser(Part):
    """Turns an `Update` into a change of the weights. A new one defines `forward`."""

    @property
    def is_plain(self) -> bool:
        """Whether it is SGD without momentum."""
        return type(self) is SGD and self.momentum is None

    def build(self, weight: Tensor) -> None:
        """Create the state for one learner's weights, (1, …)."""

    def forward(self, update: Update) -> Gradient:
        """Returns what is to be added to the weights."""
        raise NotImplementedError

    def constrain(self, weight: Tensor, where: Tensor | None) -> None:
        """Act on the weights in place, after the change. `where`, (learners,), spares the others."""


class SGD(Optimiser):
    """θ += α·δ·e, or with momentum as in torch's SGD: b ← μ·b + δ·e, and θ += α·b.

    Args:
        momentum: μ. Above 0, each step visits every weight.
        nesterov: θ += α·(δ·e + μ·b).
    """

    def __init__(self, momentum: Fraction = 0.0, nesterov: bool = False) -> None:
        super().__init__()
        self.momentum = hyper(momentum) if momentum else None
        self.nesterov = nesterov

    def build(self, weight: Tensor) -> None:
        if self.momentum is not None:
            self.velocity = weights(torch.zeros(weight.numel()))

    def idle_settings(self, scope: Scope) -> Idle:
        if self.momentum is None:
            yield "nesterov", "momentum above 0"

    def forward(self, update: Update) -> Gradient:
        if self.momentum is None:
            return update.eligibility.times(update.rate * update.error)
        ascent, taken = update.ascent()
        momentum = self.momentum[:, None]
        velocity = keep(self.velocity, momentum * self.velocity + ascent, taken)
        direction = ascent + momentum * velocity if self.nesterov else velocity
        return Gradient.dense(direction).times(update.rate * taken)


class RMSprop(Optimiser):
    """θ += α·δ·e / (√v + ε), where v is a running mean of (δ·e)², as in torch's RMSprop.

    Args:
        alpha: the share of v that a step keeps.
        epsilon: ε.
    """

    def __init__(self, alpha: Fraction = 0.99, epsilon: Positive = 1e-8) -> None:
        super().__init__()
        self.forgetting = hyper(1 - alpha)  # which keeps its digits in float32
        self.epsilon = hyper(epsilon)

    def build(self, weight: Tensor) -> None:
        self.square = weights(torch.zeros(weight.numel()))

    def forward(self, update: Update) -> Gradient:
        ascent, taken = update.ascent()
        moved = self.square + self.forgetting[:, None] * (ascent**2 - self.square)
        square = keep(self.square, moved, taken)
        return Gradient.dense(ascent / (square.sqrt() + self.epsilon[:, None])).times(update.rate * taken)


def keep(running: Tensor, new: Tensor, taken: Tensor) -> Tensor:
    """Store an optimiser's running value, (learners, weights), where a step is taken, and return it."""
    new = torch.where(new.abs() < 1e-30, 0, new)  # a dead unit's would turn subnormal, and slow
    return running.copy_(torch.where(taken[:, None], new, running))
