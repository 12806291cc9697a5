"""The kernel's intermediate form: loops that store scalar expressions into buffers."""

import functools
import itertools
import math
import operator
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from dopatorch.engine.fused.recording import Buffer

SIZES = {
    dtype: dtype.itemsize
    for dtype in (
        torch.bool,
        torch.uint8,
        torch.int8,
        torch.int16,
        torch.int32,
        torch.int64,
        torch.float,
        torch.double,
    )
}
VECTOR_BYTES = 32
MAX_DEPTH = 100  # of an expression, which is walked recursively
Operand = Any  # a Node, or a number that takes the other operand's type


class Node:
    """A scalar expression. Equal expressions are one object, so common ones are computed once.

    Leaves are `const` and `axis` (a loop variable). `affine` is an integer linear combination of its
    arguments, `load` reads a buffer, and `check` is its argument, which must lie in 0 … size − 1.
    """

    _interned: "weakref.WeakValueDictionary[tuple, Node]" = weakref.WeakValueDictionary()
    op: str
    dtype: torch.dtype
    args: "tuple[Node, ...]"
    data: Any
    axes: "frozenset[Node]"
    loads: "frozenset[Node]"
    depth: int

    def __new__(cls, op: str, dtype: torch.dtype, args: "Iterable[Node]" = (), data: Any = None) -> "Node":
        args = tuple(args)
        key = (op, dtype, tuple(map(id, args)), repr(data) if op == "const" else data)
        if (node := cls._interned.get(key)) is None:
            node = cls._interned[key] = super().__new__(cls)
            node.op, node.dtype, node.args, node.data = op, dtype, args, data
            node.axes = frozenset([node] if op == "axis" else ()).union(*(arg.axes for arg in args))
            node.loads = frozenset([node] if op == "load" else ()).union(*(arg.loads for arg in args))
            node.depth = 1 + max((arg.depth for arg in args), default=0)
        return node

    @property
    def size(self) -> int:
        """The number of values that an axis or a checked index can take."""
        return self.data[0]

    def to(self, dtype: torch.dtype) -> "Node":
        return self if dtype == self.dtype else Node("cast", dtype, [self])

    def like(self, other: Operand) -> "Node":
        return other if isinstance(other, Node) else const(other, self.dtype)

    def apply(self, op: str, *others: Operand) -> "Node":
        return Node(op, self.dtype, [self, *map(self.like, others)])

    def compare(self, op: str, other: Operand) -> "Node":
        return Node(op, torch.bool, [self, self.like(other)])

    def _binary(op: str) -> Callable[..., "Node"]:  # type: ignore[misc]
        return lambda self, other: self.apply(op, other)

    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("add", "sub", "mul", "div"))
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_binary, ("and", "or", "xor", "shl", "shr"))

    def __neg__(self) -> "Node":
        return self.apply("neg") if self.dtype.is_floating_point else self.like(0) - self

    def __invert__(self) -> "Node":
        return self ^ -1

    def __abs__(self) -> "Node":
        return self.apply("fabs") if self.dtype.is_floating_point else where(self < 0, -self, self)

    def __lt__(self, other: Operand) -> "Node":
        return self.compare("lt", other)

    def __gt__(self, other: Operand) -> "Node":
        return self.compare("gt", other)

    def equals(self, other: Operand) -> "Node":
        return self.compare("eq", other)

    def differs(self, other: Operand) -> "Node":
        return self.compare("ne", other)


def const(value: float, dtype: torch.dtype) -> Node:
    if dtype.is_floating_point:
        return Node("const", dtype, data=torch.tensor(float(value), dtype=torch.double).to(dtype).item())
    half = 2 ** (8 * SIZES[dtype] - 1)
    return Node(
        "const",
        dtype,
        data=int(bool(value)) if dtype == torch.bool else (int(value) + half) % (2 * half) - half,
    )


def where(condition: Node, chosen: Operand, otherwise: Operand) -> Node:
    typed = chosen if isinstance(chosen, Node) else otherwise
    return Node("select", typed.dtype, [condition, typed.like(chosen), typed.like(otherwise)])


def maximum(a: Node, b: Operand) -> Node:
    """Gives NaN if either is NaN, as torch does."""
    return where(a.differs(a), a, where(a > b, a, b))


def minimum(a: Node, b: Operand) -> Node:
    return where(a.differs(a), a, where(a < b, a, b))


def combined(reduction: str, terms: Sequence[Node]) -> Node:
    """The reduction of a few terms. NaN is looked for apart, so that no comparison waits for that."""
    if reduction not in ("max", "min"):
        return functools.reduce(lambda a, b: a.apply(reduction, b), terms)
    best = functools.reduce(lambda a, b: where(a > b if reduction == "max" else a < b, a, b), terms)
    if len(terms) == 1 or not best.dtype.is_floating_point:
        return best
    return where(functools.reduce(operator.or_, (x.differs(x) for x in terms[:-1])), math.nan, best)


def bits_of(x: Node) -> Node:
    """An integer that tells −0 from 0, and that equals itself for NaN."""
    integer = torch.int32 if x.dtype == torch.float else torch.int64
    return Node("bitcast", integer, [x]) if x.dtype.is_floating_point else x


def identity(reduction: str, dtype: torch.dtype) -> float:
    """The term that changes no result."""
    if reduction not in ("max", "min"):
        return -0.0 if reduction == "add" else reduction != "or"
    if dtype.is_floating_point:
        return -math.inf if reduction == "max" else math.inf
    return const(torch.iinfo(dtype).min if reduction == "max" else torch.iinfo(dtype).max, dtype).data


