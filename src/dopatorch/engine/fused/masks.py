"""Updates through a mask, such as `x[mask] += 1` and `x[mask] = 2 * y[mask]`, with shapes that stay fixed.

A copy of the whole tensor stands in for `x[mask]`. It may go through elementwise arithmetic and be assigned
through the same mask. Any other use could tell the difference, and needs Python.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from dopatorch.engine.verdicts import NeedsPython
from dopatorch.engine.watch import source_line

_ARITHMETIC = (  # none that can raise for an element outside the mask, as an integer division can
    "abs add and bitwise_and bitwise_not bitwise_or clamp clamp_max clamp_min clip clone cos div double "
    "eq exp float ge gt invert le lerp log log1p logical_and logical_not logical_or long lt maximum minimum "
    "mul ne neg or pow reciprocal relu sigmoid sign sin sqrt square sub tanh truediv xor"
)
ELEMENTWISE = frozenset(
    form.format(name)
    for name in _ARITHMETIC.split()
    for form in ("{}", "{}_", "__{}__", "__i{}__", "__r{}__")
) | {"rsub"}


class Selection(NamedTuple):
    """What a stand-in stands for."""

    stand_in: Tensor
    mask: Tensor
    origin: Hashable
    """How the mask was made, so that `~done` is known again when it is written twice."""


def _is_mask(x: Tensor, index: Any) -> bool:
    return isinstance(index, Tensor) and index.dtype == torch.bool and index.shape == x.shape[: index.dim()]


def _is_same_for_all(value: Any, x: Tensor, mask: Tensor) -> bool:
    """Whether the value is broadcast over the elements that the mask selects."""
    if isinstance(value, Tensor):
        return value.dim() <= x.dim() - mask.dim()
    return isinstance(value, int | float | None)


def _assign(x: Tensor, mask: Tensor, value: Tensor | float) -> Tensor:
    spread = mask.reshape(*mask.shape, *[1] * (x.dim() - mask.dim()))
    return x.copy_(torch.where(spread, torch.as_tensor(value, dtype=x.dtype), x))


class Masks:
    """Applies torch's functions, and keeps track of the stand-ins that they make."""

    def __init__(self) -> None:
        self.selections: dict[int, Selection] = {}
        self.origins: dict[Hashable, Hashable] = {}
        self.alive: list[Any] = []  # so that no id is used again

    def origin(self, x: Any) -> Hashable:
        """Equal for two masks that were made in the same way from the same tensors."""
        if not isinstance(x, Tensor):
            return repr(x)
        self.alive.append(x)
        return self.origins.get((id(x), x._version), (id(x), x._version))

    def require_whole(self, values: Any) -> None:
        """Raises `NeedsPython` if there is a stand-in among the values."""
        if self.selections and any(id(x) in self.selections for x in tree_leaves(values)):
            raise NeedsPython(f"{source_line()} takes a shape from a mask; torch.where is fused")

    def apply(self, function: Callable, args: tuple, kwargs: dict) -> Any:
        """What the function returns, or a stand-in for it."""
        name = getattr(function, "__name__", "")
        if name == "__setitem__" and _is_mask(*args[:2]) and self._assigned(*args):
            return None
        if name in ELEMENTWISE and not kwargs.keys() & {"out", "rounding_mode"}:
            return self._elementwise(function, args, kwargs)
        self.require_whole((args, kwargs))
        if name == "__getitem__" and _is_mask(*args) and args[1].dim() and not args[0].requires_grad:
            stand_in = args[0].clone()
            self.selections[id(stand_in)] = Selection(stand_in, args[1].clone(), self.origin(args[1]))
            return stand_in
        if name in ("index_put", "index_put_") and len(args) == 3 and len(args[1]) == 1:
            x, (mask,), value = args
            if _is_mask(x, mask) and _is_same_for_all(value, x, mask):
                value = x + value if kwargs.get("accumulate") else value
                return _assign(x if name == "index_put_" else x.clone(), mask, value)
        return function(*args, **kwargs)

    def _assigned(self, x: Tensor, mask: Tensor, value: Any) -> bool:
        self.require_whole((x, mask))
        if (selection := self.selections.get(id(value))) is None:
            fits = _is_same_for_all(value, x, mask)
        else:
            fits = value.dim() == x.dim() and self._agrees(selection, mask, self.origin(mask))
        if fits:
            _assign(x, mask, value)
        return fits

    def _agrees(self, selection: Selection, mask: Tensor, origin: Hashable) -> bool:
        if selection.origin != origin:
            return False
        return bool(torch._is_all_true(selection.mask == mask))  # a write through .data leaves no other sign

    def _elementwise(self, function: Callable, args: tuple, kwargs: dict) -> Any:
        operands = [*args, *kwargs.values()]
        selections = [self.selections[id(x)] for x in operands if id(x) in self.selections]
        if not selections:
            result = function(*args, **kwargs)
            if isinstance(result, Tensor) and result.dtype == torch.bool and result is not operands[0]:
                self.origins[self.origin(result)] = (function.__name__, *kwargs, *map(self.origin, operands))
            return result
        first, *others = selections
        whole = first.stand_in
        sound = (
            all(x.stand_in.dim() == whole.dim() and self._agrees(x, first.mask, first.origin) for x in others)
            and all(id(x) in self.selections or _is_same_for_all(x, whole, first.mask) for x in operands)
            and not any(isinstance(x, Tensor) and x.requires_grad for x in operands)
        )
        if not sound:
            self.require_whole(operands)
        result = function(*args, **kwargs)
        self.selections[id(result)] = first._replace(stand_in=result)
        return result
