"""The engine for GPUs. All learners run every function, so that the host never has to wait for an answer.

A window is `begin_episode`, a few steps and `end_episode`, with writes masked for the learners whose turn it
is not. On CUDA a window is captured once as a graph, and replayed.
"""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_map

from dopatorch.core.copying import storage
from dopatorch.core.loops import Body
from dopatorch.core.part import learner_tensors
from dopatorch.core.tensors import per_learner
from dopatorch.engine.program import Engine, Phase, Program, Row, Rows, Sink
from dopatorch.engine.watch import OperatorMode, loops_go_to

log = logging.getLogger(__name__)
aten = torch.ops.aten
WINDOW = 8  # steps. A longer one runs the episode's functions less often, and leaves more learners idle.
VALID = "#valid"
Window = tuple[Row, list[Row]]
"""An episode row for every learner, and step rows for those that are watched. `VALID` says which count."""


class Masked(OperatorMode):
    """Lets only the active learners change their state. The others compute, and it comes to nothing."""

    def __init__(self, program: Program, active: Tensor) -> None:
        super().__init__()
        self.active, self.state = active, {storage(x): x for x in learner_tensors(program).values()}

    def where_active(self, new: Tensor, old: Tensor | float) -> Tensor:
        return torch.where(per_learner(self.active, new), new, old)

    def in_range(self, index: Tensor | None, size: int) -> Tensor | None:
        """An idle learner's indices may be anything."""
        if index is None or index.shape[:1] != self.active.shape:
            return index
        return self.where_active(index, index.clamp(0, size - 1))

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, args, kwargs = op.overloadpacket.__name__.rstrip("_"), list(args), kwargs or {}
        if name in ("gather", "scatter", "scatter_add"):
            args[2] = self.in_range(args[2], args[0].shape[args[1]])
        elif name in ("index", "index_put"):
            args[1] = list(map(self.in_range, args[1], args[0].shape))
        if not op._schema.is_mutable or (whole := self.state.get(storage(args[0]))) is None:
            return op(*args, **kwargs)
        target = args[0]
        leads = target.shape[:1] == whole.shape[:1] and target.stride(0) == whole.stride(0)
        if leads and op in (aten.scatter_add_.default, aten.scatter_.src) and args[2].shape == args[3].shape:
            nothing = 0 if name == "scatter_add" else target.gather(args[1], args[2])
            return op(*args[:3], self.where_active(args[3], nothing))  # without a copy of the whole table
        changed = target if leads else whole
        before, result = changed.clone(), op(*args, **kwargs)
        changed.copy_(self.where_active(changed, before))
        return result


def _unrolled(times: Tensor, body: Body, limit: int | None) -> None:
    for index in range(int(times.max()) if limit is None else limit):
        body(torch.full_like(times, index))


class Lockstep(Engine):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.windows: dict[tuple[int, ...], Callable[[], Window]] = {}

    def _call(self, phase: Phase, function: Callable[[], Row | None], whose: Tensor | slice) -> Row:
        active = self.program.phase == phase
        with Masked(self.program, active), loops_go_to(_unrolled):
            row = function() or {}
        return {name: column[whose].clone() for name, column in (row | {VALID: active}).items()}

    @torch.no_grad()
    def window(self, watched: Tensor) -> Window:
        program, everyone = self.program, slice(None)
        self._call(Phase.BEGIN, program.begin_episode, everyone)
        steps = [self._call(Phase.STEP, program.step, watched) for _ in range(WINDOW)]
        return self._call(Phase.END, program.end_episode, everyone), steps

    def _captured(self, watched: Tensor) -> Callable[[], Window]:
        if not watched.is_cuda:
            return lambda: self.window(watched)
        phase, graph = self.program.phase.clone(), torch.cuda.CUDAGraph()
        self.program.phase.fill_(Phase.STOPPED)  # so that warming up changes nothing
        try:
            (stream := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self.window(watched)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph):
                rows = self.window(watched)
        except RuntimeError as error:
            log.warning("Running without a CUDA graph: %s", str(error).splitlines()[0])
            return lambda: self.window(watched)
        finally:
            self.program.phase.copy_(phase)

        def replay() -> Window:
            graph.replay()
            return tree_map(torch.clone, rows if len(watched) else (rows[0], []))

        return replay

    def advance(self, steps: int, sink: Sink | None = None) -> int:
        """Rounds `steps` up to whole windows."""
        running = int((self.program.phase != Phase.STOPPED).sum())
        watched = self.program.watched.nonzero()[:, 0]
        if (key := tuple(watched.tolist())) not in self.windows:
            self.windows[key] = self._captured(watched)
        episodes, step_rows = zip(*(self.windows[key]() for _ in range(0, steps, WINDOW)))
        if sink:
            sink.add_episodes(_valid(list(episodes)))
        if sink and key:
            sink.add_steps(_valid([row for rows in step_rows for row in rows]))
        return running * len(episodes) * WINDOW


def _valid(rows: list[Row]) -> Rows:
    columns = {name: torch.cat([row[name] for row in rows]) for name in rows[0]}
    valid = columns.pop(VALID)
    return {name: column[valid].cpu().numpy() for name, column in columns.items()}
