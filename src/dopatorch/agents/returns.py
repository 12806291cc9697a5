"""Returns, for the agents that learn from whole episodes."""

import torch
from torch import Tensor

from dopatorch.core import Episode, repeat
from dopatorch.core.tensors import pick


def sum_returns(gains: Tensor, count: Tensor, episode: Episode, gamma: Tensor, last_value: Tensor) -> None:
    """Turn an episode's rewards into its returns in place, by G_t = r_t + γ·G_{t+1}.

    They are the latest of the first `count` entries of `gains`, (learners, capacity). Where a time limit cut
    the episode short, `last_value` stands in for the rest.
    """
    later = torch.where(episode.terminated, 0, last_value)

    def go_back(k: Tensor) -> None:
        t = (count - 1 - k).clamp(min=0)
        later.copy_(pick(gains, t) + torch.where(k < episode.steps, gamma * later, 0))
        gains.scatter_(1, t[:, None], later[:, None])

    repeat(episode.steps, go_back, gains.shape[1])
