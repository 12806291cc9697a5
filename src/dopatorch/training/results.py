"""The results of a run, as tables."""

import contextlib
import dataclasses
import importlib.metadata
import platform
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.core import select
from dopatorch.core.copying import copies_whole
from dopatorch.core.part import learner_tensors, parts
from dopatorch.core.population import moved, with_state
from dopatorch.errors import SettingError, Unknown
from dopatorch.training.formats import FORMAT_VERSION
from dopatorch.training.grid import point_label
from dopatorch.training.run import Run
from dopatorch.training.settings import Record, Settings
from dopatorch.training.simulation import Simulation


def _cell(value: Any) -> Any:
    return value if isinstance(value, int | float | str) else str(value)


def grid_table(points: list[dict[str, Any]]) -> pd.DataFrame:
    """A row per grid point. A key whose values are not all numbers has them as text."""
    table = pd.DataFrame(
        [{key: _cell(value) for key, value in point.items()} for point in points], range(len(points))
    )
    return table.astype({key: str for key in table if table[key].dtype == object})


def repetition(run: Run, point: int, record: Record = Settings.record, **changes: Any) -> Run:
    """A new run of one grid point, whose learners do what those of the same seeds did in `run`."""
    settings = dataclasses.replace(run.settings, grid=None, record=record, **changes)
    return Run(lambda _: run.build(run.points[point]), settings)


def require_same_episodes(rerun: Run, stored: dict[str, np.ndarray], numbers: Sequence[int]) -> None:
    """Raise unless the learners that were trained again are the stored learners of these numbers."""
    done = np.arange(rerun.settings.episodes) < rerun.column("episode")[:, None]
    for column in ("steps", "return"):
        old = stored[column][numbers, : rerun.settings.episodes]
        same = np.isclose(rerun.history.tables[column], old, rtol=1e-4, atol=1e-6, equal_nan=True)
        if not same[done].all():
            raise SettingError(
                "training the learner again gave other episodes than the run's, so it cannot stand for it; "
                "record what you need during the run"
            )


