"""Operators written in terms of simpler ones, so that few need code generation."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from dopatorch.core.loops import repeat
from dopatorch.engine.fused import convolution, pooling  # noqa: F401  (they register their own)
from dopatorch.engine.fused.primitives import OWN, aten, decomposes


def decomposition(op: OpOverload, lowered: bool) -> Callable | None:
    """Ours, else torch's, for an operator that is not lowered."""
    if op in OWN or lowered:
        return OWN.get(op)
    if op.namespace == "prims":
        return op.impl_aten  # type: ignore[attr-defined]
    name = op.overloadpacket.__name__
    pure = getattr(aten, name.replace("__i", "__", 1) if name.endswith("__") else name[:-1], None)
    if op._schema.is_mutable and name.endswith("_") and pure:
        return lambda x, *args, **kwargs: x.copy_(pure(x, *args, **kwargs))
    if "out" in op._overloadname:
        return None
    return decomposition_table.get(op)


def _positions(x: Tensor, dim: int) -> Tensor:
    """0, 1, … along `dim`, to broadcast against `x`."""
    return torch.arange(x.shape[dim], dtype=torch.int32).view(-1, *[1] * (x.dim() - 1 - dim % x.dim()))


def _extremum(reduce: Callable, x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    best = reduce(x, dim, True)
    first = torch.where((x == best) | (x != x), _positions(x, dim), x.shape[dim] - 1).amin(dim, keepdim)
    return best.view(first.shape), first.long()


def _position(reduce: Callable, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is None or x.dim() == 0:
        return _extremum(reduce, x.reshape(-1), 0)[1].view([1] * x.dim() * keepdim)
    return _extremum(reduce, x, dim, keepdim)[1]


def _on_copy(change: Callable) -> Callable:
    return lambda x, *args, **kwargs: change(x.clone(), *args, **kwargs)


def _into_view(view: Callable) -> Callable:
    def scatter(x: Tensor, source: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        x = x.clone()
        view(x, *args, **kwargs).copy_(source)
        return x

    return scatter


_SIMPLE = {
    aten.max.dim: functools.partial(_extremum, torch.amax),
    aten.min.dim: functools.partial(_extremum, torch.amin),
    aten.argmax.default: functools.partial(_position, torch.amax),
    aten.argmin.default: functools.partial(_position, torch.amin),
    aten.max.default: torch.amax,
    aten.min.default: torch.amin,
    aten.mm.default: lambda a, b: torch.bmm(a[None], b[None])[0],
    aten.mv.default: lambda a, b: (a * b).sum(1, dtype=a.dtype),
    aten.dot.default: lambda a, b: (a * b).sum(dtype=a.dtype),
    aten.scatter.src: _on_copy(aten.scatter_.src),
    aten.scatter.value: _on_copy(aten.scatter_.value),
    aten.scatter_add.default: _on_copy(aten.scatter_add_.default),
    aten.index_put.default: _on_copy(aten.index_put_.default),
    aten.select_scatter.default: _into_view(aten.select.int),
    aten.slice_scatter.default: _into_view(aten.slice.Tensor),
    aten.diagonal_scatter.default: _into_view(aten.diagonal.default),
    aten.fill_.Tensor: lambda x, value: x.copy_(value),
    aten.fill_.Scalar: lambda x, value: x.copy_(torch.full((), value, dtype=x.dtype)),
    aten.zero_.default: lambda x: x.fill_(0),
    aten.eye.default: lambda n, **options: (torch.arange(n)[:, None] == torch.arange(n)).to(
        options.get("dtype") or torch.get_default_dtype()
    ),
}
OWN.update(_SIMPLE)


@decomposes(aten.mean.dim, aten.mean.default)
def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    total = x.sum(dim, keepdim, dtype=dtype)
    return total / (x.numel() // max(total.numel(), 1))


@decomposes(aten.var.correction)
def _var(x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim)
    return squares / max(x.numel() // squares.numel() - (1 if correction is None else correction), 0)


@decomposes(aten.cat.default)
def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    dtype = functools.reduce(torch.promote_types, (x.dtype for x in tensors))
    pieces = [x for x in tensors if x.shape != (0,)] or tensors
    sizes, shape = [x.shape[dim] for x in pieces], list(pieces[0].shape)
    shape[dim] = sum(sizes)
    whole = torch.empty(shape, dtype=dtype)
    for place, piece in zip(whole.split(sizes, dim), pieces):
        place.copy_(piece)
    return whole


@decomposes(aten.index_select.default)
def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    rows = x.movedim(dim, -1)
    return rows.gather(-1, index.long().expand(*rows.shape[:-1], index.numel())).movedim(-1, dim).contiguous()


@decomposes(aten.sort.default, aten.sort.stable)
def _sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> Any:
    """By counting the elements that come before each, which suits only short rows."""
    if x.dim() == 0 or x.shape[dim] > 256:
        return NotImplemented
    rows = x.movedim(dim, -1)
    own, other, place = rows[..., :, None], rows[..., None, :], torch.arange(rows.shape[-1])
    low, high = (own, other) if descending else (other, own)
    tied = (own == other) | (own.isnan() & other.isnan())
    rank = torch.where(tied, place < place[:, None], (low < high) | high.isnan()).sum(-1)
    order = torch.zeros_like(rank).scatter_(-1, rank, place.expand_as(rank)).movedim(-1, dim)
    return x.gather(dim, order), order


@decomposes(aten.topk.default)
def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, ...]:
    return tuple(each.narrow(dim, 0, k) for each in x.sort(dim=dim, descending=largest))


@decomposes(aten._linalg_solve_ex.default)
def _solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    """Gauss-Jordan elimination with partial pivoting. A singular matrix gives inf or NaN, as in torch."""
    size, vector = a.shape[-1], b.dim() == 1 or b.shape == a.shape[:-1]
    if not left or check_errors or (b.dim() > 1 and b.shape[: a.dim() - 2] != a.shape[:-2]):
        return NotImplemented
    system = torch.cat([a, b.expand(a.shape[:-1])[..., None] if vector else b], -1)
    rows, info = torch.arange(size)[:, None], torch.zeros(a.shape[:-2], dtype=torch.int32)

    def eliminate(k: Tensor) -> None:
        column = system.index_select(-1, k)
        best = torch.where(rows >= k, column.abs(), -1).argmax(-2, keepdim=True)
        place = best.expand_as(system[..., :1, :])
        pivot, pivot_row = column.gather(-2, best), system.gather(-2, place)
        info.copy_(torch.where((info == 0) & (pivot[..., 0, 0] == 0), k[0] + 1, info))
        system.scatter_(-2, place, system.index_select(-2, k))
        pivot_row = pivot_row / pivot
        system.copy_(torch.where(rows == k, pivot_row, system - system.index_select(-1, k) * pivot_row))

    repeat(torch.full((1,), size), eliminate)
    # The factorisation is needed only for a backward pass, which would use operators that are not fused.
    factors = torch.empty_like(a), torch.empty(a.shape[:-1], dtype=torch.int32)
    return system[..., size] if vector else system[..., size:], *factors, info
