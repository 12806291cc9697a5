"""Learning curves."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dopatorch.analysis.figures import WIDE, Plate, band, panels, paragraph, plate
from dopatorch.analysis.figures.limits import past_the_start
from dopatorch.analysis.figures.selection import averaging, legend_label, omission, shown_points
from dopatorch.analysis.statistics import block_means
from dopatorch.core import Count, Real
from dopatorch.training.results import Results

MOST_BLOCKS = 500
DURATIONS = {"steps", "latency"}


def draw_curves(axes: Axes, results: Results, column: str, blocks: int = MOST_BLOCKS) -> str:
    """Draw a column of `episodes` for each grid point shown, and return sentences on how it was averaged."""
    shown = shown_points(results)
    for point in shown:
        episodes, means = block_means(results.table(column, point), blocks)
        band(axes, episodes + 1, means, label=legend_label(results, point))
    axes.locator_params("x", integer=True)
    block = math.ceil(results.settings.episodes / blocks)
    return paragraph(
        averaging(results.settings.seeds),
        f"Each point averages {block:,} episodes." if block > 1 else "",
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
    """The return and the steps, without one that never changes, as the steps on a bandit do not."""
    changing = {}
    for column in ("return", "steps"):
        values = pd.Series(np.ravel([results.table(column, point) for point in shown_points(results)]))
        if values.min() < values.max():
            changing[column] = column.capitalize()
    return changing or {"return": "Return"}


def learning(
    results: Results,
    columns: Mapping[str, str] | None = None,
    x: str = "Episode",
    scale: Literal["linear", "log", "symlog"] = "linear",
    floor: Real | None = None,
    blocks: Count = MOST_BLOCKS,
    see: str = "",
) -> Plate:
    """Columns of `episodes`, given with their axis labels, against the episode.

    Args:
        columns: by default the return and the steps, unless one is constant.
        x: the label of the x axis.
        scale: that of the y axis.
        floor: the bottom of the y axis, unless that would hide the end of a curve. By default a return or a
            duration starts off the axis, if its start would flatten the rest.
        blocks: the most points on a curve. Each is the mean of a block of episodes.
        see: a sentence for the caption, on what to see.
    """
    columns = columns or _default_columns(results)
    figure, axes = panels(len(columns), size=WIDE if len(columns) == 1 else (3.9, 3.2))
    notes = []
    for panel, (column, label) in zip(axes, columns.items()):
        method = draw_curves(panel, results, column, blocks)
        panel.set(xlabel=x, ylabel=label, yscale=scale)
        if floor is not None and all(np.asarray(line.get_ydata())[-1] > floor for line in panel.lines):
            panel.set_ylim(floor, panel.dataLim.y1 + (panel.dataLim.y1 - floor) / 20)
        elif scale == "linear" and column in {"return", *DURATIONS}:
            notes.append(past_the_start(panel))
    return plate(figure, see, method, *notes, _time_limit(results) if DURATIONS & columns.keys() else "")
