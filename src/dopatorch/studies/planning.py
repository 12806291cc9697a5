"""Revaluation, changing mazes, replay and successor fields. Each gives nothing where it does not apply."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from dopatorch.agents.capabilities import HasSuccessors, ReplaysInBouts
from dopatorch.analysis import exact
from dopatorch.analysis.figures import COLOURS, WIDE, Plate, panels, plate, spread
from dopatorch.analysis.figures.grids import GRID_KEY, cells, draw_cells, grid_shape, mark_ends
from dopatorch.analysis.figures.selection import (
    Example,
    averaging,
    draw_means,
    examples,
    label_without,
    omission,
    provenance,
    shown_points,
)
from dopatorch.analysis.measures import Measure
from dopatorch.analysis.statistics import mean_interval, mean_where
from dopatorch.analysis.survey import Survey, surveyed
from dopatorch.core import Count, Index
from dopatorch.envs.mdp import Model
from dopatorch.studies.curves import STEPS, common_steps
from dopatorch.training.results import Results
from dopatorch.training.series import finishing_steps

MOST_CELLS = 2500  # on a map of successor fields
FIELDS = 3
PATTERNS = 4
BOUTS = {"before": "At the start", "after": "At the goal"}


def _first_advantage(survey: Survey) -> np.ndarray:
    if not survey.agent.has_action_values or survey.model.used[0].sum() != 2:
        return np.full(survey.count, np.nan)
    values = survey.ask(lambda _, situation: survey.agent.preferences(situation.code))
    first, second = values[:, 0, survey.model.used[0]].T
    return first - second


def first_choice(results: Results) -> dict[str, Measure]:
    """Q(0, 0) − Q(0, 1) at the end, and whether it is above 0, as a revaluation should make it."""
    advantage = surveyed(results, _first_advantage)
    return {
        "advantage": Measure(advantage, "Q(0, 0) − Q(0, 1)"),
        "reversed": Measure(
            np.where(np.isnan(advantage), np.nan, advantage > 0), "share that prefer action 0"
        ),
    }


def revaluation(results: Results, see: str = "") -> Plate | None:
    """A bar for each agent's preference in state 0, grouped by the grid's `env.change`."""
    advantages = results.by_point(surveyed(results, _first_advantage))
    shown = shown_points(results, 24)
    if np.isnan(advantages[shown]).all():
        return None
    groups = {point: str(results.grid[point].get("env.change", "")).capitalize() for point in shown}
    names = {point: label_without(results, point, "env.change") for point in shown}
    changes = list(dict.fromkeys(groups.values()))
    agents = list(dict.fromkeys(names.values()))
    width = 0.8 / len(agents)
    figure, (axes,) = panels(size=WIDE)
    for point in shown:
        agent = agents.index(names[point])
        x = changes.index(groups[point]) + (agent - (len(agents) - 1) / 2) * width
        mean, low, high = mean_interval(advantages[point])
        label = names[point] if groups[point] == changes[0] else None
        axes.bar(x, mean, 0.9 * width, color=COLOURS[agent % len(COLOURS)], label=label)
        axes.plot([x, x], [low, high], "k")
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set_xticks(range(len(changes)), changes)
    axes.set(xlabel="What changed", ylabel="Preference in state 0, Q(0, 0) − Q(0, 1)")
    what = "The preference in state 0 at the end. A bar above 0 is a reversal of the first choice."
    return plate(figure, what, see, averaging(results.settings.seeds), omission(results, shown))


def _earned_by(results: Results, steps: np.ndarray) -> np.ndarray:
    """The summed returns of the episodes that had ended by each of these steps, (learners, steps)."""
    ends = finishing_steps(results.raw_table("steps"), results.completed)
    totals = np.pad(results.raw_table("return").cumsum(1, float), ((0, 0), (1, 0)))
    return np.array([total[np.searchsorted(end, steps, "right")] for end, total in zip(ends, totals)])


def late_reward(results: Results, last: Count = 1000) -> dict[str, Measure]:
    """The summed returns of the episodes that ended in the last steps that all learners took."""
    end = common_steps(results)
    last = min(last, end)
    before, after = _earned_by(results, np.array([end - last, end])).T
    return {"late_reward": Measure(after - before, f"reward, last {last:,} steps")}


def cumulative_reward(results: Results, see: str = "") -> Plate:
    """The reward so far against the steps of training, with a line where the task changes."""
    steps = spread(0, common_steps(results), 200)
    figure, (axes,) = panels(size=WIDE)
    method = draw_means(axes, results, steps, _earned_by(results, steps))
    changes = {results.untrained(point).env.settings.get("change_at_step") for point in shown_points(results)}
    reached = [step for step in changes if step and step < steps[-1]]
    for step in reached:
        axes.axvline(step, color="black", linestyle=":", linewidth=0.8)
    axes.set(xlabel=STEPS, ylabel="Cumulative reward")
    return plate(
        figure,
        "The summed returns of the episodes that have ended.",
        "The task changes at the dotted line." if reached else "",
        see,
        method,
    )


def replay_links(results: Results) -> dict[str, Measure]:
    """How many backups of a bout go on from the previous one (forward), or lead to it (reverse)."""
    measures = {}
    for bout, where in BOUTS.items():
        for way in ("forward", "reverse"):
            if (column := f"{way}_{bout}") in results.columns:
                measures[column] = Measure(mean_where(results.table(column)), f"{way} links {where.lower()}")
    return measures


def _on_grids(results: Results, most: int, capability: type) -> list[Example]:
    found = (each for each in examples(results, most, capability) if Survey.applies(each.learner))
    return [x for x in found if grid_shape(model := x.learner.env.model) and len(model.start) <= MOST_CELLS]


def _draw_bout(axes: Axes, model: Model, states: np.ndarray, actions: np.ndarray) -> None:
    """Number a bout's backups on the map. One that is repeated is drawn at its first turn."""
    assert model.directions is not None
    draw_cells(axes, model, np.full(len(model.start), np.nan), "Greys")
    mark_ends(axes, model)
    x, y = cells(model)
    turns = np.sort(np.unique([states, actions], axis=1, return_index=True)[1])
    turns = turns[states[turns] >= 0]
    across, up = 0.85 * model.directions[actions[turns]].T
    style: dict = {
        "units": "xy",
        "scale": 1,
        "width": 0.13,
        "headwidth": 3,
        "headlength": 3,
        "headaxislength": 3,
    }
    arrows = axes.quiver(
        x[states[turns]], y[states[turns]], across, up, turns + 1, clim=(1, len(states)), **style
    )
    bar = axes.inset_axes((1.03, 0, 0.04, 1))
    axes.figure.colorbar(arrows, cax=bar, ticks=spread(1, len(states), 2))
    bar.set_ylabel("Order of backup", labelpad=-8)
    axes.set(xticks=[], yticks=[])


