"""Small idioms for tensors whose first axis is the learner."""

import torch
from torch import Tensor


def per_learner(x: Tensor, like: Tensor) -> Tensor:
    """One number per learner, (learners,), shaped to broadcast against `like`."""
    return x.view(-1, *[1] * (like.dim() - 1))


def pick(values: Tensor, index: Tensor) -> Tensor:
    """Each learner's `values[index]`: (learners, n) and (learners,) give (learners,)."""
    return values.gather(1, index[:, None])[:, 0]


def _row_places(table: Tensor, index: Tensor) -> Tensor:
    return per_learner(index, table).expand(-1, 1, *table.shape[2:])


def pick_row(table: Tensor, index: Tensor) -> Tensor:
    """Each learner's `table[index]`: (learners, n, …) and (learners,) give (learners, …)."""
    return table.gather(1, _row_places(table, index))[:, 0]


def pick_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Each learner's `table[indices]`: (learners, n, …) and (learners, k) give (learners, k, …)."""
    places = indices.view(*indices.shape, *[1] * (table.dim() - 2))
    return table.gather(1, places.expand(-1, -1, *table.shape[2:]))


def put_row(table: Tensor, index: Tensor, row: Tensor) -> None:
    """Each learner's `table[index] = row`."""
    table.scatter_(1, _row_places(table, index), row[:, None])


def at_once(elements: int, like: Tensor) -> int:
    """How many elements to work on together, given how many suit a CPU's cache. A GPU needs far more."""
    return elements if like.is_cpu else elements << 9


def one_hot(index: Tensor, size: int) -> Tensor:
    """(learners, size), true at each learner's index."""
    return index[:, None] == torch.arange(size, device=index.device)


def share(part: Tensor, total: Tensor) -> Tensor:
    """part / total, for parts that are all 0 where their total is."""
    return part / torch.where(total == 0, 1, total)
