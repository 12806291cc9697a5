"""Dopamine within a conditioning trial: as δ, as spikes, and as it changes over trials."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator

from dopatorch.analysis.figures import (
    COLOURS,
    GREY,
    Plate,
    band,
    nested_styles,
    panels,
    plate,
    spread,
    wrapped,
)
from dopatorch.analysis.figures.selection import (
    Example,
    averaging,
    example,
    examples,
    label_by,
    legend_label,
    omission,
    provenance,
    series,
    shown_points,
)
from dopatorch.core import Count, Fraction, NonNegative, Positive
from dopatorch.studies.trials import Probe, has_trials, pairings, probe, trials_run
from dopatorch.training.results import Results

CASES = ("Unpredicted reward", "Predicted reward", "Omitted reward")
SIGNALS = {"delta": "Dopamine, δ", "value": "Reward expectation, v"}
MARKS = "The dotted line marks the cue, and the dashed one the time of reward."
MOST_TRIALS = 500  # rows of a picture
TOP_RATE = 200  # spikes a second


def _three_probes(results: Results, most: int) -> dict[Example, list[Probe]]:
    """The probes of a few learners, each one's in the order of CASES."""
    probes = {}
    for each, paired in pairings(results, most).items():
        unpredicted = paired.model_copy(update={"cues": {}})
        omitted = paired.model_copy(update={"reward": paired.reward.model_copy(update={"p": 0.0})})
        probes[each] = [probe(results, each.number, trial) for trial in (unpredicted, paired, omitted)]
    return probes


def _mark(axes: Axes, trial: Probe, scale: float = 1.0) -> None:
    """Draw the lines that MARKS explains. A step lasts `scale` along the x axis."""
    for time, style in ((trial.cue_at, ":"), (trial.reward_at, "--")):
        if time >= 0:
            axes.axvline(time * scale, color=GREY, linestyle=style, linewidth=0.8, zorder=0)


def _signals(results: Results, learner: int, trials: np.ndarray) -> pd.DataFrame:
    """A learner's signals in some trials, each signal as a table of trials × steps."""
    return results.steps(learner, trials.tolist()).pivot(index="episode", columns="step")


def three_panels(results: Results) -> Plate | None:
    """δ and v after training, at an unpredicted, a predicted and an omitted reward."""
    if not (probes := _three_probes(results, len(COLOURS))):
        return None
    figure, axes = panels(3, 2, (3.0, 2.1), sharex=True, sharey="row")
    for each, trials in probes.items():
        for above, below, case, trial in zip(axes, axes[3:], CASES, trials):
            for panel, signal in ((above, trial.delta), (below, trial.value)):
                panel.plot(signal, drawstyle="steps-mid", label=each.setting)
                _mark(panel, trial)
            above.set_title(case)
            below.set_xlabel("Step of the trial")
    axes[0].set_ylabel(SIGNALS["delta"])
    axes[3].set_ylabel(SIGNALS["value"])
    return plate(
        figure,
        "Three probes after training, as in Schultz, Dayan & Montague (1997). Dopamine cells burst at a "
        "surprise, respond to the cue in place of a predicted reward, and pause at an omission.",
        MARKS,
        provenance(results, list(probes)),
    )


def rasters(
    results: Results,
    seconds: Positive = 0.1,
    baseline: NonNegative = 5.0,
    gain: NonNegative = 30.0,
    sweeps: Count = 50,
) -> Plate | None:
    """The probes of `three_panels` as Poisson spikes, at `baseline` + `gain`·δ a second.

    A step lasts `seconds`, and each probe is shown `sweeps` times.
    """
    if not (probes := _three_probes(results, 1)):
        return None
    (shown,) = probes
    random = np.random.default_rng(0)
    figure, axes = panels(3, 2, (3.0, 1.9), sharex=True, sharey="row", height_ratios=(1, 1.6))
    for histogram, raster, case, trial in zip(axes, axes[3:], CASES, probes[shown]):
        rate = np.nan_to_num(baseline + gain * trial.delta).clip(0, TOP_RATE)
        counts = random.poisson(rate * seconds, (sweeps, len(rate)))
        sweep, step = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(rate))
        raster.plot((step + random.random(len(step))) * seconds, sweep + 1, "k.", markersize=1.5)
        histogram.stairs(counts.mean(0) / seconds, np.arange(len(rate) + 1) * seconds, fill=True)
        histogram.set_title(case)
        raster.set_xlabel("Time (s)")
        _mark(histogram, trial, seconds)
        _mark(raster, trial, seconds)
    axes[0].set_ylabel("Spikes per second")
    axes[3].set_ylabel("Sweep")
    return plate(
        figure,
        f"The same probes as an electrode would show them ({shown.name}): simulated "
        f"Poisson spikes at {baseline:g} + {gain:g}·δ per second, kept between 0 and {TOP_RATE}, with "
        f"{seconds:g} s to a step. A low tonic rate leaves little room for a pause.",
        MARKS,
    )


