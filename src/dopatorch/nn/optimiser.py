"""What an optimiser is. Each function has one, so the interface is here, and `learning` builds on it."""

from typing import NamedTuple

from torch import Tensor

from dopatorch.core import Gradient, Part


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


class Optimiser(Part):
    """Turns an `Update` into a change of the weights. A new one defines `forward`."""

    def build(self, weight: Tensor) -> None:
        """Create the state for one learner's weights, (1, …)."""

    def forward(self, update: Update) -> Gradient:
        """Returns what is to be added to the weights."""
        raise NotImplementedError

    def constrain(self, weight: Tensor, where: Tensor | None) -> None:
        """Act on the weights in place, after the change. `where`, (learners,), spares the others."""


class SGD(Optimiser):
    """θ += α·δ·e"""

    def forward(self, update: Update) -> Gradient:
        return update.eligibility.times(update.rate * update.error)