def replay_order(results: Results, see: str = "") -> Plate | None:
    """One learner's first bout at the goal and its last at the start, and the directions of all bouts."""
    if not (shown := _on_grids(results, 1, ReplaysInBouts)):
        return None
    (rat,) = shown
    replays = np.flatnonzero(~np.isnan(results.table("reverse_after")[rat.number]))
    if not len(replays):
        return None
    offset = rat.number % results.settings.seeds
    early = next(results.retrace(rat.point, [int(replays[0]) + 1], offset + 1)).learner(offset)
    figure, (at_goal, at_start, counts) = panels(3, size=(3.3, 2.7))
    for axes, learner, bout in ((at_goal, early, 1), (at_start, rat.learner, 0)):
        states, actions = (each[0, bout].numpy() for each in learner.agent.bouts())
        _draw_bout(axes, learner.env.current_model, states, actions)
    at_goal.set_title(f"At the goal, episode {replays[0] + 1}")
    at_start.set_title(f"At the start, episode {results.completed[rat.number]}")
    links = replay_links(results)
    bars = []
    for k, way in enumerate(("forward", "reverse")):
        samples = np.stack([results.by_point(links[f"{way}_{bout}"].values)[rat.point] for bout in BOUTS], 1)
        mean, low, high = mean_interval(samples)
        x = np.arange(len(BOUTS)) + 0.4 * k - 0.2
        bars.append(counts.bar(x, mean, 0.36))
        counts.plot([x, x], [low, high], "k")
    counts.set_xticks(range(len(BOUTS)), BOUTS.values())
    counts.set(ylabel="Links in a bout", title="All bouts")
    counts.legend(bars, ["Forward", "Reverse"])  # below the maps, it would seem to explain their colours
    return plate(
        figure,
        "The steps that one learner replayed in two bouts, coloured by their order.",
        GRID_KEY,
        provenance(results, shown),
        "The bars count the backups that go on from the previous one (forward), or lead to it (reverse).",
        averaging(results.settings.seeds),
        see,
    )


