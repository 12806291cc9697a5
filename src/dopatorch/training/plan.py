"""Turns a grid into populations. Grid points that can share a program form one cohort."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil
import torch

from dopatorch.agents import Agent
from dopatorch.core import populate
from dopatorch.core.part import learner_tensors
from dopatorch.engine.fingerprint import describe, structure
from dopatorch.engine.simulation import Simulation
from dopatorch.envs import Env
from dopatorch.errors import SettingError, Unknown, within
from dopatorch.training.grid import Point
from dopatorch.training.settings import Settings

Recipe = Callable[[Point], Simulation]
"""Builds one learner at a grid point."""

BYTES_PER_EPISODE = 48  # in the record, and in the report's working copies
WORKING_COPIES = 3  # of the state, while learners are initialised or a checkpoint is written


def recipe(agent: Agent, env: Env, max_steps: int | None = None) -> Recipe:
    """Grid keys name settings of `agent` and `env`. `policy.…` and `features.…` are short for the agent's."""
    for name, part in (("agent", agent), ("env", env)):
        if _contents(part) != _contents(part.replace()):
            raise SettingError(
                f"the {name} was trained or changed after it was made; use {name}.replace(…) for a new one"
            )
    names = {f"agent.{name}": name for name in agent.setting_names()}
    for name in sorted(agent.setting_names(), key=len, reverse=True):  # the outermost part wins
        for group in ("policy", "features"):
            if (place := f".{name}".find(f".{group}.")) >= 0:
                names[name[place:]] = name
    valid = [*names, *(f"env.{name}" for name in env.setting_names()), "max_steps"]
    latest: dict[str, Env] = {}  # most grids leave the task alone, and a task can be slow to build

    def build(point: Point) -> Simulation:
        for key in point.keys() - valid:
            raise Unknown("grid key", key, valid)
        own = {names[key]: value for key, value in point.items() if key in names}
        if len(own) < len(keys := [key for key in point if key in names]):
            raise SettingError(f"two of the grid keys {', '.join(keys)} name the same setting")
        changes = {key.removeprefix("env."): value for key, value in point.items() if key.startswith("env.")}
        if repr(changes) not in latest:
            latest.clear()
            latest[repr(changes)] = _changed("env", env, changes)
        learner = _changed("agent", agent, own)
        return Simulation(learner, latest[repr(changes)], point.get("max_steps", max_steps))

    return build


def _contents(part: Agent | Env) -> Any:
    return structure(part), describe(learner_tensors(part))


def _changed(name: str, part: Any, changes: Point) -> Any:
    with within(name):
        return part.replace(**changes)


@dataclass
class _Cohort:
    template: Simulation
    points: list[int] = field(default_factory=list)
    tensors: list[dict[str, torch.Tensor]] = field(default_factory=list)


def plan(build: Recipe, points: list[Point], settings: Settings) -> list[Simulation]:
    """Populations that hold every learner. Learner k is seed k % seeds of grid point k // seeds."""
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise SettingError("device=cuda needs a GPU, and torch finds none on this machine")
    cohorts: dict[Any, _Cohort] = {}
    needed, free, learners = 0, psutil.virtual_memory().available, len(points) * settings.seeds
    for number in (number for number in settings.record.learners if number >= learners):
        raise SettingError(f"record.learners has {number}, but there are only {learners} learners")
    for number, point in enumerate(points):
        learner = build(point)
        cohort = cohorts.setdefault(structure(learner), _Cohort(learner))
        cohort.points.append(number)
        cohort.tensors.append(learner_tensors(learner))
        state = sum(x.nbytes for x in cohort.tensors[-1].values())
        needed += settings.seeds * (WORKING_COPIES * state + BYTES_PER_EPISODE * settings.episodes)
        if (expected := needed * len(points) // (number + 1)) > free:
            raise SettingError(
                f"{learners:,} learners and their episodes need about {expected / 1e9:,.1f} GB of memory, "
                f"and {free / 1e9:.1f} GB is free; use fewer seeds, grid points or episodes"
            )
    return [_populate(cohort, settings) for cohort in cohorts.values()]


def _populate(cohort: _Cohort, settings: Settings) -> Simulation:
    seeds = range(settings.seed, settings.seed + settings.seeds)
    population = populate(cohort.template, seeds, cohort.tensors)
    numbers = (np.array(cohort.points)[:, None] * len(seeds) + np.arange(len(seeds))).ravel()
    population.learner.copy_(torch.from_numpy(numbers))
    return population.to(settings.device)
