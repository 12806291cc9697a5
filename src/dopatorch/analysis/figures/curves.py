"""Learning curves."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from dopatorch.analysis.figures import Plate, band, legend, legend_label, omission, panels, shown_points
from dopatorch.analysis.statistics import block_means
from dopatorch.core import Real
from dopatorch.training.results import Results

MOST_BLOCKS = 500


def learning(
    results: Results,
    columns: Mapping[str, str] | None = None,
    x: str = "Episode",
    scale: Literal["linear", "log", "symlog"] = "linear",
    floor: Real | None = None,
    see: str = "",
) -> Plate:
    """Columns of `episodes`, given with their axis labels, against the episode.

    Args:
        floor: the bottom of the y axis, unless that would hide the end of a curve.
        see: a sentence for the caption, on what to see.
    """
    columns, shown = columns or {"return": "Return", "steps": "Steps"}, shown_points(results)
    figure, axes = panels(len(columns), size=(6.0, 3.4) if len(columns) == 1 else (3.9, 3.2))
    for panel, (column, label) in zip(axes, columns.items()):
        for point in shown:
            episodes, means = block_means(results.table(column, point), MOST_BLOCKS)
            band(panel, episodes + 1, means, label=legend_label(results, point))
        panel.set(xlabel=x, ylabel=label, yscale=scale)
        panel.locator_params("x", integer=True)
        curves = np.array([line.get_ydata() for line in panel.lines])
        if floor is not None and (curves[:, -1] > floor).all():
            panel.set_ylim(floor, curves.max() + (curves.max() - floor) / 20)
    legend(figure, axes[0])
    seeds, block = results.settings.seeds, -(-results.settings.episodes // MOST_BLOCKS)
    method = f"Mean of {seeds} seeds, with its 95% bootstrap interval" if seeds > 1 else "One seed"
    method += f", in blocks of {block} episodes." if block > 1 else "."
    return Plate(figure, f"{see} {method}{omission(results, shown)}".strip())