def _learnt_successors(survey: Survey) -> np.ndarray:
    """ψ as (learners, states, features). It is 0 at the states from which no step is taken."""
    inner = survey.model.reachable & ~survey.model.terminal
    return survey.ask(lambda _, situation: survey.agent.successor_features(situation)) * inner[:, None]


def _successor_error(survey: Survey) -> np.ndarray:
    model = survey.model
    applies = survey.predicts and isinstance(survey.agent, HasSuccessors) and len(model.start) <= MOST_CELLS
    if not applies or survey.gamma == 1 or (policies := survey.policies()) is None:
        return np.full(survey.count, np.nan)
    inner = model.reachable & ~model.terminal
    phi = survey.ask(lambda _, situation: survey.agent.features.dense(situation.code))
    truth = exact.successor_matrix(model, policies[0], survey.gamma)[inner] @ phi
    misses = _learnt_successors(survey)[:, inner] - truth
    return np.sqrt((misses**2).sum((1, 2)) / (truth**2).sum((1, 2)))


def successor_error(results: Results) -> dict[str, Measure]:
    """‖ψ − MΦ‖ / ‖MΦ‖ at the end, for a fixed policy with γ < 1."""
    return {"successor_error": Measure(surveyed(results, _successor_error), "relative error of ψ")}


def _draw_successors(axes: list[Axes], survey: Survey, fields: Sequence[int] | None) -> None:
    model = survey.model
    inner = model.reachable & ~model.terminal
    psi = _learnt_successors(survey)[0]
    learnt = np.flatnonzero(psi.any(0)).tolist() or [0]
    if fields is None or not set(fields) <= set(learnt):
        fields = [learnt[len(learnt) * (2 * k + 1) // (2 * FIELDS)] for k in range(FIELDS)]
    for panel, field in zip(axes, fields):
        draw_cells(panel, model, psi[:, field], "viridis")
        panel.set_title(f"Field {field}")
    patterns, sizes, _ = np.linalg.svd(psi, full_matrices=False)
    for panel, k in zip(axes[FIELDS:], range(1, len(sizes))):
        pattern = patterns[:, k] * np.sign(patterns[inner, k][0])
        draw_cells(panel, model, pattern, "RdBu_r", clim=abs(pattern).max() * np.array([-1, 1]))
        panel.set_title(f"Vector {k + 1}: {sizes[k]:.3g}")
    for panel in axes:
        panel.set(xticks=[], yticks=[])


def successor_fields(
    results: Results, fields: tuple[Index, Index, Index] | None = None, see: str = ""
) -> Plate | None:
    """A few learners' successor fields in a gridworld, and the leading patterns in them.

    Args:
        fields: the numbers of three features. Unless all have a field, three that do are drawn.
        see: a sentence for the caption, on what to see.
    """
    if not (shown := _on_grids(results, 4, HasSuccessors)):
        return None
    across = FIELDS + PATTERNS
    figure, axes = panels(across, len(shown), size=(1.35, 1.45))
    with results.environment():
        for row, each in enumerate(shown):
            _draw_successors(axes[row * across : (row + 1) * across], Survey(each.learner), fields)
            axes[row * across].set_ylabel(textwrap.fill(each.setting, 16))
    return plate(
        figure,
        "A field is one feature's ψ at every state: on a table, a column of M. Beside the fields are the "
        "left singular vectors of the learnt map, from the second on, with their singular values. Where the "
        "walk is symmetric, these are the eigenvectors and eigenvalues of M. Each panel has its own scale.",
        see,
        provenance(results, shown),
    )
