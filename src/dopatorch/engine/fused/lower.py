"""Turns recorded operators into stores."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch._ops import OpOverload

from dopatorch.engine.fused.ir import (
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    affine,
    axis,
    combined,
    const,
    rewrite,
)
from dopatorch.engine.fused.pointwise import COMPARISONS, POINTWISE, log_add_exp
from dopatorch.engine.fused.recording import Buffer, Call, Loop, View
from dopatorch.engine.verdicts import NeedsPython, Unfusable

Index = Sequence[Node]
Lowering = Callable[[Call], Sequence[Statement]]
_LOWERINGS: dict[str, Lowering] = {}
UNROLLED = 3  # terms
DIVISIONS = ("div", "floor_divide", "fmod", "remainder")


def is_lowered(op: OpOverload) -> bool:
    name = op.overloadpacket.__name__
    in_place = name.endswith("_") and not name.endswith("__")
    return op.namespace in ("aten", "dopatorch") and name in _LOWERINGS and op._schema.is_mutable == in_place


def lower(body: list[Call | Loop], lines: list[str]) -> list[Statement]:
    statements: list[Statement] = []
    for call in body:
        if isinstance(call, Loop):
            index, times = element(call.index), element(call.times)
            statements.append(Block(index < times, [*lower(call.body, lines), Store(index, index + 1)], True))
        elif math.prod(call.out.shape):
            try:
                lowered = _LOWERINGS[call.op.overloadpacket.__name__](call)
                statements += [each for each in lowered if isinstance(each, Block) or each.work]
            except Unfusable as reason:
                raise type(reason)(f"{lines[call.site]} {reason}") from None
    return statements


def element(view: View, index: Index = ()) -> Node:
    """The element at `index`, which `view` is broadcast to."""
    places = zip(index[::-1], view.shape[::-1], view.strides[::-1])
    terms = [(i, step if n > 1 else 1) for i, n, step in places if n > 1 or i.op == "check"]
    return Node("load", view.dtype, [affine(terms[::-1], view.offset)], view.buffer)


def store(out: View, value: Callable[[Index], Node]) -> Store:
    index = [axis(n) for n in out.shape]
    return Store(element(out, index), value(index).to(out.dtype), _loops(index))


def dense(buffer: Buffer, like: View) -> View:
    strides = tuple(math.prod(like.shape[k + 1 :]) for k in range(len(like.shape)))
    return View(buffer, like.dtype, like.shape, strides)


def _loops(index: Index) -> tuple[Node, ...]:
    return tuple(i for i in index if i.op == "axis")


def _operand(value: Any, index: Index, dtype: torch.dtype) -> Any:
    if isinstance(value, View):
        return element(value, index).to(dtype)
    return const(value, dtype) if isinstance(value, int | float) else value


def checked(index: Node, size: int, call: Call, wraps: bool = False) -> Node:
    """The index, which fails at the call's line unless it is below `size`."""
    return Node("check", torch.int64, [index.to(torch.int64)], (size, call.site, wraps))


def _snapshot(call: Call, source: Any, role: str) -> tuple[list[Store], Any]:
    """A copy of `source` if the call overwrites its buffer, so that it reads the values from before."""
    if not isinstance(source, View) or source.buffer != call.out.buffer:
        return [], source
    size = math.prod(source.shape) * SIZES[source.dtype]
    copy = dense(Buffer("temporary", f"{call.site}.{role}", size), source)
    return [store(copy, lambda i: element(source, i))], copy


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    """A decorator that registers a function as the lowering of the operators with these names."""

    def register(lowering: Lowering) -> Lowering:
        _LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


@lowers(*POINTWISE)
def _pointwise(call: Call) -> list[Store]:
    name, dtype = call.op.overloadpacket.__name__, call.out.dtype
    if name in COMPARISONS:
        operands = [*call.arguments.values()]
        a, b = (
            torch.empty([1] * len(x.shape), dtype=x.dtype) if isinstance(x, View) else x
            for x in (operands[0], operands[-1])
        )
        dtype = torch.result_type(a, b)

    def value(index: Index) -> Node:
        operands = [
            _operand(x, index, torch.bool if key in ("condition", "mask") else dtype)
            for key, x in call.arguments.items()
        ]
        if name in DIVISIONS and not dtype.is_floating_point:
            zero = checked(operands[1].equals(0), 1, call)
            operands[1] = operands[1] + zero.to(dtype)
        return POINTWISE[name](*operands)

    return [store(call.out, value)]


