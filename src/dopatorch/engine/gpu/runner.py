"""The fused engine on a GPU: launches a kernel for many steps of all learners, and fetches their rows."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dopatorch.engine.fused.recording import Recording
from dopatorch.engine.fused.runner import addresses_of, require_success
from dopatorch.engine.fused.schedule import BUDGET, taped
from dopatorch.engine.gpu import driver, ptx
from dopatorch.engine.gpu.common import common_among, constant_tables
from dopatorch.engine.gpu.kernel import STATUS, Kernel, alignment
from dopatorch.engine.gpu.layout import WARP
from dopatorch.engine.gpu.schedule import QUEUE, TEAMS_LAUNCHED
from dopatorch.engine.gpu.tapes import Tape
from dopatorch.engine.program import Engine, Phase, Program, Sink

SCRATCH_BYTES = 1 << 30  # for all the learners of a launch
Chore = Callable[[], None]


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
        self.common = constant_tables(recording)
        """The tables that have been equal in all learners so far."""
        self._load()

    def _load(self) -> None:
        common = common_among(self.program, self.common)
        if common != self.common:
            self.common = common
            self.kernels = {}
        for watching in {False, bool(self.program.watched.any())} - self.kernels.keys():
            start = time.perf_counter()
            kernel = ptx.load(self.recording, watching, self.team, common)
            self.kernels[watching] = kernel, driver.load(kernel.code, self.device)
            self.compile_seconds += time.perf_counter() - start

    def advance(self, steps: int, sink: Sink | None = None) -> int:
        self._load()
        program = self.program
        addresses = addresses_of(program, self.recording, self.device)
        for buffer in self.recording.buffers:
            if addresses[buffer.name] % alignment(buffer):
                raise RuntimeError(f"{buffer.name} is not aligned as the GPU needs; give it a copy")
        budget = torch.full_like(program.phase, steps)
        addresses[BUDGET.name] = budget.data_ptr()
        chores: list[Chore] = []
        for watching, (kernel, _) in self.kernels.items():
            most = max(1, SCRATCH_BYTES // max(1, sum(kernel.scratch.values())))
            while True:  # a learner whose stretch of a tape is full has some budget left
                waiting = (program.phase != Phase.STOPPED) & (budget > 0) & (program.watched == watching)
                learners = waiting.nonzero().flatten()[:most]
                if not len(learners):
                    break
                chores = self._launch(learners, watching, addresses, steps, sink, chores)
        for chore in chores:
            chore()
        return int((steps - budget).sum())

    def _launch(
        self,
        learners: Tensor,
        watching: bool,
        addresses: dict[str, int],
        steps: int,
        sink: Sink | None,
        chores: list[Chore],
    ) -> list[Chore]:
        """The host does the `chores` of the last launch while the card runs. Returns this one's."""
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
        while chores:
            chores.pop(0)()
        require_success(int(status), self.recording)
        if not sink:
            return []
        takers = {"end_episode": sink.add_episodes, "step": sink.add_steps}
        return [each.fetch(takers[name], self.threads) for name, each in tapes.items()]
