"""Writes statements as LLVM loops, with one axis of each spread over vector lanes.

The choice of that axis, and with it the order of every sum, depends on the statement alone.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import torch

from dopatorch.engine.fused.instructions import Value, Writer, literal
from dopatorch.engine.fused.ir import (
    LANE,
    MIN_WIDTH,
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
TILE = 8
NEAR = 4  # the largest stride at which reading everything beats picking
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


def _weaves(store: Store, pair: Node, vector: Node | None) -> bool:
    """Whether the two vectors along `pair` fill alternate places, and so can be stored as one."""
    if store.reduction or vector is None or pair.size != 2 or pair is store.ordered:
        return False
    return (stride(store.address, pair), stride(store.address, vector)) == (1, 2)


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
                with self.block(functools.partial(self.holds, statement.condition), statement.repeats):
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
            self.write(counter, self.operate("add", torch.int64, [self.read(counter), literal(step)]))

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

    @contextlib.contextmanager
    def lanes(self, wanted: bool) -> Iterator[None]:
        if wanted:
            self.along, self.width, self.position[LANE] = LANE, LANE.size, literal(0)
        yield
        self.along, self.width = None, 1

    def holds(self, condition: Node) -> Value:
        """For any lane. The body of a loop changes nothing for the learners that are through with it."""
        with self.lanes(LANE in condition.axes):
            return self.horizontal("or", self.value(condition))

    def store(self, store: Store) -> None:
        vector = vector_axis(store.original or store)
        across = vector if store.reduction and vector in store.reduced else None
        # A few sums at once share their common operand, and overlap their additions.
        tile = next((x for x in store.axes[::-1] if x.size <= TILE and across and across.size <= WIDTH), None)
        woven = next((x for x in store.axes if _weaves(store, x, vector)), None)
        tile = None if store.in_lanes else tile or woven

        def body() -> None:
            points = [{tile: literal(k)} for k in range(tile.size)] if tile else [{}]
            values = self.reduce(store, across, points) if store.reduction else []
            for point in () if store.reduction else points:
                self.move_to(point)
                values.append(self.splat(self.value(store.value), self.width))
            if tile and tile is woven:
                self.move_to(points[0])
                first, _ = self.locate(store.address)
                self.memory(
                    self.pointers[store.buffer], first, values[0].dtype, 2 * self.width, self.weave(*values)
                )
                return
            for point, value in zip(points, values):
                self.move_to(point)
                self.access(store.target, value)

        with self.lanes(store.in_lanes):
            self.nest(
                [x for x in store.axes if x is not tile], None if store.in_lanes else vector, WIDTH, body
            )

    def move_to(self, point: dict[Node, Value]) -> None:
        self.position |= point
        self.known = {node: value for node, value in self.known.items() if node.axes.isdisjoint(point)}

    def reduce(self, store: Store, across: Node | None, points: list[dict[Node, Value]]) -> list[Value]:
        """Element k of the axis `across` goes to partial sum k % ways, and these are then added in a tree."""
        kind, dtype = str(store.reduction), store.value.dtype
        ways = min(SUM_WIDTH, 1 << (across.size - 1).bit_length()) if across else 1
        # Partial sums lie side by side in one vector, unless the learners do.
        width, count = (self.width, ways) if store.in_lanes or not across else (ways, 1)
        identity, nothing = _identity(kind, dtype), self.splat(literal(False, torch.bool), width)
        totals = [[self.variable(self.splat(identity, width)) for _ in range(count)] for _ in points]
        # Comparisons pass over NaN, so it is looked for apart, off the path that the result waits for.
        compares = kind in ("max", "min") and dtype.is_floating_point
        spoilt = [self.variable(nothing) for _ in points]

        def accumulate(way: int = 0) -> None:
            for point, total, nan in zip(points, totals, spoilt):
                self.move_to(point)
                term = self.padded(self.splat(self.value(store.value), self.width), identity, width)
                self.write(total[way], self.combine(kind, self.read(total[way]), term))
                if compares:
                    self.write(
                        nan, self.combine("or", self.read(nan), self.operate("ne", torch.bool, [term, term]))
                    )

        if across and store.in_lanes:
            others = [x for x in store.reduced if x is not across]
            self.nest(others, None, 1, lambda: self.interleave(across, ways, accumulate))
        else:
            self.nest(store.reduced, across, width, accumulate)
        self.known, results, sideways = {}, [], bool(across) and not store.in_lanes
        for total, nan in zip(totals, spoilt):
            result = self.tree(kind, [self.read(each) for each in total], sideways)
            if compares:
                found = self.horizontal("or", self.read(nan)) if sideways else self.read(nan)
                result = self.unless(found, lambda: literal(math.nan, dtype), result)
            results.append(result)
        return results

    def interleave(self, along: Node, ways: int, body: Callable[[int], None]) -> None:
        """A loop, unrolled `ways` times."""

        def unrolled(first: Value, count: int) -> None:
            for way in range(count):
                self.move_to({along: self.operate("add", torch.int64, [first, literal(way)])})
                body(way)

        if whole := along.size // ways * ways:
            with self.loop(along, whole, ways):
                unrolled(self.position[along], ways)
        self.known = {}
        unrolled(literal(whole), along.size - whole)

    def tree(self, kind: str, partial: list[Value], sideways: bool) -> Value:
        """Combines the second half with the first, again and again."""
        while half := len(partial) // 2:
            partial = [self.combine(kind, a, b) for a, b in zip(partial[:half], partial[half:])]
        (result,) = partial
        if sideways and not result.dtype.is_floating_point:
            sign = "" if kind not in ("max", "min") else "s" if result.dtype.is_signed else "u"
            return self.horizontal(sign + kind, result)
        while sideways and (half := result.width // 2):
            result = self.combine(
                kind, *(self.shuffle(result, result, [*range(k, k + half)]) for k in (0, half))
            )
        return result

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
            case "first":
                return self.first(self.value(node.args[0]))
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
            self.write(
                place,
                self.operate("select", usual.dtype, [needed, self.splat(exception(), usual.width), usual]),
            )
        self.known = known
        return self.read(place)

    def locate(self, address: Node) -> tuple[Value, list[tuple[Value, int]]]:
        """The first lane's address, apart from the terms that data makes differ between lanes."""
        terms, offset = linear(address)
        varying = {x: k for x, k in terms.items() if self.along in x.axes and x is not self.along}
        common = [
            (self.position[x] if x is self.along else self.value(x), k)
            for x, k in terms.items()
            if x not in varying
        ]
        return self.total(common, offset), [(self.value(x), k) for x, k in varying.items()]

    def access(self, place: Node, new: Value | None = None) -> Value:
        """Read the element or vector at `place`, or write `new` to it."""
        (first, varying), base = self.locate(place.args[0]), self.pointers[place.data]
        step, lanes = linear(place.args[0])[0].get(self.along, 0) if self.along else 0, range(self.width)
        if not varying and (
            step in (0, 1) or (new is None and 1 < step <= NEAR)
        ):  # one access spans the lanes
            span = (self.width - 1) * step + 1
            whole = self.memory(base, first, place.dtype, span, new and self.splat(new, span))
            return self.shuffle(whole, whole, [*range(0, span, step)]) if step > 1 else whole
        start, apart = self.offset(base, first, place.dtype), self.total(varying, 0)
        offsets = [self.total([(self.lane(apart, k), 1)], k * step) for k in lanes]
        return self.pack(
            [self.memory(start, offsets[k], place.dtype, 1, new and self.lane(new, k)) for k in lanes]
        )
