"""Dopamine within a conditioning trial: as δ, as spikes, and as it changes over trials."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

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
from dopatorch.analysis.trials import Probe, has_trials, pairing, probe, series, trials_run
from dopatorch.core import Count, Fraction, NonNegative, Positive
from dopatorch.training.results import Results

CASES = ("Unpredicted reward", "Predicted reward", "Omitted reward")
MARKS = "The dotted line marks the cue, and the dashed one the time of reward."
MOST_TRIALS = 500  # rows of a picture
TOP_RATE = 200  # spikes a second


def _examples(results: Results, most: int = len(COLOURS)) -> dict[int, int]:
    """A sound learner at each of a few grid points."""
    found = {point: example(results, point) for point in shown_points(results, most) if has_trials(results)}
    return {point: learner for point, learner in found.items() if learner is not None}


def _three_probes(results: Results, most: int) -> dict[int, list[Probe]]:
    """By learner, in the order of CASES."""
    probes = {}
    for point, learner in _examples(results, most).items():
        if paired := pairing(results, point):
            changes: list[dict] = [{"cues": {}}, {}, {"reward": paired.reward.model_copy(update={"p": 0.0})}]
            probes[learner] = [probe(results, learner, paired.model_copy(update=each)) for each in changes]
    return probes


def _mark(axes: Axes, trial: Probe, scale: float = 1.0) -> None:
    for time, style in ((trial.cue_at, ":"), (trial.reward_at, "--")):
        if time >= 0:
            axes.axvline(time * scale, color=COLOURS[-1], linestyle=style, linewidth=0.8, zorder=0)


def _signals(results: Results, learner: int, trials: np.ndarray) -> pd.DataFrame:
    return results.steps(learner, trials.tolist()).pivot(index="episode", columns="step")


def three_panels(results: Results) -> Plate | None:
    if not (probes := _three_probes(results, len(COLOURS))):
        return None
    figure, axes = panels(3, 2, (3.0, 2.1), sharex=True, sharey="row")
    for learner, trials in probes.items():
        for above, below, case, trial in zip(axes, axes[3:], CASES, trials):
            for panel, signal in ((above, trial.delta), (below, trial.value)):
                panel.plot(signal, drawstyle="steps-mid", label=learner_name(results, learner))
                _mark(panel, trial)
            above.set_title(case)
            below.set_xlabel("Step of the trial")
    axes[0].set_ylabel("Dopamine, δ")
    axes[3].set_ylabel("Reward expectation, v")
    legend(figure, axes[0])
    return Plate(
        figure,
        "Three probes after training, as in Schultz, Dayan & Montague (1997). Dopamine cells burst at a "
        f"surprise, respond to the cue in place of a predicted reward, and pause at an omission. {MARKS}"
        + omission(results, list(probes)),
    )


def rasters(
    results: Results,
    seconds: Positive = 0.1,
    baseline: NonNegative = 5.0,
    gain: NonNegative = 30.0,
    sweeps: Count = 50,
) -> Plate | None:
    """Poisson spikes at `baseline` + `gain`·δ a second, where a step lasts `seconds`."""
    if not (probes := _three_probes(results, 1)):
        return None
    ((learner, trials),), random = probes.items(), np.random.default_rng(0)
    figure, axes = panels(3, 2, (3.0, 1.9), sharex=True, sharey="row", height_ratios=(1, 1.6))
    for histogram, raster, case, trial in zip(axes, axes[3:], CASES, trials):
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
    return Plate(
        figure,
        f"The same probes as an electrode would show them ({learner_name(results, learner)}): simulated "
        f"Poisson spikes at {baseline:g} + {gain:g}·δ per second, kept between 0 and {TOP_RATE}, with "
        f"{seconds:g} s to a step. A low tonic rate leaves little room for a pause. {MARKS}",
    )


def over_trials(results: Results, scale: Literal["linear", "log"] = "linear") -> Plate | None:
    if not (learners := _examples(results, 4)):
        return None
    shape = (2, 1) if len(learners) == 1 else (len(learners), 2)
    figure, axes = panels(*shape, (3.7, 2.9))
    for k, learner in enumerate(learners.values()):
        count, spaced = trials_run(results)[learner], np.geomspace if scale == "log" else np.linspace
        numbers = np.unique(spaced(1, count, MOST_TRIALS).round().astype(int))
        signals, edges = _signals(results, learner, numbers - 1), np.append(numbers, count + 1) - 0.5
        for panel, name, label in zip(axes[k :: len(learners)], ("delta", "value"), ("δ", "v")):
            steps = np.arange(signals[name].shape[1] + 1) - 0.5
            mesh = panel.pcolormesh(
                steps, edges, signals[name], cmap="RdBu_r", norm=CenteredNorm(), rasterized=True
            )
            figure.colorbar(mesh, ax=panel, label=label)
            panel.set_yscale(scale)
            panel.set(xlabel="Step of the trial", ylabel="Trial", title=learner_name(results, learner))
    return Plate(
        figure,
        "δ and the reward expectation v over trial and time. A ridge that leans from the reward toward "
        f"the cue is an error that travels; v fills in behind it.{omission(results, list(learners))}",
    )


def handover(results: Results) -> Plate | None:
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
            trials = np.unique(np.geomspace(1, table.shape[1], MOST_TRIALS).round().astype(int))
            band(panel, trials, table[:, trials - 1], label=label)
        panel.set(xlabel="Trial", xscale="log", title=legend_label(results, point))
    axes[0].set_ylabel("Dopamine, δ")
    legend(figure, axes[0])
    return Plate(
        figure,
        "An error that travels is large between cue and reward, and has left the reward before it reaches "
        f"the cue. One that jumps is seen at both at once, and hardly in between.{omission(results, shown)}",
    )


def ramp(results: Results, key: str = "env.probability", negative: Fraction = 1 / 6) -> Plate | None:
    """Mean δ as it is, and with its negative values scaled, as a low tonic rate would show them."""
    if not has_trials(results):
        return None
    groups = {name: points[: len(COLOURS)] for name, points in list(series(results, key).items())[:3]}
    figure, axes = panels(2, len(groups), (3.9, 2.5), sharex=True, sharey=True)
    for plain, scaled, (name, points) in zip(axes[::2], axes[1::2], groups.items()):
        for point, colour in zip(points, COLOURS):
            if (learner := example(results, point)) is not None:
                count, value = trials_run(results)[learner], results.run.points[point].get(key)
                delta = _signals(results, learner, np.arange(count // 2, count))["delta"].to_numpy()
                label = "" if value is None else f"{key.rpartition('.')[2]}={value}"
                plain.plot(delta.mean(0), color=colour, label=label)
                scaled.plot(np.where(delta < 0, negative * delta, delta).mean(0), color=colour)
        plain.set(title=name, ylabel="Mean δ")
        scaled.set(title=name, ylabel=f"Mean δ, negative × {negative:.2g}")
    for panel in axes[-2:]:
        panel.set_xlabel("Step of the trial")
    legend(figure, axes[0])
    return Plate(
        figure,
        "δ over the second half of the trials, for one seed. Errors that travel back from a chancy reward "
        "cancel on average (left). If pauses are read out more weakly than bursts, they can sum to a ramp "
        f"(right).{omission(results, sum(groups.values(), []))}",
    )


def last_trial(results: Results) -> Plate | None:
    """A probe of the trained pairing, with a panel for each grid point."""
    shown = [point for point in shown_points(results) if has_trials(results) and pairing(results, point)]
    if not shown:
        return None
    columns = min(4, len(shown))
    figure, axes = panels(columns, -(-len(shown) // columns), (2.7, 2.3))
    for panel, point in zip(axes, shown):
        panel.set(title=legend_label(results, point), xlabel="Step of the trial", ylabel="Units of reward")
        if (learner := example(results, point)) is not None and (paired := pairing(results, point)):
            trial = probe(results, learner, paired)
            panel.plot(trial.value, drawstyle="steps-mid", label="Reward expectation, v")
            panel.plot(trial.delta, drawstyle="steps-mid", label="Dopamine")
            _mark(panel, trial)
    for panel in axes[len(shown) :]:
        panel.remove()
    legend(figure, max(axes[: len(shown)], key=lambda panel: len(panel.lines)))
    return Plate(
        figure,
        "A rewarded probe after training, for one seed. A sound critic has one burst, at the cue, and a v "
        f"that climbs to the reward. Note each panel's scale. {MARKS}{omission(results, shown)}",
    )
