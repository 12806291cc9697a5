"""Learning curves."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dopatorch.analysis.figures import WIDE, Plate, band, panels, paragraph, plate
from dopatorch.analysis.figures.limits import past_the_start
from dopatorch.analysis.figures.selection import (
    averaging,
    draw_means,
    legend_label,
    omission,
    shown_points,
    sound_learners,
)
from dopatorch.analysis.measures import count_text
from dopatorch.analysis.statistics import block_means
from dopatorch.core import Count, Real
from dopatorch.training.results import Results
from dopatorch.training.series import block_ends, by_steps, finishing_steps

MOST_BLOCKS = 500
DURATIONS = {"steps", "latency"}
STEP_BLOCKS = 100
STEPS = "Steps of training"


def band_by_steps(axes: Axes, values: np.ndarray, when: np.ndarray, ends: np.ndarray, **style: Any) -> None:
    """Draw the mean of some learners' values, given as for `by_steps`.

    It starts once all of them have a value, since the first to have one are the luckiest.
    """
    means = by_steps(values, when, ends)
    means[:, np.isnan(means).any(0)] = np.nan
    band(axes, ends, means, **style)


def step_blocks(ends: np.ndarray, what: str = "episodes") -> str:
    """The sentence that explains a `band_by_steps`."""
    return (
        f"For each block of {ends[0]:,} steps, a learner gives the mean of its {what} that ended within it, "
        "or else its latest. A curve starts once all its learners have one."
    )


def _finishing_steps(results: Results) -> np.ndarray:
    return finishing_steps(results.raw_table("steps"), results.completed)


def _draw_by_steps(
    axes: Axes, results: Results, values: np.ndarray, when: np.ndarray, blocks: int, what: str = "episodes"
) -> str:
    """Draw a `band_by_steps` for each grid point shown, and return sentences on how it was averaged."""
    ends = block_ends(common_steps(results), blocks)
    shown = shown_points(results)
    for point in shown:
        sound = sound_learners(results, point)
        band_by_steps(axes, values[sound], when[sound], ends, label=legend_label(results, point))
    return paragraph(averaging(results.settings.seeds), step_blocks(ends, what), omission(results, shown))


def draw_curves(axes: Axes, results: Results, column: str, blocks: int = MOST_BLOCKS) -> str:
    """Draw a column of `episodes` for each grid point shown, and return sentences on how it was averaged."""
    shown = shown_points(results)
    sizes = []
    for point in shown:
        table = results.table(column, point)
        if results.settings.total_steps:  # as far as all its learners got
            table = table[:, : max(1, min(results.completed[sound_learners(results, point)], default=1))]
        episodes, means = block_means(table, blocks)
        band(axes, episodes + 1, means, label=legend_label(results, point))
        sizes.append(math.ceil(table.shape[1] / blocks))
    axes.locator_params("x", integer=True)
    return paragraph(
        averaging(results.settings.seeds),
        f"Each point averages {count_text(np.array(sizes), 'episode')}." if max(sizes) > 1 else "",
        omission(results, shown),
    )


def _time_limit(results: Results) -> str:
    """The sentence that says how many episodes the time limit cut short, which makes durations too low."""
    ends = np.concatenate([results.table("terminated", point) for point in shown_points(results)])
    cut = np.sum(ends == 0) / max(1, np.isfinite(ends).sum())
    if cut < 0.01 or cut == 1:  # a continuing task has no other end
        return ""
    return f"The time limit cuts {cut:.0%} of the episodes short, and they count at that length."


def _default_columns(results: Results) -> dict[str, str]:
    """The return and the steps, but not one that is constant, nor steps that only repeat the return."""
    returns, steps = (
        pd.Series(np.ravel([results.table(column, point) for point in shown_points(results)]), dtype=float)
        for column in ("return", "steps")
    )
    if steps.nunique() < 2 or steps.equals(returns):
        return {"return": "Return"}
    return {"return": "Return", "steps": "Steps"} if returns.nunique() > 1 else {"steps": "Steps"}


def common_steps(results: Results) -> int:
    """The steps that all learners have taken, apart from those that overflowed."""
    steps = results.learners.steps if results.settings.total_steps else results.raw_table("steps").sum(1)
    return int(min(steps[~results.overflowed], default=1))


def learning(
    results: Results,
    columns: Mapping[str, str] | None = None,
    x: str = "Episode",
    scale: Literal["linear", "log", "symlog"] = "linear",
    floor: Real | None = None,
    blocks: Count | None = None,
    see: str = "",
    against: Literal["episodes", "steps"] | None = None,
) -> Plate:
    """Columns of `episodes`, given with their axis labels, against the episode or the steps of training.

    Args:
        columns: by default the return and the steps, unless one is constant or they are equal.
        x: the label of an axis of episodes.
        scale: that of the y axis.
        floor: the bottom of the y axis, unless that would hide the end of a curve. By default a return or a
            duration starts off the axis, if its start would flatten the rest.
        blocks: the most points on a curve, by default 500, or 100 against steps. Each is a block's mean.
        see: a sentence for the caption, on what to see.
        against: by default the steps if the run has `total_steps`.
    """
    against = against or ("steps" if results.settings.total_steps else "episodes")
    columns = columns or _default_columns(results)
    figure, axes = panels(len(columns), size=WIDE if len(columns) == 1 else (3.9, 3.2))
    notes = []
    for panel, (column, label) in zip(axes, columns.items()):
        if against == "episodes":
            method = draw_curves(panel, results, column, blocks or MOST_BLOCKS)
        else:
            values = results.raw_table(column)
            method = _draw_by_steps(panel, results, values, _finishing_steps(results), blocks or STEP_BLOCKS)
        panel.set(xlabel=x if against == "episodes" else STEPS, ylabel=label)
        if np.isfinite(panel.dataLim.y1):  # a budget may be too small for any curve
            panel.set_yscale(scale)
        if floor is not None and all(np.asarray(line.get_ydata())[-1] > floor for line in panel.lines):
            panel.set_ylim(floor, panel.dataLim.y1 + (panel.dataLim.y1 - floor) / 20)
        elif scale == "linear" and column in {"return", *DURATIONS}:
            notes.append(past_the_start(panel))
    return plate(figure, see, method, *notes, _time_limit(results) if DURATIONS & columns.keys() else "")


def evaluations(results: Results) -> Plate | None:
    """The return of the greedy episodes, against the episodes or the steps of training."""
    if results.evaluations.empty:
        return None
    means = results.evaluations.pivot_table("return", "learner", "episode").reindex(range(results.size))
    episodes = means.columns.to_numpy(int)
    returns = means.to_numpy()
    figure, (axes,) = panels(size=WIDE)
    if results.settings.total_steps:
        when = _finishing_steps(results)[:, episodes - 1]
        method = _draw_by_steps(axes, results, returns, when, STEP_BLOCKS, "evaluations")
    else:
        method = draw_means(axes, results, episodes, returns)
    axes.set(xlabel=STEPS if results.settings.total_steps else "Episodes of training", ylabel="Greedy return")
    axes.locator_params("x", integer=True)
    evaluation = results.settings.evaluation
    played = count_text(evaluation.episodes or 1, "greedy episode")
    return plate(
        figure,
        f"The return in {played} without learning, after every {count_text(episodes[0], 'episode')}.",
        method,
        past_the_start(axes),
    )
