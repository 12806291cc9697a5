"""Puts kernels in the place of the shipped methods of one learner's parts.

A method that leads to the user's code stays Python, and the methods that it calls are tried in their turn.
"""

import contextlib
import functools
import time
import weakref
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from dopatorch.core import Part
from dopatorch.core.operators import is_intercepted
from dopatorch.core.origin import module_of, package_of
from dopatorch.core.part import parts
from dopatorch.engine.pieces.nests import outline
from dopatorch.engine.pieces.piece import Piece
from dopatorch.engine.pieces.premises import Premises
from dopatorch.engine.verdicts import NeedsPython, Unfusable
from dopatorch.engine.watch import replaced

MOST_TRACES = 6  # of one method of one part. If it needs more, the user's code keeps changing what it reads.


def _exchanged(old: Mapping, new: Mapping) -> contextlib.AbstractContextManager:
    """A method that the user has put on a class since is left there."""
    return replaced(
        {(kind, name): new[kind, name] for (kind, name), x in old.items() if vars(kind).get(name) is x}
    )


class FusedMethods:
    """The kernels of a population of one. None runs under autograd, a mode or a transform."""

    def __init__(self, root: nn.Module) -> None:
        self.root = root
        self.parts = [part for part in parts(root) if not part.eager_only]
        self.is_tracing = False
        self.compile_seconds = 0.0
        self.premises = weakref.WeakSet[Premises]()
        kinds = {kind for part in self.parts for kind in type(part).__mro__} - {*Part.__mro__}
        self.originals = {
            (kind, name): member
            for kind in kinds
            for name, member in vars(kind).items()
            if isinstance(member, FunctionType) and not name.startswith("__")
            if package_of(module_of(kind)) == "dopatorch"
        }
        self.stand_ins = {place: self._stand_in(*place, x) for place, x in self.originals.items()}

    def in_use(self) -> contextlib.AbstractContextManager:
        """The classes' own methods come back afterwards."""
        return _exchanged(self.originals, self.stand_ins)

    def withdrawn(self) -> contextlib.AbstractContextManager:
        """For a block within `in_use` that must see the classes as they were written."""
        return _exchanged(self.stand_ins, self.originals)

    def _stand_in(self, kind: type, name: str, function: Callable) -> Callable:
        pieces: dict[Part, list[tuple[tuple, Piece]]] = {x: [] for x in self.parts if isinstance(x, kind)}
        """Of the parts that may yet gain: each kernel with the outline of its arguments, the latest first."""

        @functools.wraps(function)
        def method(part: Part, /, *args: Any, **kwargs: Any) -> Any:
            known = pieces.get(part)
            if known is None or self.is_tracing or torch.is_grad_enabled() or is_intercepted():
                return function(part, *args, **kwargs)
            tensors: list[Tensor] = []
            try:
                given = outline((args, kwargs) if kwargs else args, tensors), not kwargs
                for expected, piece in known:
                    if expected == given and piece.premises.hold():
                        break
                else:
                    if len(known) == MOST_TRACES:
                        raise NeedsPython("it is not the same from call to call")
                    piece = self._piece(functools.partial(function, part), (args, kwargs))
                    known.insert(0, (given, piece))
                    self.premises.add(piece.premises)
                result = piece(tensors)
            except Unfusable:
                del pieces[part]
                if not pieces:
                    self._retire(kind, name)
                result = NotImplemented
            return function(part, *args, **kwargs) if result is NotImplemented else result

        return method

    def _retire(self, kind: type, name: str) -> None:
        """Spare a method that stays Python the detour. No trace takes that for a change to its class."""
        method = self.stand_ins.pop((kind, name))
        function = self.originals.pop((kind, name))
        if vars(kind).get(name) is method:
            setattr(kind, name, function)
        for each in self.premises:
            each.facts = [function if x is method else x for x in each.facts]

    def _piece(self, function: Callable, arguments: Any) -> Piece:
        start = time.perf_counter()
        self.is_tracing = True
        try:
            return Piece(self.root, function, arguments)
        except Exception as error:  # if it is the method's own, the real call will raise it again
            raise NeedsPython(f"tracing it failed with {error!r}") from None
        finally:
            self.is_tracing = False
            self.compile_seconds += time.perf_counter() - start
