"""The weight γᵗ that the gradient of a discounted return gives to step t."""

from torch import Tensor

from dopatorch.core import Part, state


class StepWeight(Part):
    """Holds γᵗ in `value`, (learners,), with t counted from the start of each episode.

    Args:
        gamma: the agent's γ, from `hyper()`.
        discounted: if not, the weight stays 1.
    """

    def __init__(self, gamma: Tensor, discounted: bool) -> None:
        super().__init__()
        self.gamma = gamma
        self.discounted = state(discounted)  # a tensor, so that a grid over it is one population
        self.value = state(1.0)

    def on_episode(self, episode: Tensor) -> None:
        self.value.fill_(1)

    def advance(self) -> None:
        """Go on to the next step."""
        # Long episodes would otherwise reach subnormal numbers, which are many times slower.
        self.value.mul_(self.gamma.where(self.discounted, 1) * (self.value > 1e-20))
