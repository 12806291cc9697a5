"""Comparable descriptions of Python objects. Two that have the same one behave alike."""

import hashlib
import io
import pickle
import types
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dopatorch.core.contents import attributes, is_atom, is_transparent, items

Description = bytes | None
"""None for an object that cannot be looked into, such as an open file."""

_BOOKKEEPING = {"_parameters", "_buffers", "_modules", "settings", "tags", "as_made"}
_HOOKS = {name for name, x in vars(nn.Module()).items() if isinstance(x, dict | set)} - _BOOKKEEPING


class _Indescribable(Exception):
    pass


def describe(value: Any, known: dict[int, str] | None = None) -> Description:
    """A digest of all that the value holds. The objects whose `id` is `known` count by that name alone."""
    try:
        outline = value if is_atom(value) else _outline(value, known or {}, {})
    except (_Indescribable, RecursionError):
        return None
    return _digest(repr(outline).encode())


def _digest(data: Any) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()


def _outline(value: Any, known: dict[int, str], seen: dict[int, int]) -> Any:
    if is_atom(value):
        return value
    if id(value) in known:
        return "known", known[id(value)]
    if isinstance(value, type | types.ModuleType):
        return "the", id(value)
    if id(value) in seen:
        return "again", seen[id(value)]
    if not isinstance(value, tuple):  # equal tuples may or may not be one object
        seen[id(value)] = len(seen)
    held = attributes(value) if is_transparent(value) else {}
    if isinstance(value, nn.Module):
        held |= _hooks(value)
    inner = [(name, _outline(x, known, seen)) for name, x in held.items()]
    return id(type(value)), _data(value), inner, [_outline(x, known, seen) for x in items(value)]


def _data(value: Any) -> Any:
    """What an object holds besides its attributes and items."""
    match value:
        case Tensor() if value.layout == torch.strided and not value.is_meta:
            raw = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            return value.dtype, value.shape, value.requires_grad, _digest(raw)
        case np.ndarray() if type(value) is np.ndarray:
            return value.dtype, value.shape, value.dtype.hasobject or _digest(value.tobytes())
        case types.FunctionType():
            return id(value.__code__), id(value.__globals__)
        case types.BuiltinMethodType() | types.MethodWrapperType():
            return value.__name__
        case types.GeneratorType() if value.gi_frame:
            return value.gi_frame.f_lasti, describe(dict(value.gi_frame.f_locals))
        case int() | float() | str():
            return value.__getnewargs__()
    return None if is_transparent(value) else _pickled(value)


def _pickled(value: Any) -> bytes:
    pickler = pickle.Pickler(file := io.BytesIO(), protocol=4)
    pickler.fast = True  # or equal strings would differ by whether they are one object
    try:
        pickler.dump(value)
    except Exception as error:
        raise _Indescribable from error
    return _digest(file.getvalue())


def _hooks(module: nn.Module) -> dict[str, list]:
    """Without the serial numbers that torch files them under."""
    return {
        name: list(x.values() if isinstance(x, dict) else x) for name in _HOOKS if (x := vars(module)[name])
    }


def names_within(root: nn.Module) -> dict[int, str]:
    """The dotted names of a module's own modules and tensors, by their `id`."""
    named = (*root.named_modules(), *root.named_parameters(), *root.named_buffers())
    return {id(each): name for name, each in named}


def python_attributes(root: nn.Module) -> dict[str, Description]:
    """The class, hooks and other Python attributes of each module within `root`, by dotted name."""
    known = names_within(root)
    described = {}
    for path, module in root.named_modules():
        held = {name: x for name, x in attributes(module).items() if name not in _HOOKS}
        held = {name: x for name, x in held.items() if name not in _BOOKKEEPING}
        members = module._parameters | module._buffers | module._modules
        held["__class__"] = (id(type(module)), [(name, known.get(id(x))) for name, x in members.items()])
        for name, value in (held | _hooks(module)).items():
            described[f"{path}.{name}".lstrip(".")] = describe(value, known)
    return described


def whole_description(root: nn.Module) -> dict[str, Description]:
    """`python_attributes`, and the values of the parameters and buffers."""
    tensors = (*root.named_parameters(), *root.named_buffers())
    return python_attributes(root) | {name: describe(x) for name, x in tensors}
