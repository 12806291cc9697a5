"""Sorting, searching and order statistics. NaN comes last, and equal elements keep their order."""

import functools
from typing import Any

import torch
from torch import Tensor

from dopatorch.core.loops import repeat
from dopatorch.engine.fused.primitives import OWN, aten, decomposes, running_extreme

SHORT = 256  # elements, for which comparing every pair is quickest


def _precedes(other: Tensor, own: Tensor, is_earlier: Tensor, descending: bool) -> Tensor:
    low, high = (own, other) if descending else (other, own)
    tied = (own == other) | (own.isnan() & other.isnan())
    return torch.where(tied, is_earlier, (low < high) | high.isnan())


def _by_counting(rows: Tensor, descending: bool) -> Tensor:
    """The order that sorts each row, from the number of elements that come before each."""
    place = torch.arange(rows.shape[-1])
    rank = _precedes(rows[..., None, :], rows[..., :, None], place < place[:, None], descending).sum(-1)
    return torch.zeros_like(rank).scatter_(-1, rank, place.expand_as(rank))


def _by_merging(rows: Tensor, descending: bool) -> Tensor:
    """The same by Batcher's bitonic network, in the form where every exchange puts the lesser first."""
    length = rows.shape[-1]
    place = torch.arange(length)
    order = place.repeat(*rows.shape[:-1], 1)
    flips = []  # of the bits of a place, to find its partner
    for level in range((length - 1).bit_length()):
        flips += [2 ** (level + 1) - 1, *(2**bit for bit in reversed(range(level)))]
    table = torch.tensor(flips)

    def exchange(stage: Tensor) -> None:
        partner = place ^ table.index_select(0, stage)
        other = order.index_select(-1, torch.where(partner < length, partner, place))
        first = _precedes(rows.gather(-1, other), rows.gather(-1, order), other < order, descending)
        order.copy_(torch.where(first == (place < partner), other, order))

    repeat(torch.full((1,), len(flips)), exchange)
    return order


@decomposes(aten.sort.default, aten.sort.stable)
def _sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> Any:
    if x.dim() == 0:
        return x.clone(), torch.zeros_like(x, dtype=torch.long)
    method = _by_counting if x.shape[dim] <= SHORT else _by_merging
    order = method(x.movedim(dim, -1), descending).movedim(-1, dim)
    return x.gather(dim, order), order


@decomposes(aten.topk.default)
def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, ...]:
    both = x.sort(dim=dim, descending=largest)
    return tuple(each.narrow(dim, 0, k) if x.dim() else each for each in both)


def _ranked(x: Tensor, rank: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    """The element of this rank along `dim`, and its place."""
    picked = (each.gather(dim, rank) for each in x.sort(dim))
    return tuple(each if keepdim else each.squeeze(dim) for each in picked)


def _present(x: Tensor, dim: int) -> Tensor:
    return (x == x).sum(dim, keepdim=True)


@decomposes(aten.kthvalue.default)
def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _ranked(x, torch.full_like(_present(x, dim), k - 1), dim, keepdim)


@decomposes(aten.median.dim)
def _median(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    present = _present(x, dim)
    has_nan = x.isnan().any(dim, keepdim=True)
    return _ranked(x, torch.where(has_nan, present, (present - 1) >> 1), dim, keepdim)


@decomposes(aten.nanmedian.dim)
def _nanmedian(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _ranked(x, (_present(x, dim) - 1).clamp(min=0) >> 1, dim, keepdim)


@decomposes(aten.mode.default)
def _mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The least of the commonest values, and the last place that has it."""
    if x.dim() == 0:
        return _sort(x)
    rows = x.sort(dim).values.movedim(dim, -1)
    place = torch.arange(rows.shape[-1])
    starts = running_extreme(torch.where(rows != rows.roll(1, -1), place, 0), -1, True)
    return _ranked(x, (place - starts).argmax(-1, keepdim=True).movedim(-1, dim), dim, keepdim)


def _running(largest: bool, x: Tensor, dim: int) -> Any:
    if x.dim() == 0:
        return _sort(x)
    rows = x.movedim(dim, -1)
    best = running_extreme(rows, -1, largest)
    records = torch.where((rows == best) | rows.isnan(), torch.arange(rows.shape[-1]), 0)
    return best.movedim(-1, dim), running_extreme(records, -1, True).movedim(-1, dim)


@decomposes(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def _searchsorted(
    rows: Tensor,
    values: Tensor | float,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """By bisection, which makes the comparisons that torch makes."""
    if not isinstance(values, Tensor):
        values = torch.full((), values, dtype=torch.result_type(rows, values))
    dtype, length = torch.result_type(rows, values), rows.shape[-1]
    rows = (rows if sorter is None else rows.gather(-1, sorter)).to(dtype)
    sought = (values.flatten() if rows.dim() == 1 else values).to(dtype)
    start = torch.zeros(sought.shape, dtype=torch.long)
    stop = start + length
    for _ in range(length.bit_length()):
        middle = (start + stop) >> 1
        found = rows.gather(-1, middle.clamp(max=length - 1))
        is_before = (found > sought if right or side == "right" else found >= sought) | (start == stop)
        start = torch.where(is_before, start, middle + 1)
        stop = torch.where(is_before, middle, stop)
    return start.reshape(values.shape).to(torch.int32 if out_int32 else torch.long)


OWN[aten.median.default] = lambda x: _median(x.flatten(), 0)[0] if x.numel() else NotImplemented
OWN[aten.nanmedian.default] = lambda x: _nanmedian(x.flatten(), 0)[0] if x.numel() else NotImplemented
OWN[aten.cummax.default] = functools.partial(_running, True)
OWN[aten.cummin.default] = functools.partial(_running, False)
