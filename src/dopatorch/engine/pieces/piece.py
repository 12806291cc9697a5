"""One call of a method, as a kernel."""

import ctypes
from bisect import bisect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from dopatorch.core.copying import storage
from dopatorch.core.part import learner_tensors, shared_tensors
from dopatorch.engine.fused import kernel, native
from dopatorch.engine.fused.recording import Call, Recording, View, flattened
from dopatorch.engine.fused.runner import require_success
from dopatorch.engine.fused.schedule import BUDGET, tape
from dopatorch.engine.fused.trace import trace
from dopatorch.engine.pieces.nests import Template, outline, with_tensors
from dopatorch.engine.pieces.premises import Premises, reading_only
from dopatorch.engine.program import Phase, Program, Row
from dopatorch.engine.verdicts import NeedsPython, binding

FEWEST_OPERATORS = 3  # torch applies fewer in the time that it takes to call a kernel


def _is_whole(x: Tensor) -> bool:
    return x.is_cpu and x.is_contiguous() and x.nbytes == x.untyped_storage().nbytes()


def _span(x: Tensor) -> Tensor:
    """The memory from a tensor's first element to its last."""
    length = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
    return x.as_strided((length if x.numel() else 0,), (1,))


class _Calling(Program):
    """A program whose step is the call. Its row has the tensors that the call makes for its results."""

    def __init__(self, root: nn.Module, function: Callable, arguments: Any) -> None:
        super().__init__()
        self.phase.fill_(Phase.STEP)
        self.function = function
        tables = shared_tensors(root)
        whole = {
            storage(x): (name, x) for name, x in (learner_tensors(root) | tables).items() if _is_whole(x)
        }
        for name, x in whole.values():
            self._register(f"root.{name}", x, name in tables)
        outline(arguments, real := list[Tensor]())
        self.given: list[Tensor] = []
        for k, x in enumerate(real):
            span = _span(x).to("cpu" if x.is_cpu and not x.is_neg() else "meta", copy=True)
            self._register(f"given.{k}", span, True)  # so that it cannot be written to
            self.given.append(span.as_strided(x.shape, x.stride()))
        self.arguments = with_tensors(arguments, iter(self.given))
        self.made: list[Tensor] = []
        self.kept = [x for _, x in whole.values()]

    def _register(self, name: str, x: Tensor, is_constant: bool) -> None:
        self._buffers[name] = x
        self.tags[name] = {"shared"} if is_constant else set()

    def begin_episode(self) -> None:
        pass

    def step(self) -> Row:
        before = outline(self.arguments, [])
        args, kwargs = self.arguments
        self.result = self.function(*args, **kwargs)
        outline([self.result], results := list[Tensor]())
        given: list[Tensor] = []
        if outline(self.arguments, given) != before or [*map(id, given)] != [*map(id, self.given)]:
            raise NeedsPython("it changes its arguments")
        known = {*map(storage, self.given + self.kept)}
        for x in results:
            if storage(x) not in known:
                known.add(storage(x))
                size = x.untyped_storage().nbytes() // x.itemsize
                self.made.append(x if _is_whole(x) else x.as_strided((size,), (1,), 0))
        self.results = results
        return {str(k): x for k, x in enumerate(self.made) if x.numel()}

    def end_episode(self) -> Row:
        return {}


def _views(recording: Recording) -> tuple[set[str], set[str]]:
    """The names of the buffers that are used, and of those that are written to."""
    step = recording.functions["step"]
    calls = [each for each in flattened(step.body) if isinstance(each, Call)]
    given = (x if isinstance(x, list) else [x] for call in calls for x in call.arguments.values())
    written = {call.out.buffer.name for call in calls}
    return {x.buffer.name for each in given for x in each if isinstance(x, View)} | written, written


class Piece:
    """Stands for `function(*args, **kwargs)`, for any `arguments` = (args, kwargs) of the same outline.

    Making it changes nothing. It raises `Unfusable` if the call needs Python, or is too small to gain.
    """

    def __init__(self, root: nn.Module, function: Callable, arguments: Any) -> None:
        self.calling = calling = _Calling(root, function, arguments)
        saved = [(x, x.clone()) for x in learner_tensors(calling).values()]
        try:
            with binding(), reading_only(root) as reads:
                self.recording = recording = trace(calling)
        finally:
            for x, before in saved:
                x.data.copy_(before)  # which autograd does not take for a change
        if recording.obstacles or recording.errands or len(recording.lines) < FEWEST_OPERATORS:
            raise NeedsPython("torch is no slower")
        used, written = _views(recording)
        state = {name: x for name, x in calling.named_buffers() if name.startswith("root.")}
        storages = {storage(x) for x in (*calling.results, *(state[name] for name in used & state.keys()))}
        self.premises = Premises(root, reads, storages)
        self.memory = [x.detach() for x in self.premises.tensors]  # so that no address is used again
        self.changed = [state[name] for name in written & state.keys()]
        self.edges = sorted(x.data_ptr() + end for x in self.changed for end in (0, x.nbytes))
        self.kept = [x for x in calling.kept if storage(x) in map(storage, calling.results)]
        self.template = Template(calling.result, [*calling.given, *calling.made, *self.kept])
        self._link()

    def _link(self) -> None:
        calling = self.calling
        self.kernel = native.load(self.recording, "watching")
        self.counts = (ctypes.c_int64 * 3)()  # the budget, the rows that were made, and a constant 0
        start = ctypes.addressof(self.counts)
        self.zero = start + 16
        addresses = {name: x.data_ptr() for name, x in calling.named_buffers()}
        addresses |= {BUDGET.name: start, tape("step").name: start + 8, tape("end_episode").name: self.zero}
        names = [*kernel.arguments(self.recording, "watching"), "empty"]
        self.table = (ctypes.c_void_p * len(names))(*map(addresses.get, names))
        self.given_slots = [names.index(f"given.{k}") for k in range(len(calling.given))]
        columns = [tape("step", str(k)).name if x.numel() else "empty" for k, x in enumerate(calling.made)]
        self.made = [(names.index(column), x) for column, x in zip(columns, calling.made)]

    def __call__(self, tensors: list[Tensor]) -> Any:
        """Returns the call's result, or `NotImplemented` if it would write to one of these, its arguments."""
        table = self.table
        for slot, x in zip(self.given_slots, tensors):
            table[slot] = address = x.data_ptr()
            if bisect(self.edges, address) % 2:
                return NotImplemented
        for slot, example in self.made:
            tensors.append(x := torch.empty_like(example))
            table[slot] = x.data_ptr()
        self.counts[0] = 1
        self.counts[1] = 0
        if status := self.kernel(table, self.zero, 1):  # type: ignore[arg-type]
            require_success(status, self.recording)
        torch._C._increment_version(self.changed)  # so that autograd refuses a tensor that it had saved
        return self.template(tensors + self.kept)