@lowers("clone", "_to_copy", "copy", "copy_")
def _copy(call: Call) -> list[Store]:
    before, source = _snapshot(call, call.arguments.get("src", call.arguments["self"]), "source")
    return [*before, store(call.out, lambda i: _operand(source, i, call.out.dtype))]


_FILLS = ("full", "zeros", "ones", "empty")


@lowers("scalar_tensor", "empty_strided", "empty_permuted", "new_empty_strided")
@lowers(*(form.format(name) for name in _FILLS for form in ("{}", "new_{}", "{}_like")))
def _fill(call: Call) -> list[Store]:
    default = int("ones" in call.op.__name__)
    value = call.arguments.get("fill_value", call.arguments.get("s", default))
    return [store(call.out, lambda i: const(value, call.out.dtype))]


@lowers("lift_fresh")
def _literal(call: Call) -> list[Store]:
    out, values = call.out, call.arguments["values"]
    if len(values) > 1024:
        raise Unfusable("makes a large tensor from Python data; register it with shared()")
    return [Store(element(replace(out, offset=k)), const(x, out.dtype)) for k, x in enumerate(values)]


@lowers("arange")
def _arange(call: Call) -> list[Store]:
    start, step = call.arguments.get("start", 0), call.arguments.get("step", 1)
    exact = torch.double if call.out.dtype.is_floating_point else torch.int64
    return [store(call.out, lambda i: i[0].to(exact) * step + start)]


@lowers("flip")
def _flip(call: Call) -> list[Store]:
    x = call.arguments["self"]
    dims = {dim % max(len(x.shape), 1) for dim in call.arguments["dims"]}

    def flipped(index: Index) -> Node:
        return element(
            x, [affine([(i, -1)], x.shape[d] - 1) if d in dims else i for d, i in enumerate(index)]
        )

    return [store(call.out, flipped)]


_REDUCTIONS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min", "any": "or", "all": "and"}


def reduction(target: Node, value: Node, kept: Index, kind: str, reduced: Index) -> list[Store]:
    """The stores that combine `value` over the axes `reduced`, for each point of `kept`."""
    if any(each.size == 0 for each in _loops(reduced)):
        return [Store(target, const(kind in ("mul", "and"), target.dtype), _loops(kept))]
    if value.dtype == torch.bool:
        kind = "and" if kind in ("mul", "min", "and") else "or"
    if math.prod(each.size for each in _loops(reduced)) > UNROLLED:
        return [Store(target, value, _loops(kept), kind, _loops(reduced))]
    points = itertools.product(
        *([(each, affine(offset=k)) for k in range(each.size)] for each in _loops(reduced))
    )
    terms = [rewrite(value, dict(point)) for point in points]  # too few for a loop
    return [Store(target, combined(kind, terms), _loops(kept))]


@lowers(*_REDUCTIONS)
def _reduce(call: Call) -> list[Store]:
    x, out, dims = call.arguments["self"], call.out, call.arguments.get("dim")
    kind, index = _REDUCTIONS[call.op.overloadpacket.__name__], [axis(n) for n in x.shape]
    if dims is None or (dims == [] and kind not in ("or", "and")):
        dims = range(len(index))
    dims = {dim % max(len(index), 1) for dim in ([dims] if isinstance(dims, int) else dims)}
    kept = [i for d, i in enumerate(index) if d not in dims]
    target = element(out, index if call.arguments.get("keepdim") else kept)
    value = element(x, index).to(torch.bool) if kind in ("or", "and") else element(x, index)
    return reduction(target, value.to(out.dtype), kept, kind, [i for d, i in enumerate(index) if d in dims])


@lowers("bmm")
def _matrix_product(call: Call) -> list[Store]:
    a, b = call.arguments.values()
    batch, row, column, inner = (axis(n) for n in (*call.out.shape, a.shape[2]))
    product = element(a, [batch, row, inner]) * element(b, [batch, inner, column])
    return reduction(element(call.out, [batch, row, column]), product, [batch, row, column], "add", [inner])


