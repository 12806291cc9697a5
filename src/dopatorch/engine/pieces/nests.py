"""Takes the tensors out of arguments, and builds results from others. Both are tuned for speed."""

from collections.abc import Callable, Iterable, Iterator
from types import MappingProxyType
from typing import Any

from torch import Tensor, nn

from dopatorch.core.copying import storage
from dopatorch.engine.verdicts import NeedsPython

_MAPPINGS = (dict, MappingProxyType)


def outline(values: Iterable, tensors: list[Tensor]) -> list:
    """Returns all that there is to the values but their tensors' numbers. Those tensors go on the list."""
    found: list = []
    for x in values:
        kind = type(x)
        if kind is Tensor or kind is nn.Parameter:
            tensors.append(x)
            found += x.shape, x.stride(), x.dtype, x.is_cpu and not x.is_neg()
        elif x is None:
            found.append(None)
        elif kind is tuple or kind is list or hasattr(kind, "_fields"):
            found += kind, outline(x, tensors)
        elif kind in _MAPPINGS:
            found += kind, [*x], outline(x.values(), tensors)
        elif kind in (bool, int, float, str):
            found += kind, repr(x)
        elif isinstance(x, nn.Module):
            found.append(x)
        else:
            raise NeedsPython(f"a kernel cannot take or return a {kind.__name__}")
    return found


def with_tensors(value: Any, tensors: Iterator[Tensor]) -> Any:
    """Returns the value with these in the place of its tensors, in the order of `outline`."""
    kind = type(value)
    if kind in _MAPPINGS:
        return kind({key: with_tensors(x, tensors) for key, x in value.items()})
    if isinstance(value, tuple | list):
        return getattr(kind, "_make", kind)(with_tensors(x, tensors) for x in value)
    return next(tensors) if isinstance(value, Tensor) else value


class Template:
    """Makes values like the example, from other tensors.

    Args:
        example: whatever `outline` takes.
        bases: the tensors that it is made from. Each of its own is one of them, or a view of one.
    """

    def __init__(self, example: Any, bases: list[Tensor]) -> None:
        self.bases = bases
        self.steps: list[Callable[[list], Any]] = []
        """Each makes a value from the bases and the values before it."""
        self.place = self._place_of(example)

    def __call__(self, bases: list) -> Any:
        """The list is used up."""
        for step in self.steps:
            bases.append(step(bases))
        return bases[self.place]

    def _place_of(self, x: Any) -> int:
        for place, base in enumerate(self.bases):
            if base is x:
                return place
        self.steps.append(self._step(x))
        return len(self.bases) + len(self.steps) - 1

    def _step(self, x: Any) -> Callable[[list], Any]:
        kind = type(x)
        if isinstance(x, Tensor):
            return self._view(x)
        if kind in _MAPPINGS:
            entries = [(key, self._place_of(each)) for key, each in x.items()]
            return lambda made: kind({key: made[place] for key, place in entries})
        if isinstance(x, tuple | list):
            places = [*map(self._place_of, x)]
            make = getattr(kind, "_make", kind)
            return lambda made: make(map(made.__getitem__, places))
        return lambda _: x

    def _view(self, x: Tensor) -> Callable[[list], Tensor]:
        place, base = next((k, base) for k, base in enumerate(self.bases) if storage(base) == storage(x))
        if x.dtype != base.dtype:
            raise NeedsPython("a result looks at memory as another type")
        shape, strides, offset = x.shape, x.stride(), x.storage_offset() - base.storage_offset()
        return lambda made: made[place].as_strided(shape, strides, made[place].storage_offset() + offset)
