"""Values and a policy, drawn on the cells of a gridworld."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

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


def draw_grid(axes: Axes, model: Model, view: View, clip: bool = False) -> None:
    """Draw a view's values as colours and its policy as arrows.

    With `clip`, a few states in which a policy is all but trapped do not take up the whole colour scale.
    """
    assert model.coordinates is not None
    assert model.directions is not None
    reachable = model.reachable
    inner = reachable & ~model.terminal
    x, up = model.coordinates.T
    y = up.max() - up  # rows count from the top
    values = np.full(len(x), np.nan) if view.values is None else np.where(inner, view.values, np.nan)
    walls, picture = np.full((2, y.max() + 1, x.max() + 1), np.nan)
    walls[y, x] = ~reachable
    picture[y, x] = values.clip(-1e30, 1e30)

    finite = values[np.isfinite(values)]
    low, middle, high = np.quantile(finite, [0, 0.5, 1]) if len(finite) else (0, 0, 1)
    floor = middle - 4 * (high - middle)
    clipped = clip and low < floor < high
    axes.imshow(walls, "Greys", vmin=0, vmax=1.5, interpolation="nearest")
    image = axes.imshow(picture, "viridis", clim=(floor if clipped else low, high), interpolation="nearest")
    if len(finite):
        bar = axes.inset_axes((1.03, 0, 0.04, 1))
        axes.figure.colorbar(image, cax=bar, label="Value", extend="min" if clipped else "neither")

    if view.policy is not None and len(x) <= MOST_ARROWS:
        s, a = np.nonzero((view.policy > 0.05) & inner[:, None])
        lengths = 0.46 * view.policy[s, a] / view.policy.max(1)[s]
        axes.quiver(x[s], y[s], *model.directions[a].T * lengths, **ARROWS)
    size = float(np.clip(130 / max(picture.shape), 4, 11))
    for marker, scale, places in (("o", 0.4, model.start > 0), ("*", 1, reachable & model.terminal)):
        if places.sum() < inner.sum():
            axes.plot(x[places], y[places], marker, color=COLOURS[1], markersize=scale * size)
    unbounded = view.values is not None and not len(finite)
    axes.set(title=f"{view.title}: not finite" if unbounded else view.title, xlabel="Column", ylabel="Row")
    axes.locator_params(integer=True, nbins=5, min_n_ticks=1)
    axes.spines[:].set_visible(True)
