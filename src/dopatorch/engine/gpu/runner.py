"""The fused engine on a GPU: launches a kernel for many steps of all learners, and fetches their rows."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dopatorch.engine.fused.recording import Recording, View
from dopatorch.engine.fused.runner import addresses_of, require_success
from dopatorch.engine.fused.schedule import BUDGET, tape, tape_rows, taped
from dopatorch.engine.fused.workers import run_all
from dopatorch.engine.gpu import driver, ptx
from dopatorch.engine.gpu.kernel import STATUS, Kernel, alignment
from dopatorch.engine.gpu.layout import WARP
from dopatorch.engine.gpu.schedule import QUEUE, TEAMS_LAUNCHED, capacity
from dopatorch.engine.program import Engine, Phase, Program, Rows, Sink

TAPE_BYTES = 1 << 27  # for all the learners of a launch
SCRATCH_BYTES = 1 << 30  # likewise
ROWS_PER_THREAD = 1 << 12  # fewer are not worth handing to another of the host's threads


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

    def empty_into(self, add: Callable[[Rows], None], threads: int) -> None:
        """Only the rows that were written leave the card. Filing them is the host's main work."""
        device = self.counts.device
        teams = torch.repeat_interleave(self.counts)
        before = self.counts.cumsum(0) - self.counts
        written = teams * self.rows + torch.arange(len(teams), device=device) - before[teams]
        fetched = {name: x[written].to("cpu", non_blocking=True) for name, x in self.columns.items()}
        torch.cuda.current_stream(device).synchronize()
        size = max(ROWS_PER_THREAD, math.ceil(len(written) / threads))
        pieces = [
            {name: column.numpy()[first : first + size] for name, column in fetched.items()}
            for first in range(0, max(1, len(written)), size)
        ]
        run_all([functools.partial(add, piece) for piece in pieces], threads)


class FusedOnGpu(Engine):
    """It gives the CPU's results, and so goes by the same name: a run can go on on either."""

    name = "fused"
    side_by_side = True

    def __init__(
        self, program: Program, recording: Recording, threads: int = 1, team: int | None = None
    ) -> None:
        """`threads` are the host's. `team` overrules the choice of the card's threads for each learner."""
        super().__init__(program)
        self.recording = recording
        self.threads = threads
        self.team = team
        self.device = program.phase.device
        self.kernels: dict[bool, tuple[Kernel, Any]] = {}
        """With the driver's handle, by whether they record steps."""
        self._load()

    def _load(self) -> None:
        for watching in {False, bool(self.program.watched.any())} - self.kernels.keys():
            kernel = ptx.load(self.recording, watching, self.team)
            self.kernels[watching] = kernel, driver.load(kernel.code, self.device)

    def advance(self, steps: int, sink: Sink | None = None) -> int:
        start = time.perf_counter()
        self._load()
        self.compile_seconds += time.perf_counter() - start
        program = self.program
        addresses = addresses_of(program, self.recording, self.device)
        for buffer in self.recording.buffers:
            if addresses[buffer.name] % alignment(buffer):
                raise RuntimeError(f"{buffer.name} is not aligned as the GPU needs; give it a copy")
        budget = torch.full_like(program.phase, steps)
        addresses[BUDGET.name] = budget.data_ptr()
        for watching, (kernel, _) in self.kernels.items():
            most = max(1, SCRATCH_BYTES // max(1, sum(kernel.scratch.values())))
            while True:  # a learner whose stretch of a tape is full has some budget left
                waiting = (program.phase != Phase.STOPPED) & (budget > 0) & (program.watched == watching)
                learners = waiting.nonzero().flatten()[:most]
                if not len(learners):
                    break
                self._launch(learners, watching, addresses, steps, sink)
        return int((steps - budget).sum())

    def _launch(
        self, learners: Tensor, watching: bool, addresses: dict[str, int], steps: int, sink: Sink | None
    ) -> None:
        kernel, function = self.kernels[watching]
        count = len(learners)
        status = learners.new_zeros(1)
        scratch = {
            name: learners.new_empty(count * size, dtype=torch.uint8) for name, size in kernel.scratch.items()
        }
        functions = self.recording.functions
        tapes = {name: Tape(name, functions[name].row, learners, steps) for name in taped(watching)}
        tensors = {STATUS: status, QUEUE.name: learners, **scratch}
        arguments = addresses | {name: x.data_ptr() for name, x in tensors.items()} | {TEAMS_LAUNCHED: count}
        for each in tapes.values():
            arguments |= each.arguments
        warps = math.ceil(count * kernel.team / WARP)
        driver.launch(function, self.device, warps, [arguments[name] for name in kernel.arguments])
        require_success(int(status), self.recording)
        if sink:
            tapes["end_episode"].empty_into(sink.add_episodes, self.threads)
        if sink and watching:
            tapes["step"].empty_into(sink.add_steps, self.threads)
