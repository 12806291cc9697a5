"""What a `Results` is read from. `experiments` adds the sources that have measures, figures and files."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.core.part import learner_tensors
from dopatorch.errors import SettingError
from dopatorch.training.formats import FORMAT_VERSION, release_of
from dopatorch.training.grid import Point, grid_table
from dopatorch.training.history import widened
from dopatorch.training.run import Run
from dopatorch.training.settings import Settings
from dopatorch.training.transfer import FinalTensors

PACKAGES = ("dopatorch", "torch", "llvmlite", "numpy")
NO_EVALUATIONS = pd.DataFrame({"learner": 0, "episode": 0, "steps": 0, "return": 0.0}, index=[])


def extent(settings: Settings, points: int) -> str:
    """How much a run has, such as "2 settings × 20 seeds × 500 episodes"."""
    counts = {"setting": points} if points > 1 else {}
    counts["seed"] = settings.seeds
    counts |= {"step": settings.total_steps} if settings.total_steps else {"episode": settings.episodes}
    return " × ".join(f"1 {noun}" if n == 1 else f"{n:,} {noun}s" for noun, n in counts.items())


class Source:
    """The attributes are those of `Results`. A subclass finds each when it is first asked for."""

    run: Run
    settings: Settings
    grid: list[Point]
    roster: pd.DataFrame
    """`learners`, which here need not have its measures."""
    learners: pd.DataFrame
    episodes: pd.DataFrame
    trace: pd.DataFrame
    evaluations: pd.DataFrame
    columns: list[str]
    summary: dict[str, Any]
    comparison: Any
    """The settings, ranked. Its class is in `analysis`."""
    jobs: Mapping[str, "Source"] = {}
    unfinished: Sequence[str] = ()
    address = "<results in memory>"
    """What the config of a run that starts from this one says."""
    trusted = False
    """Whether a stored run may import the user's code."""

    def single(self, job: str | int | None = None) -> "Source":
        """The one run that is meant: this one, or a job of a multirun."""
        if job is not None:
            raise SettingError(f"job={job} needs a multirun, and these results are of one run")
        return self

    def table(self, column: str) -> np.ndarray:
        """One of `columns`, as (learners, episodes)."""
        raise NotImplementedError

    def final_tensors(self) -> FinalTensors:
        """The learners' tensors, for which no code of theirs is imported."""
        raise NotImplementedError

    def figures(self) -> dict[str, Any]:
        """Matplotlib figures by name."""
        raise NotImplementedError

    def report(self, path: Path) -> Path:
        """Write the report as one page, and return its path."""
        raise NotImplementedError

    def save(self, directory: Path) -> None:
        """Write the command's files."""
        raise NotImplementedError

    def extent(self) -> str:
        """How much was run, in a few words."""
        return extent(self.settings, len(self.grid))

    def headline(self) -> pd.DataFrame:
        """The summary's row for each grid point, with its measures under their labels."""
        return pd.DataFrame(self.summary.get("results")).rename(columns=self.summary.get("measures", {}))


class Trained(Source):
    """A run that is in memory."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.settings = run.settings
        self.grid = run.points
        self.columns = list(run.history.tables)
        numbers = np.arange(run.size)
        point, offset = np.divmod(numbers, run.settings.seeds)
        grid = grid_table(run.points) if run.points[0] else {}
        self.roster = pd.DataFrame(
            {
                "learner": numbers,
                "seed": run.settings.seed + offset,
                **{str(key): column.to_numpy()[point] for key, column in grid.items()},
                "status": np.where(run.column("overflowed"), "overflowed", "finished"),
                "episodes": run.column("episode"),
            }
        )
        if run.settings.total_steps:
            self.roster["steps"] = run.column("steps_taken")

    def final_tensors(self) -> FinalTensors:
        groups = [learner_tensors(cohort) for cohort in self.run.cohorts]
        return FinalTensors(groups, FORMAT_VERSION, self.run.needs_python)

    def table(self, column: str) -> np.ndarray:
        return widened(column, self.run.history.tables[column])

    @cached_property
    def learners(self) -> pd.DataFrame:
        return self.roster.copy()

    def episode_frames(self, rows: int) -> Iterator[pd.DataFrame]:
        """`episodes` in pieces of about this many rows."""
        identity = {key: self.roster[key].array for key in ("learner", "seed", *self.grid[0])}
        completed = self.roster.episodes.to_numpy()
        step = max(1, rows // self.settings.episodes)
        for first in range(0, len(completed), step):
            some = slice(first, first + step)
            done = np.arange(self.settings.episodes) < completed[some, None]
            who, episode = np.nonzero(done)
            columns = {key: column.take(first + who) for key, column in identity.items()}
            columns["episode"] = episode
            columns |= {x: widened(x, table[some][done]) for x, table in self.run.history.tables.items()}
            yield pd.DataFrame(columns, copy=False)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return next(self.episode_frames(self.run.size * self.settings.episodes))

    @cached_property
    def trace(self) -> pd.DataFrame:
        frames = [pd.DataFrame(rows) for rows in self.run.history.merged_steps()]
        if not frames:
            return pd.DataFrame(columns=["learner", "episode", "step", "reward", "value", "delta"])
        return pd.concat(frames).sort_values(["learner", "episode", "step"], ignore_index=True)

    @cached_property
    def evaluations(self) -> pd.DataFrame:
        if not self.run.history.evaluations:
            return NO_EVALUATIONS.copy()
        stacked = self.run.history.stacked_evaluations()
        learner, when, repeat = np.nonzero(stacked["steps"].swapaxes(0, 1))
        values = {name: stacked[name][when, learner, repeat] for name in ("steps", "return")}
        return pd.DataFrame({"learner": learner, "episode": stacked["episode"][when], **values})

    @cached_property
    def summary(self) -> dict[str, Any]:  # type: ignore[override]
        versions = {name: release_of(name) for name in PACKAGES}
        return {
            "format_version": FORMAT_VERSION,
            "engine": self.run.engine_name,
            "learners": self.run.size,
            "overflowed": int(self.run.column("overflowed").sum()),
            "episodes": self.settings.episodes,
            "ended_by": self.run.ended_by,
            "steps": self.run.steps,
            "train_seconds": self.run.train_seconds,
            "setup_seconds": self.run.setup_seconds,
            "compile_seconds": self.run.compile_seconds,
            "threads": self.run.threads,
            "versions": {"python": platform.python_version()} | versions,
        }
