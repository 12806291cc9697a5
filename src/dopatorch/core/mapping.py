"""`vmap` over the learners, without its checks, which take longer than a small network does."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch._C._functorch import _add_batch_dim, _remove_batch_dim
from torch._functorch.vmap import lazy_load_decompositions, vmap_increment_nesting


def vmapped(function: Callable[..., Tensor], first: Tensor, *others: Tensor | dict) -> Tensor:
    """Returns what `vmap(function)` makes of tensors (learners, …), and of dictionaries of them."""
    lazy_load_decompositions()
    with vmap_increment_nesting(len(first), "error") as level:

        def batched(x: Any) -> Any:
            if isinstance(x, dict):
                return {name: batched(each) for name, each in x.items()}
            return _add_batch_dim(x, 0, level)

        return _remove_batch_dim(function(*map(batched, (first, *others))), level, len(first), 0)
