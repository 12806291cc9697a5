"""Where the team of threads that runs a learner keeps the learner's tensors.

A buffer is private to the threads, in registers or in local memory, which the card interleaves; or it stays
in the card's main memory. Either each member of the team has all of it, or each element has one owner, who
alone writes it and passes it to the others. So no thread ever waits for another's write.
"""

import math
from collections import defaultdict
from dataclasses import replace

import torch

from dopatorch.engine.fused.ir import SIZES, Node, Statement, affine, linear, stores, stride, walk, written
from dopatorch.engine.fused.layout import at_home, differing, element_types
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.schedule import variable

WARP = 32  # threads
SHORT = 4  # elements
TINY = 32  # bytes, which are private whatever is done with them
IN_REGISTERS = 64  # elements of one buffer in one thread
PRIVATE = 4096  # bytes of a thread's other buffers. The driver reserves as much for each of 270,000 threads.

LEARNER = variable("learner")
"""The team's place in the population."""
SLOT = Node("slot", torch.int64)
"""The team's place in the launch."""
MEMBER = Node("member", torch.int64)
"""A thread's place in its team."""


def places(body: list[Statement]) -> set[Node]:
    """Every element that is read or written."""
    return {x for each in walk(body) for x in each.loads} | {each.target for each in stores(body)}


def _within_row(address: Node, along: Node, row: int) -> Node:
    """How far into a row of this length the address is when `along` is 0, give or take whole rows."""
    terms, offset = linear(address)
    return affine([(atom, factor % row) for atom, factor in terms.items() if atom is not along], offset % row)


def _worth_copying(step: list[Statement]) -> set[Buffer]:
    """The state that neighbouring learners read at the same places. A table's picked rows stay at home."""
    own = differing(step)
    return {
        x.data
        for x in places(step)
        if x.data.size <= TINY or not any(load.data in own for load in x.args[0].loads)
        if x.data.kind == "learner"
    }


class Layout:
    def __init__(self, step: list[Statement], others: list[Statement], team: int) -> None:
        """`others` are the statements that run less often, and `team` is the threads for each learner."""
        body = step + others
        self.team = team
        self.types = element_types(body, "learner") | element_types(body, "temporary")
        self.rows = self._rows(step, others)
        """The buffers that have owners. Element k of each row of this length belongs to member k % team."""
        temporaries = {x for x in self.types if x.kind == "temporary"}
        self.private = self._within_limit(_worth_copying(step) | temporaries)
        self.changed = written(body)
        for buffer in self.types.keys() - self.private:
            if buffer not in self.changed:
                self.rows.pop(buffer, None)
            elif team > 1:
                self.rows.setdefault(buffer, 1)

    def _sweeps(self, body: list[Statement]) -> dict[Buffer, list[tuple[Node, Node]]]:
        """For each buffer, the places at which a long axis goes from one element to the next."""
        sweeps = defaultdict(list)
        for place in places(body):
            for along in place.axes:
                if place.data in self.types and self.is_long(along) and stride(place.args[0], along) == 1:
                    sweeps[place.data].append((place, along))
        return sweeps

    def _rows(self, step: list[Statement], others: list[Statement]) -> dict[Buffer, int]:
        """Elements are dealt out in order, or afresh for each row if that spares the step its shuffles."""
        everywhere = places(step + others)
        mixed = {x.data for x in everywhere if SIZES[x.dtype] != SIZES[self.types.get(x.data, x.dtype)]}
        in_step = self._sweeps(step)
        rows = {}
        for buffer in self._sweeps(step + others).keys() - mixed:
            sweeps = in_step[buffer]
            lengths = sorted(along.size for _, along in sweeps if self.count(buffer) % along.size == 0)
            fitting = (n for n in [self.team, *lengths] if all(self._starts_row(*x, n) for x in sweeps))
            rows[buffer] = next(fitting, self.team)
        return rows

    def _starts_row(self, place: Node, along: Node, row: int) -> bool:
        return _within_row(place.args[0], along, row) is affine() and (row == self.team or along.size <= row)

    def _within_limit(self, buffers: set[Buffer]) -> set[Buffer]:
        kept = set()
        total = 0
        for buffer in sorted(buffers, key=lambda x: (self.share(x).size, x.name)):
            if not self.fits_registers(buffer):
                total += self.share(buffer).size
            if total <= PRIVATE or self.fits_registers(buffer):
                kept.add(buffer)
        return kept

    def count(self, buffer: Buffer) -> int:
        return buffer.size // SIZES[self.types[buffer]]

    def is_long(self, along: Node) -> bool:
        """Whether an axis would keep most of the team busy, and repay the shuffles."""
        return 2 * along.size > self.team > 1 and along.size > SHORT

    def share(self, buffer: Buffer) -> Buffer:
        """What one thread would hold of a buffer."""
        if buffer not in self.rows:
            return buffer
        rows = math.ceil(self.count(buffer) / self.rows[buffer])
        return replace(buffer, size=rows * self._per_row(buffer) * SIZES[self.types[buffer]])

    def fits_registers(self, buffer: Buffer) -> bool:
        return self.share(buffer).size <= IN_REGISTERS * SIZES[self.types[buffer]]

    def _per_row(self, buffer: Buffer) -> int:
        return math.ceil(self.rows[buffer] / self.team)

    def skew(self, place: Node, along: Node) -> Node | None:
        """Member `(skew + along) % team` owns `place` at each point of the axis. None if there is no such."""
        row = self.rows[place.data]
        if stride(place.args[0], along) != 1:
            return None
        if row == self.team:
            return _within_row(place.args[0], along, row)
        return affine() if self._starts_row(place, along, row) else None

    def owner(self, buffer: Buffer, address: Node) -> Node:
        return _modulo(_modulo(address, self.rows[buffer]), self.team)

    def place(self, place: Node) -> Node:
        """Where the thread that has `place` keeps it."""
        buffer = place.data
        address = place.args[0]
        if buffer not in self.types:
            return place
        if buffer not in self.private:
            return at_home(place, LEARNER) if buffer.kind == "learner" else _in_scratch(place)
        if buffer in self.rows:
            address = self._private_address(buffer, address)
        return Node("load", place.dtype, [address], self.share(buffer))

    def _private_address(self, buffer: Buffer, address: Node) -> Node:
        if self.share(buffer).size == SIZES[self.types[buffer]]:
            return affine()
        row = self.rows[buffer]
        return affine([(address / row, self._per_row(buffer)), (_modulo(address, row) / self.team, 1)])

    def own_place(self, place: Node, along: Node, turn: Node) -> Node:
        """Where a member keeps a private `place` that has no skew, when `along` is `team * turn + MEMBER`."""
        row = self.rows[place.data]
        each = self._per_row(place.data)
        terms, offset = linear(place.args[0])
        starts = [(atom, factor // row * each) for atom, factor in terms.items() if atom is not along]
        address = affine([*starts, (turn, 1)], offset // row * each)
        return Node("load", place.dtype, [address], self.share(place.data))


def _modulo(index: Node, divisor: int) -> Node:
    return index & (divisor - 1) if divisor.bit_count() == 1 else index - index / divisor * divisor


def _in_scratch(place: Node) -> Node:
    """Each team of a launch has its own stretch."""
    spread = at_home(place, SLOT)
    return Node("load", place.dtype, spread.args, replace(place.data, kind="scratch"))
