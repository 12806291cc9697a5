"""An animal in a plane: how soon it learns a path, and its place fields, paths and values."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from torch import Tensor, nn

from dopatorch.agents import PolicyAgent, Situation
from dopatorch.analysis.figures import COLOURS, Plate, panels, plate
from dopatorch.analysis.figures.arenas import KEY, draw_arena, draw_path
from dopatorch.analysis.figures.selection import Example, examples, numbered, provenance
from dopatorch.analysis.measures import Measure
from dopatorch.analysis.routes import shortest_routes
from dopatorch.analysis.statistics import final_window
from dopatorch.analysis.survey import answers
from dopatorch.core import Count, Positive, select
from dopatorch.envs import Arena
from dopatorch.nn import Code, PlaceCells
from dopatorch.nn.features import blocks
from dopatorch.training.results import Results

# In the standard arena, whose shortest path takes 18 steps, these make 45 steps and 100.
LEARNT = 45 / 18
ASTRAY = 100 / 18
LAST = 50
WINDOWS = 6  # a run that is this many times as long as its final window has had its chance to learn
LOST = 3  # a trial that was cut short might have lasted this many times the limit for divergence


class _Trials(NamedTuple):
    """Each is (learners, episodes)."""

    steps: np.ndarray
    shortest: np.ndarray
    found: np.ndarray
    """Whether the trial ended in the best goal."""
    cut: np.ndarray
    """Whether the time limit ended it."""


def _trials(results: Results) -> _Trials:
    run = results.run
    steps = results.table("steps")
    ended = results.table("terminated") == 1
    routes = {}
    keys = []
    for point in run.points:  # most grids leave the task alone
        key = repr([(name, x) for name, x in point.items() if "." not in name or name.startswith("env.")])
        if key not in routes:
            routes[key] = shortest_routes(run.build(point).env, steps.shape[1])
        keys += [key] * results.settings.seeds
    shortest = np.array([routes[key].steps for key in keys])
    best = np.array([routes[key].reward for key in keys])
    return _Trials(steps, shortest, ended & (results.table("return") >= best[:, None]), ~ended)


def _is_blank(agent: nn.Module, learners: int) -> np.ndarray:
    """Whether each learner's weights are all alike, as before it has learnt anything."""
    rows = [weight.reshape(learners, -1) for weight in agent.parameters() if weight.numel()]
    if not rows:  # it keeps what it learns elsewhere
        return np.zeros(learners, bool)
    return np.all([(row.amin(1) == row.amax(1)).cpu().numpy() for row in rows], 0)


def _blank(results: Results) -> np.ndarray:
    blank = np.zeros(results.run.size, bool)
    for cohort in results.run.cohorts:
        blank[cohort.learner.cpu().numpy()] = _is_blank(cohort.agent, len(cohort.learner))
    return blank


def _moving_sums(table: np.ndarray, window: int) -> np.ndarray:
    totals = np.pad(table.cumsum(1, float), ((0, 0), (1, 0)))
    return totals[:, window:] - totals[:, :-window]


def _learning_times(trials: _Trials, allowed: np.ndarray, window: int) -> np.ndarray:
    if trials.steps.shape[1] < window:
        return np.full(len(allowed), np.nan)
    short = _moving_sums(trials.steps, window) <= _moving_sums(allowed, window)
    learnt = short & (_moving_sums(trials.found, window) == window)
    times = np.where(learnt.any(1), window + learnt.argmax(1), np.inf)
    return np.where(np.isnan(allowed).any(1), np.nan, times)


def _improving(steps: np.ndarray, last: int) -> np.ndarray:
    """Whether the last trials are shorter than those before them, by three standard errors."""
    late = steps[:, -last:]
    earlier = steps[:, -3 * last : -last]
    error = np.sqrt(late.var(1) / late.shape[1] + earlier.var(1) / earlier.shape[1])
    return earlier.mean(1) - late.mean(1) > 3 * error


