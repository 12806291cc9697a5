"""Conditioning: measures of what is expected and of dopamine's responses, and figures over the trials."""

import textwrap
from collections.abc import Mapping
from typing import Annotated

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import AfterValidator

from dopatorch.analysis.figures import (
    COLOURS,
    GREY,
    WIDE,
    Plate,
    band,
    nested_styles,
    panels,
    paragraph,
    plate,
    spread,
    wrapped,
)
from dopatorch.analysis.figures.selection import averaging, example, omission, series, series_label
from dopatorch.analysis.measures import Measure
from dopatorch.analysis.statistics import mean_interval, mean_where
from dopatorch.core import Count, Index
from dopatorch.errors import Unknown
from dopatorch.studies.basic import at_the_end
from dopatorch.studies.trials import (
    has_trials,
    on_last_trial,
    require_trials,
    rewarded,
    steady_state,
    task_of,
    trials_run,
)
from dopatorch.training.results import Results

DESIGN = "env.design"
MOST_PANELS = 9
MOST_TRIALS = 400  # points on a curve
DASHES = ("-", "--", ":", "-.")


def _rising(steps: tuple[int, int]) -> tuple[int, int]:
    if steps[0] >= steps[1]:
        raise ValueError("the first step must come before the second")
    return steps


Span = Annotated[tuple[Index, Index], AfterValidator(_rising)]


def _last(results: Results, labels: dict[str, str]) -> dict[str, Measure]:
    """The number of trials, and these columns on the last of them."""
    require_trials(results)
    readings = {name: Measure(on_last_trial(results, name), label) for name, label in labels.items()}
    return {"trials": Measure(trials_run(results), "trials")} | readings


def errors(results: Results) -> dict[str, Measure]:
    """δ on the last trial."""
    return _last(results, {"delta_cue": "last δ at the cue", "delta_reward": "last δ at the reward"})


def expectation(results: Results) -> dict[str, Measure]:
    """What is expected on the last trial, which in most designs is a probe."""
    return _last(
        results,
        {"prediction": "last v before reward", "peak_value": "last peak v", "response": "last peak CR"},
    )


def shift(results: Results) -> dict[str, Measure]:
    """Whether δ travels from the reward to the cue, or jumps there. It includes `errors`.

    `overlap` is the largest min(δ at the cue, δ at the reward) on any one trial, and `between` the largest δ
    between the two.
    """
    last = errors(results)
    both = np.minimum(results.table("delta_cue"), results.table("delta_reward"))
    return last | {
        "overlap": Measure(np.fmax.reduce(both, 1), "overlap, any trial"),
        "between": Measure(np.fmax.reduce(results.table("delta_between"), 1), "largest δ between, any trial"),
    }


def steady(results: Results) -> dict[str, Measure]:
    """Mean responses over the second half of the trials."""
    require_trials(results)
    late = steady_state(results)
    paid = rewarded(results)
    cued = results.table("cue_at") >= 0  # without a cue there is nothing to omit
    outcome = results.table("delta_reward")
    return {
        "delta_cue": Measure(mean_where(results.table("delta_cue"), late), "δ at the cue, second half"),
        "delta_rewarded": Measure(mean_where(outcome, late & paid), "δ at a reward, second half"),
        "delta_omitted": Measure(mean_where(outcome, late & cued & ~paid), "δ at an omission, second half"),
    }


def reversal_points(results: Results) -> dict[str, Measure]:
    """Each channel's mean V over the second half of the trials."""
    require_trials(results)
    names = [name for name in results.columns if name.startswith("reversal_")]
    late = steady_state(results)
    return {
        name: Measure(mean_where(results.table(name), late), f"V{k}, second half")
        for k, name in enumerate(names)
    }


def agency(results: Results, early: Span = (40, 80), last: Count = 100) -> dict[str, Measure]:
    """The share of action 0 in the blocks within some `early` steps, and within the `last` ones.

    The first is missing if the run ends before those steps do, and the second if the two overlap.
    """
    presses = results.table("presses")
    ends = results.table("steps").cumsum(1)
    starts = ends - results.table("steps")
    total = np.fmax.reduce(ends, 1, keepdims=True)
    first = (starts >= early[0]) & (ends <= early[1]) & (total >= early[1])
    final = (starts >= total - last) & (total - last >= early[1])
    measures = {
        "early_presses": Measure(mean_where(presses, first), f"action 0, steps {early[0]}–{early[1] - 1}"),
        "final_presses": Measure(mean_where(presses, final), f"action 0, last {last} steps"),
    }
    if "contingency" in results.columns:
        measures["contingency"] = Measure(at_the_end(results, "contingency"), "final contingency")
    return measures


def _by_design(results: Results) -> tuple[Figure, list[Axes], dict[str, list[int]], str]:
    """A panel for each design, each model's grid points in the panels' order, and a note for the caption."""
    models = series(results, DESIGN, len(COLOURS), MOST_PANELS)
    first = next(iter(models.values()))
    figure, axes = wrapped(len(first), 3, (3.4, 2.7) if len(first) > 1 else WIDE, sharey=True)
    for panel, point in zip(axes, first):
        panel.set_title(textwrap.fill(str(task_of(results, point).settings["design"]), 44, max_lines=3))
        panel.axhline(0, color=GREY, linewidth=0.6)
    for panel in axes[::3]:
        panel.set_ylabel("v just before the reward")
    named = {series_label(results, name, points): points for name, points in models.items()}
    seeds = results.settings.seeds
    method = f"Means of {seeds:,} seeds." if seeds > 1 else "One seed."
    return figure, axes, named, paragraph(method, omission(results, sum(models.values(), [])))


