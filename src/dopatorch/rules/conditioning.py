"""Rules of classical conditioning. Unless stated, arguments are (learners,)."""

import math

import torch
from torch import Tensor


def microstimuli(age: Tensor, count: int, sigma: float, decay: float) -> Tensor:
    """Returns x_i = y·exp(−(y − i/m)² / 2σ²) / √(2π), (learners, m), with y = d^age (Ludvig et al. 2008)."""
    y = decay ** age[:, None]
    centres = torch.arange(1, count + 1, dtype=age.dtype, device=age.device) / count
    return y * torch.exp(-((y - centres) ** 2) / (2 * sigma**2)) / math.sqrt(2 * math.pi)


def conditioned_response(response: Tensor, last_value: Tensor, decay: Tensor, threshold: Tensor) -> Tensor:
    """Returns CR_t = ν·CR_{t−1} + max(0, v_{t−1} − θ)."""
    return decay * response + (last_value - threshold).clamp(min=0)


def expectile_error(delta: Tensor, tau: Tensor) -> Tensor:
    """Returns τ·δ where δ > 0, else (1 − τ)·δ, elementwise. Its mean is 0 at the τ-expectile."""
    return torch.where(delta > 0, tau, 1 - tau) * delta


def adapted_error(delta: Tensor, variance: Tensor) -> Tensor:
    """Returns δ / √(s + 10⁻¹²)."""
    return delta / (variance + 1e-12).sqrt()
