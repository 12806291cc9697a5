"""Writes expressions as LLVM instructions, for one element or for a vector of them along one axis."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence

import torch

from dopatorch.engine.fused.instructions import Value, Writer, literal
from dopatorch.engine.fused.ir import Node, affine, linear, rebuilt, rewrite, stride
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.vectorise import NEAR, ROW, row_axis


class Evaluator(Writer):
    def __init__(self, pointers: dict[Buffer, str]) -> None:
        super().__init__()
        self.pointers = pointers
        self.position: dict[Node, Value] = {}  # each axis's value; the first lane's, for the vector axis
        self.along: Node | None = None
        self.width = 1
        self.known: dict[Node, Value] = {}
        self.stops: dict[Node, Value] = {}  # the axes whose loops end early
        self.loop_hint = ""  # LLVM metadata for the loops that are being written

    @contextlib.contextmanager
    def block(self, condition: Callable[[], Value], repeats: bool) -> Iterator[None]:
        start, end = self.name(), self.name()
        self.label(start)
        self.branch(condition(), end)
        yield
        self.leave(f"br label {start}{self.loop_hint}" if repeats else f"br label {end}", end)

    def move_to(self, point: dict[Node, Value]) -> None:
        self.position |= point
        self.known = {node: value for node, value in self.known.items() if node.axes.isdisjoint(point)}

    def value(self, node: Node) -> Value:
        if node not in self.known:
            self.known[node] = self.compute(node)
        return self.known[node]

    def abreast(self, root: Node, points: list[dict[Node, Value]]) -> list[Value]:
        """The value at several points, whose instructions alternate so that the processor overlaps them."""
        memories = []
        for point in points:
            self.move_to(point)
            memories.append(dict(self.known))

        def visit(node: Node) -> None:
            if node not in memories[0]:
                for arg in () if node.op in ("load", "rarely", "by_row", "until") else node.args:
                    visit(arg)
                for point, memory in zip(points, memories):
                    self.position, self.known = self.position | point, memory
                    self.value(node)

        visit(root)
        return [self.splat(memory[root], self.width) for memory in memories]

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
                return self.read_row(node) or self.access(node)
            case "check":
                return self.check(self.value(node.args[0]), *node.data)
            case "within" | "until":
                return self.value(node.args[0])
            case "guessed":
                return self.guessed(self.value(node.args[0]), range(node.data.low, node.data.high + 1))
            case "bits":
                return self.bits(self.value(node.args[0]))
            case "by_row":
                return self.by_row(*node.args)
            case "libm":
                return self.libm(node.data, self.together(node.args))
            case "rarely":
                needed, usual = self.together(node.args[::2])
                return self.unless(needed, lambda: self.value(node.args[1]), usual)
        return self.operate(node.op, node.dtype, self.together(node.args))

    def by_row(self, node: Node, row: Node, along: Node, flat: Node) -> Value:
        """A vector of `flat`, which goes along one row after another."""
        first = self.operate("shr", torch.int64, [self.position[flat], literal(along.size.bit_length() - 1)])
        count, parts = self.width // along.size, []
        with self.one_at_a_time():
            self.along, self.width = along, along.size
            for k in range(count):
                self.move_to({row: self.total([(first, 1)], k), along: literal(0)})
                parts.append(self.splat(self.value(node), along.size))
        whole = self.joined(
            parts + parts[: -count % (1 << (count - 1).bit_length())]
        )  # LLVM joins pairs well
        return self.shuffle(whole, whole, [*range(self.width)])

    def total(self, terms: list[tuple[Value, int]], offset: int) -> Value:
        width = max((value.width for value, _ in terms), default=1)
        result = self.splat(literal(offset), width)
        for value, factor in terms:
            term = self.operate("mul", torch.int64, [self.splat(x, width) for x in (value, literal(factor))])
            result = self.operate("add", torch.int64, [result, term])
        return result

    def check(self, index: Value, size: int, site: int, wraps: bool) -> Value:
        """The index, which has failed before anything is read or written out of range."""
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
                self.fail(site + 1, place)
        return self.read(place)

    def fail(self, status: int, index: Value) -> None:
        """Report that the variable `index` is out of range."""
        self.leave(f"ret i64 {status}", self.name())

    def guessed(self, value: Value, options: range) -> Value:
        """The same integer, by way of a branch for each option. What follows does not wait for it."""
        place, end = self.variable(value), self.name()
        labels = {literal(option, value.dtype): self.name() for option in options}
        *cases, (_, last) = labels.items()
        self.lines.append(f"switch {value}, label {last} [{' '.join(f'{k}, label {x}' for k, x in cases)}]")
        for option, label in labels.items():
            self.lines.append(f"{label[1:]}:")
            self.barrier()
            self.write(place, self.hidden(option))  # LLVM would see that the option is the value
            self.lines.append(f"br label {end}")
        self.lines.append(f"{end[1:]}:")
        return self.read(place)

    def unless(self, needed: Value, exception: Callable[[], Value], usual: Value) -> Value:
        """Like a select, but the exception is computed only if some lane needs it."""
        place, known = self.variable(usual), set(self.known)
        with self.block(lambda: self.seldom(self.horizontal("or", needed)), False):
            self.barrier()
            self.write(
                place,
                self.operate("select", usual.dtype, [needed, self.splat(exception(), usual.width), usual]),
            )
        for node in self.known.keys() - known:
            del self.known[node]
        return self.read(place)

    @contextlib.contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        before = self.along, self.width, self.position, self.known
        self.along, self.width, self.position, self.known = None, 1, dict(self.position), {}
        yield
        self.along, self.width, self.position, self.known = before

    def step(self, place: Node) -> int | None:
        """How far apart the lanes' elements lie, or None if data picks them."""
        return stride(place.args[0], self.along) if self.along else 0

    def first_address(self, place: Node) -> Value:
        terms, offset = linear(place.args[0])
        return self.total(
            [(self.position[x] if x is self.along else self.value(x), k) for x, k in terms.items()], offset
        )

    def each_lane(self, place: Node, count: int = 1, new: Value | None = None) -> list[Value]:
        """Read `count` adjacent elements for each lane in turn, or write its element of `new`."""
        dtype = torch.uint8 if place.dtype == torch.bool else place.dtype  # single bits are slow to pack
        new = new and self.cast(new, dtype)
        return [
            self.memory(self.pointers[place.data], address, dtype, count, new and self.lane(new, k))
            for k, address in enumerate(self.lane_addresses(place))
        ]

    def lane_addresses(self, place: Node) -> Iterator[Value]:
        """An index that lies in an array is quicker to read again than to take out of a vector."""
        along, width = self.along, self.width
        assert along is not None
        terms, offset = linear(place.args[0])
        picks = {x: k for x, k in terms.items() if along in x.axes and x is not along}
        are_fresh = all(x.op == "within" and x.axes == {along} and k > 0 for x, k in picks.items())
        if picks and are_fresh and width == along.size and width % 2 == 0 and place.data.size < 2**31:
            rest = affine([(x, k) for x, k in terms.items() if x not in picks], offset)
            first = self.first_address(rebuilt(place, [rest]))
            parts = [x.to(torch.int32) * k for x, k in picks.items()]
            for k, picked in enumerate(self.in_pairs(self.value(functools.reduce(operator.add, parts)))):
                yield self.total([(first, 1), (picked, 1)], k * terms.get(along, 0))
            return
        first = self.position[along]
        with self.one_at_a_time():
            for k in range(width):
                self.move_to({along: self.total([(first, 1)], k)})
                yield self.value(place.args[0])

    def read_row(self, place: Node) -> Value | None:
        """Where an unrolled loop goes along a short row that each lane picks, whole rows are transposed."""
        unrolled = tuple(x for x in place.axes if x is not self.along and self.position[x].name.isdigit())
        if (row := row_axis(place, unrolled)) is None or self.width % ROW or self.step(place) in (0, 1):
            return None
        start = rewrite(place, {row: affine()})
        columns = [Node("column", place.dtype, [start], (k, row.size)) for k in range(row.size)]
        if columns[0] not in self.known:
            columns_read = self.transposed(self.each_lane(start, row.size))
            self.known.update(zip(columns, (self.cast(x, place.dtype) for x in columns_read)))
        return self.known[columns[int(self.position[row].name)]]

    def access(self, place: Node, new: Value | None = None) -> Value:
        """Read the element or vector at `place`, or write `new` to it."""
        if (step := self.step(place)) is None or not 0 <= step <= (NEAR if new is None else 1):
            return self.cast(self.pack(self.each_lane(place, 1, new)), place.dtype)
        base, span = self.pointers[place.data], (self.width - 1) * step + 1
        whole = self.memory(base, self.first_address(place), place.dtype, span, new and self.splat(new, span))
        return self.shuffle(whole, whole, [*range(0, span, step)]) if step > 1 else whole
