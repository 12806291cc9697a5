"""The fused engine: hands blocks of learners to a compiled kernel, on several threads."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from operator import attrgetter

import numpy as np
import torch

from dopatorch.engine.fused import kernel, native, queueing, schedule
from dopatorch.engine.fused.layout import most_lanes
from dopatorch.engine.fused.recording import Recording
from dopatorch.engine.fused.unison import Sharing
from dopatorch.engine.fused.workers import Tape, run_all, tape_for
from dopatorch.engine.pace import CHUNK_SECONDS
from dopatorch.engine.program import Engine, Phase, Program, Sink
from dopatorch.engine.verdicts import Unfusable

WORTH_COMPILING = 0.004  # seconds left in the run per operator, which takes a third of that to compile
RACE_SHARE = 128  # in a race, one learner in so many runs without lanes
BRIEF = 1e-4  # seconds, in which a kernel has not warmed up
BLOCKS_PER_THREAD = 8  # learners differ in how much they have left to do


def addresses_of(program: Program, recording: Recording, device: torch.device) -> dict[str, int]:
    """Where the program's tensors are, by name. A kernel trusts their sizes, so those are checked."""
    tensors: dict[str, torch.Tensor] = {x.name: attrgetter(x.name)(program) for x in recording.buffers}
    learners = len(program.phase)
    for buffer in recording.buffers:
        tensor = tensors[buffer.name]
        copies = learners if buffer.kind == "learner" else 1
        if tensor.nbytes != copies * buffer.size or not tensor.is_contiguous() or tensor.device != device:
            raise RuntimeError(f"{buffer.name} changed its layout after the program was compiled")
    return {name: tensor.data_ptr() for name, tensor in tensors.items()}


def require_success(status: int, recording: Recording) -> None:
    """Raise what a kernel has reported, with the line of the model."""
    if status == kernel.OUT_OF_MEMORY:
        raise MemoryError("no memory for the kernel's scratch space")
    if status:
        bad_index = IndexError, "an index is out of range, or an integer is divided by zero"
        error, message = recording.errors.get(status - 1, bad_index)
        raise error(f"{recording.lines[status - 1]}: {message}")


def _hand_over(tapes: dict[str, Tape], sink: Sink | None) -> None:
    rows = {name: each.empty() for name, each in tapes.items()}
    if sink:
        sink.add_episodes(rows["end_episode"])
    if sink and "step" in rows:
        sink.add_steps(rows["step"])