class Results:
    """What `train` returns, and what figures are drawn from."""

    def __init__(self, run: Run) -> None:
        self.run, self.settings = run, run.settings
        self.points = grid_table(run.points)
        self.grid_keys: list[str] = list(self.points.columns)
        numbers, seeds = np.arange(run.size), self.settings.seeds
        self.completed, self.overflowed = run.column("episode"), run.column("overflowed")
        self.learners = pd.DataFrame(
            {"learner": numbers, "seed": self.settings.seed + numbers % seeds}
        ).assign(
            **{key: column.to_numpy()[numbers // seeds] for key, column in self.points.items()},
            status=np.where(self.overflowed, "overflowed", "finished"),
            episodes=self.completed,
        )
        """A row per learner. Measures add their columns here."""
        self.size = run.size
        """The number of learners."""
        self.grid = run.points
        """Each grid point's settings, as they were given."""

    @property
    def columns(self) -> list[str]:
        """The names that `table` takes."""
        return list(self.run.history.tables)

    def raw_table(self, column: str) -> np.ndarray:
        """A column of `episodes` as (learners, episodes) in its own type. Only `completed` ones are valid."""
        if column not in self.columns:
            raise Unknown("column of episodes", column, self.columns)
        return self.run.history.tables[column]

    def environment(self) -> contextlib.AbstractContextManager[None]:
        """A block with the run's precision and no gradients. Measures and figures are called in one."""
        return self.run.environment()

    def populations(self) -> list[Any]:
        """The trained populations themselves, to be read only. `.learner` has their learners' numbers."""
        return self.run.cohorts

    def untrained(self, point: int) -> Simulation:
        """A new learner of a grid point, as its constructors leave it. `populate` gives it seeds."""
        with self.environment():
            return self.run.build(self.grid[point])

    def retrace(self, point: int, episodes: Sequence[int], seeds: int = 1) -> Iterator["Results"]:
        """Train a grid point's first seeds again, and yield their results after each of these episodes."""
        rerun = repetition(self.run, point, seeds=seeds)
        rerun.stages = sorted({*episodes, self.settings.episodes})
        first = point * self.settings.seeds
        for episode in episodes:
            while rerun.reached < episode:
                rerun.advance()
            if episode:
                require_same_episodes(rerun, self.run.history.tables, range(first, first + seeds))
            yield Results(rerun)

    def episode_frames(self, rows: int) -> Iterator[pd.DataFrame]:
        """`episodes` in pieces of about this many rows."""
        identity = self.learners[["learner", "seed", *self.grid_keys]]
        step = max(1, rows // self.settings.episodes)
        for some in (slice(first, first + step) for first in range(0, len(identity), step)):
            done = np.arange(self.settings.episodes) < self.completed[some, None]
            who, episode = np.nonzero(done)
            tables = {name: table[some][done] for name, table in self.run.history.tables.items()}
            yield identity[some].take(who).reset_index(drop=True).assign(episode=episode, **tables)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row per learner and episode."""
        return next(self.episode_frames(self.run.size * self.settings.episodes))

    @cached_property
    def trace(self) -> pd.DataFrame:
        """A row per recorded step."""
        frames = [pd.DataFrame(rows) for rows in self.run.history.merged_steps()]
        if not frames:
            return pd.DataFrame(columns=["learner", "episode", "step", "reward", "value", "delta"])
        return pd.concat(frames).sort_values(["learner", "episode", "step"], ignore_index=True)

    def table(self, column: str, point: int | None = None) -> np.ndarray:
        """A column of `episodes` as (learners, episodes), for all grid points or one. NaN if overflowed."""
        if column not in (tables := self.run.history.tables):
            raise Unknown("column of episodes", column, tables)
        seeds = self.settings.seeds
        some = slice(None) if point is None else slice(point * seeds, (point + 1) * seeds)
        return np.where(self.overflowed[some, None], np.nan, tables[column][some])

    def by_point(self, values: np.ndarray) -> np.ndarray:
        """(learners, …) as (grid points, seeds, …)."""
        return np.asarray(values).reshape(len(self.points), self.settings.seeds, *values.shape[1:])

    def label(self, point: int) -> str:
        """A grid point's name, for a legend."""
        return point_label(self.run.points[point])

    def learner(self, number: int, copies: int = 1) -> Any:
        """One trained learner, with its `agent` and `env`. Several `copies` can look at states at once.

        An annealed ε, β or σ stands at its last value. Copies share their weights, which may be large, and so
        must not learn. A learner that holds what cannot be copied, such as a generator, is given itself.
        """
        for cohort in self.run.cohorts:
            if len(place := (cohort.learner == number).nonzero()[:, 0]):
                is_itself = copies == len(cohort.learner) == 1 and not copies_whole(cohort)
                one = cohort if is_itself else moved(select(cohort, place), "cpu")
                for part in parts(one):
                    part.settle()
                if copies == 1:
                    return one
                learnt = dict(one.named_parameters())
                views = {name: x.expand(copies, *x.shape[1:]) for name, x in learner_tensors(one).items()}
                return with_state(one, {k: x if k in learnt else x.contiguous() for k, x in views.items()})
        raise IndexError(f"there is no learner {number} among {self.run.size}")

    def steps(self, number: int, episodes: Sequence[int]) -> pd.DataFrame:
        """One learner's steps in some episodes. If they were not recorded, it is trained again, alone."""
        wanted = sorted(Record(episodes=episodes).numbers(self.settings.episodes) or ())
        recorded = self.trace[(self.trace.learner == number) & self.trace.episode.isin(wanted)]
        if recorded.episode.nunique() == len(wanted):
            return recorded
        point, offset = divmod(number, self.settings.seeds)
        seed, record = self.settings.seed + offset, Record(seeds=1, episodes=wanted)
        run = repetition(self.run, point, seed=seed, seeds=1, episodes=wanted[-1] + 1, record=record)
        run.finish()
        require_same_episodes(run, self.run.history.tables, [number])
        return Results(run).trace.assign(learner=number)

    @cached_property
    def summary(self) -> dict[str, Any]:
        packages = ("dopatorch", "torch", "llvmlite", "numpy")
        return {
            "format_version": FORMAT_VERSION,
            "engine": self.run.engine_name,
            "learners": self.run.size,
            "overflowed": int(self.overflowed.sum()),
            "episodes": self.settings.episodes,
            "steps": self.run.steps,
            "train_seconds": self.run.train_seconds,
            "setup_seconds": self.run.setup_seconds,
            "compile_seconds": self.run.compile_seconds,
            "threads": self.run.threads,
            "versions": {"python": platform.python_version()}
            | {x: importlib.metadata.version(x) for x in packages},
        }
