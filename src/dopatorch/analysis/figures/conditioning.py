"""What is learnt over the trials of a design, with models side by side."""

import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import expectile

from dopatorch.analysis.figures import COLOURS, Plate, band, example, learner_name, legend, omission, panels
from dopatorch.analysis.statistics import mean_interval
from dopatorch.analysis.trials import design_of, has_trials, on_last_trial, series, task_of, trials_run
from dopatorch.errors import Unknown
from dopatorch.training.results import Results

DESIGN = "env.design"
MOST_PANELS = 9
MOST_TRIALS = 400  # points on a curve
DASHES = ("-", "--", ":", "-.")


def _left_out(results: Results, points: list[int]) -> str:
    lost = results.by_point(results.overflowed)[points].sum()
    return f" ({lost} overflowed, left out)" * bool(lost)


def _by_design(results: Results) -> tuple[Figure, list[Axes], dict[str, list[int]], str]:
    """A panel for each design, each model's grid points in the panels' order, and a note for the caption."""
    models = {
        name: points[:MOST_PANELS] for name, points in list(series(results, DESIGN).items())[: len(COLOURS)]
    }
    first = next(iter(models.values()))
    columns = min(3, len(first))
    figure, axes = panels(
        columns, -(-len(first) // columns), (3.4, 2.7) if columns > 1 else (5.5, 3.4), sharey=True
    )
    for panel in axes[len(first) :]:
        panel.remove()
    for panel, point in zip(axes, first):
        panel.set_title(textwrap.fill(str(task_of(results, point).settings["design"]), 44, max_lines=3))
        panel.axhline(0, color=COLOURS[-1], linewidth=0.6)
    for panel in axes[: len(first) : columns]:
        panel.set_ylabel("v just before the reward is due")
    named = {(name + _left_out(results, points)).strip(): points for name, points in models.items()}
    return figure, axes[: len(first)], named, omission(results, sum(models.values(), []))


def probes(results: Results) -> Plate | None:
    if not has_trials(results):
        return None
    figure, axes, models, note = _by_design(results)
    prediction, peak = (results.by_point(on_last_trial(results, x)) for x in ("prediction", "peak_value"))
    for k, (name, points) in enumerate(models.items()):
        for panel, point in zip(axes, points):
            mean, low, high = mean_interval(prediction[point])
            panel.bar_label(panel.bar(k, mean, color=COLOURS[k], label=name), [f"{mean:z.2f}"], padding=4)
            panel.plot([k, k], [low, high], "k")
            panel.plot(k + 0.3, mean_interval(peak[point]).mean, "k<", markersize=4)
            panel.set_xticks([])
            panel.margins(y=0.12)
    legend(figure, axes[0])
    ends = [task_of(results, point).episodes for point in next(iter(models.values()))]
    early = " The run stopped before the end of a design." * (results.settings.episodes < max(ends))
    return Plate(
        figure,
        "The expectation on each design's last trial, as a mean over seeds. Arrowheads give the largest v "
        f"while the cue is on. Below 0, the cue predicts less reward than usual.{early}{note}",
    )


def courses(results: Results) -> Plate | None:
    if not has_trials(results):
        return None
    figure, axes, models, note = _by_design(results)
    for (name, points), colour in zip(models.items(), COLOURS):
        axes[0].plot([], color=colour, label=name)
        for panel, point in zip(axes, points):
            kinds, prediction = results.table("trial_type", point), results.table("prediction", point)
            places = (k for phase in design_of(results, point).phases for k, _ in enumerate(phase.trials))
            for kind, place in enumerate(places):
                trials = np.flatnonzero((kinds == kind).any(0))
                trials = trials[:: max(1, len(trials) // MOST_TRIALS)]
                mean = np.ma.masked_where(kinds[:, trials] != kind, prediction[:, trials]).mean(0)
                marker = "o" if len(trials) == 1 else ""
                panel.plot(
                    trials + 1, mean, color=colour, linestyle=DASHES[place % 4], marker=marker, markersize=4
                )
            panel.set_xlabel("Trial")
    legend(figure, axes[0])
    return Plate(
        figure,
        "The expectation on each trial, as a mean over seeds. A phase's first type of trial is solid, its "
        f"second dashed, and a single trial as a dot.{note}",
    )


def against(results: Results, key: str, x: str, measures: Mapping[str, str], see: str = "") -> Plate | None:
    """Measures, given with their axis labels, against one numeric key of the grid."""
    if key not in results.grid_keys:
        return None
    groups = dict(list(series(results, key).items())[: len(COLOURS)])
    figure, axes = panels(len(measures), size=(5.5, 3.4) if len(measures) == 1 else (3.2, 3.0))
    for panel, (measure, label) in zip(axes, measures.items()):
        if measure not in results.learners:
            raise Unknown("measure", measure, results.learners.columns)
        values = results.by_point(results.learners[measure].to_numpy(float))
        for name, points in groups.items():
            places = results.points[key][points].sort_values()
            style = {"label": (name + _left_out(results, points)).strip(), "marker": "o", "markersize": 3}
            band(panel, places.to_numpy(), values[places.index].T, **style)
        panel.set(xlabel=x, ylabel=label)
    legend(figure, axes[0])
    seeds = results.settings.seeds
    method = f"Mean of {seeds} seeds, with its 95% bootstrap interval." if seeds > 1 else "One seed."
    return Plate(figure, f"{see} {method}{omission(results, sum(groups.values(), []))}".strip())


def expectiles(results: Results) -> Plate | None:
    if (learner := example(results)) is None or not hasattr(agent := results.learner(learner).agent, "taus"):
        return None
    taus, count = agent.taus[0].numpy(), trials_run(results)[learner]
    rewards = results.table("return")[learner, :count]
    figure, (course, tuning) = panels(2, size=(3.9, 3.2))
    sizes = np.linspace(rewards.min(), rewards.max(), 200)
    for k, colour in zip(np.unique(np.linspace(0, len(taus) - 1, len(COLOURS)).round().astype(int)), COLOURS):
        tau, reversal = float(taus[k]), results.table(f"reversal_{k}")[learner, :count]
        course.plot(np.arange(count) + 1, reversal, color=colour, label=f"τ={tau:.3g}", linewidth=0.8)
        course.axhline(expectile(rewards, tau), color=colour, linestyle="--", linewidth=0.8)
        error = sizes - reversal[count // 2 :].mean()
        tuning.plot(sizes, np.where(error > 0, tau, 1 - tau) * error, color=colour)
    tuning.axhline(0, color=COLOURS[-1], linewidth=0.6)
    course.set(xlabel="Trial", ylabel="Reversal point, V")
    tuning.set(xlabel="Size of the reward", ylabel="Scaled error")
    legend(figure, course)
    return Plate(
        figure,
        "Left: each channel's V, with the τ-expectile of all the rewards dashed. Right: its response to a "
        "reward, from its mean V in the second half. A reward that makes a pessimistic cell burst can make "
        f"an optimistic one pause ({learner_name(results, learner)}).",
    )