def over_trials(results: Results, scale: Literal["linear", "log"] = "linear") -> Plate | None:
    """Pictures of δ and v over the step and the trial. `scale` is that of the trials."""
    if not has_trials(results) or not (shown := examples(results, 4)):
        return None
    columns, rows = (2, 1) if len(shown) == 1 else (len(shown), 2)
    figure, axes = panels(columns, rows, (3.7, 2.9))
    for k, each in enumerate(shown):
        count = trials_run(results)[each.number]
        numbers = spread(1, count, MOST_TRIALS, log=scale == "log")
        signals = _signals(results, each.number, numbers - 1)
        edges = np.append(numbers, count + 1) - 0.5
        for panel, (name, label) in zip(axes[k :: len(shown)], SIGNALS.items()):
            steps = np.arange(signals[name].shape[1] + 1) - 0.5
            mesh = panel.pcolormesh(
                steps, edges, signals[name], cmap="RdBu_r", norm=CenteredNorm(), rasterized=True
            )
            figure.colorbar(mesh, ax=panel, label=label, ticks=MaxNLocator(4, symmetric=True))
            panel.set_yscale(scale)
            panel.set(xlabel="Step of the trial", ylabel="Trial" if k == 0 else "")
        axes[k].set_title(each.setting)
    return plate(
        figure,
        "δ and the reward expectation v over trial and time. A ridge that leans from the reward toward "
        "the cue is an error that travels; v fills in behind it.",
        provenance(results, shown),
    )


def handover(results: Results) -> Plate | None:
    """δ at the reward, at the cue and in between, against the trial."""
    if not has_trials(results):
        return None
    shown = shown_points(results, 4)
    figure, axes = panels(len(shown), sharey=True)
    readings = {
        "delta_reward": "At the reward",
        "delta_cue": "At the cue",
        "delta_between": "Largest in between",
    }
    for panel, point in zip(axes, shown):
        for column, label in readings.items():
            table = results.table(column, point)
            trials = spread(1, table.shape[1], MOST_TRIALS, log=True)
            band(panel, trials, table[:, trials - 1], label=label)
        panel.set(xlabel="Trial", xscale="log", title=legend_label(results, point))
    axes[0].set_ylabel(SIGNALS["delta"])
    return plate(
        figure,
        "An error that travels is large between cue and reward, and has left the reward before it reaches "
        "the cue. One that jumps is seen at both at once, and hardly in between.",
        averaging(results.settings.seeds),
        omission(results, shown),
    )


def ramp(results: Results, key: str = "env.probability", negative: Fraction = 1 / 6) -> Plate | None:
    """Mean δ as it is, and with its negative values scaled, as a low tonic rate would show them."""
    if not has_trials(results):
        return None
    groups = series(results, key, 3, len(COLOURS))
    figure, axes = panels(2, len(groups), (3.9, 2.5), sharex=True, sharey=True)
    for plain, scaled, (name, points) in zip(axes[::2], axes[1::2], groups.items()):
        for point, style in zip(points, nested_styles(len(points))):
            if each := example(results, point):
                count = trials_run(results)[each.number]
                delta = _signals(results, each.number, np.arange(count // 2, count))["delta"].to_numpy()
                plain.plot(delta.mean(0), label=label_by(results, point, key), **style)
                scaled.plot(np.where(delta < 0, negative * delta, delta).mean(0), **style)
        plain.set(title=name, ylabel="Mean δ")
        scaled.set(title=name, ylabel=f"Mean δ, negative × {negative:.2g}")
    for panel in axes[-2:]:
        panel.set_xlabel("Step of the trial")
    return plate(
        figure,
        "δ over the second half of the trials, for one seed. Errors that travel back from a chancy reward "
        "cancel on average (left). If pauses are read out more weakly than bursts, they can sum to a ramp "
        "(right).",
        omission(results, sum(groups.values(), [])),
    )


def last_trial(results: Results) -> Plate | None:
    """A probe of the trained pairing, with a panel for each grid point."""
    if not (paired := pairings(results, len(COLOURS))):
        return None
    figure, axes = wrapped(len(paired), 4, (2.7, 2.3))
    for panel, (each, trial) in zip(axes, paired.items()):
        signals = probe(results, each.number, trial)
        panel.plot(signals.value, drawstyle="steps-mid", label=SIGNALS["value"])
        panel.plot(signals.delta, drawstyle="steps-mid", label="Dopamine")
        panel.set_title(each.setting)
        _mark(panel, signals)
    for panel in axes[::4]:
        panel.set_ylabel("Signal (units of reward)")
    for panel in axes[-4:]:
        panel.set_xlabel("Step of the trial")
    return plate(
        figure,
        "A rewarded probe after training. A sound critic has one burst, at the cue, and a v that climbs to "
        "the reward. Note each panel's scale.",
        MARKS,
        provenance(results, list(paired)),
    )
