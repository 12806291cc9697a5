"""Dopamine where the animal cannot be sure: of a reward's delay, of its cause, or of its own place."""

import numpy as np

from dopatorch.analysis.contingency import contingency
from dopatorch.analysis.figures import COLOURS, WIDE, Plate, band, panels, plate, wrapped
from dopatorch.analysis.figures.selection import (
    averaging,
    draw_means,
    examples,
    label_by,
    omission,
    provenance,
    series,
    shown_points,
)
from dopatorch.analysis.measures import Measure
from dopatorch.analysis.statistics import mean_where
from dopatorch.core import Count, Positive
from dopatorch.studies.trials import (
    design_of,
    has_trials,
    pairings,
    probe,
    require_trials,
    rewarded,
    steady_state,
)
from dopatorch.training.results import Results


def _by_delay(results: Results) -> tuple[np.ndarray, np.ndarray]:
    """The delays from cue to reward, and each learner's mean δ at them in the second half of its trials."""
    delay = results.table("reward_at") - results.table("cue_at")
    counted = steady_state(results) & rewarded(results) & (results.table("cue_at") >= 0)
    delays = np.unique(delay[counted])
    errors = np.full((results.size, len(delays)), np.nan)
    delta = results.table("delta_reward")
    for k, each in enumerate(delays):
        errors[:, k] = mean_where(delta, counted & (delay == each))
    return delays, errors


def delay_errors(results: Results) -> dict[str, Measure]:
    """Mean δ at each learner's earliest and latest reward, over the second half of the trials."""
    require_trials(results)
    met = [each[~np.isnan(each)] for each in _by_delay(results)[1]]
    early, late = np.array([each[[0, -1]] if len(each) else [np.nan] * 2 for each in met]).T
    return {
        "early_error": Measure(early, "δ at the earliest reward"),
        "late_error": Measure(late, "δ at the latest reward"),
    }


def plot_delay_errors(results: Results, key: str = "env.probability", see: str = "") -> Plate | None:
    """δ at a reward against its delay, with a curve for each value of `key` and a panel for each model."""
    if not has_trials(results):
        return None
    delays, errors = _by_delay(results)
    groups = series(results, key, 6, len(COLOURS))
    figure, axes = wrapped(len(groups), 3, (3.4, 2.9) if len(groups) > 1 else WIDE, sharey=True)
    for panel, (name, points) in zip(axes, groups.items()):
        for point in points:
            band(panel, delays, results.by_point(errors)[point], label=label_by(results, point, key))
        panel.set(title=name, xlabel="Delay from cue to reward (steps)")
    for panel in axes[::3]:
        panel.set_ylabel("δ at the reward")
    return plate(
        figure,
        "The TD error at a reward, over the second half of the trials.",
        see,
        averaging(results.settings.seeds),
        omission(results, sum(groups.values(), [])),
    )


def _with_cue(results: Results, cue: str) -> np.ndarray:
    """(learners, episodes), true for the trials that have this cue."""
    found = []
    for point in range(len(results.grid)):
        kinds = [k for k, trial in enumerate(design_of(results, point).trials) if cue in trial.cues]
        found.append(np.isin(results.table("trial_type", point), kinds))
    return np.concatenate(found)


def _in_last_phase(results: Results) -> np.ndarray:
    phase = results.table("phase")
    return phase == np.fmax.reduce(phase, 1, keepdims=True)


def degradation(results: Results, cue: str = "A") -> dict[str, Measure]:
    """Mean δ at the onset of the trials with a cue, over the second half of the last phase."""
    require_trials(results)
    trials = _with_cue(results, cue) & _in_last_phase(results)
    late = trials & (2 * trials.cumsum(1) > trials.sum(1, keepdims=True))
    return {"delta_cue": Measure(mean_where(results.table("delta_cue"), late), f"late δ at cue {cue}")}


def plot_degradation(
    results: Results, cue: str = "A", block: Count = 50, time_constant: Positive = 120.0, see: str = ""
) -> Plate | None:
    """δ at a cue in blocks of its trials, beside ANCCR's contingency with this time constant, in steps."""
    if not has_trials(results):
        return None
    trials = _with_cue(results, cue)
    blocks = (trials.cumsum(1) - 1) // block
    delta = results.table("delta_cue")
    numbers = np.arange(max(blocks.max(), 0) + 1)
    means = np.stack([mean_where(delta, trials & (blocks == k)) for k in numbers], 1)
    figure, (course, bars) = panels(2, size=(3.9, 3.1))
    method = draw_means(course, results, (numbers + 0.5) * block, means)
    course.set(xlabel=f"Trial of cue {cue}", ylabel=f"δ at cue {cue}", title="The simulated agent")
    shown = shown_points(results)
    learners = examples(results, len(COLOURS))
    last_phase = _in_last_phase(results)
    for each in learners:
        episodes = np.flatnonzero(last_phase[each.number])
        steps = results.steps(each.number, episodes.tolist())
        onset = np.where(trials, results.table("cue_at"), -1)[each.number]
        cues = np.flatnonzero(steps.step == onset[steps.episode])
        found = contingency(cues, np.flatnonzero(steps.reward), len(steps), time_constant)
        place = shown.index(each.point)
        bars.bar(np.arange(2) * (len(shown) + 1) + place, found, color=COLOURS[place])
    bars.set_xticks(np.arange(2) * (len(shown) + 1) + (len(shown) - 1) / 2, ["Predecessor", "Successor"])
    bars.set(ylabel="Contingency", title="ANCCR, in the last phase")
    return plate(
        figure,
        f"Left: δ at cue {cue}, in blocks of {block} of its trials.",
        method,
        f"Right: ANCCR's contingencies between the same cue and reward, with T = {time_constant:g} steps.",
        provenance(results, learners) if learners else "",
        see,
    )


def approach(results: Results, see: str = "") -> Plate | None:
    """δ and v between the cue and the reward, in a probe of the trained pairing."""
    if not (paired := pairings(results, len(COLOURS))):
        return None
    figure, (errors, values) = panels(2, size=(3.9, 3.0))
    for each, trial in paired.items():
        signals = probe(results, each.number, trial)
        steps = np.arange(signals.cue_at + 1, min(signals.reward_at, len(signals.delta)))
        band(errors, steps, signals.delta[None, steps], label=each.setting)
        band(values, steps, signals.value[None, steps])
    errors.set(xlabel="Step of the trial", ylabel="Dopamine, δ")
    values.set(xlabel="Step of the trial", ylabel="Reward expectation, v")
    return plate(
        figure, "A probe after training, between the cue and the reward.", see, provenance(results, [*paired])
    )
