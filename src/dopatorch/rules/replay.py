"""What a replay is worth: its gain times its need (Mattar & Daw 2018)."""

import torch
from torch import Tensor

from dopatorch.core.tensors import one_hot, per_learner
from dopatorch.rules.choice import masked
from dopatorch.rules.linalg import damped_solve

LEAST_GAIN = 1e-10


def gain(values: Tensor, backed_up: Tensor, beta: Tensor, legal: Tensor | None) -> Tensor:
    """Returns Σ_b (π⁺(b) − π(b))·Q⁺(b), where π = softmax(βQ), and at least `LEAST_GAIN`.

    Q, Q⁺ and `legal` are (learners, …, actions), and the gain lacks their last axis.
    """
    before, after = (masked(per_learner(beta, q) * q, legal).softmax(-1) for q in (values, backed_up))
    return ((after - before) * backed_up).sum(-1).clamp(min=LEAST_GAIN)


def need(transitions: Tensor, gamma: Tensor, place: Tensor) -> Tensor:
    """Returns the row of (I − γP)⁻¹ for each learner's state: the discounted visits to come.

    P is (learners, states, states), and the need (learners, states).
    """
    start = one_hot(place, transitions.shape[1]).to(transitions.dtype)
    return damped_solve(-gamma[:, None, None] * transitions.mT, start, torch.ones_like(gamma))
