"""Correlation-based learning: the window of plasticity, stability and the reflex loop."""

import numpy as np
import torch

from dopatorch.agents.capabilities import LearnsFromCorrelations
from dopatorch.analysis.figures import COLOURS, GREY, WIDE, Plate, panels, plate
from dopatorch.analysis.figures.selection import example, examples, provenance, series, shown_points
from dopatorch.analysis.measures import Measure
from dopatorch.envs.reflex import Pairing, ReflexLoop
from dopatorch.studies.basic import at_the_end
from dopatorch.studies.curves import draw_curves
from dopatorch.training.results import Results

MOST_PANELS = 4


def drift(results: Results) -> dict[str, Measure]:
    """The factor by which w₁ changes after the last pairing. It is 1 for a rule that is stable."""
    w = results.table("w_1")
    final = at_the_end(results, "w_1")
    factor = np.full(len(w), np.nan)
    for population in results.populations():
        if isinstance(population.env, Pairing):
            who = population.learner.cpu().numpy()
            pairings = population.env.pairings.cpu().numpy()
            stopped = (pairings > 0) & (pairings < results.completed[who])
            factor[who[stopped]] = final[who[stopped]] / w[who[stopped], pairings[stopped] - 1]
    factor[np.isinf(factor)] = np.nan  # a weight of 0 has no factor
    return {"final_w_1": Measure(final, "final w₁"), "drift": Measure(factor, "its growth after pairing")}


def window(results: Results) -> Plate | None:
    """The first trial's weight change against the interval, with a panel for each other setting."""
    curves: dict[str, list[tuple[int, float, LearnsFromCorrelations]]] = {}
    settings = series(results, "env.interval")
    for label, points in list(settings.items())[:MOST_PANELS]:
        for each in filter(None, (example(results, point) for point in points)):
            agent = each.learner.agent
            env = each.learner.env
            pairs = isinstance(agent, LearnsFromCorrelations) and isinstance(env, Pairing)
            if pairs and agent.mu > 0 and agent.schedule.kind == "constant":
                change = (results.raw_table("w_1")[each.number, 0] - agent.initial) / agent.mu
                interval = int(env.onsets[0, 0] - env.onsets[0, 1])
                curves.setdefault(label, []).append((interval, float(change), agent))
    if not curves:
        return None
    figure, axes = panels(len(curves), size=(3.8, 3.1))
    for panel, (label, curve) in zip(axes, curves.items()):
        intervals, changes, (agent, *_) = zip(*curve)
        panel.axhline(0, color=GREY, linewidth=0.6)
        fine = torch.linspace(min(intervals), max(intervals), 400)
        theory = agent.window(fine)
        if theory is not None:
            panel.plot(fine, theory, color=COLOURS[1], label="Closed form")
        panel.plot(intervals, changes, "o", markersize=3, color=COLOURS[0], label="Simulated")
        panel.set(xlabel="Interval from x₁ to x₀ (steps)", ylabel="Δw₁ / μ", title=label)
    return plate(
        figure,
        "The weight change from one pairing. A differential rule strengthens an input that comes before the "
        "reflex and weakens one that comes after it; Hebb's rule is blind to the order. The closed form is "
        "for continuous time and w₁ near 0.",
        f"{len(curves)} of the {len(settings)} settings are shown." if len(curves) < len(settings) else "",
    )


def stability(results: Results) -> Plate | None:
    """The predictive weight w₁ from trial to trial, during the pairings and after them."""
    if not (shown := examples(results, MOST_PANELS, LearnsFromCorrelations, Pairing)):
        return None
    figure, (axes,) = panels(size=WIDE)
    method = draw_curves(axes, results, "w_1", 2000)
    stops = {int(each.learner.env.pairings) for each in shown} & set(range(results.settings.episodes))
    for stop in stops:
        axes.axvline(stop, color=GREY, linestyle=":")
    axes.set(xlabel="Trial", ylabel="Predictive weight w₁")
    weights = results.by_point(results.table("w_1"))[shown_points(results)]
    ends = np.abs(np.nan_to_num(weights[..., -1]))
    runs_away = 0 < 20 * np.median(ends) < ends.max()
    if runs_away:  # and would flatten the rest
        axes.set_ylim(min(0, np.nanmin(weights)), 2 * float(np.median(ends)))
    alone = (
        "After the dotted line the predictor comes alone. A weight that still changes is correlating its "
        "input with itself."
    )
    return plate(
        figure,
        "The weight of an input that comes before the reflex.",
        alone if stops else "",
        "A curve that leaves the frame has its final value in the table." if runs_away else "",
        method,
    )


def loop(results: Results) -> Plate | None:
    """The reflex input and the action, in the first trial and in the last."""
    if not (shown := examples(results, MOST_PANELS, LearnsFromCorrelations, ReflexLoop)):
        return None
    if not (episodes := min(int(results.completed[each.number]) for each in shown)):
        return None
    trials = sorted({0, episodes - 1})
    figure, axes = panels(len(trials), len(shown), size=(3.8, 2.3), sharex=True, sharey="row")
    for row, each in enumerate(shown):
        trace = results.steps(each.number, trials)
        active = trace[(trace[["x_0", "x_1", "action_0"]].abs() > 0.01).any(axis=1)]
        for panel, trial in zip(axes[row * len(trials) :], trials):
            steps = trace[(trace.episode == trial) & (trace.step <= max(active.step, default=0) + 10)]
            panel.fill_between(steps.step, steps.x_1, step="mid", color="0.88", label="Predictor x₁")
            panel.plot(steps.step, steps.x_0, color=COLOURS[1], label="Reflex input x₀")
            panel.plot(steps.step, steps.action_0, color=COLOURS[0], label="Action v")
            title = f"{each.setting}, trial {trial + 1}" if each.setting else f"trial {trial + 1}"
            panel.set(xlabel="Step", ylabel="Signal", title=title)
            panel.label_outer()
    return plate(
        figure,
        "A reflex alone acts only after the disturbance is felt. A learnt action starts with the predictor, "
        "and if its timing fits it meets the disturbance as it arrives.",
        provenance(results, shown),
    )
