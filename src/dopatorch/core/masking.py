"""Runs code for all learners, and lets only some of them change anything."""

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode_temporarily
from torch.utils._pytree import tree_leaves

from dopatorch.core.copying import storage
from dopatorch.core.operators import OperatorMode, targets_of
from dopatorch.core.origin import package_of
from dopatorch.core.tensors import per_learner
from dopatorch.errors import SettingError

aten = torch.ops.aten


def with_indices(change: Callable[[Tensor, int, int], Tensor], op: OpOverload, args: Sequence) -> list:
    """Returns the arguments with `change(index, lowest, highest)` in the place of each tensor of indices."""
    name = op.overloadpacket.__name__.rstrip("_")
    args = list(args)
    if name in ("gather", "scatter", "scatter_add", "scatter_reduce") and args[0].dim():
        args[2] = change(args[2], 0, args[0].shape[args[1]] - 1)
    elif name in ("index", "index_put"):
        args[1] = [
            index if index is None or index.dtype == torch.bool else change(index, -size, size - 1)
            for index, size in zip(args[1], args[0].shape)
        ]
    return args


class Masked(OperatorMode):
    """Lets only the active learners write. The others compute, and it comes to nothing."""

    def __init__(self, active: Tensor) -> None:
        super().__init__()
        self.active = active

    def guarded(self, target: Tensor) -> Tensor | None:
        """A tensor that holds `target` and has the learner first, or None if all may write to it."""
        raise NotImplementedError

    def where_active(self, new: Tensor, old: Tensor | float) -> Tensor:
        return torch.where(per_learner(self.active, new), new, old)

    def in_range(self, index: Tensor, lowest: int, highest: int) -> Tensor:
        """An idle learner's indices may be anything."""
        if index.shape[:1] != self.active.shape:
            return index
        return self.where_active(index, self.clamped(index, lowest, highest))

    def clamped(self, index: Tensor, lowest: int, highest: int) -> Tensor:
        return index.clamp(lowest, highest)

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args = with_indices(self.in_range, op, args)
        kwargs = kwargs or {}
        changed = []
        for target in targets_of(op, args, kwargs):
            if (whole := self.guarded(target)) is not None:
                leads = target.shape[:1] == whole.shape[:1] and target.stride(0) == whole.stride(0)
                changed.append(target if leads else whole)
        is_scatter = op in (aten.scatter_add_.default, aten.scatter_.src)
        if is_scatter and changed and changed[0] is args[0] and args[2].shape == args[3].shape:
            nothing = 0 if op is aten.scatter_add_.default else args[0].gather(args[1], args[2])
            return op(*args[:3], self.where_active(args[3], nothing))  # without a copy of the whole table
        before = [tensor.clone() for tensor in changed]
        result = op(*args, **kwargs)
        for tensor, old in zip(changed, before):
            tensor.copy_(self.where_active(tensor, old))
        return result


class MaskedPass(Masked):
    """For one pass of a loop. It guards every tensor but those that the pass itself has made."""

    def __init__(self, active: Tensor) -> None:
        super().__init__(active)
        self.made: set[int] = set()

    def guarded(self, target: Tensor) -> Tensor | None:
        if not target.numel() or _storages(target) <= self.made:
            return None
        if len(self.active) == 1:
            return target if target.shape[:1] == (1,) else target[None]
        # A view may reorder the axes, but the learner's stays the outermost in memory.
        outermost = max((d for d, n in enumerate(target.shape) if n > 1), key=target.stride, default=None)
        if outermost is None or target.shape[outermost] != len(self.active):
            raise SettingError(
                f"{_users_line()} changes a tensor in a loop that learners may leave at different times; "
                "make that tensor with the learner as its first axis, and do not flatten that axis"
            )
        return target.movedim(outermost, 0)

    def clamped(self, index: Tensor, lowest: int, highest: int) -> Tensor:
        """By tensors, since the guards refuse arithmetic with a number that follows the count of learners."""
        return index.clamp(index.new_full((), lowest), index.new_full((), highest))

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_dispatch__(op, types, args, kwargs)
        is_literal = op is aten.lift_fresh.default
        if is_literal or not (op.is_view or op._schema.is_mutable):
            self.made |= _storages(result) - _storages(None if is_literal else (args, kwargs))
        return result


@contextlib.contextmanager
def masked_pass(active: Tensor) -> Iterator[None]:
    """A `MaskedPass` that stands in for any mask around it, or each level would double the work."""
    outer = _get_current_dispatch_mode()
    if not isinstance(outer, Masked):
        with MaskedPass(active):
            yield
        return
    with _pop_mode_temporarily(), MaskedPass(active & outer.active):
        yield


def _storages(values: Any) -> set[int]:
    return {storage(x) for x in tree_leaves(values) if isinstance(x, Tensor) and x.layout == torch.strided}


def _users_line() -> str:
    for frame, line in traceback.walk_stack(sys._getframe()):
        if package_of(frame.f_globals.get("__name__", "")) not in ("dopatorch", "torch"):
            return f"{frame.f_code.co_filename}:{line}"
    return "a step"