_axis_numbers = itertools.count()


def axis(size: int) -> Node:
    return affine() if size == 1 else Node("axis", torch.int64, data=(size, next(_axis_numbers)))


def affine(terms: Iterable[tuple[Node, int]] = (), offset: int = 0) -> Node:
    """offset + Σ coefficient · node, with nested sums flattened."""
    flat: dict[Node, int] = {}
    for node, coefficient in terms:
        inner, constant = linear(node)
        offset += coefficient * constant
        for atom, factor in inner.items():
            flat[atom] = flat.get(atom, 0) + coefficient * factor
    flat = {atom: coefficient for atom, coefficient in flat.items() if coefficient}
    return Node("affine", torch.int64, flat, (tuple(flat.values()), offset))


def packed(axes: Sequence[Node]) -> Node:
    """The address of a point of these axes, in a buffer that holds them all in order."""
    return affine((x, math.prod(y.size for y in axes[k + 1 :])) for k, x in enumerate(axes))


def linear(node: Node) -> tuple[dict[Node, int], int]:
    """The coefficients and the offset of an index."""
    return (dict(zip(node.args, node.data[0])), node.data[1]) if node.op == "affine" else ({node: 1}, 0)


def stride(address: Node, along: Node) -> int | None:
    """How far an address moves per step along an axis, or None if that depends on data."""
    terms, _ = linear(address)
    return None if any(along in atom.axes for atom in terms if atom is not along) else terms.get(along, 0)


def rebuilt(node: Node, args: Iterable[Node]) -> Node:
    """The same operation on other arguments."""
    if node.op == "affine":
        return affine(zip(args, node.data[0]), node.data[1])
    return Node(node.op, node.dtype, args, node.data)


def rewrite(root: Node, replacements: dict[Node, Node]) -> Node:
    leaves = {leaf for old in replacements for leaf in ([old] if old.op == "load" else old.axes | old.loads)}

    @functools.cache
    def visit(node: Node) -> Node:
        if node in replacements:
            return replacements[node]
        if node.axes.isdisjoint(leaves) and node.loads.isdisjoint(leaves):
            return node
        return rebuilt(node, map(visit, node.args))

    return visit(root)


def with_loads(root: Node, change: Callable[[Node], Node]) -> Node:
    """The expression with each read changed, those within an address first."""

    @functools.cache
    def visit(node: Node) -> Node:
        node = rebuilt(node, map(visit, node.args)) if node.loads else node
        return change(node) if node.op == "load" else node

    return visit(root)


@dataclass(eq=False)
class Store:
    """For every point of `axes`: `target` (a load) = `value`, combined over `reduced` by `reduction`."""

    target: Node
    value: Node
    axes: tuple[Node, ...] = ()
    reduction: str | None = None
    reduced: tuple[Node, ...] = ()
    ordered: Node | None = None
    """An axis along which each element reads the one stored before it."""
    vector: Node | None = None
    """The axis that is spread over vectors. It has no bearing on the result."""
    width: int | None = None
    """The elements of `vector` that one pass takes, if not the usual number."""
    across: Node | None = None
    ways: int = 1
    """Element k of the reduced axis `across` goes to partial sum k % ways. These are added in a tree."""
    left: int = 1
    """The tree stops with this many partial sums left, which are stored side by side."""
    inlines: bool = True
    """Whether its readers may compute the value for themselves."""

    @property
    def buffer(self) -> Buffer:
        return self.target.data

    @property
    def address(self) -> Node:
        return self.target.args[0]

    @property
    def loads(self) -> frozenset[Node]:
        return self.value.loads | self.address.loads

    @property
    def reads_itself(self) -> bool:
        return any(load.data == self.buffer for load in self.loads)

    @property
    def work(self) -> int:
        return math.prod(each.size for each in self.axes + self.reduced)

    def changed(self, change: Callable[[Node], Node]) -> "Store":
        return replace(self, target=change(self.target), value=change(self.value))

    def rewritten(self, replacements: dict[Node, Node]) -> "Store":
        return self.changed(lambda node: rewrite(node, replacements))


@dataclass(eq=False)
class Block:
    """Runs `body` if `condition` holds or, when it `repeats`, while it holds."""

    condition: Node
    body: "list[Statement]"
    repeats: bool = False

    @property
    def loads(self) -> frozenset[Node]:
        return self.condition.loads


Statement = Store | Block


def walk(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Block):
            yield from walk(statement.body)


def stores(body: list[Statement]) -> list[Store]:
    return [statement for statement in walk(body) if isinstance(statement, Store)]


def written(body: list[Statement]) -> set[Buffer]:
    return {store.buffer for store in stores(body)}


def uses(body: list[Statement]) -> Counter[Buffer]:
    """How often each buffer is read or written."""
    reads = Counter(load.data for statement in walk(body) for load in statement.loads)
    return reads + Counter(store.buffer for store in stores(body))


def expanded(body: list[Statement], change: Callable[[Store], Iterable[Statement]]) -> list[Statement]:
    """The body with any number of statements in the place of each store."""
    result: list[Statement] = []
    for each in body:
        result += (
            [replace(each, body=expanded(each.body, change))] if isinstance(each, Block) else change(each)
        )
    return result
