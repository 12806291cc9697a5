"""Neural SARSA: where it has learnt to go, and the timing that it learns by."""

import numpy as np
from matplotlib.axes import Axes

from dopatorch.agents.neural_sarsa import NeuralSarsa
from dopatorch.analysis.figures import (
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
from dopatorch.analysis.figures.finite import View, draw_maps, is_grid
from dopatorch.analysis.figures.hebbian import examples
from dopatorch.analysis.statistics import block_means
from dopatorch.analysis.survey import Survey
from dopatorch.training.results import Results


def _steps(axes: Axes, results: Results, shown: list[int]) -> None:
    for point in shown:
        episodes, means = block_means(results.table("steps", point), 500)
        band(axes, episodes + 1, means, label=legend_label(results, point))
    axes.set(xlabel="Episode", ylabel="Steps to the goal", ylim=(0, None))
    axes.locator_params("x", integer=True)


def navigation(results: Results) -> Plate:
    """One learner's action field, if its task is a grid, and everyone's steps to the goal."""
    learner, shown = example(results), shown_points(results)
    applies = learner is not None and Survey.applies(results.learner(learner))
    survey = Survey(results.learner(learner)) if learner is not None and applies else None
    drawn = survey is not None and is_grid(survey.model)
    figure, axes = panels(1 + drawn, size=(3.9, 3.3))
    caption = ""
    if survey is not None and learner is not None and drawn:
        with results.run.environment():
            values = survey.values()
            view = View("Action field", None if values is None else values[0], survey.greedy()[0])
        draw_maps(figure, axes[:1], survey, [view])
        caption = (
            f"Left, one learner ({learner_name(results, learner)}): arrows show each cell's strongest "
            "synapses, and colour their weight. Cells that it seldom visits stay unreliable. Right, "
        )
    _steps(axes[-1], results, shown)
    legend(figure, axes[-1])
    caption += f"the steps per episode, as the mean of {results.settings.seeds} seeds with its 95% interval."
    return Plate(figure, caption[0].upper() + caption[1:] + omission(results, shown))


def gates(results: Results) -> Plate | None:
    """The inputs of two successive visits, and the gate that the first one learns through."""
    timings = dict.fromkeys(results.learner(k).agent.timing() for k in examples(results, NeuralSarsa))
    if not timings:
        return None
    figure, axes = panels(1, len(timings), size=(6.0, 2.3))
    for panel, timing in zip(axes, timings):
        period = timing.period
        ticks = np.linspace(-period // 4, 2.5 * period, 1000)
        panel.plot(ticks, timing.hump(ticks), label="A visit")
        panel.plot(ticks, timing.hump(ticks - period), label="Its successor, and the reward")
        for visit in range(3) if timing.gate == "global" else [1]:
            opens = visit * period + timing.opening
            panel.axvspan(opens, opens + timing.length, color="0.85", label="Gate M" * (visit == 1))
        gamma = f", γ = {timing.gamma:.4f}" if timing.kappa > 0 else ""
        title = f"{timing.gate.capitalize()} gate: κ = {timing.kappa:.4f}, τ = {timing.tau:.4f}{gamma}"
        panel.set(xlabel="Tick", ylabel="Filtered input u", title=title)
    legend(figure, axes[0])
    return Plate(
        figure,
        "While the gate is open, a visit's own falling input weakens its synapse (κ), and the rise of its "
        "successor strengthens it (τ). Their balance is the discount.",
    )
