"""Reads a run, or merges the jobs of a multirun, from their files."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.analysis.comparison import Comparison, Objective
from dopatorch.errors import SettingError
from dopatorch.training.blueprint import CONFIG, Blueprint

SUMMARY = "summary.json"
NOT_SETTINGS = ("seed", "seeds", "threads")
"""Jobs that differ only in these are more seeds of one setting."""


@dataclass
class StoredRun:
    directory: Path
    blueprint: Blueprint

    @cached_property
    def summary(self) -> dict[str, Any]:
        return json.loads((self.directory / SUMMARY).read_bytes())

    def read(self, table: str, **options: Any) -> pd.DataFrame:
        return pd.read_parquet(self.directory / f"{table}.parquet", **options)


class Runs:
    """The finished runs in a directory. Tables have a `job` column, and one per setting that jobs vary."""

    def __init__(self, jobs: dict[str, StoredRun], unfinished: list[str]) -> None:
        self.jobs, self.unfinished = jobs, unfinished
        given = pd.DataFrame([job.blueprint.given() for job in jobs.values()], list(jobs))
        given = given.astype({key: str for key in given if given[key].dtype == object})
        varied = [key for key in given if given[key].nunique(dropna=False) > 1 and key not in NOT_SETTINGS]
        self.varied = given[varied].rename(columns={"episodes": "run_episodes"})

    @classmethod
    def find(cls, directory: Path) -> "Runs":
        if not directory.is_dir():
            raise SettingError(f"{directory} is not a directory")
        folders = (
            [directory]
            if (directory / CONFIG).exists()
            else sorted({x.parent for x in directory.rglob(CONFIG)}, key=lambda x: (len(str(x)), x))
        )
        names = {folder: str(folder.relative_to(directory)) for folder in folders}
        jobs = {name: StoredRun(x, Blueprint.read(x)) for x, name in names.items() if (x / SUMMARY).exists()}
        if not jobs:
            raise SettingError(
                f"{directory} holds no finished run" + "; continue it with resume=" * bool(folders)
            )
        numbered = [
            int(name) for name in names.values() if name.isdigit()
        ]  # a job that was refused leaves a gap
        expected = {*names.values(), *map(str, range(max(numbered, default=0)))}
        return cls(jobs, sorted(expected - jobs.keys()))

    def _merged(self, table: str) -> pd.DataFrame:
        frames = [
            (frame := job.read(table)).assign(
                job=name,
                **{k: x for k, x in self.varied.loc[[name]].to_dict("index")[name].items() if k not in frame},
            )
            for name, job in self.jobs.items()
        ]
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def learners(self) -> pd.DataFrame:
        return self._merged("learners")

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return self._merged("episodes")

    @cached_property
    def trace(self) -> pd.DataFrame:
        return self._merged("trace")

    def by_experiment(self) -> dict[str, "Runs"]:
        names = dict.fromkeys(job.blueprint.experiment for job in self.jobs.values())
        return {
            name: Runs({k: x for k, x in self.jobs.items() if x.blueprint.experiment == name}, [])
            for name in names
        }

    @cached_property
    def comparison(self) -> Comparison:
        blueprints = [job.blueprint for job in self.jobs.values()]
        if len({repr((each.experiment, each.objective)) for each in blueprints}) > 1:
            raise SettingError(
                "these runs differ in experiment or objective, so their settings cannot be ranked"
            )
        keys = dict.fromkeys([*self.varied, *(key for each in blueprints for key in each.settings["grid"])])
        return Comparison(self.learners, list(keys), Objective(**blueprints[0].objective))

    @property
    def ranking(self) -> pd.DataFrame:
        """A row per setting, best first, picked on half of the seeds and scored on the others."""
        return self.comparison.ranking

    def curves(self, learners: pd.DataFrame, column: str) -> np.ndarray:
        """A column of the episodes of some rows of `learners`, as (learners, episodes)."""
        tables = (
            self.jobs[name]
            .read("episodes", columns=[column], filters=[("learner", "in", [*rows.learner])])
            .to_numpy(float)
            .reshape(len(rows), -1)
            for name, rows in learners.groupby("job")
        )
        return np.concatenate(list(tables))

    def learner(self, number: int, job: str | int | None = None, trust: bool = False) -> Any:
        """One trained learner, with its `agent` and `env`. `trust` lets the user's classes be imported."""
        from dopatorch.training.job import Job  # which imports this module's neighbours

        if (
            name := next(iter(self.jobs)) if job is None and len(self.jobs) == 1 else str(job)
        ) not in self.jobs:
            raise SettingError(f"job must be one of {', '.join(self.jobs)}")
        return Job(self.jobs[name].blueprint, self.jobs[name].directory, trust).load().results.learner(number)
