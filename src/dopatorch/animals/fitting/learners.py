"""Runs new learners of a model in a task, each with its own values of the free parameters."""

import contextlib
import functools
import logging
import sys
import time
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from dopatorch.animals.fitting.models import Model
from dopatorch.checks import Scope
from dopatorch.core import Discrete, populate
from dopatorch.core.generators import Generators
from dopatorch.core.part import learner_tensors, parts, register_loose
from dopatorch.core.population import initialise, precision, torch_threads
from dopatorch.core.tensors import per_learner
from dopatorch.engine.choose import ONE_AT_A_TIME, EngineName, choose_engine
from dopatorch.engine.fingerprint import structure
from dopatorch.engine.program import Engine, Phase, Rows, Sink
from dopatorch.engine.verdicts import NeedsPython
from dopatorch.envs.base import Env
from dopatorch.errors import SettingError
from dopatorch.learning.traces import require_room_in_traces, traces_in
from dopatorch.training.effects import declared_idle
from dopatorch.training.individual import Individual, individual, shared_state
from dopatorch.training.simulation import Simulation

log = logging.getLogger(__name__)
POPULATION_BYTES = 2**24  # more learners than fit in this take turns
FEWEST_TIMED = 256  # learners, for the engine to tell which of its kernels is quicker
OUTLOOK = 10  # learners are expected to run this many times as long as they have


class Steps:
    """A sink that keeps every step."""

    def __init__(self) -> None:
        self.chunks: list[Rows] = []

    def add_episodes(self, rows: Rows) -> None:
        pass

    def add_steps(self, rows: Rows) -> None:
        self.chunks.append({name: column.copy() for name, column in rows.items()})

    def rows(self) -> Rows:
        """All the steps, by `learner` and then in time."""
        rows = {name: np.concatenate([each[name] for each in self.chunks]) for name in self.chunks[0]}
        order = np.argsort(rows["learner"], kind="stable")
        return {name: column[order] for name, column in rows.items()}


def following(first_episodes: np.ndarray, subjects: np.ndarray) -> dict[str, np.ndarray]:
    """The settings with which learners each follow one of these `subjects` of a `Recorded` task."""
    first = first_episodes[subjects]
    stop = first_episodes[subjects + 1]
    return {
        "learner": subjects,
        "episodes": stop - first,
        "env.first_episode": first,
        "env.stop_episode": stop,
    }


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    """The precision of fits, in which their tasks must be built too."""
    with precision(torch.float64), torch.no_grad():
        yield


