"""The eager engine, which simply calls the program's functions."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from dopatorch.core.part import learner_tensors
from dopatorch.engine.program import Engine, Phase, Program, Row, Rows, Sink


@contextlib.contextmanager
def only(program: Program, chosen: Tensor) -> Iterator[None]:
    """Narrow the population to some learners, and afterwards write back what became of them."""
    if chosen.all():
        yield
        return
    index = chosen.nonzero()[:, 0]
    whole = {tensor: tensor.data for tensor in learner_tensors(program).values()}
    for tensor, data in whole.items():
        tensor.data = data[index]  # the tensor stays the same object, so that its aliases follow
    try:
        yield
    finally:
        for tensor, data in whole.items():
            data[index] = tensor
            tensor.data = data


def arrays(row: Row, chosen: Tensor | slice = slice(None)) -> Rows:
    """Returns some learners' share of a row, for a sink."""
    return {name: column[chosen].cpu().numpy() for name, column in row.items()}


class Eager(Engine):
    """Steps the whole population at once."""

    @torch.no_grad()
    def advance(self, steps: int, sink: Sink | None = None) -> int:
        program = self.program
        taken = 0
        while steps and (running := program.phase != Phase.STOPPED).any():
            with only(program, running):
                while steps and (program.phase != Phase.STOPPED).all():
                    self._step(sink)
                    steps -= 1
                    taken += len(program.phase)
        return taken

    def _step(self, sink: Sink | None) -> None:
        program = self.program
        if (beginning := program.phase == Phase.BEGIN).any():
            with only(program, beginning):
                program.begin_episode()
        row = program.step()
        if sink and program.watched.any():
            sink.add_steps(arrays(row, program.watched))
        if (ended := program.phase == Phase.END).any():
            with only(program, ended):
                row = program.end_episode()
                if sink:
                    sink.add_episodes(arrays(row))
