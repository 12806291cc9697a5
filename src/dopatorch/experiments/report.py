"""The report of one run."""

import functools
import json
import re
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from dopatorch.analysis.comparison import Comparison
from dopatorch.analysis.figures import COLOURS
from dopatorch.analysis.page import Drawing, Picture, Section, draw
from dopatorch.experiments.blueprint import SUMMARY, Blueprint
from dopatorch.experiments.compose import key_of
from dopatorch.experiments.differences import differences
from dopatorch.experiments.evaluation import Evaluation
from dopatorch.studies import curves as learning_curves
from dopatorch.studies import sweeps
from dopatorch.training.results import Results
from dopatorch.training.source import extent

TABLE_ROWS = 24
MEANS = "Means over seeds, unless a heading says otherwise."
TOP = 10  # settings in a ranked table
MODEL_KEYS = r"~?(env|agent|features|policy|metric|grid|conditions|max_steps)\b"


def overflow_warning(learners: pd.DataFrame) -> list[str]:
    """A warning if any of these learners overflowed, and otherwise none."""
    lost = int((learners.status == "overflowed").sum())
    if not lost:
        return []
    return [
        f"{lost:,} of {len(learners):,} learners overflowed and were stopped. The means leave them out, and "
        "so flatter their settings. learners.parquet flags each one."
    ]


def length_warnings(results: Results) -> list[str]:
    """What a reader must know of a run that its steps or a callback ended."""
    found = []
    if results.summary.get("ended_by") == "callback":
        found.append(f"A callback stopped the run after {results.settings.episodes:,} episodes.")
    every = results.settings.evaluation.every
    episodes_needed = {"finished no episode": 1, "were never evaluated": every or 0}
    for lack, needed in episodes_needed.items():
        if short := int(((results.completed < needed) & ~results.overflowed).sum()):
            found.append(f"{short:,} of {results.size:,} learners {lack}, and the means leave them out.")
    return found


def what_ran(evaluation: Evaluation) -> str:
    """The size of a run, and the options that all its grid points share."""
    blueprint = evaluation.analysis.blueprint
    given = blueprint.given()
    common = [
        f"{group}={given.get(f'{group}._target_', option)}"
        for group, option in blueprint.variants[0].choices.items()
        if all(variant.choices.get(group) == option for variant in blueprint.variants)
    ]
    size = extent(evaluation.results.settings, len(evaluation.results.grid))
    return f"{size} ({', '.join(common)})" if common else size


def _departures(blueprint: Blueprint) -> str:
    """An experiment's captions are written for its own settings."""
    overrides = (each.lstrip("+") for each in blueprint.overrides)
    changes = " ".join(each for each in overrides if re.match(MODEL_KEYS, each))
    if not changes:
        return ""
    shown = textwrap.shorten(changes, 200, placeholder=" …")
    return f" The command set {shown}, so the figures may not show what the captions expect."


def sweep_drawings(
    comparison: Comparison, curves: Callable[[pd.DataFrame, str], np.ndarray], prefix: str = ""
) -> list[tuple[str, Drawing]]:
    """The figures that compare settings. `curves` gives a column of the episodes of some learners."""
    column = "steps" if "steps" in comparison.objective.measure else "return"
    return [
        (
            f"{prefix}best_curves",
            lambda: sweeps.best_curves(
                comparison, column, lambda rows: curves(rows, column), lambda rows: curves(rows, "steps")
            ),
        ),
        (f"{prefix}sensitivity", lambda: sweeps.sensitivity(comparison)),
        (f"{prefix}heat_maps", lambda: sweeps.heat_maps(comparison)),
    ]


def run_section(
    evaluation: Evaluation, directory: Path | None, stored: Mapping[str, Picture] | None = None
) -> Section:
    """A run's tables and figures. `directory` and `stored` are as for `draw`."""
    results = evaluation.results
    blueprint = evaluation.analysis.blueprint
    ranked = evaluation.analysis.objective.ranked
    swept = any(key_of(each).startswith("grid.") for each in blueprint.overrides)
    count = len(results.grid)
    text = f"{blueprint.description} {what_ran(evaluation)}.{_departures(blueprint)}"
    section = Section(
        title=blueprint.experiment,
        text="\n".join([text, *differences([({}, blueprint)])]),
        warnings=[*overflow_warning(results.learners), *length_warnings(results)],
        details={"Settings": blueprint.text(), "Versions": json.dumps(results.summary["versions"], indent=2)},
    )
    drawings: list[tuple[str, Drawing]] = [
        (figure.func.__name__.removeprefix("plot_"), functools.partial(figure, results))
        for figure in evaluation.analysis.figures
    ]
    if results.settings.evaluation.every and "evaluations" not in dict(drawings):
        drawings.append(("evaluations", functools.partial(learning_curves.evaluations, results)))
    if count <= TABLE_ROWS or not (swept or ranked):
        section.tables.append((MEANS, evaluation.table()))
    if (count > len(COLOURS) and ranked) or (count > 1 and swept):
        section.tables.append(evaluation.comparison.table(TOP))
        compared = sweep_drawings(evaluation.comparison, lambda rows, x: results.raw_table(x)[rows.learner])
        drawings = compared + drawings
    if count > 1 and (ranked or swept):
        section.tables += evaluation.comparison.difference_tables()
    if not results.completed.any():
        return section
    with results.environment():
        section.figures = draw(drawings, directory, stored)
    return section


def stored_pictures(directory: Path) -> dict[str, Picture]:
    """The figures that a finished run has in its directory. An unfinished one has none."""
    if not (directory / SUMMARY).exists():
        return {}
    captions = json.loads((directory / SUMMARY).read_bytes())["figures"]
    files = {name: directory / "figures" / f"{Path(name).name}.png" for name in captions}
    return {name: Picture(file.read_bytes(), captions[name]) for name, file in files.items() if file.exists()}
