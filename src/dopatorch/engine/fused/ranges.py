"""Infers the range of each integer. What fits takes 32 bits, and checks that cannot fail are dropped.

Nothing is assumed about a learner's state or a table, so an integer from there has the range of its type
until it has been checked. No result changes.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch

from dopatorch.engine.fused.ir import (
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    const,
    linear,
    rebuilt,
    stores,
    walk,
    written,
)
from dopatorch.engine.fused.recording import Buffer

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_ARITHMETIC = ("add", "sub", "mul", "div", "and", "or", "xor", "select")


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def inside(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high


NARROW = Range(1 - 2**31, 2**31 - 1)  # the smallest int32 would overflow when divided by −1


def _of_type(dtype: torch.dtype) -> Range:
    return Range(0, 1) if dtype == torch.bool else Range(torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def _corners(operation: Callable[[int, int], int], a: Range, b: Range) -> Range:
    """For an operation that rises or falls steadily with each operand."""
    values = [operation(x, y) for x in a for y in b]
    return Range(min(values), max(values))


def _all_ones(number: int) -> int:
    return (1 << number.bit_length()) - 1


def _result(node: Node, args: list[Range]) -> Range | None:
    """The range of an operation on integers, as if it could not overflow. None if there is no rule."""
    if node.op == "affine":
        terms = [_corners(operator.mul, x, Range(k, k)) for x, k in zip(args, node.data[0])]
        offset = linear(node)[1]
        return Range(offset + sum(x.low for x in terms), offset + sum(x.high for x in terms))
    if len(args) < 2:
        return args[0] if node.op == "cast" else None
    a, b = args[-2:]
    match node.op:
        case "add" | "sub" | "mul":
            return _corners(getattr(operator, node.op), a, b)
        case "div" if a.low >= 0 and b.low > 0:
            return _corners(operator.floordiv, a, b)
        case "shr" if b.inside(Range(0, 8 * SIZES[node.dtype] - 1)):
            return _corners(operator.rshift, a, b)
        case "and" if a.low >= 0 or b.low >= 0:
            return Range(0, min(x.high for x in args if x.low >= 0))
        case "or" | "xor" if a.low >= 0 and b.low >= 0:
            return Range(0, _all_ones(max(a.high, b.high)))
        case "select":
            return Range(min(a.low, b.low), max(a.high, b.high))
    return None


class Ranges:
    """What is known of a function's integers, as its stores are entered in order."""

    def __init__(self, body: list[Statement]) -> None:
        writers = Counter(store.buffer for store in stores(body))
        places = {x for each in walk(body) for x in each.loads} | {each.target for each in stores(body)}
        types = Counter(buffer for buffer, _ in {(x.data, x.dtype) for x in places})
        self.simple = {x for x in writers if x.kind == "temporary" and writers[x] == types[x] == 1}
        """The temporaries that one store fills, and that are read as they were written."""
        self.held: dict[Buffer, Range] = {}
        self.of = functools.cache(self._of)

    def _of(self, node: Node) -> Range:
        anything = _of_type(node.dtype)
        if node.op in ("axis", "check", "within"):
            return Range(0, node.size - 1)
        if node.op == "load":
            return self.held.get(node.data, anything)
        if any(arg.dtype.is_floating_point for arg in node.args):
            return anything
        found = (
            Range(node.data, node.data) if node.op == "const" else _result(node, [*map(self.of, node.args)])
        )
        return found if found and found.inside(anything) else anything

    def enter(self, store: Store) -> Range | None:
        """Notes and returns the range of the integers in a store's buffer, if that can be known."""
        dtype = store.target.dtype
        if dtype.is_floating_point or store.buffer not in self.simple or store.reads_itself:
            return None
        low, high = self.of(store.value)
        terms = math.prod(x.size for x in store.reduced) if store.reduction == "add" else 1
        found = Range(low * terms, high * terms)
        if store.reduction not in (None, "add", "max", "min") or not found.inside(_of_type(dtype)):
            return None
        self.held[store.buffer] = found
        return found


def _narrow(node: Node) -> Node | None:
    """An int64 as an int32, if it is one that has merely been widened."""
    if node.op == "within":
        return _narrow(node.args[0])
    if node.op == "const" and Range(node.data, node.data).inside(NARROW):
        return const(node.data, torch.int32)
    if node.op == "axis" and node.size <= NARROW.high:
        return node.to(torch.int32)
    if node.op == "cast" and not node.args[0].dtype.is_floating_point:
        return node.args[0].to(torch.int32)
    return None


class _Narrowing(Ranges):
    def __init__(self, body: list[Statement]) -> None:
        super().__init__(body)
        self.halved: dict[Buffer, Buffer] = {}

    def statements(self, body: list[Statement]) -> list[Statement]:
        result: list[Statement] = []
        copies: dict[Node, Node] = {}  # by the place that they came from
        for each in body:
            if isinstance(each, Block):
                condition = self._expression(each.condition, {})
                result.append(replace(each, condition=condition, body=self.statements(each.body)))
            else:
                result.append(self._store(each, copies))
                copies |= self._copy(each)
            changed = written([each])
            copies = {
                place: x for place, x in copies.items() if all(y.data not in changed for y in place.loads)
            }
        return result

    def _copy(self, store: Store) -> dict[Node, Node]:
        """What can be read in place of an index that the store checks, or of an element that it looks up."""
        if store.axes or store.reduction or store.buffer not in self.simple:
            return {}
        value, copy = store.value, self._expression(store.target, {})
        if value.op == "load" and value.args[0].loads:
            return {value: copy}
        if value.op == "check" and value.args[0].op == "load" and not value.data[2]:  # it does not wrap
            return {value.args[0]: Node("within", torch.int64, [copy], (value.size,))}
        return {}

    def _store(self, store: Store, copies: dict[Node, Node]) -> Store:
        target = rebuilt(store.target, [self._expression(store.address, copies)])
        store = replace(store, target=target, value=self._expression(store.value, copies))
        found = self.enter(store)
        if not found or not found.inside(NARROW) or target.dtype != torch.int64:
            return store
        half = self.halved[store.buffer] = replace(store.buffer, size=store.buffer.size // 2)
        self.held[half] = found
        value = _narrow(store.value) or store.value.to(torch.int32)
        return replace(store, target=Node("load", torch.int32, target.args, half), value=value)

    def _expression(self, root: Node, copies: dict[Node, Node]) -> Node:
        @functools.cache
        def visit(node: Node) -> Node:
            return copies.get(node) or self._node(rebuilt(node, map(visit, node.args)))

        return visit(root)

    def _node(self, node: Node) -> Node:
        if node.op == "load" and node.data in self.halved:
            return Node("load", torch.int32, node.args, self.halved[node.data]).to(torch.int64)
        if node.op == "check" and self.of(node.args[0]).inside(self.of(node)):
            return Node("within", torch.int64, node.args, (node.size,))
        wide = [arg for arg in node.args if arg.dtype == torch.int64]
        if not wide or not all(self.of(arg).inside(NARROW) and _narrow(arg) for arg in wide):
            return node
        args = [_narrow(arg) or arg if arg in wide else arg for arg in node.args]
        if node.op == "cast":
            return args[0].to(node.dtype)
        if node.op in _COMPARISONS:
            return rebuilt(node, args)
        if node.op in _ARITHMETIC and node.dtype == torch.int64 and self.of(node).inside(NARROW):
            return Node(node.op, torch.int32, args).to(torch.int64)
        return node


def narrowed(body: list[Statement]) -> list[Statement]:
    """Returns the body without needless bits and checks. Its sums keep their order."""
    return _Narrowing(body).statements(body)
