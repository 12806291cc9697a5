"""All the Python state that a program's steps can reach.

Each object is either recorded, so that a change can be seen and undone, or *unaccounted*: a clock, a file,
an iterator, a library that is not known to be pure. The inventory knows which lines name one of those.
"""

import builtins
import collections
import functools
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from dopatorch.core.contents import (
    attributes,
    is_atom,
    is_transparent,
    is_written_in_python,
)
from dopatorch.core.generators import is_managed
from dopatorch.core.origin import is_library, is_shipped, module_of, package_of
from dopatorch.core.part import learner_tensors
from dopatorch.engine.guards import bytecode, purity
from dopatorch.engine.guards.records import (
    MISSING,
    Cache,
    Holder,
    Members,
    Record,
    Sealed,
    TensorHeader,
    Values,
    Variable,
)

CONSTRUCTORS = ("__init__", "build", "initialise")
ANY_NAME = frozenset({"getattr", "vars", "__dict__", "__getattribute__", "attrgetter", "methodcaller"})
"""Code that uses one of these can read an attribute without spelling it out."""


class Inventory:
    """What `root` leads to, through attributes, classes, and the names in the user's functions.

    Args:
        root: a program, or a function within one.
        ignored: which tensors' numbers go unrecorded.
        outer: the inventory of the program, for a function within one.
    """

    def __init__(
        self,
        root: Any,
        ignored: Literal["none", "learner's", "all"] = "none",
        outer: "Inventory | None" = None,
    ) -> None:
        modules = root.modules() if isinstance(root, nn.Module) else ()
        kinds = {kind for each in modules if not is_shipped(each) for kind in type(each).__mro__}
        packages = {package_of(module_of(kind)) for kind in kinds}
        self.packages: set[str] = {x for x in packages if not purity.is_pure_module(x)}
        """Those that define a part are the user's, even if they are installed."""
        self.packages |= outer.packages if outer else set()
        self.is_users = functools.cache(self._is_users)  # it is asked at each call in a trace
        self.records: dict[Any, list[Record]] = collections.defaultdict(list)
        self.names: set[str] = set()
        """Those that the user's steps use."""
        self.codes: set[int] = set()
        self._records_tensors = ignored != "all"
        self._own = {*map(id, learner_tensors(root).values())} if ignored == "learner's" else set()
        self._visited: dict[int, tuple[Any, bool]] = {}
        self._bad_lines: dict[tuple[int, int], str] = {}
        self._line_attributes: dict[tuple[int, int], set[str]] = collections.defaultdict(set)
        self._bad_attributes: dict[str, str] = {}
        self._users_bad_attribute: str | None = None
        self._unnamed: list[tuple[type, str, Any]] = []
        self._visit(root, "")
        self._visit_named_class_attributes()

    def _is_users(self, module: str) -> bool:
        return not is_library(module) or package_of(module) in self.packages

    def uses(self, name: str) -> bool:
        """Whether the user's steps may read an attribute of this name."""
        return name in self.names or not self.names.isdisjoint(ANY_NAME)

    def unaccounted(self, code: types.CodeType, line: int) -> str | None:
        """The name of an unaccounted object that this line may touch."""
        place = id(code), line
        if place in self._bad_lines:
            return self._bad_lines[place]
        named = self._line_attributes.get(place, set())
        if bad := named & self._bad_attributes.keys():
            return self._bad_attributes[min(bad)]
        return self._users_bad_attribute if named & ANY_NAME else None

    def changes(self) -> Iterator[str]:
        """The names of what is no longer as it was."""
        for records in self.records.values():
            for record in records:
                yield from record.changes()

    def restore(self) -> None:
        for records in self.records.values():
            for record in records:
                record.restore()

    def narrowed_to(self, other: "Inventory") -> Self:
        """Keep only the records of objects that `other` has too."""
        self.records = {key: records for key, records in self.records.items() if key in other.records}
        return self

    def _visit_named_class_attributes(self) -> None:
        while named := [each for each in self._unnamed if self.uses(each[1])]:
            self._unnamed = [each for each in self._unnamed if not self.uses(each[1])]
            for kind, name, member in named:
                self._visit_attribute(kind, name, member, kind.__name__)

    def _visit(self, value: Any, label: str) -> bool:
        """Record `value` and all beyond it. True if merely to use it is to touch something unaccounted."""
        if is_atom(value):
            return False
        if id(value) not in self._visited:
            self._visited[id(value)] = value, False  # the answer within a cycle
            self._visited[id(value)] = value, self._visit_new(value, label)
        return self._visited[id(value)][1]

    def _visit_all(self, values: list[Any], label: str) -> bool:
        exposed = [self._visit(value, label) for value in values]
        return any(exposed)

    def _visit_new(self, value: Any, label: str) -> bool:
        if isinstance(value, types.ModuleType):
            return self._visit_module(value)
        if isinstance(value, type):
            return self._visit_class(value)
        if isinstance(value, types.FunctionType):
            return self._visit_function(value)
        if isinstance(value, types.BuiltinFunctionType) and _is_unbound(value):
            return not purity.is_pure(value)
        if purity.is_stateless(value):
            return not purity.is_pure(value)
        if is_managed(value):
            return True
        if isinstance(value, Tensor | np.ndarray):
            return self._visit_numbers(value, label)
        if self._visit(type(value), label) or not is_transparent(value):
            self._visit(attributes(value).get("__wrapped__"), label)
            if hasattr(type(value), "cache_info"):
                self.records[id(value)].append(Cache(label, value))
            elif not purity.only_emits(value):
                self.records[id(value)].append(Sealed(label, value))
            return True
        return self._visit_holder(value, label)

    def _visit_holder(self, value: Any, label: str) -> bool:
        holder = Holder(label, value)
        self.records[id(value)].append(holder)
        if isinstance(value, nn.Module):  # first, so that they go by their own names
            for members in (value._parameters, value._buffers, value._modules):
                self._visit_members(members, label)
        exposed = [
            self._visit_attribute(type(value), name, x, label) for name, x in holder.attributes.items()
        ]
        return self._visit_all(holder.items, label) or (any(exposed) and not self._is_read_by_name(value))

    def _visit_members(self, members: dict[str, Any], label: str) -> None:
        self._visited[id(members)] = members, False
        self.records[id(members)].append(Members(label, members))
        for name, member in members.items():
            self._visit(member, f"{label}.{name}".lstrip("."))

    def _is_read_by_name(self, value: Any) -> bool:
        """False where a library's code reads the object's attributes on the user's behalf."""
        bases = [module_of(kind) for kind in type(value).__mro__[:-1]]
        is_plain = all(self.is_users(x) or package_of(x) in ("dopatorch", "abc", "typing") for x in bases)
        return is_plain or isinstance(value, nn.Module | types.SimpleNamespace)

    def _visit_attribute(self, owner: type, name: str, value: Any, label: str) -> bool:
        is_field = not is_written_in_python(owner) and owner is not types.SimpleNamespace
        path = label if is_field else f"{label}.{name}".lstrip(".")
        exposed = self._visit(value, path)
        if exposed and not is_field:
            self._bad_attributes.setdefault(name, path)
            if package_of(module_of(owner)) != "dopatorch" and not name.startswith(("__", "_abc")):
                self._users_bad_attribute = path
        return exposed

    def _visit_numbers(self, value: Tensor | np.ndarray, label: str) -> bool:
        if isinstance(value, Tensor) and not _is_plain(value):
            return True
        holder = Holder(label, value)
        self.records[id(value)].append(holder)
        if isinstance(value, Tensor):
            self.records[id(value)].append(TensorHeader(label, value))
        elif type(value) is not np.ndarray:  # such as a file's memory
            return True
        elif value.dtype.hasobject:
            return self._visit_all(holder.items, label)
        if isinstance(value, np.ndarray) or (self._records_tensors and id(value) not in self._own):
            self.records[id(value)].append(Values(label, value))
        return False

    def _visit_module(self, module: types.ModuleType) -> bool:
        """A module that is handed around, or written to, and not merely read by a dotted name."""
        if not self.is_users(module.__name__):
            if purity.is_wholly_pure(module) and package_of(module.__name__) != "torch":  # which loads lazily
                self.records[id(module)].append(Holder(module.__name__, module))
            return not purity.is_wholly_pure(module)
        for name, value in list(vars(module).items()):
            if not name.startswith("__"):
                self._variable(vars(module), name, f"{module.__name__}.{name}")
                if not callable(value) and not isinstance(value, types.ModuleType):
                    self._visit(value, f"{module.__name__}.{name}")
        return True

    def _visit_class(self, kind: type) -> bool:
        is_users = self.is_users(module_of(kind)) and is_written_in_python(kind)
        if not is_users and not purity.is_pure(kind):
            return True
        if is_written_in_python(kind):
            self.records[id(kind)].append(Holder(kind.__name__, kind))
            for name, member in attributes(kind).items():
                is_code = isinstance(member, types.FunctionType | property | staticmethod | classmethod)
                if name in CONSTRUCTORS and issubclass(kind, nn.Module):
                    continue
                if (is_users and is_code) or self._is_users_function(member):
                    self._visit_attribute(kind, name, member, kind.__name__)
                elif is_users and not is_atom(member):  # such as a list of all instances
                    self._unnamed.append((kind, name, member))
        return self._visit_all([*kind.__bases__, type(kind)], "")

    def _is_users_function(self, value: Any) -> bool:
        return isinstance(value, types.FunctionType) and self.is_users(value.__globals__.get("__name__", ""))

    def _visit_function(self, function: types.FunctionType) -> bool:
        if not self._is_users_function(function):
            is_wrapper = "__wrapped__" in vars(function) and not is_library(module_of(function))
            if is_wrapper and purity.is_pure_module(function.__globals__.get("__name__", "")):
                return self._visit(vars(function)["__wrapped__"], function.__name__)
            return not purity.is_pure(function)
        self.records[id(function)].append(Holder(function.__name__, function))
        for name, value in vars(function).items():
            self._visit_attribute(types.SimpleNamespace, name, value, function.__name__)
        variables = _defaults(function)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            self.records[id(cell)].append(Holder(name, cell))
            variables[name] = attributes(cell).get("cell_contents")
        self._visit_code(function.__code__, function.__globals__, variables)
        return False

    def _visit_code(
        self, outermost: types.CodeType, namespace: dict[str, Any], variables: dict[str, Any]
    ) -> None:
        """Record what the code names among its module's globals and these variables."""
        for code in bytecode.nested(outermost):
            self.codes.add(id(code))
            self._visited[id(code)] = code, False  # which keeps its id its own
            for use in bytecode.uses(code, code.co_filename):
                value, label, rest = self._resolve(use, namespace, variables)
                if use.scope == "global" and use.root in ("globals", "eval", "exec"):
                    self._visit(sys.modules.get(namespace.get("__name__", "")), label)
                self.names.update([use.root, *use.attributes])
                self._line_attributes[id(code), use.line].update([*rest, *ANY_NAME & {use.root}])
                only_collects = type(value) is list and rest[:1] in (["append"], ["extend"])
                if only_collects or self._visit(value, label):
                    self._bad_lines[id(code), use.line] = label

    def _resolve(
        self, use: bytecode.Use, namespace: dict[str, Any], variables: dict[str, Any]
    ) -> tuple[Any, str, list[str]]:
        """The object that a dotted name gives once past any modules, its name, and the attributes left."""
        value: Any = None
        if use.scope == "global" and use.root.isidentifier():  # pytest's asserts add names that are not
            value = self._variable(namespace, use.root, use.root)
            value = getattr(builtins, use.root, None) if value is MISSING else value
        elif use.scope == "variable":
            value = variables.get(use.root)
        elif use.scope == "import":
            value = sys.modules.get(use.root, sys)  # one that is not loaded yet is as unknown as `sys`
        label, rest = use.root, list(use.attributes)
        while rest and isinstance(value, types.ModuleType):
            name = rest.pop(0)
            label = f"{label}.{name}"
            if self.is_users(value.__name__):
                self._variable(vars(value), name, label)
            value = getattr(value, name, None)
        return value, label, rest

    def _variable(self, namespace: dict[str, Any], name: str, label: str) -> Any:
        if (id(namespace), name) not in self.records:
            self.records[id(namespace), name].append(Variable(label, namespace, name))
        return namespace.get(name, MISSING)


def _is_unbound(function: types.BuiltinFunctionType) -> bool:
    return function.__self__ is None or isinstance(function.__self__, types.ModuleType | type)


def _is_plain(tensor: Tensor) -> bool:
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return tensor.layout == torch.strided and not is_wrapped and not tensor.is_meta


def _defaults(function: types.FunctionType) -> dict[str, Any]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}
