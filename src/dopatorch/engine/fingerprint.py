"""A comparable description of Python state, for telling whether two objects differ or one has changed."""

import contextlib
import functools
import hashlib
import logging
import pickle
import random
import types
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dopatorch.core import Part
from dopatorch.core.part import learner_tensors, shared_tensors

_BOOKKEEPING = {*vars(Part()), "_compiled_call_impl"}
_PLAIN = (type(None), int, str, bytes, type, types.ModuleType, torch.dtype, logging.Logger)


def describe(value: Any, within: tuple[int, ...] = ()) -> Any:
    """A hashable value that is equal for objects that would behave alike."""
    if isinstance(value, _PLAIN):
        return value
    if id(value) in within:
        return "cycle"
    inner = functools.partial(describe, within=(*within, id(value)))
    match value:
        case float():
            return repr(value)  # NaN equals itself here
        case Tensor():
            if torch._C._functorch.is_functorch_wrapped_tensor(value):
                return "transformed"
            return value.dtype, value.shape, inner(value.detach().cpu().reshape(-1).view(torch.uint8).numpy())
        case np.ndarray() if not value.dtype.hasobject:
            return value.dtype, value.shape, hashlib.sha1(value.tobytes(), usedforsecurity=False).digest()
        case nn.Module():
            return tuple(attributes(value, within).items())
        case Mapping():
            return tuple((inner(key), inner(each)) for key, each in value.items())
        case list() | tuple() | deque() | set() | frozenset():
            return tuple(map(inner, value))
        case types.FunctionType():
            return value.__code__, inner(value.__defaults__), inner(value.__closure__), inner(vars(value))
        case types.MethodType():
            return inner(value.__func__)
        case types.CellType() if value != types.CellType():
            return inner(value.cell_contents)
        case types.GeneratorType() if value.gi_frame:
            return inner(value.gi_frame.f_locals), value.gi_frame.f_lasti
    if getattr(value, "__dict__", None) and not isinstance(value, random.Random):
        return type(value), inner(vars(value))
    with contextlib.suppress(Exception):  # whatever cannot be pickled is known by its identity
        return pickle.dumps(value)
    return id(value)


def attributes(root: nn.Module, within: tuple[int, ...] = ()) -> dict[str, Any]:
    """The class and the Python attributes of each module within `root`, by dotted name."""
    within = (*within, *map(id, root.modules()))
    return {
        f"{path}.{name}".lstrip("."): describe(value, within)
        for path, module in root.named_modules()
        for name, value in {"__class__": type(module), **vars(module)}.items()
        if name not in _BOOKKEEPING
    }


def structure(root: nn.Module) -> Any:
    """Equal for modules that can form one population: all but their per-learner values agree."""
    layout = tuple((name, x.shape, x.dtype) for name, x in learner_tensors(root).items())
    return describe(root), layout, describe(shared_tensors(root))
