"""Step sizes that fall with experience."""

import torch
from torch import Tensor

from dopatorch.core import Gradient, Part, hyper, weights


class Visits(Part):
    """Slows each weight's learning by the factor 1/nᵖ, where n counts the steps in which it was active.

    With p = 1 and α = 1, a table's entry is the mean of its targets. For ½ < p ≤ 1 the steps meet the
    conditions of the convergence proofs.
    """

    def __init__(self, power: float, weight: Tensor) -> None:
        super().__init__()
        self.power, self.counts = hyper(power), weights(torch.zeros(weight.shape[1:], dtype=torch.int64))

    def forward(self, visit: Gradient, change: Gradient) -> Gradient:
        """Count a visit, and scale a change."""
        visit._replace(values=(visit.values != 0).long()).add_to(self.counts)
        return change.times(change.touched(self.counts).clamp(min=1) ** -self.power[:, None, None])
