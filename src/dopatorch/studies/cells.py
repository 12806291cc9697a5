"""How spatial cells fire while an animal roams: rate maps, gridness and tuning to the heading."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from dopatorch.agents.capabilities import MapsRates
from dopatorch.analysis.figures import Plate, panels, plate, spread
from dopatorch.analysis.figures.arenas import draw_arena, draw_path
from dopatorch.analysis.figures.selection import Example, examples, provenance
from dopatorch.analysis.gridness import autocorrelogram, gridness, vector_length
from dopatorch.analysis.measures import Measure
from dopatorch.analysis.statistics import number
from dopatorch.core import Count
from dopatorch.core.population import in_slices
from dopatorch.envs import Arena
from dopatorch.training.results import Results

SHOWN_CELLS = 3
SHOWN_STEPS = 2400


def _active(maps: np.ndarray, most: int) -> np.ndarray:
    """At most this many of the cells that ever fired, spread evenly over them."""
    fired = np.flatnonzero((np.nan_to_num(maps) != 0).any((1, 2)))
    return fired[spread(0, len(fired) - 1, most)] if len(fired) else fired


def tuning(results: Results, cells: Count = 6) -> dict[str, Measure]:
    """The median gridness and length of the mean heading vector, over some of each learner's cells.

    Cells that never fired are left out, and from the gridness also those whose map has no second peak.

    Args:
        cells: at most this many are scored, spread evenly over all.
    """
    scores, lengths = np.full((2, results.size), np.nan)
    for population in results.populations():
        if not isinstance(population.agent, MapsRates):
            continue
        for learner in in_slices(population, 1):
            maps = learner.agent.rate_maps()[0].cpu().numpy()
            curves = learner.agent.heading_curves()[0].cpu().numpy()
            some = _active(maps, cells)
            scores[int(learner.learner)] = pd.Series(map(gridness, maps[some]), dtype=float).dropna().median()
            lengths[int(learner.learner)] = pd.Series(vector_length(curves[some])).dropna().median()
    return {
        "gridness": Measure(scores, "gridness, median cell"),
        "vector_length": Measure(lengths, "mean heading vector, median cell"),
    }


def _draw_map(axes: Axes, rat: Example, rates: np.ndarray) -> None:
    env = rat.learner.env
    side = rat.learner.agent.settings["side"]
    x, y = (low + side * np.arange(n + 1) for low, n in zip(env.geometry.floor.low, rates.shape[::-1]))
    axes.pcolormesh(x, y, rates, vmin=0, rasterized=True)
    draw_arena(axes, env, starts=np.zeros((0, 2)))


def _draw_curves(axes: Axes, curves: np.ndarray) -> None:
    """Polar curves, all to one scale."""
    taken = np.flatnonzero(np.isfinite(curves[0]))
    closed = np.concatenate([taken, taken[:1]])
    points = curves[:, closed] / np.fmax.reduce(curves, None) * np.exp(2j * np.pi * closed / curves.shape[1])
    axes.add_patch(Circle((0, 0), 1, fill=False, linewidth=0.5))
    axes.plot(points.real.T, points.imag.T)
    axes.set(aspect="equal", title="By heading")


def rate_maps(results: Results) -> Plate | None:
    """A rat's path, the rate maps of a few of its cells, an autocorrelogram, and their rates by heading."""
    rats = examples(results, 4, MapsRates, Arena)
    if not (rats := [rat for rat in rats if results.completed[rat.number]]):
        return None
    columns = SHOWN_CELLS + 3
    figure, axes = panels(columns, len(rats), size=(1.35, 1.45))
    for row, rat in enumerate(rats):
        path, *fields, correlogram, polar = axes[row * columns : (row + 1) * columns]
        maps = rat.learner.agent.rate_maps()[0].numpy()
        draw_path(path, rat.learner.env, results.steps(rat.number, [0])[["x", "y"]].to_numpy()[:SHOWN_STEPS])
        path.set_title(textwrap.fill(rat.setting or "Path", 22))
        shown = _active(maps, SHOWN_CELLS)
        for panel, cell in zip(fields, shown):
            _draw_map(panel, rat, maps[cell])
            panel.set_title(f"Cell {cell}, peak {np.nanmax(maps[cell]):.2g}")
        if len(shown):
            correlogram.imshow(
                autocorrelogram(maps[shown[0]]), cmap="RdBu_r", vmin=-1, vmax=1, origin="lower"
            )
            correlogram.set_title(f"Gridness {number(round(gridness(maps[shown[0]]), 2))}")
            _draw_curves(polar, rat.learner.agent.heading_curves()[0].numpy()[shown])
    for panel in axes:
        panel.set_axis_off()
    return plate(
        figure,
        f"From the left: a rat's path, for up to {SHOWN_STEPS:,} steps. The mean rates of a few cells over "
        "the whole run, from 0 in dark blue to the peak in yellow; white squares were never visited. The "
        "first one's autocorrelogram, from −1 in blue to 1 in red. The same cells' rates by heading.",
        provenance(results, rats),
    )
