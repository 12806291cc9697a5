"""The results of a run: its tables, its learners, its figures and its files."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.core import select
from dopatorch.core.copying import copies_whole
from dopatorch.core.part import learner_tensors, parts
from dopatorch.core.population import moved, with_state
from dopatorch.errors import Unknown
from dopatorch.training.grid import Point, point_label
from dopatorch.training.rerun import repetition, require_same_learners
from dopatorch.training.run import Run
from dopatorch.training.settings import Record, Settings
from dopatorch.training.simulation import Simulation
from dopatorch.training.source import Source, Trained


class Results:
    """What `train`, `experiment` and `load` return, and all that measures and figures see.

    Learner k is seed `k % seeds` of grid point `k // seeds`. Of a multirun, `learners`, `episodes` and
    `trace` hold all the jobs. Whatever needs a single run, such as `table`, is asked of one of `jobs`.
    """

    def __init__(self, source: Source) -> None:
        self._source = source

    def __repr__(self) -> str:
        return f"<Results: {self._source.extent()}>"

    def _repr_html_(self) -> str:
        table = self._source.headline().to_html(index=False, max_rows=24, float_format="{:.4g}".format)
        return f"<p><b>Results:</b> {self._source.extent()}</p>{table}"

    @property
    def learners(self) -> pd.DataFrame:
        """A row per learner: its seed, grid values, status and measures."""
        return self._source.learners

    @property
    def episodes(self) -> pd.DataFrame:
        """A row per learner and episode."""
        return self._source.episodes

    @property
    def trace(self) -> pd.DataFrame:
        """A row per recorded step."""
        return self._source.trace

    @property
    def evaluations(self) -> pd.DataFrame:
        """A row per greedy episode. Its `episode` is the number of episodes of training before it."""
        return self._source.evaluations

    @property
    def summary(self) -> dict[str, Any]:
        """The engine, the timings, the versions, and under `results` each grid point's measures."""
        return self._source.summary

    @property
    def ranking(self) -> pd.DataFrame:
        """A row per setting, best first, picked on half of the seeds and scored on the others."""
        return self._source.comparison.ranking

    def difference(
        self, first: Mapping[str, Any] | str, second: Mapping[str, Any] | str, measure: str | None = None
    ) -> Any:
        """The first setting's measure minus the second's, paired by seed.

        Args:
            first: swept values, such as `{"agent": "sarsa", "agent.alpha": 0.5}`, or a name from the report.
                If several settings fit, the best is picked on half of the seeds, and the others are used.
            second: likewise.
            measure: a column of `learners`. By default it is the objective.

        Returns:
            A named tuple: the `mean`, its 95% interval from `low` to `high`, the number of `seeds`, how many
            were `left_out` for an overflow or a missing measure, and the names of `first` and `second`.
        """
        return self._source.comparison.difference(first, second, measure)

    @cached_property
    def jobs(self) -> dict[str, "Results"]:
        """The finished jobs of a multirun, by the names of their folders."""
        return {name: Results(job) for name, job in self._source.jobs.items()}

    @property
    def unfinished(self) -> list[str]:
        """The names of the jobs of a multirun that failed or are still going."""
        return list(self._source.unfinished)

    def figures(self) -> dict[str, Any]:
        """Draw the report's figures, and return them by name. A notebook displays them."""
        return self._source.figures()

    def report(self, path: str | os.PathLike = "report.html") -> Path:
        """Write the report as one self-contained page, and return its path."""
        return self._source.report(Path(path).expanduser())

    def save(self, directory: str | os.PathLike) -> None:
        """Write the files that the command would, for `load`, `dopatorch report` and `resume=`.

        A directory that already holds results is refused.
        """
        self._source.save(Path(directory).expanduser())

    @property
    def source(self) -> Source:
        """What the one run is read from. This is for dopatorch's own use."""
        return self._source.single()

    @property
    def run(self) -> Run:
        """The run itself, with its engines. This is for dopatorch's own use."""
        return self._source.single().run

    @property
    def settings(self) -> Settings:
        """The run's `seed`, `seeds`, `episodes` and so on."""
        return self._source.single().settings

    @property
    def grid(self) -> list[Point]:
        """Each grid point's settings, as they were given."""
        return self._source.single().grid

    @property
    def grid_keys(self) -> list[str]:
        """The settings that the grid varies."""
        return list(self.grid[0])

    @cached_property
    def points(self) -> pd.DataFrame:
        """A row per grid point, with a column per grid key."""
        return self._source.roster[self.grid_keys][:: self.settings.seeds].reset_index(drop=True)

    @property
    def size(self) -> int:
        """The number of learners."""
        return len(self._source.roster)

    @cached_property
    def completed(self) -> np.ndarray:
        """How many episodes each learner had, (learners,)."""
        return self._source.roster.episodes.to_numpy(copy=True)

    @cached_property
    def overflowed(self) -> np.ndarray:
        """Whether each learner was stopped by an inf or a NaN, (learners,)."""
        return self._source.roster["status"].to_numpy() == "overflowed"

    @property
    def columns(self) -> list[str]:
        """The names that `table` takes."""
        return self._source.single().columns

    def raw_table(self, column: str) -> np.ndarray:
        """A column of `episodes` as (learners, episodes) in its own type. Only `completed` ones are valid."""
        if column not in self.columns:
            raise Unknown("column of episodes", column, self.columns)
        return self._source.single().table(column)

    def table(self, column: str, point: int | None = None) -> np.ndarray:
        """A column of `episodes` as (learners, episodes), for all grid points or one.

        It is NaN for a learner that overflowed, and after the last episode that a learner finished.
        """
        seeds = self.settings.seeds
        some = slice(None) if point is None else slice(point * seeds, (point + 1) * seeds)
        table = self.raw_table(column)[some]
        lacking = self.overflowed[some, None]
        if self.settings.total_steps:
            lacking = lacking | (np.arange(table.shape[1]) >= self.completed[some, None])
        return np.where(lacking, np.nan, table)

    def by_point(self, values: np.ndarray) -> np.ndarray:
        """(learners, …) as (grid points, seeds, …)."""
        return np.asarray(values).reshape(len(self.grid), self.settings.seeds, *values.shape[1:])

    def label(self, point: int) -> str:
        """A grid point's name, for a legend."""
        return point_label(self.grid[point])

    def environment(self) -> contextlib.AbstractContextManager[None]:
        """A block with the run's precision and no gradients. Measures and figures are called in one."""
        return self.run.environment()

    def populations(self) -> list[Any]:
        """The trained populations themselves, to be read only. `.learner` has their learners' numbers."""
        return self.run.cohorts

    def untrained(self, point: int) -> Simulation:
        """A new learner of a grid point, as its constructors leave it. `populate` gives it seeds."""
        with self.environment():
            return self.run.build(self.run.points[point])

    def learner(
        self, number: int, copies: int = 1, *, job: str | int | None = None, trust: bool = False
    ) -> Any:
        """One trained learner, with its `agent` and `env`. An annealed ε, β or σ stands at its last value.

        It is a copy, unless it holds what cannot be copied, such as a generator.

        Args:
            copies: several can look at states at once. They share their weights, and so must not learn.
            job: which job of a multirun.
            trust: as for `load`.
        """
        source = self._source.single(job)
        source.trusted |= trust
        cohort, place = source.run.find(number)
        is_itself = copies == len(cohort.learner) == 1 and not copies_whole(cohort)
        one = cohort if is_itself else moved(select(cohort, [place]), "cpu")
        for part in parts(one):
            part.settle()
        if copies == 1:
            return one
        learnt = dict(one.named_parameters())
        views = {name: x.expand(copies, *x.shape[1:]) for name, x in learner_tensors(one).items()}
        return with_state(one, {name: x if name in learnt else x.contiguous() for name, x in views.items()})

    def steps(self, number: int, episodes: Sequence[int]) -> pd.DataFrame:
        """One learner's steps in some episodes. If they were not recorded, it is trained again, alone.

        Raises:
            SettingError: if that gives another learner than the run's, as it may after a change of code.
        """
        had = self.settings.episodes
        if self.settings.total_steps:
            self.run.find(number)
            had = int(self.completed[number])
        wanted = sorted(Record(episodes=episodes).numbers(had) or ())
        recorded = self.trace[(self.trace.learner == number) & self.trace.episode.isin(wanted)]
        if recorded.episode.nunique() == len(wanted):
            return recorded
        self.run.find(number)  # which refuses a number that no learner has
        point, offset = divmod(number, self.settings.seeds)
        length = {} if self.run.code_changed else {"episodes": wanted[-1] + 1}
        record = Record(seeds=1, episodes=wanted)
        rerun = repetition(self.run, point, record, seed=self.settings.seed + offset, seeds=1, **length)
        rerun.finish()
        require_same_learners(rerun, self.run, number)
        return Trained(rerun).trace.assign(learner=number)

    def retrace(self, point: int, episodes: Sequence[int], seeds: int = 1) -> Iterator["Results"]:
        """Train a grid point's first seeds again, and yield their results after each of these episodes.

        Raises:
            SettingError: as `steps` does.
        """
        rerun = repetition(self.run, point, seeds=seeds)
        rerun.stages = sorted({*episodes, rerun.settings.episodes})
        for episode in episodes:
            while rerun.reached < episode and not rerun.finished:
                rerun.advance()
            require_same_learners(rerun, self.run, point * self.settings.seeds)
            yield Results(Trained(rerun))
