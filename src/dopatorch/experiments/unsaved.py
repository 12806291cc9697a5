"""The results of `train` and `experiment`. Imports wait, since training alone needs no plotting."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dopatorch.experiments.blueprint import CONFIG, Blueprint
from dopatorch.experiments.directory import fresh_run
from dopatorch.experiments.reported import Reported
from dopatorch.files import write_text
from dopatorch.training.results import Results
from dopatorch.training.run import Run
from dopatorch.training.source import Trained

if TYPE_CHECKING:
    from dopatorch.analysis.page import Section
    from dopatorch.experiments.evaluation import Evaluation


class Unsaved(Reported, Trained):
    """A finished run in memory. Its measures are taken when they are first needed."""

    def __init__(self, run: Run, blueprint: Callable[[], Blueprint]) -> None:
        super().__init__(run)
        self.blueprint = blueprint

    @cached_property
    def evaluation(self) -> "Evaluation":
        """The run with its measures."""
        from dopatorch.experiments.evaluation import Analysis

        return Analysis(self.blueprint()).evaluate(Results(Trained(self.run)))

    @cached_property
    def learners(self) -> pd.DataFrame:
        return self.evaluation.results.learners.copy()

    @cached_property
    def summary(self) -> dict[str, Any]:  # type: ignore[override]
        return self.evaluation.summary()

    comparison = cached_property(lambda self: self.evaluation.comparison)

    def sections(self, directory: Path | None = None) -> list["Section"]:
        from dopatorch.experiments.report import run_section

        return [run_section(self.evaluation, directory)]

    def save(self, directory: Path) -> None:
        from dopatorch.experiments.job import Job

        blueprint = self.evaluation.analysis.blueprint
        with fresh_run(directory):
            write_text(directory / CONFIG, blueprint.text())
            Job(blueprint, directory, run=self.run).complete()
