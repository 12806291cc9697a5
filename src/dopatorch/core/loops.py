"""A loop within a step that stays a loop when fused. A Python `for` would be unrolled."""

import math
from collections.abc import Callable
from contextvars import ContextVar

import torch
from torch import Tensor

from dopatorch.core.masking import MaskedPass
from dopatorch.core.origin import module_of, package_of

Body = Callable[[Tensor], object]
LoopRunner = Callable[[Tensor, Body, int | None], object]
loop_recorder: ContextVar[LoopRunner | None] = ContextVar("loop_recorder", default=None)


def _masks_itself(function: Callable) -> bool:
    """dopatorch's own bodies change nothing in a pass that is not the learner's, at less cost than a mask."""
    return package_of(module_of(function)) == "dopatorch"


def call_where(active: Tensor, function: Callable, *arguments: object) -> None:
    """Call a loop's body so that it changes only the learners for which `active`, (learners,), is true."""
    if _masks_itself(function) or (loop_recorder.get() is None and active.all()):
        function(*arguments)
    else:
        with MaskedPass(active.to(torch.bool, copy=True)):
            function(*arguments)


class OwnPasses:
    """A user's body, which has no effect beyond a learner's own passes. It cannot change their number."""

    def __init__(self, body: Body, times: Tensor) -> None:
        self.body = body
        self.times = times.to(torch.int64, copy=True)

    def __call__(self, index: Tensor) -> None:
        call_where(index < self.times, self.body, index.clone())


def repeat(times: Tensor, body: Body, limit: int | None = None) -> None:
    """Call `body(index)` with index = 0 … times − 1. Both are integers, (learners,).

    `body` carries values from one pass to the next by changing tensors in place, which must have the learner
    as their first axis. Each learner makes its own number of passes, on every engine.

    Learners that run together go round as often as the one that needs most, and the writes of the others are
    masked. dopatorch's own bodies get no mask, and must change nothing where `index >= times`. They may give
    a bound, `limit`, which spares a GPU's host a look at `times`. Other bodies' `limit` is not relied on.
    """
    if not _masks_itself(body):
        body = OwnPasses(body, times)
        limit = None
    if (record := loop_recorder.get()) is not None:
        record(times, body, limit)
    else:
        unrolled(times, body, None)


def unrolled(times: Tensor, body: Body, limit: int | None) -> None:
    """Run a loop in Python. Given a `limit`, all go round that often."""
    for index in range(int(times.max()) if limit is None else limit):
        body(torch.full_like(times, index))


def repeat_while(going: Tensor, body: Callable[[], object], limit: int) -> None:
    """Call `body()` for as long as `going`, (learners,), is true, and at most `limit` times.

    `body` changes `going` in place. As in `repeat`, a learner that has left the loop is changed no further.
    """
    stride = math.isqrt(limit) + 1  # in blocks, so that a loop that has ended costs √limit looks
    if loop_recorder.get() is unrolled:
        stride = 1  # it would run the whole of a last, shorter block

    def block(number: Tensor) -> None:
        passes = (limit - number * stride).clamp(max=stride)
        repeat(going * passes, lambda _: repeat(going.long(), lambda _: call_where(going, body), 1), stride)

    repeat(going * math.ceil(limit / stride), block, math.ceil(limit / stride))
