"""A loop within a step that stays a loop when fused. A Python `for` would be unrolled."""

import math
from collections.abc import Callable
from contextvars import ContextVar

import torch
from torch import Tensor

Body = Callable[[Tensor], object]
LoopRunner = Callable[[Tensor, Body, int | None], object]
loop_recorder: ContextVar[LoopRunner | None] = ContextVar("loop_recorder", default=None)


def repeat(times: Tensor, body: Body, limit: int | None = None) -> None:
    """Call `body(index)` with index = 0 … times − 1. Both are integers, (learners,).

    `body` carries values from one pass to the next by changing tensors in place. Eagerly, every learner
    goes round as often as the one that needs most, so where `index >= times` it must change nothing.
    On a GPU all go round `limit` times, if that bound is given, which spares the host a look at `times`.
    """
    if (record := loop_recorder.get()) is not None:
        record(times, body, limit)
    else:
        for index in range(int(times.max())):
            body(torch.full_like(times, index))


def repeat_while(going: Tensor, body: Callable[[], object], limit: int) -> None:
    """Call `body()` for as long as `going`, (learners,), is true, and at most `limit` times.

    `body` changes `going` in place, and must change nothing for the learners for which it is false.
    """
    stride = math.isqrt(limit) + 1  # in blocks, so that a loop that has ended costs √limit looks

    def block(number: Tensor) -> None:
        passes = (limit - number * stride).clamp(max=stride)
        repeat(going * passes, lambda _: repeat(going.long(), lambda _: body(), 1), stride)

    repeat(going * math.ceil(limit / stride), block, math.ceil(limit / stride))
