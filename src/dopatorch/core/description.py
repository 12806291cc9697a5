"""Comparable descriptions of Python objects. Two that have the same one behave alike."""

import contextvars
import gc
import hashlib
import io
import itertools
import marshal
import pickle
import threading
import types
import weakref
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dopatorch.core.contents import attributes, is_atom, is_table, is_transparent, items
from dopatorch.core.generators import is_managed

Description = bytes | None
"""None for an object that cannot be looked into, such as an open file."""

_BOOKKEEPING = {"_parameters", "_buffers", "_modules", "settings", "tags", "as_made"}
_CACHES = {"__slotnames__", "_abc_impl", "as_made"}
_HOOKS = {name for name, x in vars(nn.Module()).items() if isinstance(x, dict | set)} - _BOOKKEEPING
_NOT_ATTRIBUTES = _HOOKS | _BOOKKEEPING


class _Indescribable(Exception):
    pass


def describe(value: Any, known: dict[int, str] | None = None, strict: bool = True) -> Description:
    """A digest of all that the value holds.

    Args:
        known: objects, by `id`, that count by this name alone.
        strict: False lets an object that cannot be looked into count by its identity.
    """
    return _Describer(known or {}, strict).describe(value)


def _digest(data: Any) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()


class _Describer:
    """Remembers what it has met, so that a second name for one object differs from an equal copy."""

    def __init__(self, known: dict[int, str], strict: bool = True) -> None:
        self.known = known
        self.strict = strict
        self.seen: dict[int, tuple[str, Any]] = {}
        self.subject = ""
        self.count = itertools.count()

    def describe(self, value: Any, subject: str = "") -> Description:
        if is_atom(value):  # most are, and a large grid describes each of its points
            return repr(value).encode()
        self.subject = subject
        self.count = itertools.count()
        try:
            return _digest(repr(self.outline(value)).encode())
        except (_Indescribable, RecursionError):
            return None

    def outline(self, value: Any) -> Any:
        if is_atom(value):
            return value
        if id(value) in self.known:
            return "known", self.known[id(value)]
        if _is_unique(value):
            return "the", id(value)
        if id(value) in self.seen:
            return "again", self.seen[id(value)][0]
        if not isinstance(value, tuple):  # equal tuples may or may not be one object
            self.seen[id(value)] = f"{self.subject} {next(self.count)}", value
        if (is_table(value) or isinstance(value, PurePath)) and (pickled := _pickled(value)):
            return pickled
        held = attributes(value) if is_transparent(value) or isinstance(value, type) else {}
        if isinstance(value, nn.Module):
            held |= _hooks(value)
        inner = [(name, self.outline(x)) for name, x in held.items() if name not in _CACHES]
        return self.outline(type(value)), self.data(value), inner, [*map(self.outline, items(value))]

    def data(self, value: Any) -> Any:
        """What an object holds besides its attributes and items."""
        match value:
            case Tensor() if not value.is_meta:
                numbers = (
                    value.detach().as_subclass(Tensor) if value.layout == torch.strided else value.to_dense()
                )
                flat = numbers.cpu().reshape(-1).clone(memory_format=torch.contiguous_format)
                return value.dtype, value.shape, value.requires_grad, _digest(flat.view(torch.uint8).numpy())
            case np.ndarray() if type(value) is np.ndarray:
                return value.dtype, value.shape, value.dtype.hasobject or _digest(value.tobytes())
            case type():
                return value.__qualname__, self.outline(value.__bases__)
            case types.FunctionType():
                return marshal.dumps(value.__code__, 2), id(value.__globals__)
            case types.BuiltinMethodType() | types.MethodWrapperType():
                return value.__name__
            case types.GetSetDescriptorType() | types.MemberDescriptorType():
                return value.__name__
            case types.GeneratorType() if value.gi_frame:
                return value.gi_frame.f_lasti, self.outline(dict(value.gi_frame.f_locals))
            case weakref.ref():
                return self.outline(value())
            case contextvars.ContextVar():
                return id(value), self.outline(value.get(None))
            case threading.local():
                return self.outline(vars(value))
            case int() | float() | str():
                return value.__getnewargs__()
        if is_transparent(value):
            return None
        pickled = _pickled(value)
        if pickled is None and self.strict:
            raise _Indescribable
        if pickled is None and isinstance(value, io.IOBase):  # its buffers come and go
            return id(value)
        return pickled or (id(value), self.outline(gc.get_referents(value)))


def _is_unique(value: Any) -> bool:
    """A class that a function defines is made anew at each call, so its identity says nothing."""
    if isinstance(value, type):
        return "<locals>" not in value.__qualname__
    return isinstance(value, types.ModuleType) or is_managed(value)


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if is_managed(value):
            return id(value)
        return describe(value) if isinstance(value, Tensor) else None


def _pickled(value: Any) -> Description:
    file = io.BytesIO()
    pickler = _Pickler(file, protocol=4)
    pickler.fast = True  # or equal strings would differ by whether they are one object
    try:
        pickler.dump(value)
    except Exception:  # each class fails in a way of its own
        return None
    return _digest(file.getvalue())


def _hooks(module: nn.Module) -> dict[str, list]:
    """Without the serial numbers that torch files them under."""
    held = vars(module)
    return {name: list(x.values() if isinstance(x, dict) else x) for name in _HOOKS if (x := held[name])}


def names_within(root: nn.Module) -> dict[int, str]:
    """The dotted names of a module's own modules and tensors, by their `id`."""
    names: dict[int, str] = {}
    for path, module in root.named_modules():
        names[id(module)] = path
        for name, tensor in (module._parameters | module._buffers).items():
            if tensor is not None:
                names.setdefault(id(tensor), f"{path}.{name}")
    return names


def python_attributes(root: nn.Module) -> dict[str, Description]:
    """The class, hooks and other Python attributes of each module within `root`, by dotted name."""
    known = names_within(root)
    describer = _Describer(known)
    described: dict[str, Description] = {}
    for path, module in root.named_modules():
        prefix = f"{path}." if path else ""
        members = module._parameters | module._buffers | module._modules
        layout = id(type(module)), [(name, known.get(id(x))) for name, x in members.items()]
        described[f"{prefix}__class__"] = repr(layout).encode()
        held = {name: x for name, x in attributes(module).items() if name not in _NOT_ATTRIBUTES}
        for name, value in (held | _hooks(module)).items():
            described[prefix + name] = describer.describe(value, prefix + name)
    return described


def whole_description(root: nn.Module) -> dict[str, Description]:
    """`python_attributes`, and the values of the parameters and buffers."""
    tensors = (*root.named_parameters(), *root.named_buffers())
    return python_attributes(root) | {name: describe(x) for name, x in tensors}
