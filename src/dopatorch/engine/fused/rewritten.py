"""Functions of torch whose own code cannot be traced, in forms that can."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

VALIDATORS = tuple(f"torch.distributions.{x}" for x in ("constraints", "continuous_bernoulli", "geometric"))
"""Where `if not valid.all()` leads to an error."""


def traceable(function: Callable, caller: str) -> Callable:
    """The function, or what takes its place when the module of this name calls it."""
    if function is Tensor.all and caller in VALIDATORS:
        return _all_valid
    return _REWRITTEN.get(function, function)


def _all_valid(valid: Tensor, dim: int | None = None) -> Tensor:
    return valid.all(dim) if dim is not None else torch._is_all_true(valid)


def _one_hot(index: Tensor, num_classes: int = -1) -> Tensor:
    """torch's own reads the values in Python, to check them."""
    size = num_classes if num_classes >= 0 else int(index.max()) + 1
    return index.new_zeros(*index.shape, size).scatter_(-1, index[..., None], 1)


def _gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Tensor | float, full: bool, eps: float, reduction: str
) -> Tensor:
    """The same, with the check in the form that is fused."""
    if not isinstance(var, Tensor):
        var = torch.full_like(input, var)
    torch._is_all_true(~(var < 0))
    if var.dim() < input.dim():
        var = var[..., None]
    var = var.clone()
    var.detach().clamp_(min=eps)  # as in torch, the gradient passes as if nothing had been clamped
    loss = (var.log() + (input - target).square() / var) / 2
    if full:
        loss = loss + math.log(2 * math.pi) / 2
    return loss if reduction == "none" else getattr(loss, reduction)()


def _lstm(*args: Any) -> Any:
    """In float32 torch would hand the whole layer to oneDNN, as one operator."""
    with torch.backends.mkldnn.flags(enabled=False, deterministic=None, allow_tf32=None, fp32_precision=None):
        return torch.lstm(*args)


_REWRITTEN: dict[Any, Callable] = {
    F.one_hot: _one_hot,
    F.gaussian_nll_loss: _gaussian_nll_loss,
    torch.lstm: _lstm,
}
