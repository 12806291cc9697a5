"""Copies of a module in which whatever referred to the original refers to the copy.

`copy.deepcopy` alone would leave closures and bound built-in methods pointing at the original.
"""

import copy
import types
import weakref
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.lib.array_utils import byte_bounds
from torch import Tensor, nn

from dopatorch.core.contents import is_transparent, reachable
from dopatorch.core.origin import is_all_shipped

M = TypeVar("M", bound=nn.Module)
Memo = dict[int, Any]


def storage(tensor: Tensor) -> int:
    """The identity of the memory that a tensor looks into."""
    return tensor.untyped_storage()._cdata


def _memory(value: Tensor | np.ndarray) -> tuple[int, int]:
    """The addresses between which its numbers lie."""
    if isinstance(value, np.ndarray):
        return byte_bounds(value)
    start = value.untyped_storage().data_ptr()
    return start, start + value.untyped_storage().nbytes()


def overlapping(root: nn.Module) -> list[list[tuple[str, Any]]]:
    """The groups of tensors and arrays within `root` that share memory, each with its path."""
    arguments = {id(vars(module).get("settings")) for module in root.modules()}  # a record, not in use
    numbers = [
        (_memory(x), path.lstrip("."), x)
        for path, x in reachable(root, enters=lambda held: id(held) not in arguments)
        if isinstance(x, np.ndarray) or (isinstance(x, Tensor) and x.layout == torch.strided)
    ]
    groups: list[list[tuple[str, Any]]] = []
    reach = 0
    for (start, end), path, value in sorted(numbers, key=lambda each: each[0]):
        if start < end:
            if start >= reach:
                groups.append([])
            groups[-1].append((path, value))
            reach = max(reach, end)
    return [group for group in groups if len(group) > 1]


def copies_whole(root: nn.Module) -> bool:
    """Whether a copy would go on exactly as `root` would, and apart from it."""
    if is_all_shipped(root):
        return True
    only_read = _only_read(root)
    held = reachable(root, enters=lambda value: id(value) not in only_read)
    return not overlapping(root) and all(_copies_whole(value) for _, value in held)


def _only_read(root: nn.Module) -> Memo:
    """The plain modules that networks list, by `id`. A deep copy would lose their hooks and ties."""
    return {id(x): x for module in root.modules() for x in vars(module).get("uncopied", ())}


def _copies_whole(value: Any) -> bool:
    if isinstance(value, Tensor):
        is_plain = type(value) in (Tensor, nn.Parameter) and not value.requires_grad and value.grad is None
        return is_plain and vars(value).keys() <= {"_is_buffer", "_is_param", "persistent"}
    return not isinstance(value, weakref.ref | weakref.ProxyType | memoryview | types.GeneratorType)


def copy_with(root: M, replacements: dict[Tensor, Tensor]) -> M:
    """A deep copy of `root` that holds each replacement wherever `root` holds its key."""
    memo: Memo = {id(old): new for old, new in replacements.items()}
    memo |= _only_read(root)
    if is_all_shipped(root):
        return copy.deepcopy(root, memo)
    held = [value for _, value in reachable(root)]
    for value in held:
        if not is_transparent(value) and id(value) not in memo:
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


def _copy_or_share(value: Any, memo: Memo) -> None:
    """A file, a lock or a generator cannot be copied, so both modules hold the same one."""
    try:
        copy.deepcopy(value, memo)
    except (TypeError, RuntimeError, copy.Error):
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
