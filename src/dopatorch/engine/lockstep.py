"""The eager engine of a GPU, for what cannot be fused.

All learners run each function, with writes masked for those whose turn it is not. So no shape depends on
data, and on CUDA each function is captured once as a graph, and replayed.
"""

import functools
import logging
import time
from collections.abc import Callable

import torch
from torch import Tensor

from dopatorch.core.copying import storage
from dopatorch.core.loops import unrolled
from dopatorch.core.masking import Masked
from dopatorch.core.part import learner_tensors
from dopatorch.engine.program import FUNCTIONS, Engine, Phase, Program, Row, Rows, Sink
from dopatorch.engine.watch import loops_go_to

log = logging.getLogger(__name__)
VALID = "#valid"
"""The column that says whose turn it was."""


class MaskedState(Masked):
    """Lets only the active learners change their state."""

    def __init__(self, program: Program, active: Tensor) -> None:
        super().__init__(active)
        self.state = {storage(x): x for x in learner_tensors(program).values()}

    def guarded(self, target: Tensor) -> Tensor | None:
        return self.state.get(storage(target))


def _captured(call: Callable[[], Row]) -> Callable[[], Row]:
    """`call` as a CUDA graph, if it can be one. It is run here, so no learner may be active."""
    graph = torch.cuda.CUDAGraph()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(side):  # which goes back to the usual stream even if the capture does not
            call()
            with torch.cuda.graph(graph, stream=side):
                row = call()
    except RuntimeError as error:
        log.warning("Running without a CUDA graph: %s", str(error).splitlines()[0])
        return call
    finally:
        torch.cuda.current_stream().wait_stream(side)

    def replay() -> Row:
        graph.replay()
        return {name: column.clone() for name, column in row.items()}

    return replay


class Lockstep(Engine):
    side_by_side = True

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.calls: dict[tuple[Phase, tuple[int, ...]], Callable[[], Row]] = {}
        self.indices: dict[tuple[int, ...], Tensor] = {}
        """Of watched learners. A graph reads them, but does not keep them alive."""
        self.seconds = [0.0] * len(FUNCTIONS)
        """What each function took when it was last called."""
        self.counts: list[int] = []
        """The number of learners in each phase."""

    @torch.no_grad()
    def masked(self, phase: Phase, whose: Tensor | slice) -> Row:
        """Call the function of a phase, and return the rows of some learners."""
        active = self.program.phase == phase
        with MaskedState(self.program, active), loops_go_to(unrolled):
            row = getattr(self.program, FUNCTIONS[phase])() or {}
        return {name: column[whose].clone() for name, column in (row | {VALID: active}).items()}

    def _prepared(self, phase: Phase, watched: tuple[int, ...]) -> Callable[[], Row]:
        phases = self.program.phase
        whose: Tensor | slice = slice(None)
        if phase == Phase.STEP:
            whose = self.indices[watched] = phases.new_tensor(watched)
        call = functools.partial(self.masked, phase, whose)
        if not phases.is_cuda:
            return call
        before = phases.clone()
        phases.fill_(Phase.STOPPED)
        try:
            return _captured(call)
        finally:
            phases.copy_(before)

    def _count(self) -> None:
        """This waits for the GPU."""
        self.counts = self.program.phase.bincount(minlength=len(Phase)).tolist()

    def _run(self, phase: Phase, watched: tuple[int, ...] = ()) -> Row:
        if (phase, watched) not in self.calls:
            start = time.perf_counter()
            self.calls[phase, watched] = self._prepared(phase, watched)
            self.compile_seconds += time.perf_counter() - start
        start = time.perf_counter()
        row = self.calls[phase, watched]()
        self._count()
        self.seconds[phase] = time.perf_counter() - start
        return row

    def advance(self, steps: int, sink: Sink | None = None) -> int:
        watched = tuple(self.program.watched.nonzero()[:, 0].tolist())
        episodes: list[Row] = []
        recorded: list[Row] = []
        taken = 0
        self._count()
        while steps and any(self.counts[: Phase.STOPPED]):
            if self.counts[Phase.BEGIN]:
                self._run(Phase.BEGIN)
            wasted = 0.0
            # Learners whose episode has ended wait for others, until that has cost as much as serving them.
            while steps and self.counts[Phase.STEP] and wasted <= self._turnover_seconds():
                taken += self.counts[Phase.STEP]
                steps -= 1
                recorded.append(self._run(Phase.STEP, watched))
                wasted += (
                    self.seconds[Phase.STEP] * self.counts[Phase.END] / sum(self.counts[: Phase.STOPPED])
                )
            if self.counts[Phase.END]:
                episodes.append(self._run(Phase.END))
        if sink and episodes:
            sink.add_episodes(_valid(episodes))
        if sink and watched and recorded:
            sink.add_steps(_valid(recorded))
        return taken

    def _turnover_seconds(self) -> float:
        return self.seconds[Phase.END] + self.seconds[Phase.BEGIN]


def _valid(rows: list[Row]) -> Rows:
    columns = {name: torch.cat([row[name] for row in rows]) for name in rows[0]}
    valid = columns.pop(VALID)
    return {name: column[valid].cpu().numpy() for name, column in columns.items()}
