"""Records of Python objects as they once were, which tell what has changed and can put it back."""

import gc
import operator
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from dopatorch.core.contents import attributes, fields, is_atom, items
from dopatorch.core.copying import storage
from dopatorch.core.description import describe

MISSING = object()


class Record(Protocol):
    def changes(self) -> Iterator[str]:
        """The names of what is not as it was."""

    def restore(self) -> None:
        """Put back as much as can be."""


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (is_atom(old) and is_atom(new) and repr(old) == repr(new))


class Variable:
    """A module's global variable."""

    def __init__(self, label: str, namespace: dict[str, Any], name: str) -> None:
        self.label = label
        self.namespace = namespace
        self.name = name
        self.value = namespace.get(name, MISSING)

    def changes(self) -> Iterator[str]:
        if not _is_same(self.value, self.namespace.get(self.name, MISSING)):
            yield self.label

    def restore(self) -> None:
        self.namespace[self.name] = self.value
        if self.value is MISSING:
            del self.namespace[self.name]


class Holder:
    """An object's attributes and items, one level deep."""

    def __init__(self, label: str, value: Any) -> None:
        self.label = label
        self.value = value
        self.attributes = attributes(value)
        self.items = items(value)

    def _changed_attributes(self) -> list[str]:
        now = attributes(self.value)
        if [*now] == [*self.attributes] and all(map(operator.is_, now.values(), self.attributes.values())):
            return []
        names = self.attributes | now
        changed = [x for x in names if not _is_same(self.attributes.get(x, MISSING), now.get(x, MISSING))]
        if isinstance(self.value, type):  # Python keeps caches of its own there
            return [name for name in changed if not name.startswith("__")]
        return [name for name in changed if name != "__closure__"]

    def _items_changed(self) -> bool:
        now = items(self.value)
        return len(now) != len(self.items) or not all(map(_is_same, self.items, now))

    def changes(self) -> Iterator[str]:
        for name in self._changed_attributes():
            yield self.label if name == "cell_contents" else f"{self.label}.{name}".lstrip(".")
        if self._items_changed():
            yield self.label

    def restore(self) -> None:
        for name in self._changed_attributes():
            self._put(name, self.attributes.get(name, MISSING))
        if not self._items_changed():
            return
        if isinstance(self.value, list | bytearray):
            self.value[:] = self.items
            return
        if isinstance(self.value, np.ndarray):
            for place, item in enumerate(self.items):
                self.value.flat[place] = item
            return
        self.value.clear()
        if isinstance(self.value, dict):
            for key, item in zip(self.items[::2], self.items[1::2]):
                self.value[key] = item
        elif isinstance(self.value, set):
            self.value.update(self.items)
        else:
            self.value.extend(self.items)

    def _put(self, name: str, old: Any) -> None:
        """Past any `__setattr__` of the object's own."""
        if isinstance(self.value, type) or name in fields(self.value):
            base: Any = type if isinstance(self.value, type) else object
            if old is MISSING:
                base.__delattr__(self.value, name)
            else:
                base.__setattr__(self.value, name, old)
        elif old is MISSING:
            del vars(self.value)[name]
        else:
            vars(self.value)[name] = old


class Members(Holder):
    """A module's parameters, buffers or children, which it shows as attributes."""

    def changes(self) -> Iterator[str]:
        before = dict(zip(self.items[::2], self.items[1::2]))
        for name in before | self.value:
            if before.get(name) is not self.value.get(name):
                yield f"{self.label}.{name}".lstrip(".")


class Values:
    """The numbers in an array or a tensor."""

    def __init__(self, label: str, value: np.ndarray | Tensor) -> None:
        self.label = label
        self.value: Any = value
        self.numbers: Any = value.detach().clone() if isinstance(value, Tensor) else value.copy()

    def changes(self) -> Iterator[str]:
        old, new = self.numbers, self.value
        if old.shape != new.shape or not ((old == new) | ((old != old) & (new != new))).all():
            yield self.label

    def restore(self) -> None:
        if self.numbers.shape == self.value.shape and list(self.changes()):
            with torch.no_grad():
                self.value[...] = self.numbers


class TensorHeader:
    """What a tensor has in Python, apart from its numbers."""

    def __init__(self, label: str, tensor: Tensor) -> None:
        self.label = label
        self.tensor = tensor
        self.header = self._header()
        self.grad = tensor.grad.clone() if tensor.is_leaf and tensor.grad is not None else None

    def _header(self) -> dict[str, Any]:
        x = self.tensor
        return {
            "shape": (x.shape, x.stride(), storage(x)),
            "requires_grad": x.requires_grad,
            "grad": describe(x.grad) if x.is_leaf and x.grad is not None else None,
            "hooks": len(x._backward_hooks or ()),
        }

    def changes(self) -> Iterator[str]:
        for name, now in self._header().items():
            if now != self.header[name]:
                yield f"{self.label}.{name}"

    def restore(self) -> None:
        if self.tensor.is_leaf and list(self.changes()):
            self.tensor.requires_grad_(self.header["requires_grad"])
            self.tensor.grad = self.grad


class Sealed:
    """An object whose state can be compared but not put back, such as an iterator."""

    def __init__(self, label: str, value: Any) -> None:
        self.label = label
        self.value = value
        self.description = describe(value, strict=False)

    def changes(self) -> Iterator[str]:
        if describe(self.value, strict=False) != self.description:
            yield self.label

    def restore(self) -> None:
        """It cannot be, which is why no examination runs a line that names one."""


class Cache:
    """The results that a cached function hands to all its callers. More may come, but none may change."""

    def __init__(self, label: str, function: Any) -> None:
        self.label = label
        self.function = function
        self.results: dict[int, Sealed] = {}
        self._note_new_results()

    def _note_new_results(self) -> None:
        for held in gc.get_referents(self.function):
            for result in held.values() if isinstance(held, dict) else [held]:
                if not callable(result) and id(result) not in self.results:
                    self.results[id(result)] = Sealed(self.label, result)

    def changes(self) -> Iterator[str]:
        self._note_new_results()
        for result in self.results.values():
            yield from result.changes()

    def restore(self) -> None:
        """As for `Sealed`."""