def probes(results: Results, see: str = "") -> Plate | None:
    """A bar for each model's expectation on the last trial, with a panel for each design."""
    if not has_trials(results):
        return None
    figure, axes, models, note = _by_design(results)
    prediction = results.by_point(on_last_trial(results, "prediction"))
    peak = results.by_point(on_last_trial(results, "peak_value"))
    for column, panel in enumerate(axes):
        shown = [(k, name, x[column]) for k, (name, x) in enumerate(models.items()) if column < len(x)]
        places, names, points = map(list, zip(*shown))
        means, lows, highs = np.transpose([mean_interval(prediction[point]) for point in points])
        bars = panel.bar(places, means, color=[COLOURS[k] for k in places], label=names)
        panel.bar_label(
            bars, [f"{mean:z.2f}".replace("-", "−") for mean in means], padding=4, fontsize="small"
        )
        panel.vlines(places, lows, highs, "k")
        highest = mean_interval(peak[points].T).mean
        panel.plot(np.add(places, 0.3), highest, "k<", markersize=5, mec="white", mew=0.5, clip_on=False)
        panel.set_xticks([])
        panel.margins(y=0.12)
    longest = max(task_of(results, point).episodes for point in next(iter(models.values())))
    return plate(
        figure,
        "The expectation on each design's last trial. Arrowheads give the largest v while the cue is on.",
        see,
        "The run stopped before the end of a design." if results.settings.episodes < longest else "",
        note,
    )


def courses(results: Results, see: str = "") -> Plate | None:
    """Each model's expectation from trial to trial, with a panel for each design."""
    if not has_trials(results):
        return None
    figure, axes, models, note = _by_design(results)
    for (name, points), style in zip(models.items(), nested_styles(len(models))):
        axes[0].plot([], label=name, **style)
        for panel, point in zip(axes, points):
            kinds = results.table("trial_type", point)
            prediction = results.table("prediction", point)
            phases = results.table("phase", point)
            by_phase = (np.unique(kinds[phases == phase]) for phase in np.unique(phases[phases >= 0]))
            for place, kind in (each for types in by_phase for each in enumerate(types)):
                trials = np.flatnonzero((kinds == kind).any(0))
                trials = trials[:: max(1, len(trials) // MOST_TRIALS)]
                mean = np.ma.masked_where(kinds[:, trials] != kind, prediction[:, trials]).mean(0)
                panel.plot(trials + 1, mean, "o" if len(trials) == 1 else DASHES[place % 4], **style)
            panel.set_xlabel("Trial")
            panel.locator_params("x", integer=True)
    return plate(
        figure,
        "The expectation on each trial. A phase's first type of trial is solid and its second dashed. A "
        "single trial, such as a probe, is a dot.",
        see,
        note,
    )


def against(results: Results, key: str, x: str, measures: Mapping[str, str], see: str = "") -> Plate | None:
    """Measures, given with their axis labels, against one numeric key of the grid."""
    if key not in results.grid_keys:
        return None
    groups = series(results, key, len(COLOURS))
    figure, axes = panels(len(measures), size=WIDE if len(measures) == 1 else (3.2, 3.0), sharex=True)
    for panel, (measure, label) in zip(axes, measures.items()):
        if measure not in results.learners:
            raise Unknown("measure", measure, results.learners.columns)
        values = results.by_point(results.learners[measure].to_numpy(float))
        for name, points in groups.items():
            places = results.points[key][points].sort_values()
            style = {"label": series_label(results, name, points), "marker": "o", "markersize": 3}
            band(panel, places.to_numpy(), values[places.index].T, **style)
        panel.set(xlabel=x, ylabel=label)
    return plate(figure, see, averaging(results.settings.seeds), omission(results, sum(groups.values(), [])))


def expectiles(results: Results) -> Plate | None:
    """The channels of one distributional learner: their reversal points, and their responses to rewards."""
    if not (shown := example(results)) or not hasattr(shown.learner.agent, "taus"):
        return None
    taus = shown.learner.agent.taus[0].numpy()
    count = trials_run(results)[shown.number]
    rewards = results.table("return")[shown.number, :count]
    figure, (course, tuning) = panels(2, size=(3.9, 3.2))
    sizes = np.linspace(rewards.min(), rewards.max(), 200)
    for k, colour in zip(spread(0, len(taus) - 1, len(COLOURS)), COLOURS):
        tau = float(taus[k])
        reversal = results.table(f"reversal_{k}")[shown.number, :count]
        course.plot(np.arange(count) + 1, reversal, color=colour, label=f"τ={tau:.3g}", linewidth=0.8)
        course.axhline(scipy.stats.expectile(rewards, tau), color=colour, linestyle="--", linewidth=0.8)
        error = sizes - reversal[count // 2 :].mean()
        tuning.plot(sizes, np.where(error > 0, tau, 1 - tau) * error, color=colour)
    tuning.axhline(0, color=GREY, linewidth=0.6)
    course.set(xlabel="Trial", ylabel="Reversal point, V")
    tuning.set(xlabel="Size of the reward", ylabel="Response: δ × τ, or × (1 − τ)")
    return plate(
        figure,
        "Left: each channel's V, with the τ-expectile of all the rewards dashed. Right: its response to a "
        "reward, from its mean V in the second half. A reward that makes a pessimistic cell burst can make "
        f"an optimistic one pause ({shown.name}).",
    )
