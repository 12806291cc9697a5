"""Solving and factorising small matrices, by loops that stay loops."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dopatorch.core.loops import Body, repeat
from dopatorch.engine.fused.primitives import OWN, aten, decomposes, require

LARGEST = 128  # rows. Beyond this LAPACK is quicker, though the step must then be eager.


def _if_small(function: Callable) -> Callable:
    return lambda a, *args, **kwargs: (
        function(a, *args, **kwargs) if a.numel() > 0 and max(a.shape[-2:]) <= LARGEST else NotImplemented
    )


def _times(count: int, body: Body) -> None:
    repeat(torch.full((1,), count), body)


def _identity(a: Tensor) -> Tensor:
    return torch.eye(a.shape[-1], dtype=a.dtype).expand(a.shape)


def _broadcast(a: Tensor, b: Tensor) -> list[Tensor]:
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return [x.expand(*batch, *x.shape[-2:]) for x in (a, b)]


def _note_failure(info: Tensor, failed: Tensor, k: Tensor) -> None:
    """As in LAPACK, `info` counts the steps up to the first that failed."""
    info.copy_(torch.where((info == 0) & failed[..., 0, 0], k[0] + 1, info))


@decomposes(aten._linalg_check_errors.default)
def _check(info: Tensor, api_name: str, *, is_matrix: bool = False) -> None:
    fault = "not positive-definite" if "cholesky" in api_name else "singular"
    require(info == 0, "LinAlgError", f"{api_name} was given a matrix that is {fault}")


def _pivot(matrix: Tensor, k: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The best row from `k` on, its element in column `k`, and its place, which row `k` is copied to."""
    column = matrix.index_select(-1, k)
    best = torch.where(torch.arange(matrix.shape[-2])[:, None] >= k, column.abs(), -1).argmax(
        -2, keepdim=True
    )
    place = best.expand_as(matrix[..., :1, :])
    pivot, row = column.gather(-2, best), matrix.gather(-2, place)
    matrix.scatter_(-2, place, matrix.index_select(-2, k))
    return row, pivot, best


