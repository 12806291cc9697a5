"""Optimisers besides SGD and Adam: the rat's own rule, and those that modify another."""

import torch
from torch import Tensor

from dopatorch.core import Fraction, Gradient, Positive, hyper, weights
from dopatorch.core.tensors import per_learner
from dopatorch.errors import SettingError
from dopatorch.nn import SGD, Optimiser, Update
from dopatorch.rules.natural import limited_step


def _held(value: float | Tensor) -> Tensor:
    """A number as a hyperparameter. An agent's own stays itself, so that a change to it takes effect."""
    return value if isinstance(value, Tensor) else hyper(value)


class TowardTarget(Optimiser):
    """θ_i += α·(target − θ_i)·φ_i: each active weight moves toward the target. On a table this is SGD."""

    def forward(self, update: Update) -> Gradient:
        if update.target is None:
            raise SettingError("TowardTarget needs a rule that gives its target, such as agent=sarsa")
        gaps = update.target[:, None, None] - update.eligibility.touched(update.weight)
        return update.eligibility.times(update.rate[:, None, None] * gaps)


class Modifier(Optimiser):
    """The base of the optimisers that alter what another one does.

    Args:
        inner: that other one, by default SGD.
    """

    def __init__(self, inner: Optimiser | None = None) -> None:
        super().__init__()
        self.inner = inner or SGD()

    def build(self, weight: Tensor) -> None:
        self.inner.build(weight)

    def forward(self, update: Update) -> Gradient:
        return self.inner(update)

    def constrain(self, weight: Tensor, where: Tensor | None) -> None:
        self.inner.constrain(weight, where)


class VisitCounts(Modifier):
    """Slows each weight's learning by the factor 1/nᵖ, where n counts the steps in which it was active.

    With p = 1 and α = 1, a table's entry is the mean of its targets. For ½ < p ≤ 1 the steps meet the
    conditions of the convergence proofs.

    Args:
        power: p.
        inner: the optimiser that is slowed, by default SGD.
    """

    def __init__(self, power: Fraction | Tensor = 1.0, inner: Optimiser | None = None) -> None:
        super().__init__(inner)
        self.power = _held(power)

    def build(self, weight: Tensor) -> None:
        super().build(weight)
        self.counts = weights(torch.zeros(weight.shape[1:], dtype=torch.int64))

    def forward(self, update: Update) -> Gradient:
        rows, activity = update.gradient
        Gradient(rows, (activity != 0).long()).add_to(self.counts)
        change = self.inner(update)
        return change.times(change.touched(self.counts).clamp(min=1) ** -self.power[:, None, None])


class WeightDecay(Modifier):
    """After every step, all weights shrink. Those that fall below 10⁻⁶ become 0.

    Args:
        factor: what they are multiplied by.
        inner: the optimiser that takes the step, by default SGD.
    """

    def __init__(self, factor: Fraction | Tensor = 0.9995, inner: Optimiser | None = None) -> None:
        super().__init__(inner)
        self.factor = _held(factor)

    def constrain(self, weight: Tensor, where: Tensor | None) -> None:
        super().constrain(weight, where)
        shrunk = weight * per_learner(self.factor, weight)
        shrunk = torch.where(shrunk.abs() < 1e-6, 0, shrunk)
        weight.copy_(shrunk if where is None else torch.where(per_learner(where, weight), shrunk, weight))


class LimitedStep(Modifier):
    """Shortens any change of the weights that is too long. Each step visits every weight.

    Args:
        longest: the greatest Euclidean length of a change.
        inner: the optimiser that proposes it, by default SGD.
    """

    def __init__(self, longest: Positive | Tensor = 1.0, inner: Optimiser | None = None) -> None:
        super().__init__(inner)
        self.longest = _held(longest)

    def forward(self, update: Update) -> Gradient:
        per_rate = self.inner(update._replace(rate=torch.ones_like(update.rate)))
        direction = per_rate.add_to(torch.zeros_like(update.weight)).flatten(1)
        return limited_step(direction, update.rate, self.longest)
