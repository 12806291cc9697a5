"""Figures: functions of the results that return a `Plate`, or None where they do not apply."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from dopatorch.analysis.statistics import mean_interval
from dopatorch.training.results import Results

# Okabe and Ito's colours, which stay distinct with colour blindness
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # labels hold users' text
}


class Plate(NamedTuple):
    figure: Figure
    caption: str
    """What is drawn, and what to see in it."""


def panels(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (3.4, 2.8), **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `size` is that of one panel, in inches."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def band(axes: Axes, x: np.ndarray, samples: np.ndarray, **style: Any) -> None:
    """The mean of (seeds, x) samples, with its 95% interval."""
    mean, low, high = mean_interval(samples)
    (line,) = axes.plot(x, mean, "o" if len(x) == 1 else "", **style)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def shown_points(results: Results, most: int = len(COLOURS)) -> list[int]:
    """The grid points to draw: all, or as many as fit, spread evenly over the grid."""
    return np.unique(np.linspace(0, len(results.points) - 1, most).round().astype(int)).tolist()


def legend_label(results: Results, point: int) -> str:
    """A grid point's name, which owns up to the learners that are missing from its mean."""
    lost = results.by_point(results.overflowed)[point].sum()
    return (results.label(point) + f" ({lost} overflowed, left out)" * bool(lost)).strip()


def legend(figure: Figure, axes: Axes) -> None:
    """Below the panels, where it hides no data."""
    handles, labels = axes.get_legend_handles_labels()
    if labels:
        columns = max(1, min(len(labels), int(figure.get_figwidth() * 13 // (max(map(len, labels)) + 6))))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.19 * ((len(labels) - 1) // columns))


def omission(results: Results, shown: list[int]) -> str:
    """A sentence for the caption, if grid points were left out."""
    return f" {len(shown)} of the {len(results.points)} grid points are shown." * (
        len(shown) < len(results.points)
    )


def example(results: Results, point: int = 0) -> int | None:
    """The first learner of a grid point that did not overflow."""
    sound = np.flatnonzero(~results.by_point(results.overflowed)[point])
    return point * results.settings.seeds + int(sound[0]) if len(sound) else None


def learner_name(results: Results, learner: int) -> str:
    label = results.label(learner // results.settings.seeds)
    return f"seed {results.learners.seed[learner]}" + f", {label}" * bool(label)
