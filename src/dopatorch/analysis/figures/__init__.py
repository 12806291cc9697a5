"""The style of figures, the `Plate` that a figure's function returns, and helpers to draw one."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from dopatorch.analysis.statistics import mean_interval

# Okabe and Ito's colours, which stay distinct with colour blindness
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
GREY = COLOURS[-1]
STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # to place a title automatically, matplotlib measures every tick again
    "figure.dpi": 160,
    "font.size": 9,
    "legend.columnspacing": 1.5,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,  # text stays editable, as journals ask
    "text.parse_math": False,  # labels hold users' text
}
WIDE = (6.0, 3.4)
"""The size of a panel that stands alone."""
MEAN = "mean"  # the id of a band's line
NEAR = 0.01  # of an axis: lines that are closer cover each other


class Plate(NamedTuple):
    """A figure with its caption."""

    figure: Figure
    caption: str
    """What is drawn, and what to see in it."""


def paragraph(*sentences: str) -> str:
    """The sentences that are not empty, joined by spaces."""
    return " ".join(filter(None, sentences))


def plate(figure: Figure, *sentences: str) -> Plate:
    """A figure with the legend of its first labelled panel, and a caption of the sentences that are given."""
    for axes in figure.axes:
        _dash_covering_means(axes)
    labelled = [axes for axes in figure.axes if axes.get_legend_handles_labels()[1]]
    if labelled:
        legend(figure, labelled[0])
    return Plate(figure, paragraph(*sentences))


def panels(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (3.4, 2.8), **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `size` is that of one panel, in inches."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def wrapped(count: int, across: int, size: tuple[float, float], **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure and `count` axes, in rows of at most `across`."""
    figure, axes = panels(min(count, across), math.ceil(count / across), size, **options)
    for panel in axes[count:]:
        panel.remove()
    return figure, axes[:count]


def _dash_covering_means(axes: Axes) -> None:
    """Dash each `band` that would hide earlier ones, with shorter dashes for each that it covers."""
    means = [line for line in axes.lines if line.get_gid() == MEAN and line.get_linestyle() == "-"]
    scale = axes.yaxis.get_transform()
    near = NEAR * np.ptp(scale.transform(np.array(axes.get_ylim())))
    heights = [scale.transform(np.asarray(line.get_ydata(), float)) for line in means]
    for k, (line, height) in enumerate(zip(means, heights)):
        alike = (other for other in heights[:k] if other.shape == height.shape)
        hidden = sum(np.isclose(other, height, 0, near, equal_nan=True).mean() > 0.9 for other in alike)
        if hidden:
            line.set_dashes([4 / hidden, 8 - 4 / hidden])


def band(axes: Axes, x: np.ndarray, samples: np.ndarray, **style: Any) -> None:
    """Draw the mean of (seeds, x) samples, with its 95% interval. `plate` dashes it if it hides another."""
    if not len(samples):
        samples = np.full((1, len(x)), np.nan)
    mean, low, high = mean_interval(samples)
    (line,) = axes.plot(x, mean, "o" if len(x) == 1 else "-", gid=MEAN, **style)
    limits = axes.dataLim.frozen()
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    # With few seeds an interval is far wider than the data, and would flatten the curves.
    axes.dataLim.set(limits)
    axes.update_datalim(np.column_stack([x, np.maximum(low, np.fmin.reduce(samples))]))
    axes.update_datalim(np.column_stack([x, np.minimum(high, np.fmax.reduce(samples))]))


def nested_styles(count: int) -> list[dict[str, Any]]:
    """Colours and falling widths for this many lines, so that those that agree can all be seen."""
    widths = np.linspace(1.0, 2.8, count)[::-1]
    return [{"color": c, "linewidth": w, "markersize": 2.7 * w} for c, w in zip(COLOURS, widths)]


def legend(figure: Figure, axes: Axes) -> None:
    """Put the legend of these axes below the panels, where it hides no data."""
    handles, labels = axes.get_legend_handles_labels()
    if not labels:
        return
    room = figure.get_figwidth() * 13.5  # in letters
    widths = [len(label) + 7 for label in labels]
    rows = 1 if sum(widths) <= room else math.ceil(len(labels) / max(1, room // max(widths)))
    figure.legend(handles, labels, loc="outside lower center", ncols=math.ceil(len(labels) / rows))
    figure.set_figheight(figure.get_figheight() + 0.19 * (rows - 1))


def spread(first: int, last: int, most: int, log: bool = False) -> np.ndarray:
    """At most this many whole numbers, evenly spaced from the first to the last."""
    spacing = np.geomspace if log else np.linspace
    return np.unique(spacing(first, last, most).round().astype(int))
