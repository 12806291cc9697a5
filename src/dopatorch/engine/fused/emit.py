"""Writes statements as LLVM loops, each with the vector axis and the order of summation that it was given."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import torch

from dopatorch.engine.fused.blocking import block_width, blocks
from dopatorch.engine.fused.epilogues import Finished
from dopatorch.engine.fused.expressions import Evaluator
from dopatorch.engine.fused.instructions import REGISTER_BYTES, Value, literal, whole_vector
from dopatorch.engine.fused.ir import SIZES, Block, Node, Statement, Store, identity
from dopatorch.engine.fused.rows import end_to_end
from dopatorch.engine.fused.silence import stops
from dopatorch.engine.fused.vectorise import LARGE, WIDTH, is_product, tiled, weaves


class Emitter(Evaluator):
    def statements(self, body: Sequence[Statement]) -> None:
        for statement in body:
            self.known = {}
            if isinstance(statement, Block):
                with self.block(functools.partial(self.holds, statement.condition), statement.repeats):
                    self.statements(statement.body)
                    self.forget()
            else:
                self.stops = {along: self.value(end) for along, end in stops(statement)}
                self.store(statement)

    @contextlib.contextmanager
    def loop(self, along: Node, stop: int, step: int = 1) -> Iterator[None]:
        counter, end = self.variable(literal(0)), self.stops.get(along, literal(stop))
        with self.block(lambda: self.operate("lt", torch.bool, [self.read(counter), end]), True):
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
    def all_lanes(self, node: Node) -> Iterator[None]:
        """Spread an axis that no loop goes along over one vector."""
        for lanes in node.axes:
            self.along, self.width, self.position[lanes] = lanes, lanes.size, literal(0)
        yield
        self.along, self.width = None, 1

    def holds(self, condition: Node) -> Value:
        """For any lane. The body of a loop changes nothing for the learners that are through with it."""
        with self.all_lanes(condition):
            return self.horizontal("or", self.value(condition))

    def store(self, store: Store) -> None:
        if store.value.op == "library":
            if store.value.data is not None:
                self.call_torch(store.value.data, *(self.pointers[load.data] for load in store.value.args))
            return
        if store.value.op == "bits":
            with self.all_lanes(store.value):
                self.access(store.target, self.value(store.value))
            return
        is_long = store.vector is not None and store.vector.size >= WIDTH
        self.in_bulk = is_long and store.work >= LARGE and not store.width
        if isinstance(store, Finished) or (store.vector and is_product(store, any if self.in_bulk else all)):
            for part, tiles in blocks(store):
                self.unrolled(part, tiles, block_width(store))
        elif whole := end_to_end(store):
            self.unrolled(whole, [], whole.width or WIDTH)
        else:
            store, tile = tiled(store)
            self.unrolled(store, [tile] if tile else [], store.width or WIDTH)
        self.in_bulk = False

    def call_torch(self, site: int, callback: str, *pointers: str) -> None:
        table = self.allocate(f"[{len(pointers)} x ptr]")
        for k, pointer in enumerate(pointers):
            self.lines.append(f"store ptr {pointer}, {self.offset(table, literal(k), torch.int64)}")
        self.lines.append(f"call void {callback}(i64 {site}, ptr {table})")
        first = self.read(Value(table, torch.int64))
        with self.block(lambda: self.operate("ne", torch.bool, [first, literal(0)]), False):
            self.fail(site + 1, first)

    def unrolled(self, store: Store, tiles: list[Node], width: int) -> None:
        """The loops of a store, whose body serves every point of `tiles`."""
        self.known = {}
        places = itertools.product(*(range(tile.size) for tile in tiles))
        points = [dict(zip(tiles, map(literal, place))) for place in places]

        def body() -> None:
            values = self.reduce(store, points) if store.reduction else self.abreast(store.value, points)
            if tiles and weaves(store, tiles[0]):
                values = [self.weave(*values)]
            for point, value in zip(points, values):
                self.move_to(point)
                if isinstance(store, Finished):
                    self.known[store.total] = value
                    value = self.frozen(self.value(store.epilogue))
                if value.width == self.width:
                    self.access(store.target, self.frozen(value) if store.value.op == "select" else value)
                else:
                    first = self.first_address(store.target)
                    self.memory(self.pointers[store.buffer], first, value.dtype, value.width, value)

        self.nest([x for x in store.axes if x not in tiles], store.vector, width, body)

    def reduce(self, store: Store, points: list[dict[Node, Value]]) -> list[Value]:
        kind, dtype, across = str(store.reduction), store.value.dtype, store.across or store.reduced[-1]
        sideways = across is store.vector  # the partial sums lie side by side in one vector
        width, count = (store.ways, 1) if sideways else (whole_vector(self.width), store.ways)
        neutral = literal(identity(kind, dtype), dtype)
        nothing = self.splat(literal(False, torch.bool), width)
        totals = [[self.variable(self.splat(neutral, width)) for _ in range(count)] for _ in points]
        # Comparisons pass over NaN, so it is looked for apart, off the path that the result waits for.
        compares = kind in ("max", "min") and dtype.is_floating_point
        spoilt = [self.variable(nothing) for _ in points]

        def spread(node: Node, filler: Value) -> Value:
            return self.padded(self.splat(self.value(node), self.width), filler, width)

        def accumulate(way: int = 0) -> None:
            for point, total, nan in zip(points, totals, spoilt):
                self.move_to(point)
                if kind == "add" and store.value.op == "mul" and dtype.is_floating_point:
                    a, b = map(spread, store.value.args, (neutral, literal(1, dtype)))
                    self.write(total[way], self.operate("fma", dtype, [a, b, self.read(total[way])]))
                    continue
                term = spread(store.value, neutral)
                self.write(total[way], self.combine(kind, self.read(total[way]), term))
                if compares:
                    self.write(
                        nan, self.combine("or", self.read(nan), self.operate("ne", torch.bool, [term, term]))
                    )

        if sideways:
            self.nest(store.reduced, across, width, accumulate)
        else:
            others = [x for x in store.reduced if x is not across]
            self.nest(others, None, 1, lambda: self.interleave(across, store.ways, accumulate))
        self.known = {}
        results = [self.tree(kind, [self.read(each) for each in total]) for total in totals]
        if sideways:
            results = self.folded(kind, results, store.left)
        for k, nan in enumerate(spoilt if compares else []):
            found = self.horizontal("or", self.read(nan)) if sideways else self.read(nan)
            results[k] = self.unless(found, lambda: literal(math.nan, dtype), results[k])
        return results if sideways else [self.first(each, self.width) for each in results]

    def interleave(self, along: Node, ways: int, body: Callable[[int], None]) -> None:
        """A loop, unrolled `ways` times."""
        if whole := along.size // ways * ways * (along.size > ways):
            with self.loop(along, whole, ways):
                first = self.position[along]
                for way in range(ways):
                    self.move_to({along: self.operate("add", torch.int64, [first, literal(way)])})
                    body(way)
        self.known = {}
        for k in range(whole, along.size):
            self.move_to({along: literal(k)})
            body(k - whole)

    def tree(self, kind: str, partial: list[Value]) -> Value:
        """Combines the second half with the first, again and again."""
        while half := len(partial) // 2:
            partial = [self.combine(kind, a, b) for a, b in zip(partial[:half], partial[half:])]
        return partial[0]

    def folded(self, kind: str, vectors: list[Value], left: int) -> list[Value]:
        """Does what `tree` does within each vector. In bulk, two halves then share one vector."""
        dtype = vectors[0].dtype
        if not dtype.is_floating_point:
            sign = "" if kind not in ("max", "min") else "s" if dtype.is_signed else "u"
            return [self.horizontal(sign + kind, each) for each in vectors]
        count = len(vectors)
        size = vectors[0].width
        while size > left:
            fits = 2 * vectors[0].width * SIZES[dtype] > REGISTER_BYTES >= vectors[0].width * SIZES[dtype]
            together = 2 if self.in_bulk and fits and len(vectors) > 1 else 1
            groups = [vectors[k : k + together] for k in range(0, len(vectors), together)]
            size //= 2
            lower = [k for k in range(together * vectors[0].width) if not k & size]
            halves = lower, [k + size for k in lower]
            vectors = [self.combine(kind, *(self.shuffle(x[0], x[-1], k) for k in halves)) for x in groups]
        places = [(x, [*range(k, k + size)]) for x in vectors for k in range(0, x.width, size)]
        return [self.shuffle(x, x, own) for x, own in places[:count]]

    def combine(self, kind: str, total: Value, term: Value) -> Value:
        if kind not in ("max", "min"):
            return self.operate(kind, total.dtype, [total, term])
        better = self.operate("gt" if kind == "max" else "lt", torch.bool, [total, term])
        return self.operate("select", total.dtype, [better, total, term])
