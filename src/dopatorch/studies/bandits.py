"""A learner beside the truth about a bandit's arms."""

import numpy as np

from dopatorch.analysis.figures import COLOURS, Plate, panels, plate
from dopatorch.analysis.figures.selection import mapped_examples, provenance
from dopatorch.envs.bandits import Bandit
from dopatorch.training.results import Results


def arms(results: Results, see: str = "") -> Plate | None:
    """Each arm's true mean beside a learner's value for it, and the learner's chance of pulling it."""
    if not (shown := mapped_examples(results, 4, Bandit)):
        return None
    figure, axes = panels(len(shown), 2, size=(3.0, 2.2), sharex="col", sharey="row")
    for panel, choices, each in zip(axes, axes[len(shown) :], shown):
        agent = each.learner.agent
        env = each.learner.env
        means = env.current_means()[0].numpy()
        with results.environment():
            learnt = agent.preferences(agent.features.expected(env.reset().state))
            choices.bar(np.arange(len(means)), agent.policy.probabilities(learnt)[0].numpy())
        choices.set(xlabel="Arm", ylim=(0, 1))
        if agent.has_action_values:
            panel.plot(learnt[0].numpy(), "o", label="Learnt")
        panel.plot(means, "_", markersize=12, markeredgewidth=2, color=COLOURS[1], label="True mean")
        best = np.flatnonzero(means == means.max())
        panel.plot(best, means[best], "o", fillstyle="none", markersize=14, color=COLOURS[2], label="Optimal")
        panel.set(title=each.setting)
        panel.locator_params("x", integer=True)
        panel.margins(y=0.15)
    axes[0].set_ylabel("Reward")
    axes[len(shown)].set_ylabel("Probability of a pull")
    return plate(
        figure,
        "One learner after its last pull. Above are the arms' true means, beside its values if it learns "
        "any, and below is its policy. An arm that is seldom pulled is poorly known.",
        see,
        provenance(results, shown),
    )
