"""The linear algebra of natural gradients (Kakade 2001). Vectors are (learners, n)."""

from collections.abc import Callable

import torch
from torch import Tensor

from dopatorch.core import Gradient, repeat
from dopatorch.rules.linalg import damped_solve

ROUNDING = 16  # in units of the last place: what is smaller than this cannot be told from 0


def fisher_matrix(scores: Tensor, weights: Tensor) -> Tensor:
    """Returns F = Σ_k weight_k·ψ_k·ψ_kᵀ, for scores (learners, k, n) and weights (learners, k)."""
    return (weights[..., None] * scores).mT @ scores


def natural_gradient(metric: Tensor, gradient: Tensor, damping: Tensor) -> Tensor:
    """Returns (G + damping·I)⁻¹·∇J, for a metric G (learners, n, n).

    The damping is never less than the rounding error in G, so G may be singular, as a softmax's F is.
    """
    limits = torch.finfo(metric.dtype)
    rounding = ROUNDING * limits.eps * metric.diagonal(0, 1, 2).abs().sum(1) + limits.tiny**0.5
    return damped_solve(metric, gradient, damping.maximum(rounding))


def conjugate_gradients(product: Callable[[Tensor], Tensor], vector: Tensor, iterations: int) -> Tensor:
    """Returns x in A·x = b, from the products A·p alone. A is symmetric and has no negative eigenvalue.

    A learner stops early once its residual is rounding error.
    """
    x = torch.zeros_like(vector)
    residual = vector.clone()
    direction = vector.clone()
    solved = (ROUNDING * torch.finfo(vector.dtype).eps) ** 2 * vector.square().sum(1, keepdim=True)

    def iterate(_: Tensor) -> None:
        image = product(direction)
        before = residual.square().sum(1, keepdim=True)
        curvature = (direction * image).sum(1, keepdim=True)
        stopped = (before <= solved) | (curvature <= 0)
        step = torch.where(stopped, 0, before / curvature)
        x.add_(step * direction)
        residual.sub_(step * image)
        kept = torch.where(stopped, 0, residual.square().sum(1, keepdim=True) / before)
        direction.copy_(residual + kept * direction)

    repeat(torch.full((len(x),), iterations, device=x.device), iterate, iterations)
    return x


def limited_step(direction: Tensor, rate: Tensor, longest: Tensor) -> Gradient:
    """Returns rate·direction, shortened where it is longer than `longest`."""
    length = direction.square().sum(1).sqrt()
    return Gradient.dense(direction).times(torch.where(rate * length > longest, longest / length, rate))


def entries(gradient: Gradient, offset: int = 0) -> Gradient:
    """Returns the same gradient in rows of one weight each, for weights that begin at `offset`."""
    width = gradient.values.shape[2]
    places = gradient.rows[..., None] * width + torch.arange(width, device=gradient.rows.device)
    return Gradient(places.flatten(1) + offset, gradient.values.flatten(1)[..., None])


def outer(a: Gradient, b: Gradient, size: int) -> Gradient:
    """Returns a·bᵀ for a matrix (learners, size, size). It touches only the entries that may not be 0."""
    places, values = entries(a)
    rows = places[..., None] * (size // b.values.shape[2]) + b.rows[:, None]
    return Gradient(rows.flatten(1), (values[..., None] * b.values[:, None]).flatten(1, 2))
