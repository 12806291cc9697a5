"""Convolution in any number of dimensions, and its gradients, as sums over strided views.

The channel that a result runs along is laid innermost in the operand that has it, so that vectors can go
along it however narrow the image is.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from dopatorch.engine.fused.primitives import aten, contract, decomposes, laid_out

Sizes = Sequence[int]


class Geometry(NamedTuple):
    """How windows lie on the last axes of a tensor, with one number for each of those axes."""

    size: Sizes
    stride: Sizes
    padding: Sizes
    dilation: Sizes

    @classmethod
    def of(cls, rank: int, *numbers: Sizes) -> "Geometry":
        """From an operator's arguments, where one number may stand for all."""
        return cls(*(each if len(each) == rank else [*each] * rank for each in numbers))

    def margins(self, shape: Sizes, counts: Sizes) -> list[tuple[int, int]]:
        """What each axis needs before and after it to hold `counts` windows."""
        return [
            (padding, max(0, (count - 1) * stride + (size - 1) * dilation + 1 - padding - length))
            for length, count, size, stride, padding, dilation in zip(shape[-len(counts) :], counts, *self)
        ]

    def windows(self, x: Tensor, counts: Sizes, filler: float = 0) -> Tensor:
        """A view of `x`, padded with `filler`, as (…, *counts, *size)."""
        x = _padded(x, self.margins(x.shape, counts), filler)
        for dim, count, size, stride, _, dilation in zip(
            range(x.dim() - len(counts), x.dim()), counts, *self
        ):
            x = x.unfold(dim, (size - 1) * dilation + 1, stride).narrow(dim, 0, count)[..., ::dilation]
        return x


def _padded(x: Tensor, margins: list[tuple[int, int]], filler: float) -> Tensor:
    amounts = [amount for pair in reversed(margins) for amount in pair]
    return F.pad(x, amounts, value=filler) if any(amounts) else x


def _innermost(x: Tensor, dim: int) -> Tensor:
    """The same tensor, with the elements along `dim` side by side in memory."""
    return x if x.shape[dim] == 1 else laid_out(x.movedim(dim, -1)).movedim(-1, dim)


def _correlated(image: Tensor, kernel: Tensor, geometry: Geometry, counts: Sizes) -> Tensor:
    """(batch, group, out, *counts), from (batch, group, in, *shape) and (group, out, in, *size)."""
    rank = len(counts)
    windows = geometry.windows(image, counts).movedim(2, 2 + rank).unsqueeze(2)
    spread = _innermost(kernel, 1)[(None, slice(None), slice(None), *[None] * rank)]
    return contract(windows, spread, rank + 1)


def _maps(image: Tensor, kernel: Tensor, geometry: Geometry, groups: int) -> Tensor:
    counts = [
        (length + 2 * padding - (size - 1) * dilation - 1) // stride + 1
        for length, size, stride, padding, dilation in zip(image.shape[2:], *geometry)
    ]
    grouped = image.unflatten(1, (groups, -1)), kernel.unflatten(0, (groups, -1))
    return _correlated(*grouped, geometry, counts).flatten(1, 2)


def _kernel(image: Tensor, maps: Tensor, geometry: Geometry, groups: int) -> Tensor:
    """The gradient of the kernel, given that of the maps."""
    rank = image.dim() - 2
    windows = geometry.windows(image.unflatten(1, (groups, -1)), maps.shape[2:])
    taps = range(3 + rank, 3 + 2 * rank)
    windows = windows.permute(1, 2, *taps, 0, *range(3, 3 + rank)).unsqueeze(1)
    maps = _innermost(maps.unflatten(1, (groups, -1)), 2).movedim(0, 2)
    return contract(windows, maps[(slice(None), slice(None), *[None] * (rank + 1))], rank + 1).flatten(0, 1)


class _Phase(NamedTuple):
    """Places a stride apart along one axis of the image, which the same taps of the kernel reach."""

    places: slice
    taps: slice
    padding: int
    dilation: int


def _phases(length: int, size: int, stride: int, padding: int, dilation: int) -> list[_Phase]:
    common, phases = math.gcd(stride, dilation), []
    for first in range(min(stride, length)):
        if taps := [k for k in range(size) if (first + padding - k * dilation) % stride == 0]:
            before = (taps[-1] * dilation - first - padding) // stride
            reaching = slice(taps[0], None, stride // common)
            phases.append(_Phase(slice(first, None, stride), reaching, before, dilation // common))
    return phases


def _image(maps: Tensor, kernel: Tensor, geometry: Geometry, groups: int, shape: Sizes) -> Tensor:
    """The gradient of the image, given that of the maps. Each phase is a convolution with a stride of 1."""
    maps = maps.unflatten(1, (groups, -1))
    kernel = kernel.unflatten(0, (groups, -1)).transpose(1, 2)
    image = maps.new_zeros(len(maps), groups, kernel.shape[1], *shape)
    for phases in itertools.product(*map(_phases, shape, *geometry)):
        places, taps, padding, dilation = zip(*phases)
        target = image[(..., *places)]
        flipped = kernel[(..., *taps)].flip([*range(3, kernel.dim())])
        backwards = Geometry(flipped.shape[3:], [1] * len(shape), padding, dilation)
        target.copy_(_correlated(maps, flipped, backwards, target.shape[3:]))
    return image.flatten(1, 2)


@decomposes(aten.convolution.default)
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    rank = x.dim() - 2
    geometry = Geometry.of(rank, weight.shape[2:], stride, padding, dilation)
    if transposed:
        shape = [
            (count - 1) * stride - 2 * padding + (size - 1) * dilation + extra + 1
            for count, extra, size, stride, padding, dilation in zip(
                x.shape[2:], itertools.cycle(output_padding), *geometry
            )
        ]
        result = _image(x, weight, geometry, groups, shape)
    else:
        result = _maps(x, weight, geometry, groups)
    return result if bias is None else result + bias.view(-1, *[1] * rank)


@decomposes(aten.convolution_backward.default)
def _convolution_backward(
    slope: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    geometry = Geometry.of(x.dim() - 2, weight.shape[2:], stride, padding, dilation)
    of_x = of_weight = None
    if wanted[0] and transposed:
        of_x = _maps(slope, weight, geometry, groups)[tuple(map(slice, x.shape))]
    elif wanted[0]:
        of_x = _image(slope, weight, geometry, groups, x.shape[2:])
    if wanted[1]:
        image, maps = (slope, x) if transposed else (x, slope)
        of_weight = _kernel(image, maps, geometry, groups)
    return of_x, of_weight, torch.sum(slope, [0, *range(2, x.dim())]) if wanted[2] else None