def scan(call: Call, x: View, join: Callable[[Node, Node], Node]) -> list[Store]:
    """The stores that join each element of `x` to the result before it, along the call's `dim`."""
    out = call.out
    start = store(out, lambda i: element(x, i))
    if not out.shape:
        return [start]
    dim = call.arguments["dim"] % len(out.shape)
    before = [axis(n - (d == dim)) for d, n in enumerate(out.shape)]
    after = [affine([(i, 1)], int(d == dim)) for d, i in enumerate(before)]
    total = join(element(out, before), element(out, after))
    return [start, Store(element(out, after), total, _loops(before), ordered=before[dim])]


_SCANS = {"cumsum": operator.add, "cumprod": operator.mul, "logcumsumexp": log_add_exp}


@lowers(*_SCANS)
def _accumulate(call: Call) -> list[Store]:
    return scan(call, call.arguments["self"], _SCANS[call.op.overloadpacket.__name__])


def _along(call: Call, x: View, indices: View, index: Index) -> Node:
    """The element of `x` that gather and scatter pair with `indices[index]`."""
    dim = call.arguments["dim"] % max(len(x.shape), 1)
    chosen = checked(element(indices, index), (x.shape or (1,))[dim], call)
    return element(x, [chosen if d == dim else i for d, i in enumerate(index)])


@lowers("gather")
def _gather(call: Call) -> list[Store]:
    return [store(call.out, lambda i: _along(call, call.arguments["self"], call.arguments["index"], i))]


_UPDATES: dict[str | None, Callable[[Node, Node], Node]] = {
    None: lambda old, new: new,
    **dict.fromkeys(("add", "sum"), lambda old, new: POINTWISE["add"](old, new, old.like(1))),
    **dict.fromkeys(("multiply", "prod"), operator.mul),
    "amax": POINTWISE["maximum"],
    "amin": POINTWISE["minimum"],
}


def _put(target: Node, value: Node, index: Index, update: str | None) -> Store:
    return Store(target, _UPDATES[update](target, value), _loops(index))


@lowers("scatter_", "scatter_add_", "scatter_reduce_")
def _scatter(call: Call) -> list[Store]:
    update = "add" if "add" in call.op.__name__ else call.arguments.get("reduce")
    first, source = _snapshot(call, call.arguments.get("src", call.arguments.get("value")), "source")
    second, indices = _snapshot(call, call.arguments["index"], "indices")
    index = [axis(n) for n in indices.shape]
    target, value = _along(call, call.out, indices, index), _operand(source, index, call.out.dtype)
    return [*first, *second, _put(target, value, index, update)]


def _indexed(call: Call, x: View, indices: list[View | None]) -> tuple[list[int], Callable[[Index], Node]]:
    """The shape of `x[indices]`, and the element of `x` at each of its places."""
    given = {d: each for d, each in enumerate(indices) if each is not None}
    if any(each.dtype in (torch.bool, torch.uint8) for each in given.values()):
        raise NeedsPython("indexes with a mask; torch.where is fused")
    common = np.broadcast_shapes(*(each.shape for each in given.values()))
    rest = [n for d, n in enumerate(x.shape) if d not in given]
    start = min(given) if max(given) - min(given) < len(given) else 0  # indices that are apart go first

    def at(index: Index) -> Node:
        lead, others = (
            index[start : start + len(common)],
            iter([*index[:start], *index[start + len(common) :]]),
        )
        chosen = {d: element(each, lead).to(torch.int64) for d, each in given.items()}
        valid = {d: checked(i, x.shape[d], call, wraps=True) for d, i in chosen.items()}
        return element(x, [valid[d] if d in given else next(others) for d in range(len(x.shape))])

    return [*rest[:start], *common, *rest[start:]], at


@lowers("index", "_unsafe_index")
def _index(call: Call) -> list[Store]:
    return [store(call.out, _indexed(call, call.arguments["self"], call.arguments["indices"])[1])]


@lowers("index_put_")
def _index_put(call: Call) -> list[Store]:
    sources = [call.arguments["values"], *call.arguments["indices"]]
    copies, (values, *indices) = zip(*(_snapshot(call, x, str(k)) for k, x in enumerate(sources)))
    shape, at = _indexed(call, call.out, indices)
    index = [axis(n) for n in shape]
    update = "add" if call.arguments["accumulate"] else None
    put = _put(at(index), _operand(values, index, call.out.dtype), index, update)
    return [*(each for stores in copies for each in stores), put]
