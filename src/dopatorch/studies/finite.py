"""Learners beside the exact solution of a finite task. On any other task these give nothing."""

import contextlib
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from dopatorch.analysis import exact
from dopatorch.analysis.figures import WIDE, Plate, band, legend, panels, plate, spread
from dopatorch.analysis.figures.grids import KEY, View, draw_grid, grid_shape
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
from dopatorch.analysis.survey import MOST_AT_ONCE, Survey, per_learner, retrace, surveys
from dopatorch.envs.mdp import Model
from dopatorch.studies.bandits import arms
from dopatorch.training.results import Results


def value_error(results: Results) -> dict[str, Measure]:
    """A predictor's root-mean-square error at the end."""
    errors = per_learner(results.run, Survey.errors)
    return {} if np.isnan(errors).all() else {"value_error": Measure(errors, "RMS error")}


def greedy_return(results: Results) -> dict[str, Measure]:
    """The exact discounted return of each learner's preferred actions, and their expected steps to the end.

    A loop takes inf steps, and with γ = 1 its costs sum to −inf. A task without an end has no steps.
    """
    returns, steps = np.full((2, results.run.size), np.nan)
    acts = False
    ends = False
    with results.run.environment(), np.errstate(all="ignore"):
        for numbers, survey in surveys(results.run):
            returns[numbers], steps[numbers] = survey.greedy_outcomes()
            acts |= not survey.predicts
            ends |= bool(survey.model.terminal.any())
    measures = {}
    if acts:
        measures["greedy_return"] = Measure(returns, "median greedy return", "median")
    if acts and ends:
        measures["greedy_steps"] = Measure(steps, "median greedy steps", "median")
    return measures


MOST_STATES = 250_000
LEARNT, TRUE, OPTIMAL = "Learnt", "True, for its policy", "Optimal"


class Case(NamedTuple):
    """What one learner has learnt, the truth about its policy, and the optimum, as far as these exist."""

    setting: str
    model: Model
    predicts: bool
    views: dict[str, View]
    verdict: str


def _case(example: Example) -> Case:
    survey = Survey(example.learner)
    values, policies = survey.values(), survey.policies()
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
        (worth,), (steps,) = survey.greedy_outcomes()
        if np.isinf(worth):
            outcome = "can loop for ever"
        elif np.isnan(worth):
            outcome = f"wander for {steps:,.0f} steps" if np.isfinite(steps) else "wander"
        else:
            outcome = f"are worth {worth:.4g} from the start"
        verdict = f"its preferred actions {outcome}{optimum}"
    elif np.isfinite(error := survey.errors()[0]):
        verdict = f"its root-mean-square error is {error:.3g}"
    else:
        verdict = "it has no true values"
    verdict = f"{example.setting or 'This learner'} (γ = {survey.gamma:g}): {verdict}."
    return Case(example.setting, survey.model, survey.predicts, views, verdict)


def _maps(cases: list[Case], height: float) -> tuple[Figure, str]:
    """A row of maps for each learner."""
    figure, axes = panels(3, len(cases), size=(3.5, 0.8 + 2.4 * min(height, 1.2)))
    for row, case in enumerate(cases):
        own = axes[3 * row : 3 * row + 3]
        for panel, view in zip(own, case.views.values()):
            draw_grid(panel, case.model, view, clip=view.title == TRUE)
            panel.set_ylabel("")
        for panel in own[len(case.views) :]:
            panel.set_axis_off()
        own[0].set_ylabel(f"{textwrap.fill(case.setting, 20)}\n\nRow".lstrip())
    return figure, (
        "Arrows show the actions: on the left the preferred ones, and elsewhere by their probability. "
        f"Each map has its own colour scale. {KEY}"
    )


def _charts(cases: list[Case]) -> tuple[Figure, str]:
    """A column for each learner: its values and, unless it only predicts, its policy and the optimal one."""
    count, predicts = len(cases), all(case.predicts for case in cases)
    ratios = [1] if predicts else [1.7, 1, 1]
    size = (3.0 if count > 1 else WIDE[0], 3.0 if predicts else 1.9)
    figure, axes = panels(count, len(ratios), size, sharex="col", height_ratios=ratios)
    for k, case in enumerate(cases):
        (top, *lower), inner = axes[k::count], case.model.reachable & ~case.model.terminal
        for title, marker in {LEARNT: "oC0", TRUE: "sC1", OPTIMAL: "xC2"}.items():
            view = case.views.get(title)
            if view and view.values is not None and not (predicts and title == OPTIMAL):
                points = np.flatnonzero(inner), view.values[inner]
                few = inner.sum() < 100
                top.plot(
                    *points, marker, fillstyle="none", ms=5 if few else 1, label=title, rasterized=not few
                )
        top.set(title=case.setting, ylabel="Value" * (k == 0))
        top.locator_params("x", integer=True)
        own, best = case.views.get(TRUE, case.views[LEARNT]), case.views.get(OPTIMAL)
        for panel, view, title in zip(lower, (own, best), ("Its policy", "Optimal policy")):
            policy = (
                np.full(case.model.used.shape, np.nan) if not view or view.policy is None else view.policy
            )
            picture = np.where(inner, policy.T, np.nan)
            image = panel.imshow(picture, "Blues", clim=(0, 1), aspect="auto", interpolation="nearest")
            panel.set(title=title, ylabel="Action" * (k == 0))
            panel.locator_params("y", integer=True, nbins=5, min_n_ticks=1)
        axes[k - count].set_xlabel("State")
    if not predicts:
        figure.colorbar(image, ax=axes[count:], label="Probability")
    legend(figure, axes[0])
    return figure, ""


def beside_optimal(results: Results, see: str = "") -> Plate | None:
    """One learner from each of a few grid points, with the true values and the optimal policy."""
    shown = [
        each
        for each in examples(results, 4)
        if Survey.applies(each.learner) and len(each.learner.env.model.start) <= MOST_STATES
    ]
    if not shown:
        return arms(results, see)
    with results.run.environment():
        cases = list(map(_case, shown))
    heights = [shape[0] / shape[1] for case in cases if (shape := grid_shape(case.model))]
    figure, key = _maps(cases, max(heights)) if len(heights) == len(cases) else _charts(cases)
    return plate(
        figure,
        "What one learner has learnt, beside the exact values from dynamic programming. The true ones are "
        "those of its own policy, exploration included.",
        see,
        key,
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
    with results.run.environment(), contextlib.suppress(exact.Unbounded):
        if seeds == 0 or all(np.isnan(measure(Survey(each))).all() for each in learners):
            return None
        episodes = spread(1, results.settings.episodes, 25)
        figure, (axes,) = panels(size=WIDE)
        for point in shown:
            course = np.stack(
                [per_learner(run, measure) for run in retrace(results, point, episodes.tolist(), seeds)], 1
            )
            sound = ~results.by_point(results.overflowed)[point, :seeds]
            band(axes, episodes, course[sound], label=legend_label(results, point))
        axes.set(xlabel="Episode", ylabel=label)
        axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])
        axes.locator_params("x", integer=True)
        legend(figure, axes)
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