def _divergent(trials: _Trials, limits: np.ndarray, times: np.ndarray, last: int, wanted: int) -> np.ndarray:
    """1, 0, or NaN where it is not yet known."""
    episodes = trials.steps.shape[1]
    steps = trials.steps[:, -last:]
    limit = limits[:, -last:].mean(1)
    at_worst = np.where(trials.cut[:, -last:], np.maximum(steps, LOST * limit[:, None]), steps)
    verdict = np.where(at_worst.mean(1) <= limit, 0.0, np.nan)
    if episodes >= 2 * wanted:
        had_its_chance = times <= episodes - last
        if episodes >= WINDOWS * wanted:
            had_its_chance |= ~_improving(trials.steps, last)
        verdict[had_its_chance & (steps.mean(1) > limit)] = 1.0
    return verdict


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
    trials = _trials(results)
    episodes = results.settings.episodes
    final = final_window(episodes, last or max(1, min(LAST, episodes // WINDOWS)))
    allowed = LEARNT * trials.shortest if criterion is None else np.full_like(trials.shortest, criterion)
    limits = ASTRAY * trials.shortest if divergent is None else np.full_like(trials.shortest, divergent)
    times = _learning_times(trials, allowed, window)
    verdicts = _divergent(trials, limits, times, final, last or LAST)
    blank = _blank(results)
    times[blank & np.isfinite(times)] = np.inf
    verdicts[blank] = 0
    beyond = "never" if blank.all() or episodes >= WINDOWS * LAST else f"over {episodes}"
    return {
        "first_steps": Measure(trials.steps[:, 0], "steps, first trial"),
        "final_steps": Measure(trials.steps[:, -final:].mean(1), f"median steps, last {final}", "median"),
        "learning_time": Measure(times, "median trials to learn", "median", beyond),
        "divergent": Measure(verdicts, "divergent", "count"),
    }


def latency(results: Results, block: Count = 4) -> dict[str, Measure]:
    """The mean time to the platform in the first and in the last block of trials, as on a day of training.

    A block is at most half of the run.
    """
    seconds = results.table("latency")
    block = min(block, max(1, seconds.shape[1] // 2))
    return {
        "first_latency": Measure(seconds[:, :block].mean(1), f"latency (s), first {block}"),
        "final_latency": Measure(seconds[:, -block:].mean(1), f"latency (s), last {block}"),
    }


MOST_DISCS = 2000


class Lattice(NamedTuple):
    """The points of a lattice that lie on one learner's floor."""

    points: np.ndarray
    """(y, x, 2)"""
    inside: np.ndarray
    agent: PolicyAgent
    states: Tensor
    legal: Tensor

    def ask(self, question: Callable[[Situation], Tensor]) -> np.ndarray:
        """The learner's answer at each point, (points, …)."""
        return answers(self.agent, 1, self.states, self.legal, lambda _, seen: question(seen))[0]

    def map(self, axes: Axes, values: np.ndarray, label: str, **style: Any) -> None:
        image = np.full(self.inside.shape, np.nan)
        image[self.inside] = values
        mesh = axes.pcolormesh(*np.moveaxis(self.points, 2, 0), image, rasterized=True, **style)
        axes.figure.colorbar(mesh, ax=axes, label=label, shrink=0.8)


def _lattice(rat: Example, across: int) -> Lattice:
    geometry, inside = rat.learner.env.geometry, np.zeros(0, bool)
    while not inside.any():  # a narrow floor can slip between the points
        points, across = geometry.floor.lattice(across), 2 * across
        inside = geometry.contains(torch.from_numpy(points)).numpy()
    arenas = select(rat.learner.env, [0] * int(inside.sum()))
    arenas.position.copy_(torch.from_numpy(points[inside]))
    states, legal = arenas.observe()
    if legal is None:
        legal = torch.ones(len(states), arenas.actions.size, dtype=torch.bool)
    return Lattice(points, inside, rat.learner.agent, states, legal)


def _firing(code: Code, cell: int) -> Tensor:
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
        panel.set_ylabel(label * (k % columns == 0))


def place_fields(results: Results) -> Plate | None:
    rats = examples(results, 4, PolicyAgent, Arena)
    if not (rat := next((x for x in rats if isinstance(x.learner.agent.features, PlaceCells)), None)):
        return None
    lattice = _lattice(rat, 50)
    cells = rat.learner.agent.features
    env = rat.learner.env
    figure, axes = panels(2, 2, size=(3.5, 2.8), sharex=True, sharey=True)
    fields, single, coverage, gaps = axes
    centres = cells.centres[0].numpy()
    drawn = np.random.default_rng(0).permutation(cells.cells)[:MOST_DISCS]
    diameters = 2 * cells.widths[0].numpy()[drawn]
    discs = EllipseCollection(
        *(diameters, diameters, 0),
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
    nearest, total, highest, silent = lattice.ask(lambda seen: _firing(seen.code, cell)).T
    lattice.map(single, nearest, "Probability of a spike" if cells.spiking else "Rate", vmin=0, cmap="Blues")
    lattice.map(coverage, total, "Expected spikes per step" if cells.spiking else "Summed rate", vmin=0)
    if cells.spiking:
        lattice.map(gaps, silent, "Pr(no cell fires)", vmin=0, vmax=1, cmap="Greys")
        firing = (
            f"Averaged over the floor, {total.mean():.1f} cells fire per step, and the chance that none does "
            f"is {silent.mean():.2%}. Such a step teaches nothing, so look for dark gaps."
        )
    else:
        lattice.map(gaps, highest, "Highest rate of any cell", vmin=0, vmax=1, cmap="gray")
        firing = f"Averaged over the floor, their rates sum to {total.mean():.1f}. A gap would be dark."
    for panel, title in zip(axes, (f"{cells.cells:,} place fields", "One field", "Coverage", "Gaps")):
        draw_arena(panel, env)
        panel.set_title(title)
        panel.label_outer()
    what = f"The place fields of one rat ({rat.name}), each drawn as a disc of radius σ."
    if cells.cells > MOST_DISCS:
        what += f" Only {MOST_DISCS:,} discs are drawn, at random; the maps count every cell."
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
        env = rat.learner.env
        agent = rat.learner.agent
        fine = _lattice(rat, 50)
        fine.map(value_map, fine.ask(agent.state_value), "Value")
        coarse = _lattice(rat, 20)
        preferences = coarse.ask(lambda seen, agent=agent: agent.preferences(seen.code))  # type: ignore[misc]
        best = np.where(coarse.legal, preferences, -np.inf).argmax(1)
        learnt = np.ptp(preferences, 1) > 0
        places = coarse.points[coarse.inside][learnt]
        arrows = env.actions.coordinates.numpy()[best[learnt]]
        field.quiver(*places.T, *arrows.T, pivot="middle", scale=26, width=0.004)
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
