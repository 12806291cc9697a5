"""Learners beside the exact solution of a finite task. On any other task these give nothing."""

import contextlib
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from dopatorch.analysis import exact
from dopatorch.analysis.figures import WIDE, Plate, band, panels, plate, spread
from dopatorch.analysis.figures.grids import GRID_KEY, View, draw_grid, grid_shape
from dopatorch.analysis.figures.selection import (
    Example,
    averaging,
    examples,
    legend_label,
    omission,
    provenance,
    shown_points,
)
from dopatorch.analysis.measures import Measure
from dopatorch.analysis.survey import MOST_AT_ONCE, Survey, surveyed, surveys
from dopatorch.envs.mdp import Model
from dopatorch.studies.bandits import arms
from dopatorch.training.results import Results

MOST_STATES = 250_000
LEARNT = "Learnt"
TRUE = "True, for its policy"
OPTIMAL = "Optimal"
MAP_KEY = (
    "Arrows show the actions: on the left the preferred ones, and elsewhere by their probability. "
    f"Each map has its own colour scale. {GRID_KEY}"
)


def value_error(results: Results) -> dict[str, Measure]:
    """A predictor's root-mean-square error at the end."""
    errors = surveyed(results, Survey.errors)
    return {} if np.isnan(errors).all() else {"value_error": Measure(errors, "final RMS error")}


def greedy_return(results: Results) -> dict[str, Measure]:
    """The exact discounted return of each learner's preferred actions, and their expected steps to the end.

    A loop takes inf steps, and with γ = 1 its costs sum to −inf. A task without an end has no steps.
    """
    returns, steps = np.full((2, results.size), np.nan)
    acts = False
    ends = False
    with results.environment(), np.errstate(all="ignore"):
        for numbers, survey in surveys(results):
            returns[numbers], steps[numbers] = survey.greedy_outcomes()
            acts |= not survey.predicts
            ends |= bool(survey.model.terminal.any())
    measures = {}
    if acts:
        measures["greedy_return"] = Measure(returns, "median final greedy return", "median")
    if acts and ends:
        measures["greedy_steps"] = Measure(steps, "median final greedy steps", "median")
    return measures


class _Case(NamedTuple):
    """What one learner has learnt, the truth about its policy, and the optimum, as far as these exist."""

    setting: str
    model: Model
    predicts: bool
    views: dict[str, View]
    verdict: str


def _greedy_outcome(survey: Survey) -> str:
    """What the preferred actions of a survey's one learner do, as the end of a sentence."""
    (worth,), (steps,) = survey.greedy_outcomes()
    if np.isinf(worth):
        return "can loop for ever"
    if np.isnan(worth):
        return f"wander for {steps:,.0f} steps" if np.isfinite(steps) else "wander"
    return f"are worth {worth:.4g} from the start"


def _case(example: Example) -> _Case:
    survey = Survey(example.learner)
    values = survey.values()
    policies = survey.policies()
    greedy = None if survey.predicts else survey.greedy()[0]
    views = {LEARNT: View(LEARNT, None if values is None else values[0], greedy)}
    if policies is not None and np.isfinite(policies).all():
        views[TRUE] = View(TRUE, survey.evaluate(policies)[0], policies[0])
    optimum = ""
    with contextlib.suppress(exact.Unbounded):
        best = exact.value_iteration(survey.model, survey.gamma)
        views[OPTIMAL] = View(OPTIMAL, best.values, best.policy)
        optimum = f", and the optimum is {survey.from_start(best.values):.4g}"
    if not survey.predicts:
        verdict = f"its preferred actions {_greedy_outcome(survey)}{optimum}"
    elif np.isfinite(error := survey.errors()[0]):
        verdict = f"its root-mean-square error is {error:.3g}"
    else:
        verdict = "it has no true values"
    verdict = f"{example.setting or 'This learner'} (γ = {survey.gamma:g}): {verdict}."
    return _Case(example.setting, survey.model, survey.predicts, views, verdict)


def _maps(cases: list[_Case], height: float) -> Figure:
    """A row of maps for each learner. `height` is that of a map, for a width of 1."""
    figure, axes = panels(3, len(cases), size=(3.5, 0.8 + 2.4 * min(height, 1.2)))
    for row, case in enumerate(cases):
        own = axes[3 * row : 3 * row + 3]
        for panel, view in zip(own, case.views.values()):
            draw_grid(panel, case.model, view, clip=view.title == TRUE)
            panel.set_ylabel("")
        for panel in own[len(case.views) :]:
            panel.set_axis_off()
        own[0].set_ylabel(f"{textwrap.fill(case.setting, 20)}\n\nRow".lstrip())
    return figure


