"""What a trace took for granted about the parts, which the user's Python may change between two calls."""

import contextlib
import itertools
import operator
import sys
from collections.abc import Iterator, Mapping
from types import FrameType, MethodType
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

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


def _refuse_opaque(name: str, value: Any) -> None:
    """No trace sees an array's numbers change, or the work of the likes of `random.gauss` and `[].append`."""
    is_ours = isinstance(value, nn.Module | type) or package_of(module_of(value)) in ("dopatorch", "torch")
    if isinstance(value, np.ndarray) or (callable(value) and not is_ours):
        raise NeedsPython(f"{name} holds a {type(value).__name__}, which a trace cannot follow")
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            _refuse_opaque(name, each)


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
        if module in modules and name in object.__getattribute__(module, "__dict__"):
            _refuse_opaque(name, value)  # before it is called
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
        self.containers: list[Any] = [
            torch_module._global_forward_hooks,
            torch_module._global_forward_pre_hooks,
        ]
        self.members: dict[tuple[type, str], None] = {}
        """What was looked up in a class, and under which name."""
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
        self.modules = [*touched & modules]
        self.containers += map(vars, self.modules)  # a new attribute may hide a method
        for module, name in reads:
            if module in modules:
                self._note_attribute(module, name)
        self.holders = [*self.entries.values()]
        self.keys = [key for _, key in self.entries]
        self.values = [*map(operator.getitem, self.holders, self.keys)]
        self.facts = self._facts()

    def _note(self, holder: Any, key: Any) -> None:
        self.entries[id(holder), key] = holder

    def _note_attribute(self, module: nn.Module, name: str) -> None:
        holders: list[Mapping] = [vars(module), module._parameters, module._buffers, module._modules]
        holder = next((each for each in holders if name in each), None)
        if holder is None:
            self._note_member(module, name)
        elif name in ("_parameters", "_buffers", "_modules", "tags"):
            self.containers.append(holder[name])  # those of every part, where only new entries matter
        elif name.endswith("_hooks") and not holder[name]:
            self.containers.append(holder[name])
        else:
            self._note(holder, name)
            self._note_contents(name, holder[name])

    def _note_member(self, module: nn.Module, name: str) -> None:
        """A method or a class's attribute, with those that `super()` may reach."""
        definers = [kind for kind in type(module).__mro__ if name in vars(kind)]
        if not definers or name.startswith("__") or definers == [nn.Module]:
            return
        self.members[type(module), name] = None
        for kind in definers[1:]:
            self.members[kind, name] = None
        if not hasattr(value := vars(definers[0])[name], "__get__"):
            self._note_contents(name, value)

    def _note_contents(self, name: str, value: Any) -> None:
        _refuse_opaque(name, value)
        if isinstance(value, dict | list | set):
            self.containers.append(value)
        if isinstance(value, dict | list | tuple):
            for key in value if isinstance(value, dict) else range(len(value)):
                if not isinstance(value, tuple):
                    self._note(value, key)
                self._note_contents(name, value[key])

    def _facts(self) -> list:
        """All that must stay equal. The noted values must stay the very same."""
        return [
            *map(len, self.containers),
            *map(Tensor.data_ptr, self.tensors),
            *map(Tensor.is_contiguous, self.tensors),
            *map(type, self.modules),
            *itertools.starmap(getattr, self.members),
        ]

    def hold(self) -> bool:
        """Whether all is as it was."""
        try:
            values = map(operator.getitem, self.holders, self.keys)
            return self._facts() == self.facts and all(map(operator.is_, values, self.values))
        except (KeyError, AttributeError):
            return False
