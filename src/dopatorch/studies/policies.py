"""What hidden units and continuous policies have learnt."""

from typing import Any

import numpy as np
import torch

from dopatorch.agents.capabilities import HasHiddenLayers
from dopatorch.analysis.figures import COLOURS, WIDE, Plate, panels, plate
from dopatorch.analysis.figures.selection import (
    examples,
    mapped_examples,
    omission,
    provenance,
    sound_learners,
)
from dopatorch.analysis.gradients import seen_states
from dopatorch.core import select
from dopatorch.envs.gradient_tasks import Reach
from dopatorch.envs.mdp import FiniteMDP
from dopatorch.nn.distributions import Gaussian
from dopatorch.training.results import Results

MOST_ROWS = 24
MOST_STATES = 64


def _first_layer(learner: Any) -> np.ndarray | None:
    """Pr(bit = 1), (units, states), in the states that are not terminal."""
    model = learner.env.current_model
    if len(states := seen_states(model)[~model.terminal]) > MOST_STATES:
        return None
    agent = select(learner.agent, [0] * len(states))
    return agent.layers[0].probabilities(agent.features.expected(states)).numpy().T


def hidden_units(results: Results) -> Plate | None:
    """How the first layer's units fire in each state, for as many seeds as fit."""
    pictures = {}
    for each in examples(results, 4, HasHiddenLayers, FiniteMDP):
        if (one := _first_layer(each.learner)) is not None:
            some = sound_learners(results, each.point)[: max(1, MOST_ROWS // len(one))].tolist()
            pictures[each.point] = np.array([_first_layer(results.learner(k)) for k in some])
    if not pictures:
        return None
    figure, axes = panels(len(pictures), size=(3.0, 3.2))
    for panel, (point, firing) in zip(axes, pictures.items()):
        learners, units, _ = firing.shape
        image = panel.imshow(np.concatenate(firing), vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        for k in range(1, learners):
            panel.axhline(k * units - 0.5, color="white", linewidth=1)
        panel.set(title=results.label(point), xlabel="State", yticks=[])
        panel.set_ylabel(f"{learners} learners × {units} units" if units > 1 else f"{learners} learners")
        panel.locator_params("x", integer=True)
    figure.colorbar(image, ax=axes, label="Probability of firing")
    return plate(
        figure,
        "Each row is a hidden unit, and white lines part the learners. A unit helps by firing differently in "
        "states that need different actions. Which of them it marks with a 1 is a matter of chance.",
        omission(results, pictures),
    )


def reaching(results: Results) -> Plate | None:
    """The Gaussian policy of one learner per grid point, beside the optimal controller."""
    reachers = mapped_examples(results, len(COLOURS), Reach)
    if not (shown := [each for each in reachers if isinstance(each.learner.agent.policy, Gaussian)]):
        return None
    places = torch.linspace(-1, 1, 101)
    figure, (axes,) = panels(size=WIDE)
    for each, colour in zip(shown, COLOURS):
        agent = results.learner(each.number, len(places)).agent
        preferences = agent.preferences(agent.features.expected(places[:, None]))
        mean, sigma = (moment[:, 0] for moment in agent.policy.moments(preferences))
        axes.plot(places, mean, color=colour, label=each.setting or "Learnt")
        axes.fill_between(places, mean - sigma, mean + sigma, color=colour, alpha=0.2, linewidth=0)
        gain = each.learner.env.best_gain(float(agent.gamma[0]))
        axes.plot(places, -gain * places, "--", color=colour)
    axes.plot([], "k--", label="Optimal")
    axes.set(xlabel="Position x", ylabel="Move a")
    return plate(
        figure,
        "The mean move at each position, with one standard deviation to either side. The dashed line is the "
        "best controller for the same γ, a = −k·x, from the Riccati equation.",
        provenance(results, shown),
    )
