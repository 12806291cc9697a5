"""From action values to choices. Values are (learners, actions); `legal` is a mask like them, or None."""

import torch
from torch import Tensor


def masked(values: Tensor, legal: Tensor | None) -> Tensor:
    """Returns the values, with −∞ for each illegal action."""
    return values if legal is None else torch.where(legal, values, -torch.inf)


def allowed(values: Tensor, legal: Tensor | None) -> Tensor:
    """Returns 1 for each legal action and 0 for the others, (learners, actions)."""
    return torch.ones_like(values) if legal is None else legal.to(values.dtype)


def best_value(values: Tensor, legal: Tensor | None) -> Tensor:
    """Returns the highest value of a legal action, (learners,)."""
    return masked(values, legal).amax(1)


def greedy(values: Tensor, legal: Tensor | None) -> Tensor:
    """Returns true for every legal action that has the highest value, (learners, actions)."""
    return masked(values, legal) == best_value(values, legal)[:, None]


def gibbs(preferences: Tensor, beta: Tensor, legal: Tensor | None) -> Tensor:
    """Returns ln π, (learners, actions), where π(a) = exp(β·p_a) / Σ_b exp(β·p_b)."""
    p = masked(beta[:, None] * preferences, legal)
    p = p - p.detach().amax(1, keepdim=True)
    return p - p.exp().sum(1, keepdim=True).log()  # unlike log_softmax, its gradient needs no logarithm
