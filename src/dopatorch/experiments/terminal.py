"""What the terminal says at the end of a command."""

import logging
from pathlib import Path

import pandas as pd

from dopatorch.analysis.page import REPORT, write_page
from dopatorch.errors import SettingError
from dopatorch.experiments.differences import differences
from dopatorch.experiments.evaluation import Evaluation
from dopatorch.experiments.multirun import open_directory
from dopatorch.experiments.report import TABLE_ROWS, overflow_warning, what_ran

log = logging.getLogger(__name__)


def _show(heading: str, table: pd.DataFrame, notes: list[str], directory: Path) -> None:
    """Print a heading, a table, some notes, and where the report is."""
    print(heading, table.to_string(index=False), *notes, f"Report: {directory / REPORT}", sep="\n")


def closing_summary(evaluation: Evaluation, directory: Path) -> None:
    """Print the headline of a run that has just finished."""
    results = evaluation.results
    blueprint = evaluation.analysis.blueprint
    notes = []
    if len(results.grid) > TABLE_ROWS and evaluation.analysis.objective.ranked:
        caption, table = evaluation.comparison.table(5)
        notes.append(caption)
    else:
        table = evaluation.table().head(TABLE_ROWS)
        if len(table) < len(results.grid):
            notes.append(f"The first {len(table)} of {len(results.grid):,} settings.")
    notes += differences([({}, blueprint)])
    notes += overflow_warning(results.learners)
    notes.append("{steps:,} steps in {train_seconds:.2f} s on the {engine} engine.".format(**results.summary))
    _show(f"{blueprint.experiment}: {what_ran(evaluation)}", table, notes, directory)


def merged_report(directory: Path, trusted: bool) -> None:
    """End a multirun with its report. Jobs that cannot be compared have not failed for that."""
    try:
        redraw(directory, trusted)
    except SettingError as reason:
        log.warning("There is no merged report: %s.", reason)


def redraw(directory: Path, trusted: bool) -> None:
    """Write the report of a stored run or multirun, and print its first table."""
    source = open_directory(directory, trusted)
    sections = source.sections(source.directory)
    write_page(source.directory, sections)
    first = sections[0]
    _, table = first.tables[0]
    _show(f"{first.title}: {first.text}", table.head(TABLE_ROWS), first.warnings, source.directory)
