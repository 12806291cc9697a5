"""Operators written in terms of simpler ones, so that few need code generation.

Larger families have modules of their own, which register them on import.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

from dopatorch.engine.fused import convolution, linear_algebra, ordering, pooling, special  # noqa: F401
from dopatorch.engine.fused.ir import identity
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
    if any(argument.is_out for argument in op._schema.arguments):
        return functools.partial(_into_out, op)
    return decomposition_table.get(op)


def _into_out(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    """An operator with `out=`, unless that would be resized or would set the type of the arithmetic."""
    outs = [kwargs.pop(argument.name) for argument in op._schema.arguments if argument.is_out]
    results = tree_leaves(op.overloadpacket(*args, **kwargs))
    if [(x.shape, x.dtype) for x in results] != [(x.shape, x.dtype) for x in tree_leaves(outs)]:
        return NotImplemented
    for out, result in zip(tree_leaves(outs), results):
        out.copy_(result)
    return outs[0] if len(outs) == 1 else tuple(outs)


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


_SIMPLE: dict[Any, Callable] = {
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
    aten.scatter.reduce: _on_copy(aten.scatter_.reduce),
    aten.scatter.value_reduce: _on_copy(aten.scatter_.value_reduce),
    aten.scatter_reduce.two: _on_copy(aten.scatter_reduce_.two),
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


# torch's forms of the next five import sympy or dynamo, which takes longer than many a run.
@decomposes(aten._softmax.default)
def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    odds = _below_highest(x, dim).exp()
    return odds / odds.sum(dim, keepdim=True)


@decomposes(aten._log_softmax.default)
def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    shifted = _below_highest(x, dim)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


def _below_highest(x: Tensor, dim: int) -> Tensor:
    x = x.contiguous()
    return x - x.amax(dim, keepdim=True) if x.numel() else x


@decomposes(aten.constant_pad_nd.default)
def _pad(x: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    if min(pad, default=-1) < 0 or len(pad) > 2 * x.dim() or not x.is_contiguous():
        return decomposition_table[aten.constant_pad_nd.default](x, pad, value)
    margins = [(0, 0)] * (x.dim() - len(pad) // 2) + [*zip(pad[::2], pad[1::2])][::-1]
    shape = [before + size + after for size, (before, after) in zip(x.shape, margins)]
    whole = torch.full(shape, value, dtype=x.dtype)
    whole[tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, margins))] = x
    return whole


@decomposes(aten.lerp.Tensor)
def _lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """From the nearer end, so that a weight of 1 gives that end exactly."""
    far = weight.abs() >= 0.5
    return torch.where(far, weight - 1, weight) * (end - start) + torch.where(far, end, start)


@decomposes(aten.stack.default)
def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return torch.cat([x.unsqueeze(dim) for x in tensors], dim)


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


@decomposes(aten.scatter_reduce_.two)
def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """In terms of the forms that are lowered, which take in what was there and do not average."""
    if include_self and reduce != "mean":
        return NotImplemented
    if not include_self:
        neutral = identity({"prod": "mul", "amax": "max", "amin": "min"}.get(reduce, "add"), x.dtype)
        x.scatter_(dim, index, neutral)
    if reduce != "mean":
        return x.scatter_reduce_(dim, index, source, reduce)
    counts = torch.full_like(x, include_self).scatter_add_(dim, index, torch.ones_like(source)).clamp(min=1)
    return x.scatter_add_(dim, index, source).div_(
        counts, rounding_mode=None if x.is_floating_point() else "floor"
    )


@decomposes(aten.index_reduce.default)
def _index_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, **options: bool) -> Tensor:
    places = index.long().view(_positions(source, dim).shape if source.dim() else ())
    return x.scatter_reduce(dim, places.expand_as(source), source, reduce, **options)


@decomposes(aten.put.default)
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape)


@decomposes(aten.masked_scatter.default)
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    if source.numel() == 0:
        return NotImplemented
    x, mask = torch.broadcast_tensors(x, mask)
    places = (mask.flatten().cumsum(0) - 1).clamp(min=0)
    return torch.where(mask, source.flatten().gather(0, places).view(x.shape), x)


@decomposes(aten.as_strided_scatter.default)
def _as_strided_scatter(x: Tensor, *args: Any) -> Tensor:
    if not x.is_contiguous() or x.nbytes != x.untyped_storage().nbytes():  # a copy would lie otherwise
        return NotImplemented
    return _into_view(aten.as_strided.default)(x, *args)


@decomposes(aten.addbmm.default)
def _addbmm(x: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Tensor:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), **factors)


@decomposes(aten._trilinear.default)
def _trilinear(a: Tensor, b: Tensor, c: Tensor, *dims: Any) -> Tensor:
    """What `nn.Bilinear` and its gradients come to. `dims` has each factor's new axes, then those to sum."""
    factors = [functools.reduce(torch.unsqueeze, sorted(new), x) for x, new in zip((a, b, c), dims)]
    return (factors[0] * factors[1] * factors[2]).sum(dims[3])
