"""torch's random operators, written as functions of uniform numbers that follow from a learner's key."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from dopatorch.core.random import GOLDEN, mix, to_uniform

Uniform = Callable[[Sequence[int], torch.dtype], Tensor]


def key_for(counter: Tensor, inputs: Tensor) -> Tensor:
    """Returns one learner's key for these inputs, from its stream's counter.

    A value and its gradient so share their noise, as they do in PyTorch, and two states do not.
    """
    coarse = (inputs.detach().flatten() * 256).round().long()  # so that engines' rounding seldom matters
    places = mix(torch.arange(1, len(coarse) + 1, device=inputs.device))
    return mix(mix(counter) + (coarse * places).sum())


def uniforms(key: Tensor, start: int, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Returns the key's uniform numbers from the one numbered `start`."""
    numbers = torch.arange(start, start + math.prod(shape), device=key.device)
    return to_uniform(mix(key + numbers * GOLDEN).int()).to(dtype).reshape(shape)


def _rand(uniform: Uniform, size: Sequence[int], dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return uniform(size, dtype or torch.get_default_dtype())


def _randn(uniform: Uniform, size: Sequence[int], **options: Any) -> Tensor:
    radius = (-2 * _rand(uniform, size, **options).log()).sqrt()
    return radius * (2 * math.pi * _rand(uniform, size, **options)).cos()


def _like(draw: Callable) -> Callable:
    return lambda uniform, x, dtype=None, **_: draw(uniform, x.shape, dtype=dtype or x.dtype)


def _normal(uniform: Uniform, mean: Any, std: Any = 1.0, size: Any = None, **options: Any) -> Tensor:
    shapes = [x.shape for x in (mean, std) if isinstance(x, Tensor)]
    return mean + std * _randn(uniform, size or torch.broadcast_shapes(*shapes), **options)


def _bernoulli(uniform: Uniform, x: Tensor, p: Any = None, **_: Any) -> Tensor:
    return (_rand(uniform, x.shape) < (x if p is None else p)).to(x.dtype)


DRAWS: dict[str, Callable[..., Tensor]] = {
    "rand": _rand,
    "randn": _randn,
    "rand_like": _like(_rand),
    "randn_like": _like(_randn),
    "normal": _normal,
    "bernoulli": _bernoulli,
    "bernoulli_": lambda uniform, x, p=0.5, **_: x.copy_(_bernoulli(uniform, x, p)),
    "normal_": lambda uniform, x, mean=0.0, std=1.0, **_: x.copy_(_normal(uniform, mean, std, x.shape)),
    "uniform_": lambda uniform, x, low=0.0, high=1.0, **_: x.copy_(
        low + (high - low) * _rand(uniform, x.shape)
    ),
    "exponential_": lambda uniform, x, rate=1.0, **_: x.copy_(-_rand(uniform, x.shape).log() / rate),
}
"""By the operator's name. Each takes a source of uniform numbers, and then the operator's arguments."""
