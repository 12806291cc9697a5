"""Carries the rows that a launch has written from the card to the host."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dopatorch.engine.fused.recording import View
from dopatorch.engine.fused.schedule import tape, tape_rows
from dopatorch.engine.fused.workers import run_all
from dopatorch.engine.gpu.schedule import capacity
from dopatorch.engine.program import Rows

TAPE_BYTES = 1 << 27  # for all the learners of a launch
ROWS_PER_THREAD = 1 << 16  # fewer are not worth handing to another of the host's threads


def pinned(size: int = 0) -> Tensor:
    """Host memory that the card can write to. Pinning is slow, but torch reuses a block of the same size."""
    return torch.empty(max(size, TAPE_BYTES), dtype=torch.uint8, pin_memory=True)


class Tape:
    """A stretch of rows for each team of a launch, so that no two threads count the same rows."""

    def __init__(self, function: str, row: dict[str, View], learners: Tensor, steps: int) -> None:
        self.rows = min(steps, tape_rows(row, TAPE_BYTES // len(learners)))
        self.counts = torch.empty_like(learners)
        self.columns = {
            name: learners.new_empty((len(learners) * self.rows, *view.shape[1:]), dtype=view.dtype)
            for name, view in row.items()
        }
        self.arguments = {tape(function, name).name: x.data_ptr() for name, x in self.columns.items()}
        self.arguments[tape(function).name] = self.counts.data_ptr()
        self.arguments[capacity(function)] = self.rows

    def _written(self, total: int) -> list[Tensor]:
        """The columns without the rows that were left empty."""
        if total == len(self.counts) * self.rows:
            return list(self.columns.values())
        is_written = torch.arange(self.rows, device=self.counts.device) < self.counts[:, None]
        places = is_written.flatten().nonzero()[:, 0]
        return [x[places] for x in self.columns.values()]

    def fetch(self, add: Callable[[Rows], None], threads: int) -> Callable[[], None]:
        """Bring the rows to the host. Returns the work of handing them to `add`, each team's in one piece."""
        ends = self.counts.cumsum(0).cpu().numpy()
        total = int(ends[-1])
        written = dict(zip(self.columns, self._written(total)))
        room = pinned(sum(x.nbytes for x in written.values()))
        fetched = {}
        for name in sorted(written, key=lambda name: -written[name].itemsize):  # which keeps each aligned
            column = written[name]
            own, room = room[: column.nbytes], room[column.nbytes :]
            fetched[name] = own.view(column.dtype).view(column.shape).numpy()
            own.copy_(column.flatten().view(torch.uint8), non_blocking=True)
        torch.cuda.current_stream(self.counts.device).synchronize()

        size = max(ROWS_PER_THREAD, math.ceil(total / threads))
        cuts = [0, *ends[ends.searchsorted(np.arange(size, total, size))], total]
        pieces = [{name: fetched[name][a:b] for name in written} for a, b in itertools.pairwise(cuts)]
        return functools.partial(run_all, [functools.partial(add, piece) for piece in pieces], threads)
