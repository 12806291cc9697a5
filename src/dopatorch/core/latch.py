"""Holding a structured value from one step to the next."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import torch

from dopatorch.core.part import Part, state

T = TypeVar("T")


class Latch(Part, Generic[T]):
    """Per-learner buffers for a tensor, or for named tuples of tensors. Entries that are None stay None."""

    def __init__(self, example: Any) -> None:
        super().__init__()
        self.names = self._hold("held", example)

    def _hold(self, name: str, example: Any) -> Any:
        if isinstance(example, tuple):
            return type(example)(*map(self._hold, (f"{name}_{key}" for key in example._fields), example))  # type: ignore[attr-defined]
        if example is None:
            return None
        setattr(self, name, state(torch.zeros_like(example[0]), finite=False))
        return name

    def _held(self, names: Any) -> Any:
        if isinstance(names, tuple):
            return type(names)(*map(self._held, names))
        return None if names is None else getattr(self, names)

    def get(self) -> T:
        """The held tensors themselves, which the next `set` overwrites."""
        return self._held(self.names)

    def set(self, value: T) -> None:
        for held, new in zip(_tensors(self.get()), _tensors(value), strict=True):
            held.copy_(new)


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, tuple):
        for each in value:
            yield from _tensors(each)
    elif value is not None:
        yield value
