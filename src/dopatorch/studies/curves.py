"""Learning curves."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from dopatorch.analysis.figures import WIDE, Plate, band, legend, panels, plate
from dopatorch.analysis.figures.selection import averaging, legend_label, omission, shown_points
from dopatorch.analysis.statistics import block_means
from dopatorch.core import Count, Real
from dopatorch.training.results import Results

MOST_BLOCKS = 500
DURATIONS = {"steps", "latency"}


def draw_curves(axes: Axes, results: Results, column: str, blocks: int = MOST_BLOCKS) -> str:
    """A column of `episodes` against the episode, for each grid point shown. Returns how it was averaged."""
    shown, block = shown_points(results), math.ceil(results.settings.episodes / blocks)
    for point in shown:
        episodes, means = block_means(results.table(column, point), blocks)
        band(axes, episodes + 1, means, label=legend_label(results, point))
    axes.locator_params("x", integer=True)
    blocked = f"Each point averages {block:,} episodes." * (block > 1)
    return " ".join(filter(None, (averaging(results.settings.seeds), blocked, omission(results, shown))))


def _time_limit(results: Results) -> str:
    """A duration that a time limit cuts short is too low, and the caption should say so."""
    ends = np.concatenate([results.table("terminated", point) for point in shown_points(results)])
    cut = np.sum(ends == 0) / max(1, np.isfinite(ends).sum())
    told = bool(0.01 <= cut < 1)  # a continuing task has no other end
    return f"The time limit cuts {cut:.0%} of the episodes short, and they count at that length." * told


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
        floor: the bottom of the y axis, unless that would hide the end of a curve.
        blocks: the most points on a curve. Each is the mean of a block of episodes.
        see: a sentence for the caption, on what to see.
    """
    columns = columns or {"return": "Return", "steps": "Steps"}
    figure, axes = panels(len(columns), size=WIDE if len(columns) == 1 else (3.9, 3.2))
    for panel, (column, label) in zip(axes, columns.items()):
        method = draw_curves(panel, results, column, blocks)
        panel.set(xlabel=x, ylabel=label, yscale=scale)
        if floor is not None and all(np.asarray(line.get_ydata())[-1] > floor for line in panel.lines):
            panel.set_ylim(floor, panel.dataLim.y1 + (panel.dataLim.y1 - floor) / 20)
    legend(figure, axes[0])
    return plate(figure, see, method, _time_limit(results) if DURATIONS & columns.keys() else "")
