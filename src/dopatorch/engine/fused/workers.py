"""The threads that run kernels, and their tapes. Both are kept from chunk to chunk, which is quicker."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import torch

from dopatorch.engine.fused import schedule
from dopatorch.engine.fused.recording import Recording
from dopatorch.engine.program import Rows

Columns = tuple[tuple[str, tuple[int, ...], torch.dtype], ...]


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(threads)


def run_all(jobs: Sequence[Callable[[], None]], threads: int) -> None:
    """No job is left running, even after an error or an interrupt."""
    if threads == 1 or len(jobs) == 1:
        for job in jobs:
            job()
        return
    futures = [_pool(threads, os.getpid()).submit(job) for job in jobs]
    try:
        for future in futures:
            future.result()
    finally:
        wait(futures)


class Tape:
    """Room for the rows that one function returns during one call of the kernel."""

    def __init__(self, function: str, columns: Columns) -> None:
        self.count = np.zeros(1, np.int64)
        self.columns = {name: torch.empty(shape, dtype=dtype).numpy() for name, shape, dtype in columns}
        self.addresses = {
            schedule.tape(function, name).name: array.ctypes.data
            for name, array in [(None, self.count), *self.columns.items()]
        }

    def empty(self) -> Rows:
        count, self.count[0] = self.count[0], 0
        return {name: column[:count] for name, column in self.columns.items()}


@functools.lru_cache(128)
def _tape(function: str, columns: Columns, thread: int) -> Tape:
    return Tape(function, columns)


def tape_for(function: str, recording: Recording) -> Tape:
    """An empty one, for this thread alone."""
    row = recording.functions[function].row
    rows = schedule.tape_rows(row)
    columns = tuple((name, (rows, *x.shape[1:]), x.dtype) for name, x in row.items())
    tape = _tape(function, columns, threading.get_ident())
    tape.count[0] = 0  # an error may have left rows behind
    return tape
