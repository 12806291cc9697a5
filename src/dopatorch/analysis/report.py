"""A run's report."""

import functools
import json
from pathlib import Path

from dopatorch.analysis.evaluation import Evaluation
from dopatorch.analysis.page import Section, draw, write_page

TABLE_ROWS = 24


def overflow_warning(evaluation: Evaluation) -> list[str]:
    lost, results = int(evaluation.results.overflowed.sum()), evaluation.results
    return bool(lost) * [
        f"{lost:,} of {results.run.size:,} learners overflowed and were stopped. "
        "The means leave them out, and so flatter their settings. learners.parquet flags each one."
    ]


def extent(evaluation: Evaluation) -> str:
    """What was run, in a sentence."""
    results, variants = evaluation.results, evaluation.analysis.blueprint.variants
    parts = ", ".join(
        f"{group}={option}"
        for group, option in variants[0].choices.items()
        if all(v.choices.get(group) == option for v in variants)
    )
    grid = f"{len(results.points):,} settings × " * (len(results.points) > 1)
    return (
        f"{grid}{results.settings.seeds:,} seeds × {results.settings.episodes:,} episodes"
        + f" ({parts})" * bool(parts)
    )


def run_section(evaluation: Evaluation, directory: Path) -> Section:
    results, blueprint = evaluation.results, evaluation.analysis.blueprint
    drawings = [
        (each.func.__name__, functools.partial(each, results)) for each in evaluation.analysis.figures
    ]
    with results.run.environment():
        figures = draw(drawings, directory)
    some = f" These are the best {TABLE_ROWS} settings." * (len(results.points) > TABLE_ROWS)
    return Section(
        blueprint.experiment,
        f"{blueprint.description} {extent(evaluation)}.",
        overflow_warning(evaluation),
        [(f"Means over seeds, unless a heading says otherwise.{some}", evaluation.table(TABLE_ROWS))],
        figures,
        {"Settings": blueprint.text(), "Versions": json.dumps(results.summary["versions"], indent=2)},
    )


def write_report(evaluation: Evaluation, directory: Path) -> dict[str, bytes]:
    """Returns the figures as PNG, by name."""
    section = run_section(evaluation, directory)
    write_page(directory, [section])
    return {name: png for name, (png, _) in section.figures.items()}
