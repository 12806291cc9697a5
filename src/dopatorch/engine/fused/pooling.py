"""Pooling in any number of dimensions, and its gradients."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dopatorch.engine.fused.convolution import Geometry, Sizes
from dopatorch.engine.fused.primitives import OWN, aten, decomposes


def _layout(x: Tensor, rank: int, ceil_mode: bool, size: Sizes, *others: Sizes) -> tuple[Geometry, list[int]]:
    """The geometry, and the number of windows along each axis."""
    stride, padding, dilation = others
    geometry, counts = Geometry.of(rank, size, stride or size, padding, dilation), []
    for length, width, step, margin, spacing in zip(x.shape[-rank:], *geometry):
        room = length + 2 * margin - (width - 1) * spacing - 1
        count = (math.ceil(room / step) if ceil_mode else room // step) + 1
        counts.append(min(count, math.ceil((length + margin) / step)))  # none starts beyond the input
    return geometry, counts


def _largest(windows: Tensor, places: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Each window's maximum and its place: the first of equals, or the last NaN. Padding's place is −1."""
    within = [*range(-rank, 0)]
    best = windows.amax(within, keepdim=True)
    beyond = torch.iinfo(torch.int32).max
    matching = torch.where((windows == best) & (places >= 0), places, beyond)
    first = torch.where(windows != windows, -places, matching).amin(within)
    return best.view(first.shape), first.abs().long()


def _places(x: Tensor, rank: int) -> Tensor:
    return torch.arange(math.prod(x.shape[-rank:]), dtype=torch.int32).view(x.shape[-rank:])


def _max_pool(
    rank: int,
    x: Tensor,
    size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    geometry, counts = _layout(x, rank, ceil_mode, size, stride, padding, dilation)
    lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    return _largest(geometry.windows(x, counts, lowest), geometry.windows(_places(x, rank), counts, -1), rank)


def _max_pool_backward(rank: int, slope: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    places = arguments[-1].flatten(-rank)
    return x.new_zeros(x.shape).flatten(-rank).scatter_add_(-1, places, slope.flatten(-rank)).view(x.shape)


def _averaging(
    rank: int,
    x: Tensor,
    size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> tuple[Geometry, list[int], Tensor | int]:
    """The geometry, the number of windows along each axis, and what each window's sum is divided by."""
    geometry, counts = _layout(x, rank, ceil_mode, size, stride, padding, [1])
    if divisor_override or (not ceil_mode and (count_include_pad or not any(padding))):
        return geometry, counts, divisor_override or math.prod(geometry.size)
    divisor = torch.ones((), dtype=torch.int32)
    for length, count, width, step, margin, _ in zip(x.shape[-rank:], counts, *geometry):
        counted = margin if count_include_pad else 0
        start = torch.arange(count, dtype=torch.int32) * step - margin
        divisor = divisor[..., None] * (
            (start + width).clamp(max=length + counted) - start.clamp(min=-counted)
        )
    return geometry, counts, divisor


def _avg_pool(rank: int, x: Tensor, *arguments: Any) -> Tensor:
    if not x.is_floating_point():
        return NotImplemented
    geometry, counts, divisor = _averaging(rank, x, *arguments)
    return geometry.windows(x, counts).sum([*range(-rank, 0)]) / divisor


@decomposes(aten.unfold_backward.default)
def _folded(windows: Tensor, shape: Sizes, dim: int, size: int, step: int) -> Tensor:
    """Adds each element of the windows to the place that `unfold` would take it from."""
    whole = windows.new_zeros(shape)
    places = whole.unfold(dim, size, step)
    for target, source in zip(places.split(step, -1), windows.split(step, -1)):  # no two overlap in one write
        target += source
    return whole


def _avg_pool_backward(rank: int, slope: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    geometry, counts, divisor = _averaging(rank, x, *arguments)
    result, margins = slope / divisor, geometry.margins(x.shape, counts)
    for dim, (before, after), size, stride in zip(range(-rank, 0), margins, geometry.size, geometry.stride):
        shape = [*result.shape]
        shape[dim] = before + x.shape[dim] + after
        windows = result[..., None].expand(*result.shape, size)
        result = _folded(windows, shape, dim % x.dim(), size, stride).narrow(dim, before, x.shape[dim])
    return result.contiguous()


def _spans(length: int, count: int) -> tuple[Tensor, Tensor]:
    """Where each window of an adaptive pool starts and stops."""
    window = torch.arange(count)[:, None]
    return window * length // count, ((window + 1) * length + count - 1) // count


def _adaptive_windows(x: Tensor, counts: Sizes, filler: float) -> Tensor:
    """`x` as (…, *counts, *size). Windows that are shorter than the longest end in `filler`."""
    for dim, count in enumerate(counts, x.dim() - len(counts)):
        length = x.shape[dim]
        if length % count == 0:
            x = x.unfold(dim, length // count, length // count)
            continue
        start, stop = _spans(length, count)
        places = start + torch.arange(length // count + 2)
        picked = x.movedim(dim, -1)[..., places.clamp(max=length - 1)]
        x = torch.where(places < stop, picked, filler).movedim(-2, dim)
    return x


@decomposes(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def _adaptive_max_pool(x: Tensor, counts: Sizes) -> tuple[Tensor, Tensor]:
    places = _adaptive_windows(_places(x, len(counts)), counts, -1)
    return _largest(_adaptive_windows(x, counts, -math.inf), places, len(counts))


@decomposes(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def _adaptive_avg_pool(x: Tensor, counts: Sizes) -> Tensor:
    within = [*range(-len(counts), 0)]
    sizes = _adaptive_windows(x.new_ones(x.shape[-len(counts) :]), counts, 0).sum(within)
    return _adaptive_windows(x, counts, 0).sum(within) / sizes


def _adaptive_avg_pool_backward(rank: int, slope: Tensor, x: Tensor) -> Tensor:
    for dim in range(-rank, 0):
        start, stop = _spans(x.shape[dim], slope.shape[dim])
        place = torch.arange(x.shape[dim])
        shares = slope.movedim(dim, -1)[..., None] / (stop - start)
        slope = torch.where((start <= place) & (place < stop), shares, 0).sum(-2).movedim(-1, dim)
    return slope.contiguous()


_BY_RANK: dict[str, Callable] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "adaptive_max_pool{}d_backward": _max_pool_backward,
    "avg_pool{}d": _avg_pool,
    "avg_pool{}d_backward": _avg_pool_backward,
    "_adaptive_avg_pool{}d_backward": _adaptive_avg_pool_backward,
}
for _name, _rank in itertools.product(_BY_RANK, (2, 3)):
    OWN[getattr(aten, _name.format(_rank)).default] = functools.partial(_BY_RANK[_name], _rank)
