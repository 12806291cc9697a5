"""A learner beside the truth about a bandit's arms."""

import numpy as np

from dopatorch.agents import PolicyAgent
from dopatorch.agents.action_value import ActionValueAgent
from dopatorch.analysis.figures import (
    COLOURS,
    Plate,
    example,
    learner_name,
    legend,
    omission,
    panels,
    shown_points,
)
from dopatorch.envs.bandits import Bandit
from dopatorch.training.results import Results


def arms(results: Results) -> Plate | None:
    numbers = (example(results, point) for point in shown_points(results, 4))
    learners = {k: results.learner(k) for k in numbers if k is not None}
    learners = {
        k: each
        for k, each in learners.items()
        if isinstance(each.env, Bandit) and isinstance(each.agent, PolicyAgent)
    }
    if not learners:
        return None
    figure, axes = panels(len(learners), 2, size=(3.0, 2.2), sharex="col", sharey="row")
    for panel, choices, (number, learner) in zip(axes, axes[len(learners) :], learners.items()):
        agent, means = learner.agent, learner.env.current_means()[0].numpy()
        with results.run.environment():
            learnt = agent.preferences(agent.features.expected(learner.env.reset().state))
            choices.bar(np.arange(len(means)), agent.policy.probabilities(learnt)[0].numpy())
        choices.set(xlabel="Arm", ylim=(0, 1))
        if isinstance(agent, ActionValueAgent):
            panel.plot(learnt[0].numpy(), "o", label="Learnt")
        panel.plot(means, "_", markersize=12, markeredgewidth=2, color=COLOURS[1], label="True mean")
        best = np.flatnonzero(means == means.max())
        panel.plot(best, means[best], "o", fillstyle="none", markersize=14, color=COLOURS[2], label="Optimal")
        panel.set(title=results.label(number // results.settings.seeds))
        panel.locator_params("x", integer=True)
        panel.margins(y=0.15)
    axes[0].set_ylabel("Reward")
    axes[len(learners)].set_ylabel("Probability of a pull")
    legend(figure, axes[0])
    names = "; ".join(learner_name(results, number) for number in learners)
    return Plate(
        figure,
        f"One learner after its last pull ({names}). Above are the arms' true means, beside its values if it "
        "learns any, and below is its policy. An arm that is seldom pulled is poorly known."
        + omission(results, list(learners)),
    )
