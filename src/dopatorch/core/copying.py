"""Copies of a module in which whatever referred to the original refers to the copy.

`copy.deepcopy` alone would leave closures, bound built-in methods and views pointing at the original.
"""

import copy
import types
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from dopatorch.core.contents import is_transparent, reachable, tensor_beneath
from dopatorch.core.origin import is_all_shipped

M = TypeVar("M", bound=nn.Module)
Memo = dict[int, Any]


def storage(tensor: Tensor) -> int:
    """The identity of the memory that a tensor looks into."""
    return tensor.untyped_storage()._cdata


def views(root: nn.Module) -> list[tuple[str, Any, Tensor]]:
    """The path, the view and its base, for each tensor or array that shares a registered tensor's memory."""
    bases: dict[int, Tensor] = {}
    for tensor in sorted((*root.parameters(), *root.buffers()), key=Tensor.numel, reverse=True):
        if tensor.numel() and tensor.layout == torch.strided:
            bases.setdefault(storage(tensor), tensor)
    found = []
    for path, value in reachable(root):
        beneath = tensor_beneath(value)
        if beneath is not None and beneath.layout == torch.strided:
            base = bases.get(storage(beneath))
            if base is not None and base is not value:
                found.append((path, value, base))
    return found


def copy_with(root: M, replacements: dict[Tensor, Tensor]) -> M:
    """A deep copy of `root` that holds each replacement wherever `root` holds its key."""
    memo: Memo = {id(old): new for old, new in replacements.items()}
    if is_all_shipped(root):
        return copy.deepcopy(root, memo)
    for _, view, base in views(root):
        if id(base) in memo and memo[id(base)].shape == base.shape:
            memo[id(view)] = _same_view(view, base, memo[id(base)])
    held = [value for _, value in reachable(root)]
    for value in held:
        if not is_transparent(value) and not isinstance(value, Tensor | np.ndarray):
            _copy_or_share(value, memo)
    functions = _functions_that_look_back(root, held)
    cells = {id(cell): (cell, types.CellType()) for closure in functions.values() for cell in closure}
    for function in functions:
        closure = tuple(cells[id(x)][1] if id(x) in cells else x for x in function.__closure__ or ())
        twin = types.FunctionType(function.__code__, function.__globals__, function.__name__, None, closure)
        memo[id(function)] = twin
    for value in held:
        if isinstance(value, types.BuiltinMethodType) and _has_own_receiver(value):
            memo[id(value)] = getattr(copy.deepcopy(value.__self__, memo), value.__name__)
    whole = copy.deepcopy(root, memo)
    for old, new in cells.values():
        new.cell_contents = copy.deepcopy(old.cell_contents, memo)
    for function in functions:
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            setattr(memo[id(function)], name, copy.deepcopy(getattr(function, name), memo))
    return whole


def _same_view(view: Any, base: Tensor, new: Tensor) -> Any:
    if isinstance(view, np.ndarray):
        offset = view.ctypes.data - base.data_ptr()
        return np.ndarray(view.shape, view.dtype, new.detach().numpy(), offset, view.strides)
    offset = view.storage_offset() - base.storage_offset() + new.storage_offset()
    return new.as_strided(view.shape, view.stride(), offset)


def _copy_or_share(value: Any, memo: Memo) -> None:
    """A file, a lock or a generator cannot be copied, so both modules hold the same one."""
    try:
        copy.deepcopy(value, memo)
    except (TypeError, copy.Error):
        memo[id(value)] = value


def _has_own_receiver(method: types.BuiltinMethodType) -> bool:
    """True for `[].append`. `math.exp` belongs to a module, and `random.random` to the whole process."""
    return isinstance(method.__self__, list | dict | set | Tensor | np.ndarray)


def _functions_that_look_back(root: nn.Module, held: list[Any]) -> dict[types.FunctionType, list]:
    """The functions that lead back to the module's own objects, each with the cells that do.

    Any other cell belongs to the scope that made the function, and stays shared with it.
    """

    def is_data(value: Any) -> bool:
        return not isinstance(value, types.FunctionType)

    own = {id(x) for _, x in reachable(root, enters=is_data) if is_data(x) and not isinstance(x, tuple)}

    def looks_back(value: Any) -> bool:
        return any(id(x) in own for _, x in reachable(value))

    return {
        function: list(filter(looks_back, function.__closure__ or ()))
        for function in held
        if isinstance(function, types.FunctionType) and looks_back(function)
    }
