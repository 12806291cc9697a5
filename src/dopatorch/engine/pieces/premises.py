"""What a trace took for granted about the parts, which the user's Python may change between two calls."""

import contextlib
import operator
import sys
from collections.abc import Iterator, Mapping
from types import FrameType, MethodType
from typing import Any

import numpy as np
from torch import Tensor, nn

from dopatorch.core.copying import storage
from dopatorch.core.origin import is_library, module_of, package_of
from dopatorch.core.part import Part, parts
from dopatorch.engine.guards.faithful import calls_go_to, is_importing
from dopatorch.engine.verdicts import NeedsPython
from dopatorch.engine.watch import replaced

MACHINERY = ("dopatorch", "torch", "numpy", "sympy", "mpmath", "typing_extensions", *sys.stdlib_module_names)
Reads = set[tuple[nn.Module, str]]
"""Attributes, by their owners and their names."""


def _refuse_users_code(frame: FrameType, *_: Any) -> None:
    module = frame.f_globals.get("__name__", "")
    is_machinery = package_of(module) in MACHINERY or module.startswith("namedtuple_")
    if not (is_machinery and is_library(module)) and not is_importing(frame):
        raise NeedsPython(f"{frame.f_code.co_filename}:{frame.f_code.co_firstlineno} is the user's")


@contextlib.contextmanager
def reading_only(root: nn.Module) -> Iterator[Reads]:
    """Notes the attributes that are read. It stops before any is changed, and before the user's code runs."""
    modules = set(root.modules())
    python_parts = {part for part in parts(root) if part.eager_only}
    reads: Reads = set()
    assign = nn.Module.__setattr__

    def read(module: nn.Module, name: str) -> Any:
        reads.add((module, name))
        value = object.__getattribute__(module, name)
        if isinstance(value, MethodType) and module in python_parts and not hasattr(Part, name):
            raise NeedsPython(module.eager_only)  # type: ignore[arg-type]
        return value

    def write(module: nn.Module, name: str, value: Any) -> None:
        if module in modules and getattr(module, name, module) is not value:
            raise NeedsPython(f"{name} is changed in Python")
        assign(module, name, value)

    spies: dict = {(nn.Module, "__getattribute__"): read, (nn.Module, "__setattr__"): write}
    with replaced(spies), calls_go_to(_refuse_users_code):
        yield reads
    of_copies = {(type(module), name) for module, name in reads if module not in modules}
    reads |= {(module, name) for kind, name in of_copies for module in modules if type(module) is kind}


class Premises:
    """Some attributes of the parts, and the tensors of some storages, as they are now."""

    def __init__(self, root: nn.Module, reads: Reads, storages: set[int]) -> None:
        self.entries: dict[tuple[int, Any], Any] = {}
        """What holds each value, by its `id` and the value's key."""
        self.containers: list[Any] = []
        self.tensors: list[Tensor] = []
        touched = {module for module, _ in reads}
        modules = set(root.modules())
        for module in modules:
            for name, child in module._modules.items():
                if child in touched:
                    self._note(module._modules, name)
            for members in (module._parameters, module._buffers):
                for name, x in members.items():
                    if x is not None and storage(x) in storages:
                        self._note(members, name)
                        self.tensors.append(x)
        self.containers += map(vars, touched & modules)  # a new attribute may hide a method
        for module, name in reads:
            if module in modules:
                self._note_attribute(module, name)
        self.holders = [*self.entries.values()]
        self.keys = [key for _, key in self.entries]
        self.values = [*map(operator.getitem, self.holders, self.keys)]
        self.lengths = [*map(len, self.containers)]
        self.addresses = [*map(Tensor.data_ptr, self.tensors)]

    def _note(self, holder: Any, key: Any) -> None:
        self.entries[id(holder), key] = holder

    def _note_attribute(self, module: nn.Module, name: str) -> None:
        classes = [vars(kind) for kind in type(module).__mro__ if not is_library(module_of(kind))]
        holders: list[Mapping] = [vars(module), module._parameters, module._buffers, module._modules]
        holder = next((each for each in holders + classes if name in each), None)
        if holder is None or name.startswith("__"):
            return
        value = holder[name]
        if isinstance(value, np.ndarray):
            raise NeedsPython(f"{name} is an array, whose numbers may change unseen")
        if isinstance(value, dict | list | set):
            self.containers.append(value)
        if isinstance(value, dict) and (name.startswith("_") or name == "tags"):
            return  # those of every part, where only new entries matter
        self._note(holder, name)
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                self._note(value, key)

    def hold(self) -> bool:
        """Whether all is as it was."""
        try:
            return (
                [*map(len, self.containers)] == self.lengths
                and all(map(operator.is_, map(operator.getitem, self.holders, self.keys), self.values))
                and [*map(Tensor.data_ptr, self.tensors)] == self.addresses
            )
        except KeyError:
            return False
