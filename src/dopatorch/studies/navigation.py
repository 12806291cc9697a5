"""An animal in a plane: how soon it learns a path, and its place fields, paths and values."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from torch import Tensor

from dopatorch.agents import PolicyAgent, Situation
from dopatorch.analysis.figures import COLOURS, Plate, panels, plate
from dopatorch.analysis.figures.arenas import ARENA_KEY, draw_arena, draw_path
from dopatorch.analysis.figures.selection import Example, examples, mapped_examples, numbered, provenance
from dopatorch.analysis.measures import Measure, count_text
from dopatorch.analysis.statistics import final_window, mean_where
from dopatorch.analysis.survey import answers
from dopatorch.core import Count, Positive, select
from dopatorch.envs import Arena
from dopatorch.nn import Encoding, PlaceCells
from dopatorch.nn.features import blocks
from dopatorch.studies.path_learning import (
    WINDOWS,
    PathTrials,
    is_blank,
    is_divergent,
    learning_times,
    path_trials,
)
from dopatorch.training.results import Results

# In the standard arena, whose shortest path takes 18 steps, these make 45 steps and 100.
LEARNT = 45 / 18
ASTRAY = 100 / 18
LAST = 50
MOST_DISCS = 2000


def _lengths(results: Results) -> np.ndarray:
    """The trials of each learner, which differ only with `total_steps`. An overflow shows in the tables."""
    return np.where(results.overflowed, results.settings.episodes, results.completed)


def convergence(
    results: Results,
    criterion: Positive | None = None,
    window: Count = 10,
    last: Count | None = None,
    divergent: Positive | None = None,
) -> dict[str, Measure]:
    """How soon and how well a path is learnt.

    The learning time is the first trial, counted from 1, at which the last `window` trials all reach the
    best goal, in at most `criterion` steps on average. It is inf if that does not happen within the run.
    A learner is divergent if its `last` trials average more than `divergent` steps, although it had learnt
    before them or, in a run six times as long, has stopped improving. Where it is too soon to tell, or the
    time limit hides the answer, that is missing. A learner with blank weights has done neither.

    Args:
        criterion: by default 2.5 times the steps of the shortest path.
        last: by default 50, or the last sixth of a shorter run.
        divergent: by default 5.6 times the steps of the shortest path.
    """
    trials = path_trials(results)
    lengths = _lengths(results)
    times, verdicts, final_steps = np.full((3, results.size), np.nan)
    windows = []
    for episodes in np.unique(lengths[lengths > 0]).tolist():
        who = lengths == episodes
        own = PathTrials(*(table[who, :episodes] for table in trials))
        final = final_window(episodes, last or max(1, min(LAST, episodes // WINDOWS)))
        allowed = LEARNT * own.shortest if criterion is None else np.full_like(own.shortest, criterion)
        limits = ASTRAY * own.shortest if divergent is None else np.full_like(own.shortest, divergent)
        times[who] = learning_times(own, allowed, window)
        verdicts[who] = is_divergent(own, limits, times[who], final, last or LAST)
        final_steps[who] = own.steps[:, -final:].mean(1)
        windows.append(final)
    blank = is_blank(results)
    times[blank & np.isfinite(times)] = np.inf
    verdicts[blank] = 0
    beyond = "never" if blank.all() or lengths.min() >= WINDOWS * LAST else f"over {lengths.min()}"
    finals = count_text(np.array(windows or [0]), "trial")
    return {
        "first_steps": Measure(trials.steps[:, 0], "steps, first trial"),
        "final_steps": Measure(final_steps, f"median steps, last {finals}", "median"),
        "learning_time": Measure(times, "median trials to learn", "median", beyond),
        "divergent": Measure(verdicts, "divergent", "count"),
    }


def latency(results: Results, block: Count = 4) -> dict[str, Measure]:
    """The mean time to the platform in the first and in the last block of trials, as on a day of training.

    A block is at most half of the run. Its probe trials are left out.
    """
    seconds = results.table("latency")
    lengths = _lengths(results)
    block = min(block, max(1, int(lengths.min()) // 2))
    final = np.take_along_axis(seconds, lengths[:, None] - np.arange(block, 0, -1), 1)
    trials = count_text(block, "trial")
    return {
        "first_latency": Measure(mean_where(seconds[:, :block]), f"latency (s), first {trials}"),
        "final_latency": Measure(mean_where(final), f"latency (s), last {trials}"),
    }


class _Spots(NamedTuple):
    """The points of a lattice that lie on one learner's floor, and what it would observe at each."""

    points: np.ndarray
    """(y, x, 2)"""
    inside: np.ndarray
    agent: PolicyAgent
    states: Tensor
    legal: Tensor

    def ask(self, question: Callable[[Situation], Tensor]) -> np.ndarray:
        """The learner's answer at each point, (points, …)."""
        return answers(self.agent, 1, self.states, self.legal, lambda _, seen: question(seen))[0]

    def draw(self, axes: Axes, values: np.ndarray, label: str, **style: Any) -> None:
        """Draw a value for each point as a map, with its colour bar."""
        image = np.full(self.inside.shape, np.nan)
        image[self.inside] = values
        mesh = axes.pcolormesh(*np.moveaxis(self.points, 2, 0), image, rasterized=True, **style)
        axes.figure.colorbar(mesh, ax=axes, label=label, shrink=0.8)


