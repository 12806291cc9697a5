"""Remembering the steps of a few episodes."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from dopatorch.core import Latch, Part, repeat, state
from dopatorch.core.tensors import pick_row, put_row
from dopatorch.errors import SettingError

T = TypeVar("T")
MOST_BYTES = 2**32  # for one learner


class Memory(Part, Generic[T]):
    """A list for each learner, of at most `capacity` named tuples of tensors like `example`."""

    def __init__(self, example: Any, capacity: int) -> None:
        super().__init__()
        if (size := capacity * sum(x.nbytes for x in tree_leaves(example))) > MOST_BYTES:
            raise SettingError(
                f"remembering {capacity:,} steps takes {size / 1e9:,.1f} GB for each learner; "
                "use a smaller agent.batch or max_steps"
            )
        self.slots = Latch[T](tree_map(lambda x: x[:, None].expand(1, capacity, *x.shape[1:]), example))
        self.count, self.capacity = state(0), capacity

    def append(self, item: T) -> None:
        for slots, new in zip(tree_leaves(self.slots.get()), tree_leaves(item), strict=True):
            put_row(slots, self.count, new.to(slots.dtype))
        self.count += 1

    def at(self, index: Tensor) -> T:
        """Each learner's item of that number."""
        return tree_map(lambda slots: pick_row(slots, index), self.slots.get())

    def for_each(self, chosen: Tensor, visit: Callable[[T, Tensor], object]) -> None:
        """Call `visit(item, real)` on the chosen learners' items, oldest first.

        Where `real` is false the item only fills a gap, and must have no effect.
        """
        count = torch.where(chosen, self.count, 0)
        repeat(count, lambda index: visit(self.at(index), index < count), self.capacity)

    def clear(self, chosen: Tensor) -> None:
        self.count.masked_fill_(chosen, 0)
