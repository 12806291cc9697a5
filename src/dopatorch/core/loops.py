"""A loop within a step that stays a loop when fused. A Python `for` would be unrolled."""

import contextlib
import math
from collections.abc import Callable
from contextvars import ContextVar

import torch
from torch import Tensor

from dopatorch.core.masking import masked_pass
from dopatorch.core.origin import module_of, package_of

Body = Callable[[Tensor], object]
LoopRunner = Callable[[Tensor, Body, int | None], object]
loop_recorder: ContextVar[LoopRunner | None] = ContextVar("loop_recorder", default=None)


def repeat(times: Tensor, body: Body, limit: int | None = None) -> None:
    """Call `body(index)` with index = 0 … times − 1. Both are integers, (learners,).

    `body` carries values from one pass to the next by changing tensors in place, which must have the learner
    as their first axis. Each learner makes its own number of passes, on every engine.

    `limit` is a bound on `times`, which spares a GPU's host a look at it. Only dopatorch's own is relied on.
    """
    if (record := loop_recorder.get()) is None:
        unrolled(times, body, None)
    else:
        record(times, body, limit if package_of(module_of(body)) == "dopatorch" else None)


def unrolled(times: Tensor, body: Body, limit: int | None) -> None:
    """Run a loop in Python. All go round as often as any needs, or `limit` times, with idle ones masked."""
    counts = times.tolist() if limit is None else [0, limit]
    fewest = min(counts)
    most = int(max(counts))
    if most > 0:
        times = times.to(torch.int64, copy=True)  # the body may change the original
    for index in range(most):
        with masked_pass(index < times) if index >= fewest else contextlib.nullcontext():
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
        repeat(going * passes, lambda _: repeat(going.long(), lambda _: body(), 1), stride)

    repeat(going * math.ceil(limit / stride), block, math.ceil(limit / stride))
