"""The library code that is known to compute from its arguments alone. Nothing else may be in a fused step."""

import collections
import operator
import types
from typing import Any

import numpy as np
import torch

from dopatorch.core.origin import module_of, package_of

_PURE_PACKAGES = {
    *("dopatorch", "torch", "numpy", "builtins", "math", "cmath", "numbers", "fractions", "statistics"),
    *("operator", "itertools", "functools", "collections", "bisect", "heapq", "string", "copy"),
    *("contextlib", "dataclasses", "enum", "typing", "abc", "types"),
}
_IMPURE_MODULES = (
    *("numpy.random", "numpy.testing", "torch.random", "torch.serialization", "torch.hub"),
    *("torch.utils.data", "torch.utils.tensorboard", "torch.distributed", "torch.cuda"),
)
_IMPURE_NAMES = {
    *("print", "input", "open", "id", "eval", "exec", "globals", "locals", "breakpoint", "__import__"),
    *("load", "loadtxt", "genfromtxt", "fromfile", "from_file", "memmap", "compile"),
    *("save", "savez", "savez_compressed", "savetxt"),
}
_EMITTING_MODULES = ("logging", "tqdm", "rich", "wandb", "tensorboard", "torch.utils.tensorboard")
_STATELESS_TYPES = (
    np.ufunc,
    type(np.sum),
    torch._ops.OpOverloadPacket,
    torch._ops.OpOverload,
    operator.itemgetter,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.MemberDescriptorType,
    types.GetSetDescriptorType,
    type(collections.namedtuple("Example", "field").field),  # type: ignore[attr-defined]
    types.GenericAlias,
    types.UnionType,
)


def is_pure_module(name: str) -> bool:
    return package_of(name).lstrip("_") in _PURE_PACKAGES and not name.startswith(_IMPURE_MODULES)


def is_wholly_pure(module: types.ModuleType) -> bool:
    """Whether a step may hand the module around. NumPy would bring its random numbers along."""
    return is_pure_module(module.__name__) and module.__name__ not in ("numpy", "builtins", "dopatorch")


def is_pure(thing: Any) -> bool:
    """For a library's function or class."""
    name = getattr(thing, "__name__", "")
    if name in _IMPURE_NAMES or name.startswith(("set_", "manual_seed")):
        return False
    return is_stateless(thing) or is_pure_module(module_of(thing) or module_of(type(thing)))


def is_stateless(value: Any) -> bool:
    """Whether this is a library's function, of a type other than Python's usual two."""
    return isinstance(value, _STATELESS_TYPES)


def only_emits(value: Any) -> bool:
    """Whether learners may share this object, since what one does to it never comes back to another."""
    return module_of(type(value)).startswith(_EMITTING_MODULES)
