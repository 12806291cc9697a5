"""Draws the floor of an arena, with its walls, starts and goals, and paths across it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle, Polygon, Rectangle

from dopatorch.analysis.figures import COLOURS
from dopatorch.envs import Arena
from dopatorch.envs.layout import Goal

ARENA_KEY = "A dot is a start, and an orange outline a goal."


def draw_goal(axes: Axes, goal: Goal, episode: int) -> None:
    """Outline a goal where it lies in this episode."""
    style: dict = {"fill": False, "edgecolor": COLOURS[1], "linewidth": 1.5, "zorder": 4}
    centre = goal.at(episode)
    if goal.size:
        axes.add_patch(Rectangle(tuple(centre - np.divide(goal.size, 2)), *goal.size, **style))
    else:
        axes.add_patch(Circle(centre, goal.radius or 0, **style))


def draw_arena(axes: Axes, env: Arena, episode: int = 0, starts: np.ndarray | None = None) -> None:
    """Draw an arena with its goals as in this episode, and cut any maps on the axes to its outline."""
    floor = env.geometry.floor
    style: dict = {"fill": False, "edgecolor": "black", "linewidth": 1.2, "zorder": 3}
    middle = tuple(np.mean([floor.low, floor.high], 0))
    radius = (floor.high[0] - floor.low[0]) / 2
    outline = Polygon(floor.corners, **style) if floor.corners else Circle(middle, radius, **style)
    axes.add_patch(outline)
    for each in axes.collections:
        each.set_clip_path(outline)
    axes.add_collection(LineCollection(floor.walls, colors="black", linewidths=2, zorder=3))
    goals = env.goals.settings["goals"] if env.goals else ()
    for goal in goals:
        draw_goal(axes, goal, episode)
    dots = env.starts if starts is None else starts
    axes.plot(*dots.T, "o", color=COLOURS[1], markersize=4, zorder=4)
    xlim, ylim = np.transpose([floor.low, floor.high]) + (-radius / 50, radius / 50)
    axes.set(xlim=xlim, ylim=ylim, xlabel="x (cm)", ylabel="y (cm)", aspect="equal", frame_on=False)
    axes.locator_params(nbins=4, steps=[1, 2, 2.5, 5, 10])


def draw_path(axes: Axes, env: Arena, path: np.ndarray, episode: int = 0, **style: Any) -> None:
    """Draw an arena and a path of (steps, 2) positions across it, with a dot where the path starts."""
    draw_arena(axes, env, episode, path[np.isfinite(path).all(1)][:1])
    axes.plot(*path.T, linewidth=0.8, **style)
