"""An animal in a plane: its place fields, its paths, and what it has learnt about each place."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection

from dopatorch.agents import PolicyAgent, Situation
from dopatorch.analysis.figures import COLOURS, Plate, panels, plate
from dopatorch.analysis.figures.arenas import KEY, draw_arena, draw_path
from dopatorch.analysis.figures.selection import Example, examples, numbered, provenance
from dopatorch.core import Count
from dopatorch.envs import Arena
from dopatorch.nn import PlaceCells
from dopatorch.rules.choice import masked
from dopatorch.training.results import Results


class Lattice(NamedTuple):
    """A copy of one learner standing on each point of a lattice that lies on the floor."""

    points: np.ndarray
    """(y, x, 2)"""
    inside: np.ndarray
    agent: PolicyAgent
    situation: Situation

    def map(self, axes: Axes, values: torch.Tensor, label: str, **style: Any) -> None:
        image = np.full(self.inside.shape, np.nan)
        image[self.inside] = values.numpy()
        mesh = axes.pcolormesh(*np.moveaxis(self.points, 2, 0), image, rasterized=True, **style)
        axes.figure.colorbar(mesh, ax=axes, label=label, shrink=0.8)


def _lattice(results: Results, rat: Example, across: int) -> Lattice:
    geometry, inside = rat.learner.env.geometry, np.zeros(0, bool)
    while not inside.any():  # a narrow floor can slip between the points
        points, across = geometry.floor.lattice(across), 2 * across
        inside = geometry.contains(torch.from_numpy(points)).numpy()
    copies = results.learner(rat.number, copies=int(inside.sum()))
    copies.env.position.copy_(torch.from_numpy(points[inside]))
    state, legal = copies.env.observe()
    return Lattice(points, inside, copies.agent, Situation(copies.agent.features.expected(state), legal))


def _name_rows(axes: list[Axes], rats: list[Example]) -> None:
    """Only the first panel of each rat's row keeps its y labels, beside the name of the rat's setting."""
    columns = len(axes) // len(rats)
    for k, panel in enumerate(axes):
        label = f"{textwrap.fill(rats[k // columns].setting, 32)}\n\ny (cm)".lstrip()
        panel.set_ylabel(label * (k % columns == 0))


def place_fields(results: Results) -> Plate | None:
    rats = examples(results, 4, PolicyAgent, Arena)
    if not (rat := next((x for x in rats if isinstance(x.learner.agent.features, PlaceCells)), None)):
        return None
    lattice, cells, env = _lattice(results, rat, 50), rat.learner.agent.features, rat.learner.env
    rates = cells.dense(lattice.situation.code)[:, : cells.cells]
    figure, axes = panels(2, 2, size=(3.5, 2.8), sharex=True, sharey=True)
    fields, single, coverage, gaps = axes
    diameters, centres = 2 * cells.widths[0].numpy(), cells.centres[0].numpy()
    discs = EllipseCollection(
        *(diameters, diameters, 0),
        units="xy",
        offsets=centres,
        offset_transform=fields.transData,
        linewidth=0.3,
        facecolor=(COLOURS[0], 0.15 if cells.spiking else 0.02),
        edgecolor=(COLOURS[0], 0.4),
    )
    fields.add_collection(discs)
    floor, total = env.geometry.floor, rates.sum(1)
    landmark = np.mean(floor.walls[0] if floor.walls else [floor.low, floor.high], 0)
    nearest = rates[:, np.hypot(*(centres - landmark).T).argmin()]
    lattice.map(single, nearest, "Probability of a spike" if cells.spiking else "Rate", vmin=0, cmap="Blues")
    lattice.map(coverage, total, "Expected spikes per step" if cells.spiking else "Summed rate", vmin=0)
    if cells.spiking:
        lattice.map(gaps, silent := (1 - rates).prod(1), "Pr(no cell fires)", vmin=0, vmax=1, cmap="Greys")
        firing = (
            f"Averaged over the floor, {total.mean():.1f} cells fire per step, and the chance that none does "
            f"is {silent.mean():.2%}. Such a step teaches nothing, so look for dark gaps."
        )
    else:
        lattice.map(gaps, rates.amax(1), "Highest rate of any cell", vmin=0, vmax=1, cmap="gray")
        firing = f"Averaged over the floor, their rates sum to {total.mean():.1f}. A gap would be dark."
    for panel, title in zip(axes, (f"{cells.cells:,} place fields", "One field", "Coverage", "Gaps")):
        draw_arena(panel, env)
        panel.set_title(title)
        panel.label_outer()
    what = f"The place fields of one rat ({rat.name}), each drawn as a disc of radius σ."
    return plate(figure, what, firing, KEY)


def _draw_trial(axes: Axes, env: Arena, trace: pd.DataFrame, trial: int) -> None:
    steps = trace[trace.episode == trial]
    draw_path(axes, env, np.vstack([steps[["x", "y"]], steps[["next_x", "next_y"]].tail(1)]), trial)
    axes.set_title(f"Trial {trial + 1}: {len(steps):,} steps")


def paths(results: Results, trials: Sequence[Count] = (1, 8, 32)) -> Plate | None:
    """These trials, counted from 1, and the last."""
    if not (rats := examples(results, 3, env=Arena)):
        return None
    last = results.settings.episodes
    shown = sorted({min(trial, last) - 1 for trial in (*trials, last)})
    figure, axes = panels(len(shown), len(rats), size=(2.4, 2.7), sharey="row")
    for row, rat in enumerate(rats):
        trace = results.steps(rat.number, shown)
        for panel, trial in zip(axes[row * len(shown) :], shown):
            _draw_trial(panel, rat.learner.env, trace, trial)
    _name_rows(axes, rats)
    what = "A rat's early and late paths. Where it learns, a search gives way to a run at the goal."
    return plate(figure, what, KEY, provenance(results, rats))


def values(results: Results) -> Plate | None:
    if not (rats := examples(results, 3, PolicyAgent, Arena)):
        return None
    figure, axes = panels(2, len(rats), size=(3.7, 3.3), sharey="row")
    for rat, value_map, field in zip(rats, axes[::2], axes[1::2]):
        env, fine = rat.learner.env, _lattice(results, rat, 50)
        fine.map(value_map, fine.agent.state_value(fine.situation), "Value")
        points, inside, agent, (code, legal) = _lattice(results, rat, 20)
        preferences = agent.preferences(code)
        arrows = env.actions.coordinates[masked(preferences, legal).argmax(1)].numpy()
        learnt = (preferences.amax(1) > preferences.amin(1)).numpy()
        field.quiver(*points[inside][learnt].T, *arrows[learnt].T, pivot="middle", scale=26, width=0.004)
        for panel, title in ((value_map, "Value map"), (field, "Action field")):
            draw_arena(panel, env, results.settings.episodes - 1)
            panel.set_title(title)
    _name_rows(axes, rats)
    return plate(
        figure,
        "What a rat has learnt. Once it knows the way, value rises toward the goal, and along its usual "
        "route the preferred actions lead there. Places that it seldom visits stay unreliable.",
        KEY,
        provenance(results, rats),
    )


def divergence(results: Results) -> Plate | None:
    """Needs the measure `navigation.convergence`."""
    learners = results.learners
    divergent = learners[learners.get("divergent", pd.Series(False, learners.index)).fillna(False)]
    if divergent.empty:
        return None
    rat = numbered(results, int(divergent.sort_values(["learning_time", "learner"]).index[0]))
    if not isinstance(rat.learner.env, Arena):
        return None
    steps = results.run.history.tables["steps"][rat.number]
    best, late = int(steps.argmin()), len(steps) - 1 - int(steps[::-1][:10].argmax())
    trace = results.steps(rat.number, [best, late])
    figure, (curve, *arenas) = panels(3, size=(3.3, 3.1))
    curve.plot(np.arange(len(steps)) + 1, steps, linewidth=0.7)
    curve.set(xlabel="Trial", ylabel="Steps to the goal", title=f"Learner {rat.number}", ylim=(0, None))
    for panel, trial in zip(arenas, (best, late)):
        _draw_trial(panel, rat.learner.env, trace, trial)
    return plate(
        figure,
        f"{len(divergent):,} of {len(learners):,} runs ended divergent. The one of them that learnt soonest "
        f"({rat.name}) is shown with its shortest path and the longest of its last ten. Its numbers stay "
        "bounded: it is the behaviour that fails to settle.",
        KEY,
    )