class Learners:
    """Learners that are compiled once and then used over and over.

    Args:
        kind: the loop, which may keep a score.
        most: the number of learners that one `run` is expected to have at most. More take turns.
    """

    @in_float64()
    def __init__(
        self,
        kind: type[Simulation],
        model: Model,
        env: Env,
        most: int,
        engine: EngineName = "auto",
        threads: int = 1,
    ) -> None:
        self.model = model
        self.template = _learner(kind, model, {}, env)
        _require_effects(model, kind, env)
        self.holders = [_holders(model, name, self.template) for name in model.free]
        self.blank = learner_tensors(self.template)
        room = max(1, POPULATION_BYTES // sum(x.nbytes for x in self.blank.values()))
        self.threads = threads
        self.seconds = 0.0
        self.engine: Engine | None = None
        """None if each learner needs Python, and so is made and run by itself."""
        try:
            with torch_threads(threads):
                self.population = populate(self.template, range(min(room, most)))
                self.engine = choose_engine(self.population, engine, threads)
        except NeedsPython as reason:
            log.warning(ONE_AT_A_TIME, reason)
            self.shared = shared_state(*(self._individual({}, Generators(0)) for _ in range(2)))

    @in_float64()
    def run(
        self,
        values: np.ndarray,
        settings: Mapping[str, np.ndarray],
        seeds: np.ndarray,
        steps: int,
        score: str = "total",
        sink: Sink | None = None,
    ) -> np.ndarray:
        """Returns each learner's tensor `score` at the end, or NaN if it overflowed.

        Args:
            values: the free parameters, (learners, free).
            settings: each learner's value of tensors of the loop, by name. `episodes` is one of them.
            seeds: (learners,).
            steps: the most that a learner takes.
            sink: takes every step.
        """
        scores = np.empty(len(values))
        size = len(self.population.phase) if self.engine else 1
        with torch_threads(self.threads):
            for start in range(0, len(values), size):
                turn = slice(start, start + size)
                engine = self._renewed(values[turn], seeds[turn])
                own = {name: x[: len(scores[turn])] for name, x in learner_tensors(engine.program).items()}
                for name, column in settings.items():
                    own[name].copy_(torch.tensor(column[turn]))
                own["watched"].fill_(sink is not None)
                own["phase"].masked_fill_(own["episodes"] == 0, Phase.STOPPED)
                self._advance(engine, len(scores[turn]), steps, sink)
                scores[turn] = own[score].masked_fill(own["overflowed"], torch.nan).numpy()
        return scores

    def _advance(self, engine: Engine, learners: int, steps: int, sink: Sink | None) -> None:
        if sink is None and learners >= FEWEST_TIMED:
            engine.tune(steps, OUTLOOK * self.seconds)
        begun = time.perf_counter()
        engine.advance(steps, sink)
        self.seconds += time.perf_counter() - begun
        require_room_in_traces(engine.program)

    def _renewed(self, values: np.ndarray, seeds: np.ndarray) -> Engine:
        """An engine whose first learners are new, and whose others have stopped."""
        if self.engine is None:
            generators = Generators(int(seeds[0]))
            learner = self._individual(dict(zip(self.model.free, values[0])), generators)
            return Individual(learner, generators, self.shared)
        population = self.population
        own = {name: x[: len(values)] for name, x in learner_tensors(population).items()}
        for name, x in own.items():
            x.copy_(self.blank[name])
        for names, column in zip(self.holders, values.T):
            for name in names:
                own[name].copy_(per_learner(torch.tensor(column), own[name]))
        population.phase[len(values) :] = Phase.STOPPED
        for part in parts(population):
            part.initialised = False
        initialise(population, torch.from_numpy(np.pad(seeds, (0, len(population.phase) - len(seeds)))))
        return self.engine

    def _individual(self, values: dict[str, float], generators: Generators) -> Simulation:
        kind = type(self.template)
        return individual(lambda _: _learner(kind, self.model, values, self.template.env), {}, generators)


def _learner(kind: type[Simulation], model: Model, values: dict[str, float], env: Env) -> Simulation:
    """One learner with these parameters, whose traces have room for any γλ within the model's bounds."""
    learner = kind(model.agent_at(values), env)
    if traces := traces_in(learner):
        at_most = kind(model.agent_at({name: each.bounds[1] for name, each in model.free.items()}), env)
        for trace, longest in zip(traces, traces_in(at_most)):
            trace.reserve(longest.highest)
    register_loose(learner)
    return learner


def _require_effects(model: Model, kind: type[Simulation], env: Env) -> None:
    """The likelihood would be flat in a setting that the task never uses."""
    off_centre = model.scaled(np.full(len(model.free), 0.6))  # midway is often 0, which idles other settings
    agent = kind(model.agent_at(dict(zip(model.free, off_centre))), env).agent
    single_action = isinstance(env.actions, Discrete) and env.actions.size == 1
    scope = Scope(sys.maxsize, env.max_steps, env.single_step, single_action)
    for name, parameter in model.free.items():
        *path, setting = parameter.setting.split(".")
        owner = functools.reduce(lambda part, key: part.settings[key], path, agent)
        for keys, need in declared_idle(owner, scope):
            if setting in keys.split():
                raise SettingError(
                    f"{model.name} cannot fit {name}: it needs {need}; or fix it by equal bounds"
                )


def _holders(model: Model, name: str, template: Simulation) -> list[str]:
    """The tensors that hold a parameter. A fit would miss any other way in which it reached the agent."""
    parameter = model.parameters[name]
    middle = sum(parameter.bounds) / 2
    usual = learner_tensors(template)
    holders: set[str] = set()
    for value in parameter.bounds:
        changed = _learner(type(template), model, {name: value}, template.env)
        same_shape = structure(changed.agent) == structure(template.agent)
        tensors = learner_tensors(changed) if same_shape else {}
        moved = [
            key for key, x in tensors.items() if not torch.equal(x.nan_to_num(), usual[key].nan_to_num())
        ]
        holders.update(moved)
        if not moved or not all(
            (tensors[key] == value).all() and (usual[key] == middle).all() for key in moved
        ):
            raise SettingError(
                f"{model.name} cannot fit {name}: between its bounds, the agent must keep "
                f"{parameter.setting} as it is in a hyper(), and derive nothing from it when it is built"
            )
    return sorted(holders)
