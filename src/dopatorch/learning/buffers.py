"""Experience that is kept for later: in order, or to be drawn at random."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from dopatorch.core import Episode, Latch, Part, Stream, repeat, state, weights
from dopatorch.core.tensors import pick, pick_row, put_row
from dopatorch.errors import SettingError

T = TypeVar("T")
MOST_BYTES = 2**32  # for one learner


def _tensors(item: Any) -> list[Tensor]:
    return [x for x in tree_leaves(item) if x is not None]


def _shapes(item: Any, skipped: int) -> list[tuple[int, ...] | None]:
    return [None if x is None else tuple(x.shape[skipped:]) for x in tree_leaves(item)]


class Rollout(Part, Generic[T]):
    """A list of steps for each learner. `count`, (learners,), is its length.

    Args:
        example: one learner's item, which is a named tuple of tensors (1, …), or of more such tuples.
        capacity: the most items that the list will hold.
    """

    def __init__(self, example: Any, capacity: int) -> None:
        super().__init__()
        size = capacity * sum(x.nbytes for x in _tensors(example))
        if size > MOST_BYTES:
            raise SettingError(
                f"remembering {capacity:,} steps takes {size / 1e9:,.1f} GB for each learner; "
                "use a smaller agent.batch or max_steps"
            )
        self.slots = Latch[T](
            tree_map_only(Tensor, lambda x: x[:, None].expand(1, capacity, *x.shape[1:]), example)
        )
        self.count = state(0)
        self.capacity = capacity

    @property
    def items(self) -> T:
        """The slots themselves, as one item whose tensors are (learners, capacity, …)."""
        return self.slots.get()

    def append(self, item: T) -> None:
        """Add an item, whose tensors are (learners, …), to the end of each learner's list."""
        if _shapes(item, 1) != _shapes(self.items, 2):
            raise SettingError(
                f"a Rollout's item has the shapes {_shapes(item, 1)} for one learner, and its example "
                f"{_shapes(self.items, 2)}; a field is None in both or in neither"
            )
        for slots, new in zip(_tensors(self.items), _tensors(item)):
            put_row(slots, self.count, new.to(slots.dtype))
        self.count += 1

    def at(self, index: Tensor) -> T:
        """Returns a copy of each learner's item of that number, (learners,), counted from 0."""
        return tree_map_only(Tensor, lambda slots: pick_row(slots, index), self.items)

    def for_each(self, visit: Callable[[T, Tensor], object], where: Tensor | None = None) -> None:
        """Call `visit(item, real)` on each item, oldest first, for all learners or those of `where`.

        Where `real`, (learners,), is false, the item only fills a gap. As in `repeat`, it has no effect.
        """
        count = self.count if where is None else torch.where(where, self.count, 0)
        repeat(count, lambda index: visit(self.at(index), index < count), self.capacity)

    def clear(self, where: Tensor | None = None) -> None:
        """Empty the list: of all learners, or of those for which `where`, (learners,), is true."""
        if where is None:
            self.count.zero_()
        else:
            self.count.masked_fill_(where, 0)

    def sum_returns(self, gains: Tensor, episode: Episode, gamma: Tensor, last_value: Tensor) -> None:
        """Turn the latest episode's rewards into its returns in place, by G_t = r_t + γ·G_{t+1}.

        `gains` is the tensor of `items` that holds them, (learners, capacity). Where a time limit cut the
        episode short, `last_value` stands in for the rest.
        """
        later = torch.where(episode.terminated, 0, last_value)

        def go_back(k: Tensor) -> None:
            t = (self.count - 1 - k).clamp(min=0)
            later.copy_(pick(gains, t) + gamma * later)
            gains.scatter_(1, t[:, None], later[:, None])

        repeat(episode.steps, go_back, self.capacity)


class ReplayBuffer(Part):
    """Each learner's latest transitions. They count as learnt, so that a probe leaves none behind.

    Args:
        example: one transition, as a named tuple of numbers and vectors with no learner axis.
        capacity: how many are kept.
    """

    def __init__(self, example: Any, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.count = weights(0)
        self.random = Stream()
        for name, x in example._asdict().items():
            setattr(self, name, weights(x.new_zeros(capacity, x.numel()), finite=False))

    def forward(self, newest: Any, batch: int) -> Any:
        """Store a transition, whose tensors are (learners, …).

        Returns it, and after it `batch` − 1 drawn at random from those stored, as (learners, batch, …).
        """
        place = self.count[:, None] % self.capacity
        self.count += 1
        stored = self.count.clamp(max=self.capacity)
        drawn = (self.random.uniform(batch - 1).double() * stored[:, None]).long()
        places = torch.cat([place, drawn], 1)[..., None]
        recalled = []
        for name, x in newest._asdict().items():
            table = getattr(self, name)
            row = x.reshape(len(x), 1, -1)
            table.scatter_(1, place[..., None].expand_as(row), row.to(table.dtype))
            rows = table.gather(1, places.expand(-1, -1, row.shape[2]))
            recalled.append(rows if x.dim() > 1 else rows[..., 0])
        return type(newest)(*recalled)
