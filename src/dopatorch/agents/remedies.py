"""A remedy for a rat that learns a bad path (after Tamosiunaite et al. 2008). `WeightDecay` is another."""

import torch
from torch import Tensor

from dopatorch.core import Episode, Part, state
from dopatorch.core.tensors import per_learner


class PathLimit(Part):
    """Only a trial that succeeds within the limit is learnt from.

    Success in k steps sets the limit to k + √k. Any other trial is undone at its end, and adds 5.

    Args:
        limit: the first limit, in steps.
    """

    def __init__(self, limit: float) -> None:
        super().__init__()
        self.limit = state(limit)

    def build(self, weight: Tensor) -> None:
        """Make room for a copy of one learner's weights, (1, …)."""
        self.before = state(weight[0], finite=False)

    def begin_episode(self, weight: Tensor) -> None:
        """Note the weights as the trial finds them."""
        self.before.copy_(weight)

    def end_episode(self, weight: Tensor, episode: Episode) -> None:
        """Keep or undo what the trial did to the weights, and move the limit."""
        kept = episode.terminated & (episode.steps <= self.limit)
        weight.copy_(torch.where(per_learner(kept, weight), weight, self.before))
        self.limit.copy_(torch.where(kept, episode.steps + episode.steps.sqrt(), self.limit + 5))
