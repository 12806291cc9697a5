"""A linear function whose weights are kept within bounds, or kept still."""

import torch
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Gradient, Positive, hyper, state
from dopatorch.nn.features import Features
from dopatorch.nn.preset import Preset, Weights
from dopatorch.nn.values import OptimiserSetting


class Restrained(Preset):
    """`Preset`, with limits on what it learns.

    Args:
        first: each feature's weights, as one number or one for each output. A single entry serves for all.
        bound: the weights are clipped to ±bound before each episode.
        frozen: the weights never change, and what would have been added to them adds up in `proposed`.
            At a learning rate of 1, that is a rule's estimate of the gradient at a fixed policy.
        optimiser: `sgd`, `adam` or an `Optimiser`. It takes the agent's learning rate.
    """

    def __init__(
        self,
        first: Weights = (0.0,),
        bound: Positive | None = None,
        frozen: bool = False,
        optimiser: OptimiserSetting = "sgd",
    ) -> None:
        super().__init__(first, optimiser)
        self.bound = None if bound is None else hyper(bound)
        self.frozen = frozen

    def build(self, features: Features, outputs: int) -> None:
        super().build(features, outputs)
        self.proposed = state(torch.zeros_like(self.weight[0])) if self.frozen else None

    def idle_settings(self, scope: Scope) -> Idle:
        if self.frozen and self.bound is not None and self.bound >= torch.tensor(self.first).abs().max():
            yield "bound", "frozen=false"

    def on_episode(self, episode: Tensor) -> None:
        if self.bound is not None:
            bound = self.bound[:, None, None, None]
            self.weight.copy_(self.weight.minimum(bound).maximum(-bound))

    def add(self, change: Gradient) -> None:
        if self.proposed is None:
            super().add(change)
        else:
            change.add_to(self.proposed)
