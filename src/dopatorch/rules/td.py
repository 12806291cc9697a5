"""Temporal-difference errors (Sutton & Barto 2018, chapter 6). All arguments are (learners,)."""

import torch
from torch import Tensor


def td_target(reward: Tensor, gamma: Tensor, next_value: Tensor, terminated: Tensor) -> Tensor:
    """Returns r + γ·V(s′). A terminal state is worth 0; a time limit is not a terminal state."""
    return reward + torch.where(terminated, 0, gamma * next_value)


def td_error(value: Tensor, reward: Tensor, gamma: Tensor, next_value: Tensor, terminated: Tensor) -> Tensor:
    """Returns δ = r + γ·V(s′) − V(s)."""
    return td_target(reward, gamma, next_value, terminated) - value


def successor_error(psi: Tensor, phi: Tensor, gamma: Tensor, next_psi: Tensor, terminated: Tensor) -> Tensor:
    """Returns φ + γ·ψ′ − ψ: a TD error for each feature. ψ, φ and ψ′ are (learners, features)."""
    return torch.addcmul(phi - psi, torch.where(terminated, 0, gamma)[:, None], next_psi)
