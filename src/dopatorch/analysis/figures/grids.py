"""Values and a policy, drawn on the cells of a gridworld."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from dopatorch.analysis.figures import COLOURS
from dopatorch.envs.mdp import Model

MOST_ARROWS = 1600  # cells
ARROWS: Any = {
    "units": "xy",
    "scale": 1,
    "width": 0.07,
    "headwidth": 4,
    "headlength": 3,
    "headaxislength": 3,
    "color": "white",
    "edgecolor": "black",
    "linewidth": 0.25,
}
GRID_KEY = "A dot is a start, a star is an end, and no step ends on grey."


class View(NamedTuple):
    """Values, (states,), and a policy, (states, actions), to be drawn under one title."""

    title: str
    values: np.ndarray | None
    policy: np.ndarray | None


def grid_shape(model: Model) -> tuple[int, int] | None:
    """The numbers of rows and columns, or None if the states are not the cells of a grid."""
    places = model.coordinates
    if places is None or model.directions is None or places.shape[1] != 2:
        return None
    columns, rows = places.max(0) + 1
    whole = np.issubdtype(places.dtype, np.integer) and places.min() == 0
    return (rows, columns) if whole and rows * columns == len(model.start) else None


def cells(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Each state's column and row. Rows count from the top."""
    assert model.coordinates is not None
    x, up = model.coordinates.T
    return x, up.max() - up


def draw_cells(axes: Axes, model: Model, values: np.ndarray, colours: str, **style: Any) -> AxesImage:
    """Draw a number for each state as a colour, and the walls in grey."""
    x, y = cells(model)
    walls, picture = np.full((2, y.max() + 1, x.max() + 1), np.nan)
    walls[y, x] = ~model.reachable
    picture[y, x] = np.where(model.reachable & ~model.terminal, values, np.nan).clip(-1e30, 1e30)
    axes.imshow(walls, "Greys", vmin=0, vmax=1.5, interpolation="nearest")
    axes.spines[:].set_visible(True)
    return axes.imshow(picture, colours, interpolation="nearest", **style)


def mark_ends(axes: Axes, model: Model) -> None:
    """Put a dot on each start and a star on each end, unless they are everywhere."""
    x, y = cells(model)
    reachable = model.reachable
    size = float(np.clip(130 / (max(x.max(), y.max()) + 1), 4, 11))
    for marker, scale, places in (("o", 0.4, model.start > 0), ("*", 1, reachable & model.terminal)):
        if places.sum() < (reachable & ~model.terminal).sum():
            axes.plot(x[places], y[places], marker, color=COLOURS[1], markersize=scale * size)


def draw_grid(axes: Axes, model: Model, view: View, clip: bool = False) -> None:
    """Draw a view's values as colours and its policy as arrows.

    With `clip`, a few states in which a policy is all but trapped do not take up the whole colour scale.
    """
    assert model.directions is not None
    inner = model.reachable & ~model.terminal
    x, y = cells(model)
    values = np.full(len(x), np.nan) if view.values is None else np.where(inner, view.values, np.nan)

    finite = values[np.isfinite(values)]
    low, middle, high = np.quantile(finite, [0, 0.5, 1]) if len(finite) else (0, 0, 1)
    floor = middle - 4 * (high - middle)
    clipped = clip and low < floor < high
    image = draw_cells(axes, model, values, "viridis", clim=(floor if clipped else low, high))
    if len(finite):
        bar = axes.inset_axes((1.03, 0, 0.04, 1))
        axes.figure.colorbar(image, cax=bar, label="Value", extend="min" if clipped else "neither")

    if view.policy is not None and len(x) <= MOST_ARROWS:
        s, a = np.nonzero((view.policy > 0.05) & inner[:, None])
        lengths = 0.46 * view.policy[s, a] / view.policy.max(1)[s]
        axes.quiver(x[s], y[s], *model.directions[a].T * lengths, **ARROWS)
    mark_ends(axes, model)
    unbounded = view.values is not None and not len(finite)
    axes.set(title=f"{view.title}: not finite" if unbounded else view.title, xlabel="Column", ylabel="Row")
    axes.locator_params(integer=True, nbins=5, min_n_ticks=1)