def _factorised(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> tuple[Tensor, ...]:
    """L and U in one matrix, the rows that were swapped, and `info`, all as LAPACK gives them."""
    steps = min(a.shape[-2:])
    factors = a.clone(memory_format=torch.contiguous_format)
    swaps = torch.zeros(*a.shape[:-2], steps, dtype=torch.int32)
    info = torch.zeros(a.shape[:-2], dtype=torch.int32)
    rows, columns = torch.arange(a.shape[-2])[:, None], torch.arange(a.shape[-1])

    def eliminate(k: Tensor) -> None:
        row, pivot, best = _pivot(factors, k)
        _note_failure(info, pivot == 0, k)
        swaps.copy_(torch.where(columns[:steps] == k, best[..., 0] + 1, swaps))
        multiples = factors.index_select(-1, k) / torch.where(pivot == 0, 1, pivot)
        below = torch.where(columns == k, multiples, factors - multiples * row)
        factors.copy_(torch.where(rows == k, row, torch.where((rows > k) & (columns >= k), below, factors)))

    _times(steps, eliminate)
    if check_errors:
        _check(info, "lu_factor")
    return factors, swaps.clamp(min=1), info  # the trace, which goes round only twice, needs valid rows too


@decomposes(aten._linalg_solve_ex.default)
def _solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> tuple[Tensor, ...]:
    """Gauss-Jordan elimination with partial pivoting. A singular matrix gives inf or NaN, as in torch."""
    size, vector = a.shape[-1], b.dim() == 1 or b.shape == a.shape[:-1]
    b = b[..., None] if vector else b
    system = torch.cat(_broadcast(a, b) if left else _broadcast(a.mT, b.mT), -1)
    rows = torch.arange(size)[:, None]

    def eliminate(k: Tensor) -> None:
        row, pivot, _ = _pivot(system, k)
        row = row / pivot
        system.copy_(torch.where(rows == k, row, system - system.index_select(-1, k) * row))

    _times(size, eliminate)
    factors, swaps, info = _factorised(a)  # the kernel leaves this out, unless for a check or a gradient
    if check_errors:
        _check(info, "linalg.solve")
    solution = system[..., size] if vector else system[..., size:] if left else system[..., size:].mT
    return solution, factors, swaps, info


def _inverse(a: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    factors, swaps, info = _factorised(a)
    if check_errors:
        _check(info, "linalg.inv")
    return _lu_solve(factors, swaps, _identity(a)), info


def _solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if not left:
        return _solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    size, rows = a.shape[-1], torch.arange(a.shape[-1])[:, None]
    x = _broadcast(a, b)[1].clone(memory_format=torch.contiguous_format)

    def substitute(step: Tensor) -> None:
        k = size - 1 - step if upper else step
        column, known = a.index_select(-1, k), x.index_select(-2, k)
        if not unitriangular:
            known = known / column.index_select(-2, k)
        x.copy_(
            torch.where(rows == k, known, torch.where(rows < k if upper else rows > k, x - column * known, x))
        )

    _times(size, substitute)
    return x


def _permutation(swaps: Tensor, size: int) -> Tensor:
    """For each row of LU, the row of the matrix that it came from."""
    rows = torch.arange(size)
    order = rows.repeat(*swaps.shape[:-1], 1)

    def swap(k: Tensor) -> None:
        other = swaps.index_select(-1, k) - 1
        order.copy_(order.gather(-1, torch.where(rows == k, other, torch.where(rows == other, k, rows))))

    _times(swaps.shape[-1], swap)
    return order


def _lu_solve(
    factors: Tensor, swaps: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    if not left:
        return _lu_solve(factors, swaps, b.mT, adjoint=not adjoint).mT
    b = _broadcast(factors, b)[1]
    order = _permutation(swaps, b.shape[-2])[..., None].expand(b.shape)
    if adjoint:
        half = _solve_triangular(factors.mT, b, upper=False)
        whole = _solve_triangular(factors.mT, half, upper=True, unitriangular=True)
        return torch.zeros_like(whole).scatter_(-2, order, whole)
    half = _solve_triangular(factors, b.gather(-2, order), upper=False, unitriangular=True)
    return _solve_triangular(factors, half, upper=True)


def _lu_unpack(factors: Tensor, swaps: Tensor, data: bool = True, pivots: bool = True) -> tuple[Tensor, ...]:
    height, steps = factors.shape[-2], min(factors.shape[-2:])
    permutation = lower = upper = factors.new_empty(0)
    if pivots:
        matches = torch.arange(height)[:, None] == _permutation(swaps, height)[..., None, :]
        permutation = matches.to(factors.dtype)
    if data:
        lower = factors[..., :steps].tril(-1) + (torch.arange(height)[:, None] == torch.arange(steps))
        upper = factors[..., :steps, :].triu()
    return permutation, lower, upper


def _determinant(a: Tensor, logarithmic: bool = False) -> tuple[Tensor, ...]:
    factors, swaps, _ = _factorised(a.mT if a.is_contiguous() else a)  # as torch's gradient expects
    signs = torch.where(swaps == torch.arange(1, a.shape[-1] + 1), 1, -1)
    terms = factors.diagonal(0, -2, -1) * signs
    if logarithmic:
        return terms.sign().prod(-1), terms.abs().log().sum(-1), factors, swaps
    return terms.prod(-1), factors, swaps


def _cholesky(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    factor = (a.mT if upper else a).clone(memory_format=torch.contiguous_format)
    info, columns = torch.zeros(a.shape[:-2], dtype=torch.int32), torch.arange(a.shape[-1])

    def eliminate(k: Tensor) -> None:
        column = factor.index_select(-1, k)
        corner = column.index_select(-2, k)
        _note_failure(info, ~(corner > 0), k)
        column = column / corner.sqrt()
        factor.copy_(
            torch.where(columns == k, column, torch.where(columns > k, factor - column * column.mT, factor))
        )

    _times(a.shape[-1], eliminate)
    if check_errors:
        _check(info, "linalg.cholesky")
    return factor.tril().mT if upper else factor.tril(), info


def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    lower = factor.mT if upper else factor
    return _solve_triangular(lower.mT, _solve_triangular(lower, b, upper=False), upper=True)


def _cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    _check((factor.diagonal(0, -2, -1) == 0).int(), "the inverse of a Cholesky factor")
    return _cholesky_solve(_identity(factor), factor, upper)


def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    x = _solve_triangular(a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular)
    return x, _broadcast(a, b)[0].clone()


def _exponential(a: Tensor) -> Tensor:
    """Taylor's series for the matrix, halved until its norm is below 1. The sum is then squared as often."""
    norm = a.double().abs().sum(-1, keepdim=True).amax(-2, keepdim=True)
    halvings = norm.log2().ceil().nan_to_num(0, 0, 0).clamp(min=0)
    small = a / halvings.exp2()
    small = small.where(norm < math.inf, math.nan)
    total, terms = _identity(small).clone(), 18
    _times(terms, lambda k: total.copy_(_identity(small) + small @ total / (terms - k)))
    repeat(halvings.amax().view(1), lambda k: total.copy_(torch.where(k < halvings, total @ total, total)))
    return total.to(a.dtype)


_FOR_SMALL_MATRICES: dict[Any, Callable] = {
    aten.linalg_lu_factor_ex.default: _factorised,
    aten.linalg_lu_solve.default: _lu_solve,
    aten.lu_unpack.default: _lu_unpack,
    aten.linalg_inv_ex.default: _inverse,
    aten.linalg_solve_triangular.default: _solve_triangular,
    aten.triangular_solve.default: _triangular_solve,
    aten._linalg_det.default: _determinant,
    aten._linalg_slogdet.default: functools.partial(_determinant, logarithmic=True),
    aten.linalg_cholesky_ex.default: _cholesky,
    aten.cholesky.default: lambda a, upper=False: _cholesky(a, upper=upper, check_errors=True)[0],
    aten.cholesky_solve.default: _cholesky_solve,
    aten.cholesky_inverse.default: _cholesky_inverse,
    aten.linalg_matrix_exp.default: _exponential,
}
OWN.update({op: _if_small(function) for op, function in _FOR_SMALL_MATRICES.items()})
