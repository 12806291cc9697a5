"""Special functions and distances. The functions are computed in double precision, and then rounded."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from numpy.polynomial import Polynomial
from torch import Tensor

from dopatorch.engine.fused.primitives import OWN, aten, decomposes

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B₂, B₄, …
WHOLE_NUMBERS = {torch.float: torch.int32, torch.double: torch.int64}


def _like(result: Tensor, x: Tensor) -> Tensor:
    return result.to(torch.result_type(x, 1.0))


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    total = torch.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _polygamma_of_positive(n: int, x: Tensor) -> Tensor:
    """The recurrence carries `x` up to where the asymptotic series is exact."""
    shift = 10 + 2 * n
    far = x + shift
    steps = (x[..., None] + torch.arange(shift)).reciprocal().pow(n + 1).sum(-1)
    series = [b * math.factorial(2 * k + n - 1) / math.factorial(2 * k) for k, b in enumerate(BERNOULLI, 1)]
    rest = (math.factorial(n) / 2 / far + _polynomial(far**-2, [0, *series])) / far**n
    leading = math.factorial(n - 1) / far**n if n else -far.log()
    return (-1) ** (n + 1) * (leading + rest + float(math.factorial(n)) * steps)


@decomposes(aten.polygamma.default)
def _polygamma(n: int, given: Tensor) -> Tensor:
    x = given.double()
    positive = _polygamma_of_positive(n, torch.where(x < 0, 1 - x, x))
    derivative = Polynomial([0, math.pi])  # of π cot(πx), as a polynomial in cot(πx)
    for _ in range(n):
        derivative = derivative.deriv() * Polynomial([-math.pi, 0, -math.pi])
    fraction = x - x.round()
    reflected = (-1) ** n * positive - _polynomial(1 / (math.pi * fraction).tan(), [*derivative.coef.real])
    reflected = torch.where(fraction == 0, (-1) ** (n + 1) * math.inf if n else math.nan, reflected)
    result = torch.where(x < 0, reflected, positive)
    return _like(result if n else torch.where(x == 0, -1 / x, result), given)


@decomposes(aten.erfinv.default)
def _erfinv(given: Tensor) -> Tensor:
    """Winitzki's approximation, refined by Halley's method."""
    y = given.double().abs()
    logarithm = ((1 - y) * (1 + y)).log()
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    x = ((middle.square() - logarithm / 0.147).sqrt() - middle).clamp(min=0).sqrt()
    for _ in range(3):
        excess = torch.where(y < 0.5, x.erf() - y, (1 - y) - x.erfc())
        x = x - excess / (2 / math.sqrt(math.pi) * (-x * x).exp() + x * excess)
    return _like(torch.where(y == 1, math.inf, x).copysign(given), given)


@decomposes(aten.i0.default)
def _bessel(given: Tensor) -> Tensor:
    """The mean of exp(x cos θ), for which these angles suffice until it overflows."""
    angles = (torch.arange(128, dtype=torch.double) + 0.5) * (math.pi / 128)
    return _like((given.double()[..., None] * angles.cos() - math.log(128)).exp().sum(-1), given)


@decomposes(aten.nextafter.default)
def _nextafter(x: Tensor, towards: Tensor) -> Tensor:
    dtype = torch.result_type(x, towards)
    if dtype not in WHOLE_NUMBERS:
        return NotImplemented
    x, towards = x.to(dtype), towards.to(dtype)
    bits = x.abs().view(WHOLE_NUMBERS[dtype])
    outwards = (x == 0) | ((towards > x) == (x > 0))
    moved = torch.where(outwards, bits + 1, bits - 1).view(dtype).copysign(torch.where(x == 0, towards, x))
    return torch.where(x == towards, towards, torch.where(x.isnan() | towards.isnan(), math.nan, moved))


@decomposes(aten.frexp.Tensor)
def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    subnormal = x.double().abs() < 2.0**-1022
    bits = torch.where(subnormal, x.double() * 2.0**54, x.double()).view(torch.int64)
    biased = (bits >> 52) & 2047
    mantissa = (bits - ((biased - 1022) << 52)).view(torch.double)
    ordinary = x.isfinite() & (x != 0)
    exponent = biased - torch.where(subnormal, 1022 + 54, 1022)
    return torch.where(ordinary, mantissa.to(x.dtype), x), torch.where(ordinary, exponent, 0).int()


@decomposes(aten._cdist_forward.default)
def _distances(a: Tensor, b: Tensor, p: float, compute_mode: int | None = None) -> Tensor:
    return torch.linalg.vector_norm(a[..., :, None, :] - b[..., None, :, :], p, -1)


@decomposes(aten._cdist_backward.default)
def _distances_backward(slope: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Tensor:
    gaps, distances = a[..., :, None, :] - b[..., None, :, :], distances[..., None]
    if p == 0:
        return torch.zeros_like(gaps[..., 0, :])
    shares = gaps.abs() == distances if p == math.inf else (gaps.abs() / distances) ** (p - 1)
    return torch.where(gaps == 0, 0, slope[..., None] * gaps.sign() * shares).sum(-2)


@decomposes(aten._pdist_forward.default)
def _distances_within(x: Tensor, p: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


_SIMPLE: dict[Any, Any] = {
    aten.digamma.default: lambda x: _polygamma(0, x),
    aten.fmax.default: lambda a, b: torch.where((a > b) | b.isnan(), a, b),
    aten.fmin.default: lambda a, b: torch.where((a < b) | b.isnan(), a, b),
    aten.angle.default: lambda x: (
        NotImplemented if x.is_complex() else torch.where(x.isnan(), x, _like(x < 0, x) * math.pi)
    ),
}
OWN.update(_SIMPLE)