class Fused(Engine):
    name = "fused"

    def __init__(self, program: Program, recording: Recording, threads: int = 1) -> None:
        super().__init__(program)
        self.recording = recording
        self.threads = threads
        self.kernels: dict[kernel.Kind, native.Kernel] = {"plain": native.load(recording, "plain")}
        self._arguments = functools.cache(functools.partial(kernel.arguments, recording))
        self._load_watching()
        self.lanes = most_lanes(len(program.phase) // threads)
        self.may_widen = len(program.phase) >= 2 * self.lanes * threads
        self.in_lanes = False
        self.sharing = Sharing.FOLLOWERS
        self.seconds = 0.0
        """Spent on running."""
        self.race_due = 0.0
        self.busy: list[float] = []
        """The processor's seconds in each call of a kernel, since `run` last began."""

    def _load_watching(self) -> None:
        if "watching" not in self.kernels and self.program.watched.any():
            self.kernels["watching"] = native.load(self.recording, "watching")

    def tune(self, steps: int, seconds_left: float, sink: Sink | None = None) -> None:
        """Lanes speed up steps and slow down the ends of episodes, so the better choice changes with time."""
        start = time.perf_counter()
        self.widen(seconds_left)
        self.compile_seconds += time.perf_counter() - start
        if "lanes" in self.kernels and self.seconds >= self.race_due and self.race(steps, sink):
            patience = 2 if self.in_lanes else 8  # most learners race in lanes, which is dear if those lose
            self.race_due = patience * self.seconds + CHUNK_SECONDS

    def widen(self, seconds_left: float = math.inf) -> None:
        """Step several learners at once from now on, if the run will repay compiling."""
        repays = seconds_left > WORTH_COMPILING * len(self.recording.lines)
        if self.may_widen and (
            repays or native.is_compiled(self.recording, "lanes", self.lanes, self.sharing)
        ):
            self.may_widen = False
            with contextlib.suppress(Unfusable):
                self.kernels["lanes"] = native.load(self.recording, "lanes", self.lanes, self.sharing)
                self.in_lanes = True

    def race(self, steps: int, sink: Sink | None = None) -> bool:
        """Advance a few learners alone, then the rest in lanes, and keep to the quicker way.

        Returns False if either was over too soon to tell.
        """
        start = time.perf_counter()
        self.locate()
        running = np.flatnonzero((self.phase != Phase.STOPPED) & ~self.watched)
        few = running[::RACE_SHARE]
        before = self.in_lanes
        alone = self._speed(False, few, steps, sink)
        in_lanes = self._speed(True, np.setdiff1d(running, few), steps, sink)  # so that all stay in unison
        decided = bool(alone and in_lanes)
        self.in_lanes = in_lanes >= alone if decided else before
        self.seconds += time.perf_counter() - start
        return decided

    def _speed(self, in_lanes: bool, learners: np.ndarray, steps: int, sink: Sink | None) -> float:
        """Steps per second of the kernels' own time, which other jobs hardly change. 0 if it was brief."""
        self.in_lanes = in_lanes
        taken = self.run(steps, sink, learners)
        return taken / sum(self.busy) if sum(self.busy) > BRIEF else 0

    def advance(self, steps: int, sink: Sink | None = None) -> int:
        start = time.perf_counter()
        self.locate()
        taken = self.run(steps, sink)
        self.seconds += time.perf_counter() - start
        return taken

    def locate(self) -> None:
        """Find the program's tensors, which may have been replaced since the last chunk."""
        self._load_watching()
        program = self.program
        self.budget = np.empty(len(program.phase), np.int64)
        self.addresses = addresses_of(program, self.recording, torch.device("cpu"))
        self.addresses[schedule.BUDGET.name] = self.budget.ctypes.data
        self.phase, self.watched = program.phase.numpy(), program.watched.numpy()

    def run(self, steps: int, sink: Sink | None, learners: np.ndarray | slice = slice(None)) -> int:
        """Advance the tensors that were located last, and return the number of steps taken."""
        self.budget.fill(steps)
        self.busy.clear()
        running = np.zeros(len(self.phase), bool)
        running[learners] = self.phase[learners] != Phase.STOPPED
        # Each block ends with a few learners that fill no lanes, so blocks for lanes are not made too small.
        each = running.sum() // (32 * self.lanes * self.threads) if self.in_lanes else BLOCKS_PER_THREAD
        pieces = self.threads * np.clip(each, 1, BLOCKS_PER_THREAD) if self.threads > 1 else 1
        blocks = [
            (block, watching)
            for watching in (True, False)
            for block in np.array_split(np.flatnonzero(running & (self.watched == watching)), pieces)
            if len(block)
        ]
        run_all([functools.partial(self._run_block, *block, sink) for block in blocks], self.threads)
        return int((steps - self.budget).sum())

    @contextlib.contextmanager
    def by_hand(self, learner: int, sink: Sink | None) -> Iterator[tuple[Callable[[], int], int]]:
        """A bare call of the kernel for one learner whose program stops itself after each step.

        With it comes the number of calls whose rows fit on the tapes. Each returns a status for `check`.
        """
        watching = bool(self.watched[learner])
        kind: kernel.Kind = "watching" if watching else "plain"
        tapes, addresses = self._tapes(watching)
        addresses[queueing.QUEUE.name] = 0  # only lanes read it
        table = np.array([addresses[name] for name in self._arguments(kind)], np.uintp)
        learners = np.array([learner], np.int64)
        room = min(schedule.tape_rows(self.recording.functions[name].row) for name in tapes)
        self.budget[learner] = room
        yield functools.partial(self.kernels[kind], table.ctypes.data, learners.ctypes.data, 1), room
        _hand_over(tapes, sink)

    def check(self, status: int) -> None:
        """Raise what a call of the kernel has reported."""
        require_success(status, self.recording)

    def _tapes(self, watching: bool) -> tuple[dict[str, Tape], dict[str, int]]:
        """Empty tapes, and all the addresses with theirs."""
        tapes = {name: tape_for(name, self.recording) for name in schedule.taped(watching)}
        return tapes, self.addresses | {k: at for each in tapes.values() for k, at in each.addresses.items()}

    def _run_block(self, learners: np.ndarray, watching: bool, sink: Sink | None) -> None:
        tapes, addresses = self._tapes(watching)
        while len(learners):
            wide = self.in_lanes and len(learners) >= self.lanes
            kind: kernel.Kind = "watching" if watching else "lanes" if wide else "plain"
            queue = np.append(len(learners), learners)
            addresses[queueing.QUEUE.name] = queue.ctypes.data
            table = np.array([addresses[name] for name in self._arguments(kind)], np.uintp)
            start = time.thread_time()
            status = self.kernels[kind](
                table.ctypes.data, learners.ctypes.data, 1 if kind == "lanes" else len(learners)
            )
            self.busy.append(time.thread_time() - start)
            self.check(status)
            _hand_over(tapes, sink)
            if queue[0] < 0:
                self.sharing = Sharing(-queue[0])
                self.may_widen = True
                self.in_lanes = False
            learners = learners[(self.budget[learners] > 0) & (self.phase[learners] != Phase.STOPPED)]
