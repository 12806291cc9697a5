"""A linear function whose weights are kept within bounds, or kept still."""

import torch
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Gradient, Positive, hyper, state
from dopatorch.nn.features import Features
from dopatorch.nn.preset import Preset, Weights


class Restrained(Preset):
    """`Preset`, with limits on what it learns.

    Args:
        bound: the weights are clipped to ±bound before each episode.
        frozen: the weights never change, and what would have been added to them adds up in `proposed`.
            At a learning rate of 1, that is a rule's estimate of the gradient at a fixed policy.
    """

    def __init__(self, first: Weights = (0.0,), bound: Positive | None = None, frozen: bool = False) -> None:
        super().__init__(first)
        self.bound, self.frozen = None if bound is None else hyper(bound), frozen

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

    def learn(self, change: Gradient, rate: Tensor | None = None) -> None:
        if self.proposed is None:
            super().learn(change, rate)
        else:
            change.add_to(self.proposed)
