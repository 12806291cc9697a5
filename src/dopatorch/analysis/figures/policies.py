"""What hidden units and continuous policies have learnt."""

import numpy as np
import torch

from dopatorch.agents.coagents import Coagents
from dopatorch.analysis.figures import Plate, example, learner_name, legend, panels, shown_points
from dopatorch.analysis.gradients import seen_states
from dopatorch.core import select
from dopatorch.envs.gradient_tasks import Reach
from dopatorch.envs.mdp import FiniteMDP
from dopatorch.nn.distributions import Gaussian
from dopatorch.training.results import Results

MOST_ROWS, MOST_STATES = 24, 64


def _first_layer(results: Results, number: int) -> np.ndarray | None:
    """Pr(bit = 1), (units, states), in the states that are not terminal."""
    learner = results.learner(number)
    if not isinstance(learner.agent, Coagents) or not isinstance(learner.env, FiniteMDP):
        return None
    model = learner.env.current_model
    if len(states := seen_states(model)[~model.terminal]) > MOST_STATES:
        return None
    agent = select(learner.agent, [0] * len(states))
    return agent.layers[0].probabilities(agent.features.expected(states)).numpy().T


def hidden_units(results: Results) -> Plate | None:
    """How the first layer's units fire in each state, for as many seeds as fit."""
    pictures, seeds = {}, results.settings.seeds
    for point in shown_points(results, 4):
        if (first := example(results, point)) is None or (one := _first_layer(results, first)) is None:
            continue
        sound = [k for k in range(first, (point + 1) * seeds) if not results.overflowed[k]]
        pictures[point] = np.array([_first_layer(results, k) for k in sound[: max(1, MOST_ROWS // len(one))]])
    if not pictures:
        return None
    figure, axes = panels(len(pictures), size=(3.0, 3.2))
    for panel, (point, firing) in zip(axes, pictures.items()):
        learners, units, _ = firing.shape
        image = panel.imshow(np.concatenate(firing), vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        for k in range(1, learners):
            panel.axhline(k * units - 0.5, color="white", linewidth=1)
        panel.set(title=results.label(point), xlabel="State", yticks=[])
        panel.set_ylabel(f"{learners} learners" + f" × {units} units" * (units > 1))
        panel.locator_params("x", integer=True)
    figure.colorbar(image, ax=axes, label="Probability of firing")
    return Plate(
        figure,
        "Each row is a hidden unit, and white lines part the learners. A unit helps by firing differently in "
        "states that need different actions. Which of them it marks with a 1 is a matter of chance.",
    )


def reaching(results: Results) -> Plate | None:
    """The Gaussian policy of one learner per grid point, beside the optimal controller."""
    places = torch.linspace(-1, 1, 101)
    figure, (axes,) = panels(size=(5.0, 3.4))
    for point in shown_points(results):
        if (number := example(results, point)) is None:
            continue
        learner = results.learner(number, len(places))
        agent = learner.agent
        if not isinstance(learner.env, Reach) or not isinstance(getattr(agent, "policy", None), Gaussian):
            continue
        preferences = agent.preferences(agent.features.expected(places[:, None]))
        mean, sigma = (each[:, 0] for each in agent.policy.moments(preferences))
        (line,) = axes.plot(places, mean, label=learner_name(results, number))
        axes.fill_between(places, mean - sigma, mean + sigma, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.plot(
            places, -learner.env.best_gain(float(agent.gamma[0])) * places, "--", color=line.get_color()
        )
    if not axes.lines:
        return None
    axes.set(xlabel="Position x", ylabel="Move a")
    legend(figure, axes)
    return Plate(
        figure,
        "The mean move at each position, with one standard deviation to either side. The dashed line is the "
        "best controller for the same γ, a = −k·x, from the Riccati equation.",
    )
