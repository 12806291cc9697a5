"""The eager engines, which simply call the program's functions."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from dopatorch.core.part import assign, learner_tensors
from dopatorch.core.population import select
from dopatorch.engine.program import Phase, Program, Row, Rows, Sink


@contextlib.contextmanager
def only(program: Program, chosen: Tensor) -> Iterator[None]:
    """Narrow the population to some learners, and afterwards write back what became of them."""
    if chosen.all():
        yield
        return
    index, whole = chosen.nonzero()[:, 0], learner_tensors(program)
    assign(program, {name: tensor[index] for name, tensor in whole.items()})
    try:
        yield
    finally:
        for name, tensor in learner_tensors(program).items():
            whole[name][index] = tensor
        assign(program, whole)


def _arrays(row: Row, chosen: Tensor | slice) -> Rows:
    return {name: column[chosen].cpu().numpy() for name, column in row.items()}


class Eager:
    """Steps the whole population at once."""

    def __init__(self, program: Program) -> None:
        self.program = program

    @torch.no_grad()
    def advance(self, steps: int, sink: Sink | None = None) -> None:
        program = self.program
        while steps and (running := program.phase != Phase.STOPPED).any():
            with only(program, running):
                while steps and (program.phase != Phase.STOPPED).all():
                    self._step(sink)
                    steps -= 1

    def _step(self, sink: Sink | None) -> None:
        program = self.program
        if (beginning := program.phase == Phase.BEGIN).any():
            with only(program, beginning):
                program.begin_episode()
        row = program.step()
        if sink and program.watched.any():
            sink.add_steps(_arrays(row, program.watched))
        if (ended := program.phase == Phase.END).any():
            with only(program, ended):
                row = program.end_episode()
                if sink:
                    sink.add_episodes(_arrays(row, slice(None)))


class OneByOne:
    """Gives each learner its own copy of the modules, so that they may branch and keep Python state."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.learners = [Eager(select(program, [k])) for k in range(len(program.phase))]

    def advance(self, steps: int, sink: Sink | None = None) -> None:
        whole = learner_tensors(self.program)
        for k, learner in enumerate(self.learners):
            assign(learner.program, {name: tensor[k : k + 1].clone() for name, tensor in whole.items()})
            learner.advance(steps, sink)
            for name, tensor in learner_tensors(learner.program).items():
                whole[name][k : k + 1] = tensor