def _draw_values(axes: Axes, case: _Case, titles: list[str]) -> None:
    """Draw the values of these views against the state."""
    inner = case.model.reachable & ~case.model.terminal
    few = inner.sum() < 100
    style: dict = {"fillstyle": "none", "markersize": 5 if few else 1, "rasterized": not few}
    for title, marker in zip(titles, ("oC0", "sC1", "xC2")):
        view = case.views.get(title)
        if view and view.values is not None:
            axes.plot(np.flatnonzero(inner), view.values[inner], marker, label=title, **style)
    axes.locator_params("x", integer=True)


def _draw_policy(axes: Axes, model: Model, view: View | None) -> AxesImage:
    """Draw a view's policy as a picture of actions × states, which is blank if there is none."""
    policy = view.policy if view and view.policy is not None else np.full(model.used.shape, np.nan)
    picture = np.where(model.reachable & ~model.terminal, policy.T, np.nan)
    image = axes.imshow(picture, "Blues", clim=(0, 1), aspect="auto", interpolation="nearest")
    axes.locator_params("y", integer=True, nbins=5, min_n_ticks=1)
    return image


def _charts(cases: list[_Case]) -> Figure:
    """A column for each learner: its values and, unless it only predicts, its policy and the optimal one."""
    count = len(cases)
    predicts = all(case.predicts for case in cases)
    ratios = [1] if predicts else [1.7, 1, 1]
    size = (3.0 if count > 1 else WIDE[0], 3.0 if predicts else 1.9)
    figure, axes = panels(count, len(ratios), size, sharex="col", height_ratios=ratios)
    for k, case in enumerate(cases):
        top, *lower = axes[k::count]
        _draw_values(top, case, [LEARNT, TRUE] if predicts else [LEARNT, TRUE, OPTIMAL])
        top.set(title=case.setting, ylabel="Value" if k == 0 else "")
        own = case.views.get(TRUE, case.views[LEARNT])
        policies = {"Its policy": own, "Optimal policy": case.views.get(OPTIMAL)}
        for panel, (title, view) in zip(lower, policies.items()):
            image = _draw_policy(panel, case.model, view)
            panel.set(title=title, ylabel="Action" if k == 0 else "")
        axes[k - count].set_xlabel("State")
    if not predicts:
        figure.colorbar(image, ax=axes[count:], label="Probability")
    return figure


def beside_optimal(results: Results, see: str = "") -> Plate | None:
    """A few learners' values and policies, beside the true values of those policies and the optimal ones.

    A gridworld is drawn as maps, and a bandit as by `bandits.arms`.
    """
    shown = [
        each
        for each in examples(results, 4)
        if Survey.applies(each.learner) and len(each.learner.env.model.start) <= MOST_STATES
    ]
    if not shown:
        return arms(results, see)
    with results.environment():
        cases = list(map(_case, shown))
    heights = [shape[0] / shape[1] for case in cases if (shape := grid_shape(case.model))]
    are_grids = len(heights) == len(cases)
    return plate(
        _maps(cases, max(heights)) if are_grids else _charts(cases),
        "What one learner has learnt, beside the exact values from dynamic programming. The true ones are "
        "those of its own policy, exploration included.",
        see,
        MAP_KEY if are_grids else "",
        *(case.verdict for case in cases),
        provenance(results, shown),
    )


def _course(results: Results, measure: Callable[[Survey], np.ndarray], label: str, *see: str) -> Plate | None:
    """A measure of surveys against the episode. The learners are trained again for it."""
    shown = shown_points(results)
    learners = [results.learner(point * results.settings.seeds) for point in shown]
    if not all(map(Survey.applies, learners)):
        return None
    seeds = min(results.settings.seeds, MOST_AT_ONCE // max(len(each.env.model.start) for each in learners))
    with results.environment(), contextlib.suppress(exact.Unbounded):
        if seeds == 0 or all(np.isnan(measure(Survey(each))).all() for each in learners):
            return None
        reached = min(results.completed[~results.overflowed], default=results.settings.episodes)
        episodes = spread(1, max(1, reached), 25)
        figure, (axes,) = panels(size=WIDE)
        for point in shown:
            stages = results.retrace(point, episodes.tolist(), seeds)
            course = np.stack([surveyed(stage, measure) for stage in stages], 1)
            sound = ~results.by_point(results.overflowed)[point, :seeds]
            band(axes, episodes, course[sound], label=legend_label(results, point))
        axes.set(xlabel="Episode", ylabel=label)
        axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])
        axes.locator_params("x", integer=True)
        return plate(figure, *see, averaging(seeds), omission(results, shown))
    return None


def plot_value_error(results: Results, see: str = "") -> Plate | None:
    """How far a predictor's values are from the truth, as it learns."""
    what = "The root-mean-square distance of the learnt values from the true ones, over the states."
    return _course(results, Survey.errors, "RMS error", what, see)


def optimality(results: Results, see: str = "") -> Plate | None:
    """How soon the preferred actions become an optimal policy."""
    what = "The share of learners whose preferred actions, without exploration, are optimal from the start."
    return _course(results, Survey.is_optimal, "Share with an optimal policy", what, see)
