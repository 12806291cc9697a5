"""A run in progress: populations, their engines and their history."""

import bisect
import collections
import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from tqdm import tqdm

from dopatorch.core.generators import Generators
from dopatorch.core.part import is_finite, parts
from dopatorch.core.population import precision, torch_threads
from dopatorch.engine.choose import ONE_AT_A_TIME
from dopatorch.engine.gpu.card import off_card, on_card
from dopatorch.engine.pace import Paced
from dopatorch.engine.program import Engine, Phase
from dopatorch.engine.verdicts import NeedsPython
from dopatorch.errors import SettingError
from dopatorch.learning.traces import require_room_in_traces
from dopatorch.machine import available_cores
from dopatorch.progress import progress_bar
from dopatorch.training import transfer
from dopatorch.training.greedy import Examiner
from dopatorch.training.grid import Point
from dopatorch.training.history import COLUMNS, History
from dopatorch.training.individual import Individual, individual, shared_state
from dopatorch.training.plan import Cohort, plan
from dopatorch.training.recipe import Recipe, grid_points
from dopatorch.training.relay import simulation_engine
from dopatorch.training.settings import Settings, doublings
from dopatorch.training.simulation import Simulation

log = logging.getLogger(__name__)


class Run:
    """Learners advance in stages, and all finish one before any starts the next.

    A stage ends where recording starts or stops, and at 1, 2, 4, … episodes, where weights can be looked at.
    It also ends where learners are evaluated, and where callbacks look at them.
    Neither stages nor the chunks within them make any difference to what is learnt.

    Learners are on a GPU only while they train, so they are restored and looked at on any machine. They are
    made there, unless they are needed before the training starts.
    """

    def __init__(self, build: Recipe, settings: Settings) -> None:
        self.build = build
        self.settings = settings
        self.points = grid_points(build, settings)
        self.threads = settings.threads or available_cores()
        self.size = len(self.points) * settings.seeds
        start = time.perf_counter()
        with self.environment():
            self._planned = self._plan()
        if settings.device == "cpu":
            self.cohorts = self._populations("cpu")
        self.setup_seconds = time.perf_counter() - start
        self.history = History(self.size, 1 if settings.open_ended else settings.episodes)
        self.recorded = settings.record.numbers(settings.episodes)
        watched = self.recorded if settings.record.seeds or settings.record.learners else None
        edges = {k + 1 for k in watched or ()} ^ (watched or set())
        self.stages = sorted({*edges, *doublings(settings.episodes), settings.episodes} - {0})
        self.reached = 0
        """The number of episodes that the last whole stage ended at."""
        self.planned = settings.episodes
        """`settings.episodes` at the start. If the run ends sooner, that becomes the number reached."""
        self.ended_by: Literal["episodes", "total_steps", "callback"] = "episodes"
        self.initial: list[transfer.Group] = []
        """The weights that the learners started from, if they took them from another run."""
        self.look_every: int | None = None
        """The episodes between two looks of callbacks and loggers, if there are any."""
        self.engine_name = ""
        self.code_changed = False
        """Whether other code than today's did some of the training, so that a rerun may differ."""
        self.compile_seconds = 0.0
        self.train_seconds = 0.0
        self._turn = 0
        self._examiners: list[Examiner] = []

    def _plan(self) -> list[Cohort]:
        return plan(self._learner, self.points, self.settings)

    def _populations(self, device: str) -> list[Simulation]:
        """Makes them once, and lets go of the plan, which holds a learner of each grid point."""
        seeds = range(self.settings.seed, self.settings.seed + self.settings.seeds)
        planned, self._planned = self._planned, []
        with self.environment():
            return [cohort.population(seeds, device) for cohort in planned]

    @cached_property
    def cohorts(self) -> list[Simulation]:
        """The populations."""
        return self._populations("cpu")

    @classmethod
    def checked(cls, build: Recipe, episodes: int | None = None, **values: Any) -> Self:
        """From settings that may be wrong. Without `episodes`, the task or `total_steps` says how many."""
        if values.get("total_steps") is not None:
            if episodes is not None:
                raise SettingError("total_steps takes the place of episodes; give only one of them")
            episodes = Settings.checked(**values).total_steps
        if episodes is None:
            settings = Settings.checked(**values)
            # A recipe keeps the task that it builds here.
            with precision(getattr(torch, settings.dtype)), Generators(settings.seed).in_use():
                episodes = max(build(point).env.episodes for point in grid_points(build, settings))
        return cls(build, Settings.checked(episodes=episodes, **values))

    def _learner(self, point: Point) -> Simulation:
        learner = self.build(point)
        learner.count(self.settings.total_steps, self.settings.record.means)
        return learner

    def start_from(self, weights: list[transfer.Group]) -> None:
        """Give the learners of a new run their first weights."""
        self.initial = weights
        with self.environment():
            for cohort in self.cohorts:
                transfer.start(cohort, weights)

    @contextlib.contextmanager
    def environment(self) -> Iterator[None]:
        """torch's global settings, as this run's modules need them."""
        with precision(getattr(torch, self.settings.dtype)), torch_threads(self.threads), torch.no_grad():
            yield

    @cached_property
    def engines(self) -> list[Engine]:
        """One for each cohort. A cohort that needs Python gives way to one for each of its learners."""
        if self.settings.device == "cuda":
            start = time.perf_counter()
            is_made = not self._planned  # on the CPU, for a checkpoint or for init_from
            self.cohorts = on_card(self.cohorts if is_made else self._populations("cuda"))
            self.setup_seconds += time.perf_counter() - start
        start = time.perf_counter()
        engines: list[Any] = []
        reasons: dict[str, None] = {}
        with self.environment():
            for cohort in self.cohorts:
                self._watch(cohort, True)
                try:
                    engines.append(simulation_engine(cohort, self.settings.engine, self.threads))
                except NeedsPython as reason:
                    reasons[str(reason)] = None
                    engines += self._individuals(cohort)
        for text in reasons:
            log.warning(ONE_AT_A_TIME, text)
        self.cohorts = [engine.program for engine in engines]
        if self.settings.evaluation.every:
            with self.environment():
                self._examiners = [Examiner(engine, self.settings, self.threads) for engine in engines]
        self.compile_seconds += time.perf_counter() - start
        self.engine_name = "+".join(sorted({engine.name for engine in engines}))
        return engines

    def _individuals(self, cohort: Simulation) -> list[Individual]:
        """Each of the cohort's learners, made anew by itself."""
        by_point: dict[int, list[Individual]] = collections.defaultdict(list)
        for number in cohort.learner.tolist():
            point, offset = divmod(number, self.settings.seeds)
            generators = Generators(self.settings.seed + offset)
            learner = individual(self._learner, self.points[point], generators)
            learner.learner.fill_(number)
            if self.initial:
                with generators.in_use():
                    transfer.start(learner, self.initial)
            by_point[point].append(Individual(learner, generators, fuses=self.settings.engine == "auto"))
        if self.size > 1:
            for point, engines in by_point.items():
                other = individual(self._learner, self.points[point], Generators(self.settings.seed))
                shared = shared_state(engines[0].program, other)
                for engine in engines:
                    engine.shared = shared
        return [engine for engines in by_point.values() for engine in engines]

    @property
    def needs_python(self) -> bool:
        """Whether some learners run by themselves, and so may keep what they learn outside tensors."""
        return any(isinstance(engine, Individual) for engine in self.engines)

    @property
    def state_is_in_tensors(self) -> bool:
        """Whether a checkpoint holds all that is needed to go on."""
        declared = any(part.eager_only for cohort in self.cohorts for part in parts(cohort))
        return not declared and not self.needs_python

    def _watch(self, cohort: Simulation, recording: bool) -> None:
        record = self.settings.record
        seeds = self.settings.seeds
        among_first = cohort.learner % seeds < (seeds if record.seeds == "all" else record.seeds)
        listed = torch.isin(cohort.learner, cohort.learner.new_tensor(record.learners))
        cohort.watched.copy_((among_first | listed) & recording)

    @property
    def finished(self) -> bool:
        """Whether every learner has had all its episodes or steps, or has overflowed."""
        return self.reached == self.settings.episodes

    @cached_property
    def _paced(self) -> list[Paced]:
        return [Paced(engine) for engine in self.engines]

    def _goal(self) -> int:
        """The number of episodes at which the present stage ends."""
        goal = self.stages[bisect.bisect(self.stages, self.reached)]
        if goal > self.history.shape[1]:
            self.history.resize(goal)
        for every in filter(None, (self.settings.evaluation.every, self.look_every)):
            goal = min(goal, (self.reached // every + 1) * every)
        return goal

    def advance(self, steps: int | None = None) -> None:
        """One chunk, of the next cohort in turn that has not finished the stage."""
        paced = self._paced
        start = time.perf_counter()
        compiling = 0.0
        goal = self._goal()
        with self.environment():
            if (k := self._next_cohort(goal)) is not None:
                self._turn = k + 1
                self._watch(self.cohorts[k], self.recorded is None or self.reached in self.recorded)
                before = paced[k].engine.compile_seconds
                paced[k].advance(self.history, self._steps_left(self.cohorts[k]), steps)
                compiling = paced[k].engine.compile_seconds - before
                require_room_in_traces(self.cohorts[k])
            if self._next_cohort(goal) is None:
                self._end_stage(goal)
        self.compile_seconds += compiling
        self.train_seconds += time.perf_counter() - start - compiling
        if self.finished:
            self._close()

    def _end_stage(self, goal: int) -> None:
        evaluation = self.settings.evaluation
        if evaluation.every and goal % evaluation.every == 0:
            played = History(self.size, evaluation.episodes or 1)
            for examiner in self._examiners:
                examiner.examine(goal, played)
            self.history.add_evaluation(goal, played)
        self.reached = goal
        if self.settings.total_steps and not any(cohort.can_go_on().any() for cohort in self.cohorts):
            self.reached = max(1, int(self.column("episode").max()))
            self.end_at(self.reached, "total_steps")

    def end_at(self, episodes: int, cause: Literal["total_steps", "callback"]) -> None:
        """Make this a run of fewer episodes than were planned."""
        self.ended_by = cause
        self.settings = dataclasses.replace(self.settings, episodes=episodes)
        self.stages = sorted({min(stage, episodes) for stage in self.stages})
        self.history.resize(episodes)

    def stop_early(self) -> None:
        """End the run with the stage that has just ended."""
        self.end_at(self.reached, "callback")
        self._close()

    def _close(self) -> None:
        for cohort in self.cohorts:
            cohort.overflowed |= ~is_finite(cohort, all_weights=True)
        self._examiners = []
        self.cohorts = list(map(off_card, self.cohorts))
        for engine, cohort in zip(self.engines, self.cohorts):
            engine.program = cohort  # which frees the card's memory
        if not self.history.tables:  # no episode has ended
            self.history.tables = {x: np.zeros(self.history.shape, kind) for x, kind in COLUMNS.items()}

    def _steps_left(self, cohort: Simulation) -> float:
        """An estimate, from the length of the episodes so far. NaN before the first has ended."""
        if self.settings.total_steps:
            return len(cohort.episode) * self.settings.total_steps - _steps(cohort)
        done = int(cohort.episode.sum())
        left = len(cohort.episode) * self.settings.episodes - done
        return left * _steps(cohort) / done if done else math.nan

    def _next_cohort(self, goal: int) -> int | None:
        for k in (turn % len(self.cohorts) for turn in range(self._turn, self._turn + len(self.cohorts))):
            self.cohorts[k].run_until(goal)
            if (self.cohorts[k].phase != Phase.STOPPED).any():
                return k
        return None

    def progress_bar(self) -> tqdm:
        """A bar for `show`."""
        if self.settings.total_steps:
            return progress_bar(self.settings.total_steps, "Training", "step")
        return progress_bar(self.settings.episodes, "Training", "episode")

    def show(self, bar: tqdm) -> None:
        """Move a bar to the mean number of episodes, or of steps, so far."""
        if not bar.disable:
            done = self.steps / self.size if self.settings.total_steps else self.column("episode").mean()
            bar.update(done - bar.n)

    def finish(self, between: Callable[[], None] = lambda: None) -> None:
        """Train to the end, and call `between` after each chunk."""
        with self.progress_bar() as bar:
            while not self.finished:
                self.advance()
                between()
                self.show(bar)

    def find(self, number: int) -> tuple[Simulation, int]:
        """The cohort that holds a learner, and the learner's place in it."""
        for cohort in self.cohorts:
            if places := (cohort.learner == number).nonzero()[:, 0].tolist():
                return cohort, places[0]
        raise IndexError(f"there is no learner {number} among {self.size}")

    def column(self, name: str) -> np.ndarray:
        """One of the simulations' own buffers, or `steps_taken`, in the order of the learners' numbers."""
        numbers = torch.cat([cohort.learner for cohort in self.cohorts]).cpu()
        found = (getattr(cohort, name) for cohort in self.cohorts)
        values = torch.cat([each() if callable(each) else each for each in found]).cpu()
        return torch.empty_like(values).index_copy_(0, numbers, values).numpy()

    @property
    def steps(self) -> int:
        """How many all the learners have taken."""
        return sum(map(_steps, self.cohorts))


def _steps(cohort: Simulation) -> int:
    return int(cohort.steps_taken().sum())
