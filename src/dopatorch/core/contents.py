"""What a Python object holds. Copying, comparing and guarding all look into objects in this one way."""

import collections
import contextlib
import functools
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

_ATOMS = frozenset(
    {type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range, slice}
    | {torch.dtype, torch.device, torch.Size, torch.finfo, torch.iinfo, torch.layout, torch.memory_format}
)
_NUMPY_ATOMS = (np.number, np.bool_, np.str_, np.dtype)
_COLLECTIONS: tuple[Any, ...] = (list, tuple, set, frozenset, collections.deque, bytearray)
_FIELDS: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__defaults__", "__kwdefaults__", "__closure__"),
    types.CellType: ("cell_contents",),
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    collections.defaultdict: ("default_factory",),
    collections.deque: ("maxlen",),
}
"""What Python's own types hold, apart from their items."""
_UNDERSTOOD = frozenset(
    {object, dict, collections.OrderedDict, types.MappingProxyType, types.SimpleNamespace}
    | {*_ATOMS, *_COLLECTIONS, *_FIELDS}
)
_HEAP_TYPE = 1 << 9


def is_atom(value: Any) -> bool:
    """Whether the value cannot change, and holds nothing that can."""
    return type(value) in _ATOMS or isinstance(value, _NUMPY_ATOMS)


@functools.lru_cache(1024)
def is_written_in_python(kind: Any) -> bool:
    natives = (types.MethodDescriptorType, types.WrapperDescriptorType)
    has_native_methods = any(isinstance(x, natives) and x.__objclass__ is kind for x in vars(kind).values())
    return bool(kind.__flags__ & _HEAP_TYPE) and not has_native_methods


def is_transparent(value: object) -> bool:
    """Whether `attributes` and `items` show all that the object holds."""
    kind: Any = type(value)
    return _is_understood(kind)


@functools.lru_cache(1024)
def _is_understood(kind: Any) -> bool:
    if any(base.__module__ == "pybind11_builtins" for base in kind.__mro__):
        return False
    return all(base in _UNDERSTOOD or is_written_in_python(base) for base in kind.__mro__)


def is_table(value: object) -> bool:
    """Whether pandas or SciPy made it. Those copy and pickle themselves well, and are full of caches."""
    return type(value).__module__.startswith(("pandas", "scipy"))


def fields(value: object) -> tuple[str, ...]:
    """The attributes that the object keeps outside its `__dict__`."""
    kind: Any = type(value)
    return _fields(kind)


@functools.lru_cache(1024)
def _fields(kind: Any) -> tuple[str, ...]:
    names = [name for base in kind.__mro__ for name in _FIELDS.get(base, ())]
    for base in filter(is_written_in_python, kind.__mro__):
        names += [name for name, x in vars(base).items() if isinstance(x, types.MemberDescriptorType)]
    return tuple(names)


def attributes(value: Any) -> dict[str, Any]:
    """An object's attributes by name, read without running any of its code."""
    found: dict[str, Any] = {}
    if isinstance(value, type):
        return dict(vars(value))
    if type(value).__dictoffset__ and not isinstance(value, types.MethodType):
        with contextlib.suppress(AttributeError):  # a few of Python's own types hide theirs
            found |= object.__getattribute__(value, "__dict__")
    for name in fields(value):
        with contextlib.suppress(AttributeError, ValueError):  # an empty slot or cell
            found[name] = object.__getattribute__(value, name)
    return found


def items(value: Any) -> list[Any]:
    """A collection's elements in order. A mapping's keys and values take turns."""
    if isinstance(value, (collections.OrderedDict, types.MappingProxyType)):
        return list(itertools.chain.from_iterable(value.items()))
    if isinstance(value, dict):
        return list(itertools.chain.from_iterable(dict.items(value)))
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return list(value.flat)
    for kind in _COLLECTIONS:
        if isinstance(value, kind):
            return list(kind.__iter__(value))
    return []


def reachable(
    root: Any, path: str = "", enters: Callable[[Any], bool] = lambda _: True
) -> Iterator[tuple[str, Any]]:
    """Each object that `root` leads to, once, with its path. Classes and Python modules are not entered."""
    seen: set[int] = set()
    waiting = collections.deque([(path, root)])
    while waiting:
        path, value = waiting.popleft()
        if id(value) in seen or isinstance(value, type | types.ModuleType):
            continue
        seen.add(id(value))
        yield path, value
        if is_transparent(value) and not is_table(value) and enters(value):
            if isinstance(value, nn.Module):  # first, so that they go by their own names
                waiting += ((f"{path}.{name}", x) for name, x in value._modules.items())
            waiting += ((f"{path}.{name}", x) for name, x in attributes(value).items() if not is_atom(x))
            waiting += ((f"{path}[{k}]", x) for k, x in enumerate(items(value)) if not is_atom(x))
