"""Learners that are made, and perhaps run, one at a time. Each is then exactly what plain Python makes."""

import torch

from dopatorch.core.generators import Generators
from dopatorch.core.origin import is_all_shipped
from dopatorch.core.part import require_one_learner
from dopatorch.core.population import clone, initialise
from dopatorch.engine.eager import Eager
from dopatorch.engine.guards.inventory import Inventory
from dopatorch.engine.program import Row, Sink
from dopatorch.errors import SettingError
from dopatorch.training.grid import Point
from dopatorch.training.recipe import Recipe
from dopatorch.training.simulation import Simulation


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


class Individual(Eager):
    """Runs one learner that needs Python at every step.

    Args:
        generators: what `torch.rand`, `numpy.random` and `random` draw from meanwhile.
        shared: the state that it must leave alone, if there are other learners.
    """

    program: Simulation

    def __init__(self, learner: Simulation, generators: Generators, shared: Inventory | None = None) -> None:
        super().__init__(learner)
        self.generators = generators
        self.shared = shared
        self.before_episode: Inventory | None = None

    def advance(self, steps: int, sink: Sink | None = None) -> int:
        with self.generators.in_use():
            taken = super().advance(steps, sink)
        if self.shared:
            require_unchanged(self.shared, "a step")
        return taken

    def _begin_episode(self) -> None:
        if self.program.unlearning() is not None:
            self.before_episode = Inventory(self.program.agent, "learner's")
        super()._begin_episode()

    def _end_episode(self) -> Row:
        """What an agent keeps in Python cannot be told from what it learns, so a probe takes back both."""
        unlearning = self.program.unlearning()
        row = super()._end_episode()
        if self.before_episode and unlearning is not None and unlearning.all():
            self.before_episode.restore()
        return row
