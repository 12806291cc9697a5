"""A direction in weight space that touches only some of the weights."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from dopatorch.core.tensors import per_learner

MANY_ROWS = 16  # with fewer, looking for the active ones costs more than it saves
MANY_ENTRIES = 80  # rows of width 1, as in a long ring


def where_active(activity: Tensor, terms: Tensor) -> Tensor:
    """Returns terms that count for nothing where the activity, (learners, rows, …, width), is 0.

    For many rows this says so outright, and the fused engine then need not visit them all.
    """
    many = MANY_ENTRIES if activity.shape[-1] == 1 else MANY_ROWS
    if activity.shape[1] < many or activity.requires_grad:
        return terms
    return torch.where(activity.bool(), terms, -0.0)  # unlike +0, it changes no sum


class Gradient(NamedTuple):
    """Some rows of a learner's weights, when these are laid out in rows as wide as `values`.

    One entry of a table is one row of width 1. All the weights of a network are one row. Rows may repeat,
    and then add up.
    """

    rows: Tensor
    """(learners, count)"""
    values: Tensor
    """(learners, count, width)"""

    @classmethod
    def dense(cls, values: Tensor) -> Self:
        """A value for every weight, (learners, …)."""
        values = values.reshape(len(values), 1, -1)
        return cls(torch.zeros(len(values), 1, dtype=torch.int64, device=values.device), values)

    def _places(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return weight.view(len(weight), -1, self.values.shape[2]), self.rows[..., None].expand_as(self.values)

    def times(self, factor: Tensor) -> Self:
        """Scaled by one number per learner, or elementwise by a tensor like `values`."""
        factor = per_learner(factor, self.values) if factor.dim() == 1 else factor
        return self._replace(values=where_active(self.values, self.values * factor))

    def touched(self, weight: Tensor) -> Tensor:
        """The weights that `values` refer to, in their shape."""
        table, places = self._places(weight)
        return table.gather(1, places)

    def dot(self, weight: Tensor) -> Tensor:
        return (where_active(self.values, self.touched(weight)) * self.values).sum((1, 2))

    def add_to(self, weight: Tensor) -> Tensor:
        """Adds in place, and returns `weight`."""
        table, places = self._places(weight)
        table.scatter_add_(1, places, self.values)
        return weight
