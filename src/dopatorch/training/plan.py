"""Turns a grid into populations. Learners that are shown to differ only in tensors form one cohort."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from dopatorch.core import Part, populate
from dopatorch.core.description import whole_description
from dopatorch.core.generators import Generators
from dopatorch.core.origin import is_all_shipped, is_shipped
from dopatorch.core.part import learner_tensors, parts
from dopatorch.core.population import learner_views, with_state
from dopatorch.engine.fingerprint import Structure, structure
from dopatorch.engine.gpu.card import on_card, require_room
from dopatorch.errors import SettingError
from dopatorch.machine import available_memory
from dopatorch.training.grid import Point
from dopatorch.training.individual import individual, require_unchanged, shared_state
from dopatorch.training.recipe import Recipe
from dopatorch.training.settings import Settings
from dopatorch.training.simulation import Simulation

log = logging.getLogger(__name__)
BYTES_PER_EPISODE = 48  # in the record, and in the report's working copies
WORKING_COPIES = 3  # of the state, while learners are initialised or a checkpoint is written


@dataclass
class Cohort:
    """The makings of a population."""

    first: Simulation
    is_template: bool
    """Whether each member stands for all the seeds of a grid point, or holds finished learners."""
    numbers: list[int] = field(default_factory=list)
    tensors: list[dict[str, Tensor]] = field(default_factory=list)

    def population(self, seeds: Sequence[int], device: str = "cpu") -> Simulation:
        """It is made on `device` if that changes no bit of it, and otherwise on the CPU."""
        if self.is_template:
            template = self.first
            if device == "cuda" and all(part.initialises_anywhere() for part in parts(template)):
                require_room(len(self.numbers) * sum(x.nbytes for x in self.tensors[0].values()))
                (template,) = on_card([template])
            population = populate(template, seeds, self.tensors)
        elif len(self.numbers) == 1:
            population = self.first
        else:
            stacked = {name: torch.cat([each[name] for each in self.tensors]) for name in self.tensors[0]}
            population = with_state(self.first, stacked)
        population.learner.copy_(torch.from_numpy(np.array(self.numbers)))
        return population


class _UsersCode:
    """What the user's classes do in Python as a learner is made, and what their steps may read."""

    def __init__(self, learner: Simulation, twin: Simulation) -> None:
        """`twin` was made in the same way, from the same seed."""
        self.shared = shared_state(learner, twin)
        first, second = whole_description(learner), whole_description(twin)
        tensors = dict(learner.named_parameters()) | dict(learner.named_buffers())
        for name in first | second:
            if first.get(name) != second.get(name) and (name in tensors or self._is_read(name)):
                raise SettingError(
                    f"{name} differs between two learners made from the same seed, so no run could be "
                    "repeated; draw it from a Stream, torch, numpy.random or random, as the run seeds those"
                )

    def _is_read(self, name: str) -> bool:
        return self.shared.uses(name.rpartition(".")[2])

    @property
    def reads_settings(self) -> bool:
        return self.shared.uses("settings") or self.shared.uses("replace")

    def require_no_leak(self) -> None:
        """A value that a constructor leaves in a class or a global would be the last learner's for all."""
        if any(map(self._is_read, self.shared.changes())):
            require_unchanged(self.shared, "making a learner")


def plan(build: Recipe, points: list[Point], settings: Settings) -> list[Cohort]:
    """Cohorts that hold every learner. Learner k is seed k % seeds of grid point k // seeds."""
    learners = len(points) * settings.seeds
    if beyond := [number for number in settings.record.learners if number >= learners]:
        raise SettingError(f"record.learners has {beyond[0]}, but there are only {learners} learners")
    seeds = range(settings.seed, settings.seed + settings.seeds)
    cohorts: dict[tuple[Structure, bool], Cohort] = {}
    codes: dict[frozenset[type], _UsersCode] = {}
    episodes = 0 if settings.open_ended else settings.episodes
    needed = 0
    free = available_memory()
    for number, point in enumerate(points):
        generators = Generators(settings.seed)
        with generators.in_use():
            template = build(point)
        state = sum(x.nbytes for x in learner_tensors(template).values())
        needed += settings.seeds * (WORKING_COPIES * state + BYTES_PER_EPISODE * episodes)
        if (expected := needed * len(points) // (number + 1)) > free:
            raise SettingError(
                f"{learners:,} learners and their episodes need about {expected / 1e9:,.1f} GB of memory, "
                f"and {free / 1e9:.1f} GB is free; use fewer seeds, grid points or episodes"
            )
        code = None
        if not is_all_shipped(template):
            classes = frozenset(map(type, template.modules()))
            if classes not in codes:
                with Generators(settings.seed).in_use():
                    codes[classes] = _UsersCode(template, build(point))
            code = codes[classes]
        is_template = not generators.drawn and _can_be_copied(template)
        numbers = range(number * len(seeds), (number + 1) * len(seeds))
        members = [(template, numbers)] if is_template else _individuals(build, point, seeds, numbers)
        is_only = is_template and len(points) == 1  # there is nothing to compare it with
        for learner, own_numbers in members:
            if code:
                code.require_no_leak()
            key = () if is_only else structure(learner, with_settings=bool(code and code.reads_settings))
            if learner_views(learner):
                key += (("a view", object()),)
            cohort = cohorts.setdefault((key, is_template), Cohort(learner, is_template))
            cohort.numbers += own_numbers
            cohort.tensors.append(learner_tensors(learner))
    _explain_split({key: cohort.first for (key, _), cohort in cohorts.items()})
    return list(cohorts.values())


def _can_be_copied(template: Simulation) -> bool:
    """Whether one learner can stand for all seeds: no code of the user's would run on the new population."""
    own = [part for part in parts(template) if not is_shipped(part)]
    if own and template.env.continuing:  # it is reset as it is initialised
        return False
    return all(type(part).initialise is Part.initialise for part in own) and not learner_views(template)


def _individuals(
    build: Recipe, point: Point, seeds: range, numbers: range
) -> Iterator[tuple[Simulation, Sequence[int]]]:
    for seed, number in zip(seeds, numbers):
        yield individual(build, point, Generators(seed)), [number]


def _explain_split(cohorts: dict[Structure, Simulation]) -> None:
    """Say so if a Python value in one of the user's own parts keeps learners from sharing a population."""
    first, *others = cohorts
    own = {path for path, module in cohorts[first].named_modules() if not is_shipped(module)}
    for other in others:
        for name, _ in sorted(set(first) - set(other), key=lambda entry: entry[0]):
            owner, _, attribute = name.rpartition(".")
            if owner in own and attribute != "__class__":
                log.warning(
                    "Running %d populations, since learners differ in %s, which is no hyper() or state()",
                    len(cohorts),
                    name,
                )
                return
