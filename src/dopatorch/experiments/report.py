"""The report of a run, and the merged report of a multirun."""

import functools
import json
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.analysis.comparison import Comparison
from dopatorch.analysis.figures import COLOURS
from dopatorch.analysis.page import Drawing, Picture, Section, draw, write_page
from dopatorch.experiments.blueprint import Blueprint
from dopatorch.experiments.differences import differences
from dopatorch.experiments.evaluation import Evaluation
from dopatorch.experiments.stored import Runs, StoredRun
from dopatorch.studies import sweeps

TABLE_ROWS = 24
MODEL_KEYS = r"~?(env|agent|features|policy|metric|grid|conditions|max_steps)\b"


def overflow_warning(learners: pd.DataFrame) -> list[str]:
    lost = int((learners.status == "overflowed").sum())
    return bool(lost) * [
        f"{lost:,} of {len(learners):,} learners overflowed and were stopped. The means leave them out, and "
        "so flatter their settings. learners.parquet flags each one."
    ]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def extent(evaluation: Evaluation) -> str:
    """What was run, in a sentence."""
    results, blueprint = evaluation.results, evaluation.analysis.blueprint
    (first, *others), given = blueprint.variants, blueprint.given()
    common = [
        f"{group}={given.get(f'{group}._target_', option)}"
        for group, option in first.choices.items()
        if all(each.choices.get(group) == option for each in others)
    ]
    grid = f"{len(results.points):,} settings × " * (len(results.points) > 1)
    size = f"{_counted(results.settings.seeds, 'seed')} × {_counted(results.settings.episodes, 'episode')}"
    return grid + size + f" ({', '.join(common)})" * bool(common)


def _departures(blueprint: Blueprint) -> str:
    """An experiment's captions are written for its own settings."""
    changes = [x for each in blueprint.overrides if re.match(MODEL_KEYS, x := each.lstrip("+"))]
    what = f"The command set {textwrap.shorten(' '.join(changes), 200, placeholder=' …')}, "
    return f" {what}so the figures may not show what the captions expect." * bool(changes)


def _sweep_drawings(
    comparison: Comparison, curves: Callable[[pd.DataFrame, str], np.ndarray], prefix: str = ""
) -> list[tuple[str, Drawing]]:
    column = "steps" if "steps" in comparison.objective.measure else "return"
    return [
        (
            f"{prefix}best_curves",
            lambda: sweeps.best_curves(comparison, column, lambda rows: curves(rows, column)),
        ),
        (f"{prefix}sensitivity", lambda: sweeps.sensitivity(comparison)),
        (f"{prefix}heat_maps", lambda: sweeps.heat_maps(comparison)),
    ]


def write_report(evaluation: Evaluation, directory: Path) -> Section:
    results, analysis = evaluation.results, evaluation.analysis
    blueprint, count = analysis.blueprint, len(results.points)
    drawings: list[tuple[str, Drawing]] = [
        (x.func.__name__.removeprefix("plot_"), functools.partial(x, results)) for x in analysis.figures
    ]
    swept = any("grid." in each for each in blueprint.overrides)
    tables = (
        [("Means over seeds, unless a heading says otherwise.", evaluation.table())]
        if count <= TABLE_ROWS or not (swept or analysis.objective.ranked)
        else []
    )
    if (count > len(COLOURS) and analysis.objective.ranked) or (count > 1 and swept):
        tables.append(evaluation.comparison.table(TABLE_ROWS))
        drawings += _sweep_drawings(
            evaluation.comparison, lambda rows, x: results.run.history.tables[x][rows.learner]
        )
    with results.run.environment():
        figures = draw(drawings, directory)
    details = {"Settings": blueprint.text(), "Versions": json.dumps(results.summary["versions"], indent=2)}
    text = f"{blueprint.description} {extent(evaluation)}.{_departures(blueprint)}"
    text = "\n".join([text, *differences([({}, blueprint)])])
    section = Section(
        blueprint.experiment, text, overflow_warning(results.learners), tables, figures, details
    )
    write_page(directory, [section])
    return section


def _stored_figures(job: StoredRun) -> dict[str, Picture]:
    folder = job.directory / "figures"
    return {
        name: Picture((folder / f"{Path(name).name}.png").read_bytes(), text)
        for name, text in job.summary["figures"].items()
    }


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if pd.notna(value)}


def _experiment_section(name: str, runs: Runs, directory: Path) -> Section:
    first = next(iter(runs.jobs.values()))
    section = Section(name, first.blueprint.description, overflow_warning(runs.learners))
    if len(runs.jobs) == 1:
        section.figures = _stored_figures(first)
    if len(runs.jobs) > 1:
        section.text += f" {len(runs.jobs)} jobs, with {len(runs.comparison.rows):,} distinct learners."
        section.tables = [runs.comparison.table(TABLE_ROWS)]
        section.figures = draw(
            _sweep_drawings(runs.comparison, runs.curves, f"{Path(name).name}_"), directory
        )
    names = runs.varied.to_dict("index")
    compared = [(_present(names.get(key, {})), job.blueprint) for key, job in runs.jobs.items()]
    section.text = "\n".join([section.text, *differences(compared)])
    return section


def write_merged_report(runs: Runs, directory: Path) -> list[Section]:
    """Jobs of one experiment are compared. Several experiments make a gallery."""
    experiments = runs.by_experiment()
    sections = [_experiment_section(name, each, directory) for name, each in experiments.items()]
    if len(sections) > 1 or not sections[0].tables:
        contents = pd.DataFrame(
            {"experiment": name, "jobs": ", ".join(each.jobs), "learners": len(each.learners)}
            for name, each in experiments.items()
        )
        sections.insert(0, Section("Gallery", f"{len(experiments)} experiments.", tables=[("", contents)]))
    if runs.unfinished:
        sections[0].warnings.append(
            f"These jobs failed or have not finished, and are left out: {', '.join(runs.unfinished)}."
        )
    write_page(directory, sections)
    return sections
