"""A run that is read from its files: tables from Parquet, and learners from the checkpoint when asked for."""

import json
import logging
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from dopatorch.analysis.comparison import Comparison, Objective
from dopatorch.analysis.page import Section
from dopatorch.analysis.statistics import number
from dopatorch.errors import SettingError, Unavailable
from dopatorch.experiments.blueprint import SUMMARY, Blueprint
from dopatorch.experiments.directory import LOCK
from dopatorch.experiments.job import CHECKPOINTS, Job
from dopatorch.experiments.report import MEANS, overflow_warning, run_section, stored_pictures
from dopatorch.experiments.reported import Reported
from dopatorch.training import checkpoint
from dopatorch.training.grid import Point, points
from dopatorch.training.run import Run
from dopatorch.training.settings import Settings
from dopatorch.training.source import NO_EVALUATIONS
from dopatorch.training.transfer import FinalTensors

log = logging.getLogger(__name__)


class OnDisk(Reported):
    """What a stored run and a multirun have in common."""

    directory: Path
    comparison: Comparison

    def read(self, table: str) -> pd.DataFrame:
        """One of the Parquet files, by its name without the suffix."""
        raise NotImplementedError

    learners = cached_property(lambda self: self.read("learners"))
    roster = cached_property(lambda self: self.read("learners"))
    episodes = cached_property(lambda self: self.read("episodes"))
    trace = cached_property(lambda self: self.read("trace"))
    evaluations = cached_property(lambda self: self.read("evaluations"))

    def save(self, directory: Path) -> None:
        if directory.resolve().is_relative_to(self.directory) or any(directory.glob("*")):
            raise SettingError(f"{directory} is not empty, or lies within the run; name a new directory")
        shutil.copytree(self.directory, directory, ignore=shutil.ignore_patterns(LOCK), dirs_exist_ok=True)


class Stored(OnDisk):
    """One finished run. Nothing but `run` and `sections` builds its parts, or imports code for them."""

    def __init__(self, directory: Path, trusted: bool) -> None:
        self.directory = directory
        self.address = str(directory)
        self.trusted = trusted
        self.blueprint = Blueprint.read(directory)
        self.summary = json.loads((directory / SUMMARY).read_bytes())

    def read(self, table: str, **options: Any) -> pd.DataFrame:
        if table == "evaluations" and not self.settings.evaluation.every:
            return NO_EVALUATIONS.copy()
        return pd.read_parquet(self.directory / f"{table}.parquet", **options)

    @cached_property
    def settings(self) -> Settings:  # type: ignore[override]
        return Settings.checked(**self.blueprint.settings | {"episodes": self.summary["episodes"]})

    @cached_property
    def grid(self) -> list[Point]:  # type: ignore[override]
        """With the values as the tables have them, since a part among them is not built."""
        keys = list(points(self.settings.grid)[0])
        return self.roster[keys][:: self.settings.seeds].to_dict("records") or [{}]

    @cached_property
    def columns(self) -> list[str]:  # type: ignore[override]
        names = pq.read_schema(self.directory / "episodes.parquet").names
        return names[names.index("episode") + 1 :]

    def table(self, column: str) -> np.ndarray:
        values = self.read("episodes", columns=[column])[column].to_numpy()
        done = np.arange(self.settings.episodes) < self.roster.episodes.to_numpy()[:, None]
        table = np.zeros(done.shape, values.dtype)
        table[done] = values
        return table

    @cached_property
    def comparison(self) -> Comparison:  # type: ignore[override]
        return Comparison(self.roster, list(self.grid[0]), Objective(**self.blueprint.objective))

    def final_tensors(self) -> FinalTensors:
        saved = checkpoint.latest(self.directory / CHECKPOINTS)
        if saved is None:
            raise SettingError(f"{self.directory} has lost its checkpoint, which held the weights")
        return FinalTensors(saved["cohorts"], saved["format_version"], saved["needs_python"])

    @cached_property
    def _job(self) -> Job:
        job = Job(self.blueprint, self.directory, self.trusted)
        job.load()
        return job

    @property
    def run(self) -> Run:  # type: ignore[override]
        return self._job.run

    def sections(self, directory: Path | None = None) -> list[Section]:
        try:
            return [run_section(self._job.evaluate(), directory, stored_pictures(self.directory))]
        except SettingError as reason:
            if directory and not isinstance(reason, Unavailable):  # the command stops at what can be mended
                raise
            note = f"The results and figures are shown as the run stored them, since {reason}."
        if not directory:  # the command prints the section's warnings
            log.warning(note)
        table = self.headline().map(lambda x: number(x) if isinstance(x, float) else x).fillna("–")
        section = Section(
            title=self.blueprint.experiment,
            text=f"{self.blueprint.description} {self.extent()}.",
            warnings=[note, *overflow_warning(self.roster)],
            tables=[(MEANS, table)],
            figures=stored_pictures(self.directory),
            details={"Settings": self.blueprint.text()},
        )
        return [section]