def _spots(rat: Example, across: int) -> _Spots:
    geometry = rat.learner.env.geometry
    points = geometry.floor.lattice(across)
    inside = geometry.contains(torch.from_numpy(points)).numpy()
    if not inside.any():  # a narrow floor can slip between the points
        return _spots(rat, 2 * across)
    arenas = select(rat.learner.env, [0] * int(inside.sum()))
    arenas.position.copy_(torch.from_numpy(points[inside]))
    states, legal = arenas.observe()
    if legal is None:
        legal = torch.ones(len(states), arenas.actions.size, dtype=torch.bool)
    return _Spots(points, inside, rat.learner.agent, states, legal)


def _firing(code: Encoding, cell: int) -> Tensor:
    """One cell's rate, the sum of all rates, the highest, and the chance of silence; (learners, 4)."""
    rows, rates = blocks(code)
    row, place = divmod(cell, rates.shape[2])
    own = (rates[:, :, place] * (rows == row)).sum(1)
    rates = rates.flatten(1)
    return torch.stack([own, rates.sum(1), rates.amax(1), (1 - rates).prod(1)], 1)


def _name_rows(axes: list[Axes], rats: list[Example]) -> None:
    """Only the first panel of each rat's row keeps its y labels, beside the name of the rat's setting."""
    columns = len(axes) // len(rats)
    for k, panel in enumerate(axes):
        label = f"{textwrap.fill(rats[k // columns].setting, 32)}\n\ny (cm)".lstrip()
        panel.set_ylabel(label if k % columns == 0 else "")


def place_fields(results: Results) -> Plate | None:
    """One rat's place fields, and maps of one cell's rate, of the coverage and of its gaps."""
    rats = mapped_examples(results, 4, Arena)
    if not (rat := next((x for x in rats if isinstance(x.learner.agent.features, PlaceCells)), None)):
        return None
    spots = _spots(rat, 50)
    cells = rat.learner.agent.features
    env = rat.learner.env
    figure, axes = panels(2, 2, size=(3.5, 2.8), sharex=True, sharey=True)
    fields, single, coverage, gaps = axes
    centres = cells.centres[0].numpy()
    drawn = np.random.default_rng(0).permutation(cells.cells)[:MOST_DISCS]
    diameters = 2 * cells.widths[0].numpy()[drawn]
    discs = EllipseCollection(
        widths=diameters,
        heights=diameters,
        angles=0,
        units="xy",
        offsets=centres[drawn],
        offset_transform=fields.transData,
        linewidth=0.3,
        facecolor=(COLOURS[0], 0.15 if cells.spiking else 0.02),
        edgecolor=(COLOURS[0], 0.4),
    )
    fields.add_collection(discs)
    floor = env.geometry.floor
    landmark = np.mean(floor.walls[0] if floor.walls else [floor.low, floor.high], 0)
    cell = int(np.hypot(*(centres - landmark).T).argmin())
    nearest, total, highest, silent = spots.ask(lambda seen: _firing(seen.code, cell)).T
    spots.draw(single, nearest, "Probability of a spike" if cells.spiking else "Rate", vmin=0, cmap="Blues")
    spots.draw(coverage, total, "Expected spikes per step" if cells.spiking else "Summed rate", vmin=0)
    if cells.spiking:
        spots.draw(gaps, silent, "Pr(no cell fires)", vmin=0, vmax=1, cmap="Greys")
        firing = (
            f"Averaged over the floor, {total.mean():.1f} cells fire per step, and the chance that none does "
            f"is {silent.mean():.2%}. Such a step teaches nothing, so look for dark gaps."
        )
    else:
        spots.draw(gaps, highest, "Highest rate of any cell", vmin=0, vmax=1, cmap="gray")
        firing = f"Averaged over the floor, their rates sum to {total.mean():.1f}. A gap would be dark."
    for panel, title in zip(axes, (f"{cells.cells:,} place fields", "One field", "Coverage", "Gaps")):
        draw_arena(panel, env)
        panel.set_title(title)
        panel.label_outer()
    what = f"The place fields of one rat ({rat.name}), each drawn as a disc of radius σ."
    if cells.cells > MOST_DISCS:
        what += f" Only {MOST_DISCS:,} discs are drawn, at random; the maps count every cell."
    return plate(figure, what, firing, ARENA_KEY)


