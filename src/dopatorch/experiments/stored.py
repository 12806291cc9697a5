"""Reads a run, or merges the jobs of a multirun, from their files."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dopatorch.analysis.comparison import Comparison, Objective
from dopatorch.errors import SettingError
from dopatorch.experiments.blueprint import CONFIG, Blueprint, other_command

if TYPE_CHECKING:
    from dopatorch.training.results import Results

SUMMARY = "summary.json"
NOT_SETTINGS = ("seed", "seeds", "threads")
"""Jobs that differ only in these are more seeds of one setting."""


@dataclass
class StoredRun:
    directory: Path
    blueprint: Blueprint
    restored: "Results | None" = field(default=None, repr=False)

    @cached_property
    def summary(self) -> dict[str, Any]:
        return json.loads((self.directory / SUMMARY).read_bytes())

    def results(self, trust: bool) -> "Results":
        """The trained learners, which are read from the checkpoint once."""
        from dopatorch.experiments.job import Job  # which imports this module's neighbours

        self.restored = self.restored or Job(self.blueprint, self.directory, trust).load()
        return self.restored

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
        # The same command line means something else once a config file has been edited.
        blueprints = pd.Series({name: job.blueprint for name, job in jobs.items()})
        meanings = blueprints.map(lambda each: each.definition("episodes") + repr(each.measures))
        alike = self.varied.assign(config="").duplicated()
        if (alike != self.varied.assign(config=meanings).duplicated()).any():
            self.varied["config"] = meanings.index.to_series().groupby(meanings).transform("first")

    @classmethod
    def find(cls, directory: Path) -> "Runs":
        if not directory.is_dir():
            raise SettingError(f"{directory} is not a directory")
        if (directory / CONFIG).exists():
            Blueprint.read(directory)  # which refuses what is not a run
            folders = [directory]
        else:
            found = (path.parent for path in directory.rglob(CONFIG) if not other_command(path.parent))
            folders = sorted(found, key=lambda x: (len(str(x)), x))
        names = {folder: str(folder.relative_to(directory)) for folder in folders}
        jobs = {name: StoredRun(x, Blueprint.read(x)) for x, name in names.items() if (x / SUMMARY).exists()}
        if not jobs:
            raise SettingError(
                f"{directory} holds no finished run" + "; continue it with resume=" * bool(folders)
            )
        # A job that was refused leaves a gap in the numbers.
        numbered = [int(x) for x in names.values() if x.isdigit() and (directory / "multirun.yaml").exists()]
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
        objective = Objective(**blueprints[0].objective)
        labels = (job.summary.get("measures", {}).get(objective.measure) for job in self.jobs.values())
        return Comparison(
            self.learners, list(keys), objective, " or ".join(dict.fromkeys(filter(None, labels)))
        )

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
        name = next(iter(self.jobs)) if job is None and len(self.jobs) == 1 else str(job)
        if name not in self.jobs:
            raise SettingError(f"job must be one of {', '.join(self.jobs)}")
        return self.jobs[name].results(trust).learner(number)
