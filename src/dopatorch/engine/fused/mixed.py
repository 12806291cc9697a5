"""The mixed engine: a fused kernel that leaves some operators to torch."""

import ctypes
import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from dopatorch.engine.fused.library import CALLBACK, LIBRARY, Operand
from dopatorch.engine.fused.recording import Call, Loop, Recording, View
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.program import Program

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.POINTER(ctypes.c_void_p))


def _errands(body: list[Call | Loop]) -> Iterator[Call]:
    for each in body:
        if isinstance(each, Loop):
            yield from _errands(each.body)
        elif each.op is LIBRARY and each.arguments["errand"]:
            yield each


def _tensor(view: View, address: int) -> Tensor:
    if not view.buffer.size:
        return torch.empty(view.shape, dtype=view.dtype)
    memory = (ctypes.c_char * view.buffer.size).from_address(address)
    return torch.frombuffer(memory, dtype=view.dtype).as_strided(view.shape, view.strides, view.offset)


class Mixed(Fused):
    """Runs one learner after another, and leaves the threads to torch."""

    name = "mixed"

    def __init__(self, program: Program, recording: Recording) -> None:
        super().__init__(program, recording)
        self.may_widen = False
        self.calls = {x.site: x for each in recording.functions.values() for x in _errands(each.body)}
        self.bound = functools.lru_cache(4 * len(self.calls))(self._bound)
        self.callback = _SIGNATURE(self._run_errand)
        self.failure: BaseException = KeyboardInterrupt()  # which can strike outside any `try`

    def locate(self) -> None:
        super().locate()
        self.addresses[CALLBACK.name] = ctypes.cast(self.callback, ctypes.c_void_p).value or 0

    def check(self, status: int) -> None:
        if status - 1 in self.calls:
            self.failure.add_note(f"at {self.recording.lines[status - 1]}")
            raise self.failure
        super().check(status)

    def _bound(self, site: int, *addresses: int) -> tuple:
        """The call's arguments and results, as tensors in the kernel's memory."""
        views, errand = self.calls[site].arguments.values()

        def tensor(operand: Operand) -> Tensor:
            x = _tensor(views[operand.number], addresses[operand.number])
            x = x.conj() if operand.conjugate else x
            return x._neg_view() if operand.negative else x

        return errand.op, *tree_map_only(Operand, tensor, (errand.args, errand.kwargs, errand.results))

    def _run_errand(self, site: int, addresses: Any) -> None:
        try:
            count = len(self.calls[site].arguments["views"])
            op, args, kwargs, places = self.bound(site, *addresses[:count])
            made = op(*args, **kwargs)
            results = (
                [made] if type(made) is Tensor else [x for x in tree_leaves(made) if isinstance(x, Tensor)]
            )
            for place, result in zip(places, results):
                place.copy_(result)
            addresses[0] = None
        except BaseException as error:  # nothing can be raised through the kernel
            self.failure = error
