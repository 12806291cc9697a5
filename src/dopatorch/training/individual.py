"""Learners that are made, and perhaps run, one at a time. Each is then exactly what plain Python makes."""

import contextlib
import sys
from functools import cached_property

import torch

from dopatorch.core.generators import Generators
from dopatorch.core.origin import is_all_shipped
from dopatorch.core.part import require_one_learner
from dopatorch.core.population import clone, initialise
from dopatorch.engine.eager import arrays
from dopatorch.engine.guards.inventory import Inventory
from dopatorch.engine.pieces.methods import FusedMethods
from dopatorch.engine.program import Engine, Phase, Row, Sink
from dopatorch.errors import SettingError
from dopatorch.training.grid import Point
from dopatorch.training.recipe import Recipe
from dopatorch.training.simulation import Simulation

PLAIN_STEPS = 500  # which take about as long as tracing. A count, and not a time, keeps the run reproducible.


def individual(build: Recipe, point: Point, generators: Generators) -> Simulation:
    """A population of one, made with no copying, and with all its random numbers from one seed."""
    with generators.in_use():
        learner = build(point)
        if is_all_shipped(learner.env):  # the recipe hands the same one out again
            learner.env = clone(learner.env)
        require_one_learner(learner)
        initialise(learner, torch.tensor([generators.seed]))
    return learner


def shared_state(learner: Simulation, other: Simulation) -> Inventory:
    """The Python state that two learners both reach: globals, class attributes and enclosed variables."""
    return Inventory(learner, "learner's").narrowed_to(Inventory(other, "learner's"))


def require_unchanged(shared: Inventory, writer: str) -> None:
    """Raise if learners could now be reading each other's values."""
    if change := next(shared.changes(), None):
        shared.restore()
        raise SettingError(
            f"{writer} changes {change}, which all learners share, so they would mix; "
            "keep it on self, in state() or hyper() if you can"
        )


class Individual(Engine):
    """Runs one learner that needs Python at every step.

    Args:
        generators: what `torch.rand`, `numpy.random` and `random` draw from meanwhile.
        shared: the state that it must leave alone, if there are other learners.
        fuses: whether dopatorch's own methods become kernels, after `PLAIN_STEPS`.
    """

    program: Simulation

    def __init__(
        self,
        learner: Simulation,
        generators: Generators,
        shared: Inventory | None = None,
        fuses: bool = False,
    ) -> None:
        super().__init__(learner)
        self.generators = generators
        self.shared = shared
        self.before_episode: Inventory | None = None
        self.plain_steps_left = PLAIN_STEPS if fuses else sys.maxsize

    @cached_property
    def methods(self) -> FusedMethods:
        return FusedMethods(self.program)

    @torch.no_grad()
    def advance(self, steps: int, sink: Sink | None = None) -> int:
        with self.generators.in_use():
            taken = self._steps(min(steps, self.plain_steps_left), sink)
            self.plain_steps_left -= taken
            if not self.plain_steps_left:
                with self.methods.in_use():
                    taken += self._steps(steps - taken, sink)
                self.compile_seconds = self.methods.compile_seconds
        if self.shared:
            require_unchanged(self.shared, "a step")
        return taken

    def _steps(self, steps: int, sink: Sink | None) -> int:
        """Returns how many it took."""
        program = self.program
        watched = program.watched.item()
        for taken in range(steps):
            phase = program.phase.item()
            if phase == Phase.STOPPED:
                return taken
            if phase == Phase.BEGIN:
                self._begin_episode()
            row = program.step()
            if sink and watched:
                sink.add_steps(arrays(row))
            if program.phase.item() == Phase.END:
                row = self._end_episode()
                if sink:
                    sink.add_episodes(arrays(row))
        return steps

    def _begin_episode(self) -> None:
        if self.program.unlearning() is not None:
            with self._own_methods():
                self.before_episode = Inventory(self.program.agent, "learner's")
        self.program.begin_episode()

    def _end_episode(self) -> Row:
        """What an agent keeps in Python cannot be told from what it learns, so a probe takes back both."""
        unlearning = self.program.unlearning()
        row = self.program.end_episode()
        if self.before_episode and unlearning is not None and unlearning.all():
            with self._own_methods():
                self.before_episode.restore()
        return row

    def _own_methods(self) -> contextlib.AbstractContextManager:
        """An inventory covers classes, and must not take a kernel for a change to one."""
        return contextlib.nullcontext() if self.plain_steps_left else self.methods.withdrawn()
