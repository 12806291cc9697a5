"""Correlation-based learning: the window of plasticity, stability and the reflex loop."""

import numpy as np
import torch

from dopatorch.agents.correlation import ICO, ISO, Correlator, Hebb
from dopatorch.analysis.figures import (
    COLOURS,
    Plate,
    band,
    example,
    legend,
    legend_label,
    omission,
    panels,
    shown_points,
)
from dopatorch.analysis.statistics import block_means
from dopatorch.envs.reflex import Pairing, ReflexLoop
from dopatorch.nn.filters import BandPass
from dopatorch.rules.hebbian import hebb_window, stdp_window
from dopatorch.training.results import Results, point_label

WINDOWS = {Hebb: hebb_window, ISO: stdp_window, ICO: stdp_window}
MOST_PANELS = 4


def examples(results: Results, agent: type, env: type = object) -> list[int]:
    """A learner from each of a few grid points, if its parts are of these kinds."""
    chosen = (example(results, point) for point in shown_points(results, MOST_PANELS))
    learners = {k: results.learner(k) for k in chosen if k is not None}
    return [k for k, each in learners.items() if isinstance(each.agent, agent) and isinstance(each.env, env)]


def window(results: Results) -> Plate | None:
    """The first trial's weight change against the interval, with a panel for each other setting."""
    curves: dict[str, list[tuple[int, float, Correlator]]] = {}
    for number, point in enumerate(results.run.points):
        if (k := example(results, number)) is None:
            continue
        label = point_label({key: x for key, x in point.items() if key != "env.interval"})
        if label in curves or len(curves) < MOST_PANELS:
            agent, env = (learner := results.learner(k)).agent, learner.env
            if isinstance(agent, Correlator) and isinstance(env, Pairing) and agent.mu > 0:
                change = (results.run.history.tables["w_1"][k, 0] - agent.initial) / agent.mu
                curves.setdefault(label, []).append(
                    (int(env.onsets[0, 0] - env.onsets[0, 1]), float(change), agent)
                )
    if not curves:
        return None
    figure, axes = panels(len(curves), size=(3.8, 3.1))
    for panel, (label, curve) in zip(axes, curves.items()):
        intervals, changes, (agent, *_) = zip(*curve)
        panel.axhline(0, color=COLOURS[7], linewidth=0.6)
        if isinstance(h := agent.filter, BandPass) and type(agent) in WINDOWS:
            fine = torch.linspace(min(intervals), max(intervals), 400)
            theory = agent.reflex * WINDOWS[type(agent)](fine, float(h.a), float(h.b), float(h.sigma))
            panel.plot(fine, theory, color=COLOURS[1], label="Closed form")
        panel.plot(intervals, changes, "o", markersize=3, color=COLOURS[0], label="Simulated")
        panel.set(xlabel="Interval from x₁ to x₀ (steps)", ylabel="Δw₁ / μ", title=label)
    legend(figure, axes[0])
    return Plate(
        figure,
        "The weight change from one pairing. A differential rule strengthens an input that comes before the "
        "reflex and weakens one that comes after it; Hebb's rule is blind to the order. The closed form is "
        f"for continuous time and w₁ near 0. At most {MOST_PANELS} settings are shown.",
    )


def stability(results: Results) -> Plate | None:
    if not (learners := examples(results, Correlator, Pairing)):
        return None
    shown = shown_points(results)
    figure, (axes,) = panels(size=(6.0, 3.8))
    for point in shown:
        trials, w = block_means(results.table("w_1", point), 2000)
        band(axes, trials + 1, w, label=legend_label(results, point))
    for pairings in {int(results.learner(k).env.pairings) for k in learners}:
        if pairings < results.settings.episodes:
            axes.axvline(pairings, color=COLOURS[7], linestyle=":")
    axes.set(xlabel="Trial", ylabel="Predictive weight w₁")
    ends = np.abs(np.nan_to_num(results.table("w_1")[:, -1]))
    ends = results.by_point(ends)[shown]
    if 0 < 20 * np.median(ends) < ends.max():  # one that runs away would flatten the rest
        axes.set_ylim(min(0, np.nanmin(results.table("w_1"))), 3 * float(np.median(ends)))
    legend(figure, axes)
    return Plate(
        figure,
        "After the dotted line, if there is one, the predictor comes alone. A weight that still changes is "
        "correlating its input with itself. A curve that leaves the frame has its final value in the table."
        + omission(results, shown),
    )


def loop(results: Results) -> Plate | None:
    """The reflex input and the action, in the first trial and in the last."""
    if not (learners := examples(results, Correlator, ReflexLoop)):
        return None
    trials = sorted({0, results.settings.episodes - 1})
    figure, axes = panels(len(trials), len(learners), size=(3.8, 2.3), sharex=True, sharey="row")
    for row, learner in enumerate(learners):
        trace, label = results.steps(learner, trials), results.label(learner // results.settings.seeds)
        active = trace[(trace[["x_0", "x_1", "action_0"]].abs() > 0.01).any(axis=1)]
        for panel, trial in zip(axes[row * len(trials) :], trials):
            steps = trace[(trace.episode == trial) & (trace.step <= max(active.step, default=0) + 10)]
            panel.fill_between(steps.step, steps.x_1, step="mid", color="0.88", label="Predictor x₁")
            panel.plot(steps.step, steps.x_0, color=COLOURS[1], label="Reflex input x₀")
            panel.plot(steps.step, steps.action_0, color=COLOURS[0], label="Action v")
            panel.set(xlabel="Step", ylabel="Signal", title=f"{label}, " * bool(label) + f"trial {trial + 1}")
    legend(figure, axes[0])
    return Plate(
        figure,
        "A reflex alone acts only after the disturbance is felt. A learnt action starts with the predictor, "
        "and if its timing fits it meets the disturbance as it arrives." + omission(results, learners),
    )
