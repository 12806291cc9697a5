"""Advantages, and what policy gradients make of them."""

import torch
from torch import Tensor

from dopatorch.core import repeat
from dopatorch.core.tensors import pick


def generalised_advantages(delta: Tensor, decay: Tensor, last: Tensor) -> Tensor:
    """Returns A_t = δ_t + γλ·A_{t+1} (Schulman et al. 2016), (learners, steps).

    Args:
        delta: the TD errors in time order, (learners, steps).
        decay: γλ, (learners,).
        last: true where an episode ended, for whatever reason, (learners, steps). The sum stops there.
    """
    steps = delta.shape[1]
    advantages = delta.clone()
    later = torch.zeros_like(decay)

    def go_back(k: Tensor) -> None:
        t = steps - 1 - k
        later.copy_(pick(delta, t) + torch.where(pick(last, t), 0, decay * later))
        advantages.scatter_(1, t[:, None], later[:, None])

    repeat(torch.full_like(decay, steps, dtype=torch.int64), go_back, steps)
    return advantages


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Tensor) -> Tensor:
    """Returns min(ρ·A, clip(ρ, 1 − ε, 1 + ε)·A) (Schulman et al. 2017), where ρ = π(a|s) / π_old(a|s)."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
