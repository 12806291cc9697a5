"""An animal in a plane: its place fields, its paths, and what it has learnt about each place."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.patches import Circle, Polygon, Rectangle

from dopatorch.agents import PolicyAgent, Situation
from dopatorch.analysis.figures import COLOURS, Plate, example, learner_name, omission, panels, shown_points
from dopatorch.core import Count
from dopatorch.envs import Arena
from dopatorch.envs.layout import Goal
from dopatorch.nn import PlaceCells
from dopatorch.rules.choice import masked
from dopatorch.training.results import Results

SQUARE = (3.3, 3.1)


def _arenas(results: Results, most: int) -> list[int]:
    """An example learner from each of a few grid points, if it is in an arena."""
    learners = (example(results, point) for point in shown_points(results, most))
    return [k for k in learners if k is not None and isinstance(results.learner(k).env, Arena)]


def draw_goal(axes: Axes, goal: Goal, episode: int) -> None:
    style: dict = {"fill": False, "edgecolor": COLOURS[1], "linewidth": 1.5, "zorder": 4}
    centre = goal.at(episode)
    if goal.size:
        axes.add_patch(Rectangle(tuple(centre - np.divide(goal.size, 2)), *goal.size, **style))
    else:
        axes.add_patch(Circle(centre, goal.radius or 0, **style))


def draw_arena(axes: Axes, env: Arena, episode: int = 0, starts: bool = True) -> None:
    """Its outline, walls and starts, and its goals as they lie in an episode."""
    floor = env.geometry.floor
    style: dict = {"fill": False, "edgecolor": "black", "linewidth": 1.2, "zorder": 3}
    middle, radius = tuple(np.mean([floor.low, floor.high], 0)), (floor.high[0] - floor.low[0]) / 2
    axes.add_patch(Polygon(floor.corners, **style) if floor.corners else Circle(middle, radius, **style))
    axes.add_collection(LineCollection(floor.walls, colors="black", linewidths=2, zorder=3))
    for goal in env.goals.settings["goals"] if env.goals else ():
        draw_goal(axes, goal, episode)
    if starts:
        axes.plot(*env.starts.T, "o", color=COLOURS[1], markersize=4, zorder=4)
    xlim, ylim = np.transpose([floor.low, floor.high]) + (-radius / 50, radius / 50)
    axes.set(xlim=xlim, ylim=ylim, xlabel="x (cm)", ylabel="y (cm)", aspect="equal")


class Survey(NamedTuple):
    """A copy of one learner standing on each point of a lattice that lies on the floor."""

    lattice: np.ndarray
    """(y, x, 2)"""
    inside: np.ndarray
    agent: PolicyAgent
    situation: Situation

    def map(self, axes: Axes, values: torch.Tensor, label: str, **style: Any) -> None:
        image = np.full(self.inside.shape, np.nan)
        image[self.inside] = values.numpy()
        mesh = axes.pcolormesh(*np.moveaxis(self.lattice, 2, 0), image, rasterized=True, **style)
        axes.figure.colorbar(mesh, ax=axes, label=label, shrink=0.8)


def _survey(results: Results, learner: int, across: int) -> Survey:
    geometry, inside = results.learner(learner).env.geometry, np.zeros(0, bool)
    while not inside.any():  # a narrow floor can slip between the points
        lattice, across = geometry.floor.lattice(across), 2 * across
        inside = geometry.contains(torch.from_numpy(lattice)).numpy()
    copies = results.learner(learner, copies=int(inside.sum()))
    copies.env.position.copy_(torch.from_numpy(lattice[inside]))
    state, legal = copies.env.observe()
    return Survey(lattice, inside, copies.agent, Situation(copies.agent.features.expected(state), legal))


def place_fields(results: Results) -> Plate | None:
    with_cells = (
        k
        for k in _arenas(results, 4)
        if isinstance(getattr(results.learner(k).agent, "features", 0), PlaceCells)
    )
    if (learner := next(with_cells, None)) is None:
        return None
    rat = results.learner(learner)
    survey, cells = _survey(results, learner, 50), rat.agent.features
    rates = cells.dense(survey.situation.code)[:, : cells.cells]
    figure, (fields, single, coverage, silence) = panels(2, 2, size=(3.7, 3.0))
    diameters, centres = 2 * cells.widths[0].numpy(), cells.centres[0].numpy()
    style: dict = {"facecolor": (COLOURS[0], 0.15 if cells.spiking else 0.02), "edgecolor": (COLOURS[0], 0.4)}
    fields.add_collection(
        EllipseCollection(
            *(diameters, diameters, 0),
            units="xy",
            offsets=centres,
            offset_transform=fields.transData,
            linewidth=0.3,
            **style,
        )
    )
    silent, floor = (1 - rates).prod(1), rat.env.geometry.floor
    landmark = np.mean(floor.walls[0] if floor.walls else [floor.low, floor.high], 0)
    cell = np.hypot(*(centres - landmark).T).argmin()
    survey.map(
        single, rates[:, cell], "Probability of a spike" if cells.spiking else "Rate", vmin=0, cmap="Blues"
    )
    survey.map(coverage, rates.sum(1), "Expected spikes per step" if cells.spiking else "Summed rate", vmin=0)
    if cells.spiking:
        survey.map(silence, silent, "Probability that no cell fires", vmin=0, vmax=1, cmap="Greys")
    else:
        survey.map(silence, rates.amax(1), "Highest rate of any cell", vmin=0, vmax=1, cmap="gray")
    for panel, title in zip(figure.axes, (f"{cells.cells} place fields", "One field", "Coverage", "Gaps")):
        draw_arena(panel, rat.env)
        panel.set_title(title)
    firing = (
        f"Over the arena {rates.sum(1).mean():.1f} cells fire per step. "
        f"On {silent.mean():.1%} of steps none does, so that nothing is learnt there."
        if cells.spiking
        else f"Over the arena their rates sum to {rates.sum(1).mean():.1f} on average."
    )
    return Plate(
        figure,
        f"The place fields of one rat ({learner_name(results, learner)}), each drawn as a disc of radius σ. "
        f"{firing} Starts are orange dots, and goals are outlined in orange.",
    )


def _draw_path(axes: Axes, env: Arena, trace: pd.DataFrame, trial: int) -> None:
    steps = trace[trace.episode == trial]
    draw_arena(axes, env, trial)
    axes.plot([*steps.x, steps.next_x.iloc[-1]], [*steps.y, steps.next_y.iloc[-1]], linewidth=0.8)
    axes.set_title(f"Trial {trial + 1}: {len(steps)} steps")


def paths(results: Results, trials: Sequence[Count] = (1, 8, 32)) -> Plate | None:
    """These trials, counted from 1, and the last."""
    if not (learners := _arenas(results, 3)):
        return None
    last = results.settings.episodes
    shown = sorted({min(trial, last) - 1 for trial in (*trials, last)})
    figure, axes = panels(len(shown), len(learners), size=(2.5, 2.6))
    for row, learner in enumerate(learners):
        trace, env = results.steps(learner, shown), results.learner(learner).env
        for panel, trial in zip(axes[row * len(shown) :], shown):
            _draw_path(panel, env, trace, trial)
        if label := results.label(learner // results.settings.seeds):
            axes[row * len(shown)].set_ylabel(f"{textwrap.fill(label, 32)}\n\ny (cm)")
    names = "; ".join(learner_name(results, learner) for learner in learners)
    return Plate(
        figure,
        f"Early and late paths of one rat per row ({names}). "
        "Where it learns, a search gives way to a run at the goal." + omission(results, learners),
    )


def values(results: Results) -> Plate | None:
    learners = [k for k in _arenas(results, 3) if isinstance(results.learner(k).agent, PolicyAgent)]
    if not learners:
        return None
    figure, axes = panels(2, len(learners), size=(3.9, 3.3))
    for learner, value_map, field in zip(learners, axes[::2], axes[1::2]):
        env, label = results.learner(learner).env, results.label(learner // results.settings.seeds)
        survey = _survey(results, learner, 50)
        survey.map(value_map, survey.agent.state_value(survey.situation), "Value")
        lattice, inside, agent, (code, legal) = _survey(results, learner, 20)
        preferences = agent.preferences(code)
        arrows = env.actions.coordinates[masked(preferences, legal).argmax(1)].numpy()
        learnt = (preferences.amax(1) > preferences.amin(1)).numpy()
        field.quiver(*lattice[inside][learnt].T, *arrows[learnt].T, pivot="middle", scale=26, width=0.004)
        for panel, title in ((value_map, "Value map"), (field, "Action field")):
            draw_arena(panel, env, results.settings.episodes - 1)
            panel.set_title(title + f": {label}" * bool(label))
    names = "; ".join(learner_name(results, learner) for learner in learners)
    return Plate(
        figure,
        f"What one rat has learnt ({names}). Once it knows the way, value rises toward the goal, and along "
        "its usual route the preferred actions lead there. Places that it seldom visits stay unreliable."
        + omission(results, learners),
    )


def divergence(results: Results) -> Plate | None:
    """Needs the measure `navigation.convergence`."""
    learners = results.learners
    divergent = learners[learners.get("divergent", pd.Series(False, learners.index)).fillna(False)]
    if divergent.empty or not isinstance(results.learner(divergent.index[0]).env, Arena):
        return None
    learner = int(divergent.sort_values(["learning_time", "learner"]).index[0])
    steps = results.run.history.tables["steps"][learner]
    best, late = int(steps.argmin()), len(steps) - 1 - int(steps[::-1][:10].argmax())
    trace, env = results.steps(learner, [best, late]), results.learner(learner).env
    figure, (curve, *arenas) = panels(3, size=SQUARE)
    curve.plot(np.arange(len(steps)) + 1, steps, linewidth=0.7)
    curve.set(xlabel="Trial", ylabel="Steps to the goal", title=f"Learner {learner}")
    for panel, trial in zip(arenas, (best, late)):
        _draw_path(panel, env, trace, trial)
    return Plate(
        figure,
        f"{len(divergent)} of {len(learners)} runs ended divergent. This one "
        f"({learner_name(results, learner)}) is shown with its shortest path and the longest of its last "
        "ten. Its numbers stay bounded: it is the behaviour that fails to settle.",
    )
