"""Writes statements as LLVM loops, with one axis of each spread over vector lanes.

The choice of that axis, and with it the order of every sum, depends on the statement alone.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import torch

from dopatorch.engine.fused.instructions import Value, Writer, literal, type_of
from dopatorch.engine.fused.ir import (
    MIN_WIDTH,
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    const,
    linear,
    stride,
)
from dopatorch.engine.fused.recording import Buffer

WIDTH = 16
SUM_WIDTH = 32  # more partial sums than one register holds, so that additions overlap


def vector_axis(store: Store) -> Node | None:
    """The axis along which vectors save most, if any."""

    def gain(along: Node) -> float:
        accesses = [stride(load.args[0], along) for load in store.loads | {store.target}]
        scattered = sum(step not in (0, 1) for step in accesses)
        return min(along.size, WIDTH) / (1 + scattered * min(along.size, WIDTH) / 4) + along.size * 1e-9

    independent = [each for each in store.axes if stride(store.address, each) and each is not store.ordered]
    candidates = [each for each in (*store.reduced, *independent) if each.size >= MIN_WIDTH]
    return max(reversed(candidates), key=gain, default=None)


def _identity(kind: str, dtype: torch.dtype) -> Value:
    if kind in ("max", "min"):
        low, high = (
            (-math.inf, math.inf)
            if dtype.is_floating_point
            else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        )
        return literal(const(low if kind == "max" else high, dtype).data, dtype)
    return literal(-0.0 if kind == "add" else kind != "or", dtype)


class Emitter(Writer):
    def __init__(self, pointers: dict[Buffer, str]) -> None:
        super().__init__()
        self.pointers = pointers
        self.position: dict[Node, Value] = {}  # each axis's value; the first lane's, for the vector axis
        self.along: Node | None = None
        self.width = 1
        self.known: dict[Node, Value] = {}

    def statements(self, body: Sequence[Statement]) -> None:
        for statement in body:
            self.known = {}
            if isinstance(statement, Block):
                with self.block(lambda: self.value(statement.condition), statement.repeats):  # noqa: B023
                    self.statements(statement.body)
            else:
                self.store(statement)

    @contextlib.contextmanager
    def block(self, condition: Callable[[], Value], repeats: bool) -> Iterator[None]:
        start, end = self.name(), self.name()
        self.label(start)
        self.branch(condition(), end)
        yield
        self.leave(f"br label {start if repeats else end}", end)

    @contextlib.contextmanager
    def loop(self, along: Node, stop: int, step: int = 1) -> Iterator[None]:
        counter = self.variable(literal(0))
        with self.block(lambda: self.operate("lt", torch.bool, [self.read(counter), literal(stop)]), True):
            self.position[along], self.known = self.read(counter), {}
            yield
            self.write(counter, self.operate("add", torch.int64, [self.position[along], literal(step)]))

    def nest(self, axes: Sequence[Node], vector: Node | None, width: int, body: Callable[[], None]) -> None:
        """Loops over `axes`, the vector axis innermost: whole vectors, then a shorter one for the rest."""
        with contextlib.ExitStack() as loops:
            for along in axes:
                if along is not vector:
                    loops.enter_context(self.loop(along, along.size))
            if vector is None or vector not in axes:
                return body()
            whole = vector.size // width * width
            self.along = vector
            if whole:
                with self.loop(vector, whole, width):
                    self.width = width
                    body()
            if whole < vector.size:
                self.position[vector], self.width, self.known = literal(whole), vector.size - whole, {}
                body()
            self.along, self.width, self.known = None, 1, {}
        return None

    def store(self, store: Store) -> None:
        vector = vector_axis(store)

        def body() -> None:
            value = (
                self.reduce(store, store.reduction, vector) if store.reduction else self.value(store.value)
            )
            self.access(store.target, self.splat(value, self.width))

        self.nest(store.axes, vector, WIDTH, body)

    def reduce(self, store: Store, kind: str, vector: Node | None) -> Value:
        dtype, across = store.value.dtype, vector is not None and vector in store.reduced
        width = min(SUM_WIDTH, 1 << (vector.size - 1).bit_length()) if vector and across else self.width
        identity = _identity(kind, dtype)
        total = self.variable(self.splat(identity, width))

        # Comparisons pass over NaN, so it is looked for apart, off the path that the result waits for.
        compares = kind in ("max", "min") and dtype.is_floating_point
        spoilt = self.variable(self.splat(literal(False, torch.bool), width))

        def accumulate() -> None:
            term = self.splat(self.value(store.value), self.width)
            if term.width < width:
                term = self.pack([term], 2) if term.width == 1 else term
                places = [k if k < self.width else term.width for k in range(width)]
                term = self.shuffle(term, self.splat(identity, term.width), places)
            self.write(total, self.combine(kind, self.read(total), term))
            if compares:
                is_nan = self.operate("ne", torch.bool, [term, term])
                self.write(spoilt, self.operate("or", torch.bool, [self.read(spoilt), is_nan]))

        self.nest(store.reduced, vector, width, accumulate)
        result, self.known = self.read(total), {}
        if across and not dtype.is_floating_point:
            sign = "" if kind not in ("max", "min") else "s" if dtype.is_signed else "u"
            return self.horizontal(sign + kind, result)
        while across and (half := result.width // 2):
            low, high = (self.shuffle(result, result, [*range(k, k + half)]) for k in (0, half))
            result = self.combine(kind, low, high)
        if not compares:
            return result
        nan = self.horizontal("or", self.read(spoilt)) if across else self.read(spoilt)
        return self.unless(nan, lambda: self.splat(literal(math.nan, dtype), result.width), result)

    def combine(self, kind: str, total: Value, term: Value) -> Value:
        if kind not in ("max", "min"):
            return self.operate(kind, total.dtype, [total, term])
        better = self.operate("gt" if kind == "max" else "lt", torch.bool, [total, term])
        return self.operate("select", total.dtype, [better, total, term])

    def value(self, node: Node) -> Value:
        if node not in self.known:
            self.known[node] = self.compute(node)
        return self.known[node]

    def together(self, nodes: Sequence[Node]) -> list[Value]:
        values = [self.value(node) for node in nodes]
        return [self.splat(value, max(each.width for each in values)) for value in values]

    def compute(self, node: Node) -> Value:
        match node.op:
            case "const":
                return literal(node.data, node.dtype)
            case "axis":
                if node is not self.along:
                    return self.position[node]
                lanes = self.pack([literal(k) for k in range(self.width)])
                return self.operate("add", torch.int64, [self.splat(self.position[node], self.width), lanes])
            case "affine":
                terms, offset = linear(node)
                return self.total([(self.value(atom), factor) for atom, factor in terms.items()], offset)
            case "load":
                return self.access(node)
            case "check":
                return self.check(self.value(node.args[0]), *node.data)
            case "libm":
                return self.libm(node.data, self.together(node.args))
            case "rarely":
                needed, usual = self.together(node.args[::2])
                return self.unless(needed, lambda: self.value(node.args[1]), usual)
        return self.operate(node.op, node.dtype, self.together(node.args))

    def total(self, terms: list[tuple[Value, int]], offset: int) -> Value:
        width = max((value.width for value, _ in terms), default=1)
        result = self.splat(literal(offset), width)
        for value, factor in terms:
            term = self.operate("mul", torch.int64, [self.splat(x, width) for x in (value, literal(factor))])
            result = self.operate("add", torch.int64, [result, term])
        return result

    def check(self, index: Value, size: int, site: int, wraps: bool) -> Value:
        """Return the site's number, plus one, before anything is read or written out of range."""
        limit, place = self.splat(literal(size), index.width), self.variable(index)

        def outside() -> Value:
            beyond = self.emit(f"icmp uge {self.read(place)}, {limit.name}", torch.bool, index.width)
            return self.seldom(self.horizontal("or", beyond))

        with self.block(outside, False):
            if wraps:
                negative = self.operate("lt", torch.bool, [index, self.splat(literal(0), index.width)])
                wrapped = self.operate("add", torch.int64, [index, limit])
                self.write(place, self.operate("select", torch.int64, [negative, wrapped, index]))
            with self.block(outside, False):
                self.leave(f"ret i64 {site + 1}", self.name())
        return self.read(place)

    def unless(self, needed: Value, exception: Callable[[], Value], usual: Value) -> Value:
        """Like a select, but the exception is computed only if some lane needs it."""
        place, known = self.variable(usual), dict(self.known)
        with self.block(lambda: self.seldom(self.horizontal("or", needed)), False):
            self.barrier()
            self.write(place, self.operate("select", usual.dtype, [needed, exception(), usual]))
        self.known = known
        return self.read(place)

    def access(self, place: Node, new: Value | None = None) -> Value:
        """Read the element or vector at `place`, or write `new` to it."""
        address, dtype = place.args[0], place.dtype
        step = stride(address, self.along) if self.along else 0
        if step is None:
            offsets = [self.lane(self.value(address), k) for k in range(self.width)]
        else:
            terms, offset = linear(address)
            known = [(self.position[x] if x is self.along else self.value(x), k) for x, k in terms.items()]
            offsets = [
                self.total(known, offset + k * step) for k in range(1 if step in (0, 1) else self.width)
            ]
        stored = torch.uint8 if dtype == torch.bool else dtype
        width, pieces = self.width if step == 1 else 1, []
        for k, first in enumerate(offsets):
            pointer = self.emit(
                f"getelementptr inbounds {type_of(stored, 1)}, ptr {self.pointers[place.data]}, {first}"
            )
            at = f"ptr {pointer.name}, align {SIZES[dtype]}"
            if new is None:
                pieces.append(self.emit(f"load {type_of(stored, width)}, {at}", stored, width))
            else:
                piece = new if step == 1 else self.lane(new, k)
                self.lines.append(f"store {self.cast(piece, stored) if dtype == torch.bool else piece}, {at}")
        if new is not None:
            return new
        return self.cast(self.pack(pieces), dtype) if dtype == torch.bool else self.pack(pieces)