def _draw_trial(axes: Axes, env: Arena, trace: pd.DataFrame, trial: int) -> None:
    steps = trace[trace.episode == trial]
    draw_path(axes, env, np.vstack([steps[["x", "y"]], steps[["next_x", "next_y"]].tail(1)]), trial)
    axes.set_title(f"Trial {trial + 1}: {len(steps):,} steps")


def paths(results: Results, trials: Sequence[Count] = (1, 8, 32)) -> Plate | None:
    """A few rats' paths on these trials, counted from 1, and on the last."""
    if not (rats := examples(results, 3, env=Arena)):
        return None
    lasts = [int(results.completed[rat.number]) for rat in rats]
    if not min(lasts):
        return None
    early = sorted({trial - 1 for trial in trials if trial < min(lasts)})
    figure, axes = panels(len(early) + 1, len(rats), size=(2.4, 2.7), sharey="row")
    for row, rat in enumerate(rats):
        shown = [*early, lasts[row] - 1]
        trace = results.steps(rat.number, shown)
        for panel, trial in zip(axes[row * len(shown) :], shown):
            _draw_trial(panel, rat.learner.env, trace, trial)
    _name_rows(axes, rats)
    what = "A rat's early and late paths. Where it learns, a search gives way to a run at the goal."
    return plate(figure, what, ARENA_KEY, provenance(results, rats))


def _draw_values(axes: Axes, rat: Example) -> None:
    spots = _spots(rat, 50)
    spots.draw(axes, spots.ask(spots.agent.state_value), "Value")


def _draw_actions(axes: Axes, rat: Example) -> None:
    """Draw an arrow for the preferred legal action, wherever the rat has a preference."""
    spots = _spots(rat, 20)
    preferences = spots.ask(lambda seen: spots.agent.preferences(seen.code))
    best = np.where(spots.legal, preferences, -np.inf).argmax(1)
    learnt = np.ptp(preferences, 1) > 0
    places = spots.points[spots.inside][learnt]
    arrows = rat.learner.env.actions.coordinates.numpy()[best[learnt]]
    axes.quiver(*places.T, *arrows.T, pivot="middle", scale=26, width=0.004)


def values(results: Results) -> Plate | None:
    """A few rats' values and preferred actions, as maps of the arena."""
    if not (rats := mapped_examples(results, 3, Arena)):
        return None
    maps = {"Value map": _draw_values}
    if any(rat.learner.env.actions.size > 1 for rat in rats):
        maps["Action field"] = _draw_actions
    figure, axes = panels(len(maps), len(rats), size=(3.7, 3.3), sharey="row")
    for row, rat in enumerate(rats):
        for panel, (title, draw) in zip(axes[row * len(maps) :], maps.items()):
            draw(panel, rat)
            draw_arena(panel, rat.learner.env, max(0, int(results.completed[rat.number]) - 1))
            panel.set_title(title)
    _name_rows(axes, rats)
    return plate(
        figure,
        "What a rat has learnt. Once it knows the way, value rises toward the goal, and along its usual "
        "route the preferred actions lead there. Places that it seldom visits stay unreliable.",
        ARENA_KEY,
        provenance(results, rats),
    )


def divergence(results: Results) -> Plate | None:
    """The steps and two paths of a rat that diverged, if one did. It needs the measure `convergence`."""
    learners = results.learners
    divergent = learners[learners.get("divergent", pd.Series(False, learners.index)).fillna(False)]
    if divergent.empty:
        return None
    rat = numbered(results, int(divergent.sort_values(["learning_time", "learner"]).index[0]))
    if not isinstance(rat.learner.env, Arena):
        return None
    steps = results.raw_table("steps")[rat.number, : results.completed[rat.number]]
    best = int(steps.argmin())
    late = len(steps) - 1 - int(steps[::-1][:10].argmax())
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
        ARENA_KEY,
    )
