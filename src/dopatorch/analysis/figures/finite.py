"""Learners beside the exact solution of a finite task."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from dopatorch.analysis import exact
from dopatorch.analysis.figures import (
    COLOURS,
    Plate,
    band,
    example,
    learner_name,
    legend,
    legend_label,
    omission,
    panels,
    shown_points,
)
from dopatorch.analysis.figures.bandits import arms
from dopatorch.analysis.survey import MOST_AT_ONCE, Survey, per_learner, retrace
from dopatorch.envs.mdp import Model
from dopatorch.training.results import Results

MOST_ARROWS = 1600  # cells
MOST_STATES = 250_000
TRUE, OPTIMAL = "True, for its policy", "Optimal"


class View(NamedTuple):
    title: str
    values: np.ndarray | None
    policy: np.ndarray | None


def _views(survey: Survey) -> list[View]:
    """What one learner has learnt, the truth about its policy, and the optimum, as far as these exist."""
    values, policies = survey.values(), survey.policies()
    views = [
        View("Learnt", None if values is None else values[0], None if survey.predicts else survey.greedy()[0])
    ]
    if policies is not None and np.isfinite(policies).all():
        views.append(View(TRUE, survey.evaluate(policies)[0], policies[0]))
    with contextlib.suppress(exact.Unbounded):
        best = exact.value_iteration(survey.model, survey.gamma)
        views.append(View(OPTIMAL, best.values, best.policy))
    return views


def is_grid(model: Model) -> bool:
    if model.coordinates is None or model.directions is None or model.coordinates.shape[1] != 2:
        return False
    whole = np.issubdtype(model.coordinates.dtype, np.integer) and model.coordinates.min() == 0
    return whole and np.prod(model.coordinates.max(0) + 1) == len(model.start)


def _draw_grid(axes: Axes, model: Model, view: View, norm: Normalize) -> Any:
    assert model.coordinates is not None
    assert model.directions is not None
    (x, up), reachable = model.coordinates.T, model.reachable
    y = up.max() - up  # rows count from the top
    inner, picture = reachable & ~model.terminal, np.full((2, y.max() + 1, x.max() + 1), np.nan)
    picture[0, y, x] = ~reachable
    if view.values is not None:
        picture[1, y, x] = np.where(
            inner, np.nan_to_num(view.values, nan=np.nan, posinf=1e30, neginf=-1e30), np.nan
        )
    axes.imshow(picture[0], "Greys", vmin=0, vmax=1.5, interpolation="nearest")
    image = axes.imshow(picture[1], "viridis", norm, interpolation="nearest")
    if view.policy is not None and len(x) <= MOST_ARROWS:
        s, a = np.nonzero((view.policy > 0.05) & inner[:, None])
        arrows = (
            0.46
            * model.directions[a]
            * (view.policy / view.policy.max(1, keepdims=True).clip(1e-9))[s, a, None]
        )
        style: Any = {
            "units": "xy",
            "scale": 1,
            "width": 0.07,
            "headwidth": 4,
            "headlength": 3,
            "headaxislength": 3,
        }
        axes.quiver(x[s], y[s], *arrows.T, color="white", edgecolor="black", linewidth=0.25, **style)
    size = float(np.clip(130 / max(picture.shape), 4, 11))
    for marker, places in (("o", model.start > 0), ("*", reachable & model.terminal)):
        if places.sum() < inner.sum():
            axes.plot(
                x[places], y[places], marker, color=COLOURS[1], markersize=size / (2 if marker == "o" else 1)
            )
    axes.set(xlabel="Column", ylabel="Row")
    axes.locator_params(integer=True, nbins=5, min_n_ticks=1)
    axes.spines[:].set_visible(True)
    return image


def draw_maps(figure: Figure, axes: list[Axes], survey: Survey, views: list[View]) -> None:
    inner = survey.model.reachable & ~survey.model.terminal
    for panel, view in zip(axes, views):
        shown = np.zeros(0) if view.values is None else view.values[inner & np.isfinite(view.values)]
        low, high = (shown.min(), shown.max()) if len(shown) else (0, 1)
        # A few states in which a policy is all but trapped would take up the whole scale.
        floor = np.median(shown) - 4 * (high - np.median(shown)) if len(shown) else low
        clipped = view.title == TRUE and low < floor < high
        norm = Normalize(floor if clipped else low, high)
        image = _draw_grid(panel, survey.model, view, norm)
        if len(shown):
            bar = panel.inset_axes((1.03, 0, 0.04, 1))
            figure.colorbar(image, cax=bar, label="Value", extend="min" if clipped else "neither")
        panel.set_title(view.title + (": not finite" if view.values is not None and not len(shown) else ""))
    for panel in axes[len(views) :]:
        panel.set_axis_off()


def _lines(axes: list[Axes], survey: Survey, views: list[View]) -> None:
    inner = survey.model.reachable & ~survey.model.terminal
    for view, style in zip(views, ("o", "s", "x")):
        if view.values is not None:
            line: Any = {
                "fillstyle": "none",
                "markersize": 5 if inner.sum() < 100 else 1,
                "label": view.title,
            }
            axes[0].plot(np.flatnonzero(inner), view.values[inner], style, **line)
    axes[0].set(xlabel="State", ylabel="Value")
    axes[0].locator_params("x", integer=True)
    own = next((view.policy for view in views if view.title == TRUE), views[0].policy)
    best = views[-1].policy if views[-1].title == OPTIMAL else None
    for panel, policy, title in zip(axes[1:], (own, best), ("Its policy", "Optimal policy")):
        if policy is None:
            panel.set_axis_off()
            continue
        image = panel.imshow(np.where(inner, policy.T, np.nan), "Blues", vmin=0, vmax=1, aspect="auto")
        panel.figure.colorbar(image, ax=panel, label="Probability")
        panel.set(xlabel="State", ylabel="Action", title=title)
        panel.locator_params(integer=True, min_n_ticks=1)


def _verdict(survey: Survey, views: list[View]) -> str:
    if survey.predicts:
        error = survey.errors()[0]
        return f"its root-mean-square error is {error:.3g}" if np.isfinite(error) else "it has no true values"
    worth = f"its preferred actions are worth {survey.greedy_returns()[0]:.4g} from the start"
    best = views[-1].values if views[-1].title == OPTIMAL else None
    return worth + ("" if best is None else f", and the optimum is {survey.from_start(best):.4g}")


def beside_optimal(results: Results) -> Plate | None:
    """One learner from each of a few grid points, with the true values and the optimal policy."""
    learners = {
        k: results.learner(k)
        for point in shown_points(results, 4)
        if (k := example(results, point)) is not None
    }
    surveys = {
        k: Survey(each)
        for k, each in learners.items()
        if Survey.applies(each) and len(each.env.model.start) <= MOST_STATES
    }
    if not surveys:
        return arms(results)
    grids = [each.model.coordinates.max(0) + 1 for each in surveys.values() if is_grid(each.model)]
    height = max(rows / columns for columns, rows in grids) if len(grids) == len(surveys) else 0.8
    figure, axes = panels(3, len(surveys), size=(3.5, 0.8 + 2.4 * min(height, 1.2)))
    verdicts = []
    for row, (learner, survey) in enumerate(surveys.items()):
        with results.run.environment():
            views, own = _views(survey), axes[3 * row : 3 * row + 3]
            name = learner_name(results, learner)
            verdicts.append(f"{name[0].upper()}{name[1:]} (γ = {survey.gamma:g}): {_verdict(survey, views)}.")
        if is_grid(survey.model):
            draw_maps(figure, own, survey, views)
        else:
            _lines(own, survey, views)
        label = results.label(learner // results.settings.seeds)
        own[0].set_title(": ".join(filter(None, (own[0].get_title(), label))))
    legend(figure, next((panel for panel in axes if panel.get_legend_handles_labels()[1]), axes[0]))
    key = (
        " Arrows show the actions: on the left the preferred ones, and in the middle by their probability. "
        "Each map has its own colour scale. A dot is a start, a star is an end, and grey is never entered."
    )
    return Plate(
        figure,
        "What one learner has learnt, beside the true values of its own policy, exploration included, "
        f"and the optimal values and policy, from dynamic programming.{key * bool(grids)} "
        + " ".join(verdicts)
        + omission(results, list(surveys)),
    )


def _course(results: Results, measure: Callable[[Survey], np.ndarray], label: str, see: str) -> Plate | None:
    """A measure of surveys against the episode. The learners are trained again for it."""
    shown = shown_points(results)
    learners = [results.learner(point * results.settings.seeds) for point in shown]
    if not all(map(Survey.applies, learners)):
        return None
    seeds = min(results.settings.seeds, MOST_AT_ONCE // max(len(each.env.model.start) for each in learners))
    with results.run.environment(), contextlib.suppress(exact.Unbounded):
        if seeds == 0 or all(np.isnan(measure(Survey(each))).all() for each in learners):
            return None
        episodes = np.unique(np.linspace(1, results.settings.episodes, 25).round().astype(int))
        figure, (axes,) = panels(size=(6.0, 3.4))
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
        method = f"Mean of {seeds} seeds, with its 95% bootstrap interval." if seeds > 1 else "One seed."
        return Plate(figure, f"{see} {method}{omission(results, shown)}".strip())
    return None


def value_error(results: Results, see: str = "") -> Plate | None:
    """How far a predictor's values are from the truth, as it learns."""
    what = "The root-mean-square distance of the learnt values from the true ones, over the states."
    return _course(results, Survey.errors, "RMS error", f"{what} {see}".strip())


def optimality(results: Results, see: str = "") -> Plate | None:
    """How soon the preferred actions become an optimal policy."""
    what = (
        "The share of the learners whose preferred actions, without exploration, are optimal from the start."
    )
    return _course(results, Survey.is_optimal, "Share with an optimal policy", f"{what} {see}".strip())
