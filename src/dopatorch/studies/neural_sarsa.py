"""Neural SARSA: where it has learnt to go, and the timing that it learns by."""

import numpy as np

from dopatorch.agents.capabilities import HasTiming
from dopatorch.analysis.figures import WIDE, Plate, panels, plate
from dopatorch.analysis.figures.grids import GRID_KEY, View, draw_grid, grid_shape
from dopatorch.analysis.figures.selection import example, examples
from dopatorch.analysis.survey import Survey
from dopatorch.studies.curves import draw_curves
from dopatorch.training.results import Results


def navigation(results: Results) -> Plate:
    """One learner's action field, if its task is a grid, and everyone's steps to the goal."""
    shown = example(results)
    field = ""
    if shown and Survey.applies(shown.learner) and grid_shape(shown.learner.env.current_model):
        figure, axes = panels(2, size=(3.9, 3.3))
        survey = Survey(shown.learner)
        with results.environment():
            values = survey.values()
            view = View("Action field", None if values is None else values[0], survey.greedy()[0])
        draw_grid(axes[0], survey.model, view)
        field = (
            f"On the left is one learner ({shown.name}): arrows show each cell's strongest synapses, and "
            f"colour their weight. Cells that it seldom visits stay unreliable. {GRID_KEY}"
        )
    else:
        figure, axes = panels(size=WIDE)
    method = draw_curves(axes[-1], results, "steps")
    axes[-1].set(xlabel="Episode", ylabel="Steps to the goal", ylim=(0, None))
    return plate(figure, field, "The steps fall as the way is learnt.", method)


def gates(results: Results) -> Plate | None:
    """The inputs of two successive visits, and the gate that the first one learns through."""
    timings = dict.fromkeys(each.learner.agent.timing() for each in examples(results, 4, HasTiming))
    if not timings:
        return None
    figure, axes = panels(1, len(timings), size=(6.0, 2.3))
    for panel, timing in zip(axes, timings):
        period = timing.period
        ticks = np.linspace(-period // 4, 2.5 * period, 1000)
        panel.plot(ticks, timing.hump(ticks), label="A visit")
        panel.plot(ticks, timing.hump(ticks - period), label="Its successor, and the reward")
        gated = (0, 1, 2) if timing.gate == "global" else (1,)
        for visit in gated:
            opens = visit * period + timing.opening
            panel.axvspan(opens, opens + timing.length, color="0.85", label="Gate M" if visit == 1 else "")
        gamma = f", γ = {timing.gamma:.4f}" if timing.kappa > 0 else ""
        title = f"{timing.gate.capitalize()} gate: κ = {timing.kappa:.4f}, τ = {timing.tau:.4f}{gamma}"
        panel.set(xlabel="Tick", ylabel="Filtered input u", title=title)
    return plate(
        figure,
        "While the gate is open, a visit's own falling input weakens its synapse (κ), and the rise of its "
        "successor strengthens it (τ). Their balance is the discount.",
    )
