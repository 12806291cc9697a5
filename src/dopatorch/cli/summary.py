"""What the terminal says at the end."""

from pathlib import Path

import pandas as pd

from dopatorch.analysis.page import REPORT
from dopatorch.experiments.differences import differences
from dopatorch.experiments.evaluation import Evaluation
from dopatorch.experiments.report import extent, overflow_warning

ROWS = 24


def show(heading: str, table: pd.DataFrame, notes: list[str], directory: Path) -> None:
    print(heading, table.to_string(index=False), *notes, f"Report: {directory / REPORT}", sep="\n")


def closing_summary(evaluation: Evaluation, directory: Path) -> None:
    run = evaluation.results.run
    heading = f"{evaluation.analysis.blueprint.experiment}: {extent(evaluation)}"
    if len(run.points) > ROWS and evaluation.analysis.objective.ranked:
        caption, table = evaluation.comparison.table(5)
    else:
        caption = f"The first {ROWS} of {len(run.points):,} settings." * (len(run.points) > ROWS)
        table = evaluation.table().head(ROWS)
    notes = [caption] if caption else []
    notes += differences([({}, evaluation.analysis.blueprint)])
    notes += overflow_warning(evaluation.results.learners)
    speed = f"{run.steps:,} steps in {run.train_seconds:.2f} s on the {run.engine_name} engine."
    show(heading, table, [*notes, speed], directory)
