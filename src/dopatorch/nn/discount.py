"""The weight γᵗ that the gradient of a discounted return gives to step t."""

from torch import Tensor

from dopatorch.core import Part, hyper, state


class StepWeight(Part):
    """γᵗ, with t counted from the start of each episode. If not `discounted`, it stays 1."""

    def __init__(self, gamma: float, discounted: bool) -> None:
        super().__init__()
        self.factor, self.value = hyper(gamma if discounted else 1.0), state(1.0)

    def on_episode(self, episode: Tensor) -> None:
        self.value.fill_(1)

    def advance(self) -> None:
        # Long episodes would otherwise reach subnormal numbers, which are many times slower.
        self.value.mul_(self.factor * (self.value > 1e-20))
