"""Two remedies for a rat that learns a bad path (after Tamosiunaite et al. 2008)."""

import torch
from torch import Tensor

from dopatorch.core import Episode, Part, hyper, state
from dopatorch.core.tensors import per_learner


class WeightDecay(Part):
    """Every step, all weights shrink by a factor. Those that fall below 10⁻⁶ become 0."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = hyper(factor)

    def forward(self, weight: Tensor) -> None:
        shrunk = weight * per_learner(self.factor, weight)
        weight.copy_(torch.where(shrunk.abs() < 1e-6, 0, shrunk))


class PathLimit(Part):
    """Only a trial that succeeds within the limit is learnt from.

    Success in k steps sets the limit to k + √k. Any other trial is undone at its end, and adds 5.
    """

    def __init__(self, limit: float, weight: Tensor) -> None:
        super().__init__()
        self.limit, self.before = state(limit), state(weight[0], finite=False)

    def begin_episode(self, weight: Tensor) -> None:
        self.before.copy_(weight)

    def end_episode(self, weight: Tensor, episode: Episode) -> None:
        kept = episode.terminated & (episode.steps <= self.limit)
        weight.copy_(torch.where(per_learner(kept, weight), weight, self.before))
        self.limit.copy_(torch.where(kept, episode.steps + episode.steps.sqrt(), self.limit + 5))
