"""An animal in a plane: its place fields, its paths, and what it has learnt about each place."""

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.patches import Rectangle

from dopatorch.agents import PolicyAgent, Situation
from dopatorch.analysis.figures import COLOURS, Plate, example, learner_name, omission, panels, shown_points
from dopatorch.envs import Arena
from dopatorch.nn import PlaceCells
from dopatorch.rules.choice import masked
from dopatorch.training.results import Results

SQUARE = (3.3, 3.1)


def _arenas(results: Results, most: int) -> list[int]:
    """An example learner from each of a few grid points, if it is in an arena."""
    learners = (example(results, point) for point in shown_points(results, most))
    return [k for k in learners if k is not None and isinstance(results.learner(k).env, Arena)]


def _draw_arena(axes: Axes, env: Arena) -> None:
    (width, height), (low, high) = env.size.tolist(), env.goal.numpy()
    axes.add_patch(Rectangle(low, *(high - low), fill=False, edgecolor=COLOURS[1], linewidth=1.5, zorder=4))
    axes.plot(*env.start.tolist(), "o", color=COLOURS[1], markersize=5, zorder=4)
    axes.set(xlim=(0, width), ylim=(0, height), xlabel="x (cm)", ylabel="y (cm)", aspect="equal")
    axes.spines[:].set_visible(True)


def _survey(results: Results, learner: int, across: int) -> tuple[np.ndarray, PolicyAgent, Situation]:
    """A lattice of points (y, x, 2), and a copy of the learner standing on each."""
    size = results.learner(learner).env.size.numpy()
    counts = np.maximum(1, np.round(across * size / size.max())).astype(int)
    points = np.stack(np.meshgrid(*((np.arange(n) + 0.5) * side / n for n, side in zip(counts, size))), -1)
    copies = results.learner(learner, copies=counts.prod())
    copies.env.position.copy_(torch.from_numpy(points.reshape(-1, 2)))
    state, legal = copies.env.observe()
    return points, copies.agent, Situation(copies.agent.features.expected(state), legal)


def _map(axes: Axes, points: np.ndarray, values: torch.Tensor, label: str, **style: object) -> None:
    values = values.reshape(points.shape[:2])
    mesh = axes.pcolormesh(points[..., 0], points[..., 1], values, rasterized=True, **style)  # type: ignore[arg-type]
    axes.figure.colorbar(mesh, ax=axes, label=label, shrink=0.8)


def place_fields(results: Results) -> Plate | None:
    with_cells = (
        k
        for k in _arenas(results, 4)
        if isinstance(getattr(results.learner(k).agent, "features", 0), PlaceCells)
    )
    if (learner := next(with_cells, None)) is None:
        return None
    rat = results.learner(learner)
    points, agent, everywhere = _survey(results, learner, 50)
    rates, cells = agent.features.dense(everywhere.code), rat.agent.features
    figure, (fields, coverage, silence) = panels(3, size=(3.5, 2.9))
    diameters, centres = 2 * cells.widths[0].numpy(), cells.centres[0].numpy()
    style: dict = {"facecolor": (COLOURS[0], 0.15), "edgecolor": (COLOURS[0], 0.4), "linewidth": 0.3}
    fields.add_collection(
        EllipseCollection(
            diameters, diameters, 0, units="xy", offsets=centres, offset_transform=fields.transData, **style
        )
    )
    silent = (1 - rates).prod(1)
    _map(coverage, points, rates.sum(1), "Expected spikes per step", vmin=0)
    _map(silence, points, silent, "Probability that no cell fires", vmin=0, vmax=1, cmap="Greys")
    for panel, title in ((fields, f"{cells.cells} place fields"), (coverage, "Coverage"), (silence, "Gaps")):
        _draw_arena(panel, rat.env)
        panel.set_title(title)
    return Plate(
        figure,
        f"The place fields of one rat ({learner_name(results, learner)}), each drawn at its width σ. "
        f"Over the arena {rates.sum(1).mean():.1f} cells fire per step. On {silent.mean():.1%} of steps none "
        "does, so that nothing is learnt there. The dot is the start and the square is the goal.",
    )


def _draw_path(axes: Axes, env: Arena, steps: pd.DataFrame, title: str) -> None:
    _draw_arena(axes, env)
    axes.plot([*steps.x, steps.next_x.iloc[-1]], [*steps.y, steps.next_y.iloc[-1]], linewidth=0.8)
    axes.set_title(f"{title}: {len(steps)} steps")


def paths(results: Results) -> Plate | None:
    if not (learners := _arenas(results, 3)):
        return None
    last = results.settings.episodes - 1
    trials = sorted({0, min(7, last), min(31, last), last})
    figure, axes = panels(len(trials), len(learners), size=(2.5, 2.6))
    for row, learner in enumerate(learners):
        trace, env = results.steps(learner, trials), results.learner(learner).env
        for panel, trial in zip(axes[row * len(trials) :], trials):
            _draw_path(panel, env, trace[trace.episode == trial], f"Trial {trial + 1}")
    names = "; ".join(learner_name(results, learner) for learner in learners)
    return Plate(
        figure,
        f"Early and late paths, one rat per row ({names}). "
        "With learning, a search gives way to a run at the goal.",
    )


def values(results: Results) -> Plate | None:
    if not (
        learners := [k for k in _arenas(results, 3) if isinstance(results.learner(k).agent, PolicyAgent)]
    ):
        return None
    figure, axes = panels(2, len(learners), size=(3.9, 3.3))
    for learner, value_map, field in zip(learners, axes[::2], axes[1::2]):
        env, label = results.learner(learner).env, results.label(learner // results.settings.seeds)
        points, agent, everywhere = _survey(results, learner, 50)
        _map(value_map, points, agent.state_value(everywhere), "Value")
        points, agent, everywhere = _survey(results, learner, 20)
        preferences = agent.preferences(everywhere.code)
        arrows = env.actions.coordinates[masked(preferences, everywhere.legal).argmax(1)].numpy()
        learnt = (preferences.amax(1) > preferences.amin(1)).numpy()
        field.quiver(
            *points.reshape(-1, 2)[learnt].T, *arrows[learnt].T, pivot="middle", scale=26, width=0.004
        )
        for panel, title in ((value_map, "Value map"), (field, "Action field")):
            _draw_arena(panel, env)
            panel.set_title(title + f": {label}" * bool(label))
    names = "; ".join(learner_name(results, learner) for learner in learners)
    return Plate(
        figure,
        f"What one rat has learnt ({names}). Value rises toward the goal, and along the rat's usual route "
        "the preferred actions lead there. Places that it seldom visits stay unreliable."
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
        _draw_path(panel, env, trace[trace.episode == trial], f"Trial {trial + 1}")
    return Plate(
        figure,
        f"{len(divergent)} of {len(learners)} runs ended divergent. This one "
        f"({learner_name(results, learner)}) is shown with its shortest path and the longest of its last "
        "ten. Its numbers stay bounded: it is the behaviour that fails to settle.",
    )
