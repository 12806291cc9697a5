"""The fused engine: hands blocks of learners to a compiled kernel, on several threads."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from dopatorch.core.part import learner_tensors, shared_tensors
from dopatorch.engine.fused import kernel, native
from dopatorch.engine.fused.recording import Recording
from dopatorch.engine.program import Phase, Program, Rows, Sink

BLOCKS_PER_THREAD = 8  # learners differ in how much they have left to do


class Fused:
    def __init__(self, program: Program, recording: Recording, threads: int = 1) -> None:
        self.program, self.recording, self.threads = program, recording, threads
        # Learners that are not watched get a kernel which does not even compute what is only recorded.
        self.kernel = functools.cache(functools.partial(native.load, recording))
        for watching in {False, bool(program.watched.any())}:
            self.kernel(watching)

    def advance(self, steps: int, sink: Sink | None = None) -> None:
        program = self.program
        budget = torch.full_like(program.phase, steps)
        tensors = {kernel.BUDGET.name: budget, **learner_tensors(program), **shared_tensors(program)}
        for buffer in self.recording.buffers:  # the kernel trusts these sizes
            tensor, copies = tensors[buffer.name], len(budget) if buffer.kind == "learner" else 1
            if tensor.nbytes != copies * buffer.size or not tensor.is_contiguous() or not tensor.is_cpu:
                raise RuntimeError(f"{buffer.name} changed its layout after the program was compiled")
        addresses = {name: tensor.data_ptr() for name, tensor in tensors.items()}
        running, watched = (program.phase != Phase.STOPPED).numpy(), program.watched.numpy()
        pieces = 1 if self.threads == 1 else self.threads * BLOCKS_PER_THREAD
        blocks = [
            (block, watching, self.kernel(watching))
            for watching in (True, False)
            for block in np.array_split(np.flatnonzero(running & (watched == watching)), pieces)
            if len(block)
        ]
        work = functools.partial(self._run, addresses=addresses, budget=budget.numpy(), sink=sink)
        with ThreadPoolExecutor(self.threads) as pool:
            spread = pool.map if self.threads > 1 and len(blocks) > 1 else map
            list(spread(lambda block: work(*block), blocks))

    def _run(
        self,
        learners: np.ndarray,
        watching: bool,
        run: native.Kernel,
        addresses: dict[str, int],
        budget: np.ndarray,
        sink: Sink | None,
    ) -> None:
        tapes = {name: Tape(name, self.recording) for name in kernel.taped(watching)}
        addresses = addresses | {name: at for each in tapes.values() for name, at in each.addresses.items()}
        table = np.array(
            [addresses[each.name] for each in kernel.arguments(self.recording, watching)], np.uintp
        )
        phase = self.program.phase.numpy()
        while len(learners):
            status = run(table.ctypes.data, learners.ctypes.data, len(learners))
            if status == kernel.OUT_OF_MEMORY:
                raise MemoryError("no memory for the kernel's scratch space")
            if status:
                line = self.recording.lines[status - 1]
                raise IndexError(f"{line}: an index is out of range, or an integer is divided by zero")
            rows = {name: each.empty() for name, each in tapes.items()}
            if sink:
                sink.add_episodes(rows["end_episode"])
            if sink and watching:
                sink.add_steps(rows["step"])
            learners = learners[(budget[learners] > 0) & (phase[learners] != Phase.STOPPED)]


class Tape:
    """Room for the rows that one function returns during one call of the kernel."""

    def __init__(self, function: str, recording: Recording) -> None:
        row = recording.functions[function].row
        rows = kernel.tape_rows(row)
        self.count = np.zeros(1, np.int64)
        self.columns = {
            name: torch.empty(rows, *x.shape[1:], dtype=x.dtype).numpy() for name, x in row.items()
        }
        self.addresses = {
            kernel.tape(function, name).name: array.ctypes.data
            for name, array in [(None, self.count), *self.columns.items()]
        }

    def empty(self) -> Rows:
        count, self.count[0] = self.count[0], 0
        return {name: column[:count] for name, column in self.columns.items()}
