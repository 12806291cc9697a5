"""Rewrites a learner's statements for one thread of the team that runs it.

The members take turns along one axis of a statement, or else each of them does all of it. A sum is shared
out by its partial sums, whose last additions go from thread to thread, so its bits are the CPU's.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import torch

from dopatorch.engine.fused.ir import (
    Block,
    Node,
    Statement,
    Store,
    affine,
    axis,
    combined,
    expanded,
    identity,
    rebuilt,
    stride,
    where,
)
from dopatorch.engine.fused.lanes import few_choices, selected
from dopatorch.engine.fused.vectorise import computed
from dopatorch.engine.gpu.layout import MEMBER, Layout, places

UNROLLED = 4096  # operations in one statement


@dataclass(eq=False)
class Share(Store):
    """One thread's part of a store."""

    writes: Node | None = None
    """Whether this thread stores the result, unless all do."""
    pooled: Node | None = None
    """The team's result, from each thread's `partial` one."""
    unrolls: bool = False
    """Only an element whose place is a constant can be kept in a register."""


class Turns(NamedTuple):
    """In each `turn` the team covers as many points of an axis. Member `(skew + along) % team` takes each."""

    along: Node
    turn: Node
    skew: Node


def partial(dtype: torch.dtype) -> Node:
    return Node("partial", dtype)


def _from_member(value: Node, member: Node) -> Node:
    """`value` as another member of the team has it. The whole team must get here together."""
    return Node("shuffle", value.dtype, [value, member])


def with_words_in_halves(body: list[Statement]) -> list[Statement]:
    """Random words are made whole and read in halves. Made in halves, each is in the thread that reads it."""
    reads = {x.data: set[torch.dtype]() for x in places(body)}
    for place in places(body):
        reads[place.data].add(place.dtype)

    def halved(store: Store) -> list[Store]:
        is_row = len(store.axes) == 1 and store.address is affine([(store.axes[0], 1)])
        is_plain = is_row and not store.reduction and store.buffer.kind == "temporary"
        if not is_plain or store.target.dtype != torch.int64 or torch.int32 not in reads[store.buffer]:
            return [store]
        half = axis(2 * store.axes[0].size)
        word = store.rewritten({store.axes[0]: half >> 1}).value
        if any(load.data == store.buffer for load in word.loads):
            return [store]
        target = Node("load", torch.int32, [affine([(half, 1)])], store.buffer)
        return [Store(target, (word >> ((half & 1) << 5)).to(torch.int32), (half,))]

    return expanded(body, halved)


class Team(Layout):
    def statements(self, body: list[Statement]) -> list[Statement]:
        """What each thread runs in place of `body`."""
        return [
            Block(self.moved(each.condition), self.statements(each.body), each.repeats)
            if isinstance(each, Block)
            else self._share(each)
            for each in body
        ]

    def moved(self, root: Node, turns: Turns | None = None) -> Node:
        """The expression in one thread."""

        @functools.cache
        def moved(node: Node) -> Node:
            if turns and node is turns.along:
                return self._position(turns)
            if self._may_spare_a_read(node):
                return Node("if", node.dtype, map(moved, node.args))
            if node.op != "load":
                return rebuilt(node, map(moved, node.args))
            if node.data in self.rows and turns and turns.along in node.axes:
                return self._in_this_turn(node, turns)
            if node.data in self.private and node.data not in self.rows and (index := few_choices(node)):
                return selected(node, index, moved)
            address = moved(node.args[0])
            place = self.place(rebuilt(node, [address]))
            return _from_member(place, self.owner(node.data, address)) if node.data in self.rows else place

        return moved(root)

    def _may_spare_a_read(self, node: Node) -> bool:
        """Whether it chooses between a constant and an element in main memory, as for a silent cell."""
        if node.op != "select" or node.args[2].op != "const":
            return False
        read = node.args[1]
        at_home = read.op == "load" and read.data.kind == "learner" and read.data not in self.private
        return at_home and not any(x.op == "check" for x in computed(read))

    def _position(self, turns: Turns) -> Node:
        """This thread's point of the axis."""
        offset = MEMBER if turns.skew is affine() else (MEMBER - self.moved(turns.skew)) & (self.team - 1)
        return affine([(turns.turn, self.team), (offset, 1)])

    def _exists(self, turns: Turns) -> Node | None:
        """Whether this thread's point lies within the axis, unless every one does."""
        return self._position(turns) < turns.along.size if turns.along.size % self.team else None

    def _in_this_turn(self, place: Node, turns: Turns) -> Node:
        """Each member reads the element of this turn that it owns, and passes it on if another needs it."""
        skew = cast(Node, self.skew(place, turns.along))
        owners = turns._replace(skew=skew)
        if place.data in self.private and skew is affine():
            own = self.own_place(place, turns.along, turns.turn)
            own = rebuilt(own, [self.moved(own.args[0])])
        else:
            own = self.place(rebuilt(place, [self.moved(place.args[0], owners)]))
        if skew is turns.skew:
            return own
        owner = (self.moved(skew) + self._position(turns)) & (self.team - 1)
        return _from_member(_where_it_exists(self._exists(owners), own), owner)

    def _can_share(self, store: Store, along: Node) -> bool:
        if along in store.reduced:
            divides = along is store.across and store.ways >= self.team
        else:
            is_replicated = store.buffer in self.private and store.buffer not in self.rows
            divides = along is not store.ordered and bool(stride(store.address, along)) and not is_replicated
        owned = [x for x in places([store]) if x.data in self.rows and along in x.axes]
        return divides and self.is_long(along) and all(self.skew(x, along) for x in owned)

    def _share(self, store: Store) -> Share:
        choices = [x for x in store.axes + store.reduced if self._can_share(store, x)]
        along = max(choices, key=lambda x: x.size, default=None)
        share = replace(Share(**vars(store)), vector=None)
        share = self._whole(share) if along is None else self._in_turns(share, along)
        in_registers = [x for x in places([store]) if x.data in self.private and self.fits_registers(x.data)]
        operations = share.work * len(computed(share.target, share.value))
        return replace(share, unrolls=any(x.axes for x in in_registers) and operations <= UNROLLED)

    def _whole(self, store: Share) -> Share:
        """Every member computes the result, and whoever has the place stores it."""
        address = self.moved(store.address)
        writes = None
        if store.buffer in self.rows:
            writes = self.owner(store.buffer, address).equals(MEMBER)
        elif store.buffer not in self.private and self.team > 1:
            writes = MEMBER.equals(0)
        target = self.place(rebuilt(store.target, [address]))
        return replace(store, target=target, value=self.moved(store.value), writes=writes)

    def _in_turns(self, store: Share, along: Node) -> Share:
        turn = Node("axis", torch.int64, data=(math.ceil(along.size / self.team), along.data))
        is_kept = along in store.axes
        skew = self.skew(store.target, along) if is_kept and store.buffer in self.rows else None
        turns = Turns(along, turn, skew or affine())
        exists = self._exists(turns)
        value = _where_it_exists(exists, self.moved(store.value, turns), store.reduction)
        if is_kept:
            axes = (*(x for x in store.axes if x is not along), turn)
            return replace(
                store, target=self.moved(store.target, turns), value=value, axes=axes, writes=exists
            )
        return replace(
            self._whole(store),
            value=value,
            reduced=tuple(turn if x is along else x for x in store.reduced),
            across=turn,
            ways=store.ways // self.team,
            pooled=self._pooled(str(store.reduction), value.dtype),
        )

    def _pooled(self, reduction: str, dtype: torch.dtype) -> Node:
        """The end of the CPU's tree: the second half of the team is combined with the first, and so on."""
        result = partial(dtype)
        half = self.team
        while half := half // 2:
            other = _from_member(result, MEMBER ^ half)
            if reduction in ("max", "min"):  # of 0 and −0, they give the second
                is_first = (MEMBER & half).equals(0)
                result = combined(reduction, [where(is_first, result, other), where(is_first, other, result)])
            else:
                result = combined(reduction, [result, other])
        return result


def _where_it_exists(exists: Node | None, value: Node, reduction: str | None = None) -> Node:
    """A member whose turn lies beyond the end of the axis reads nothing, and changes no result."""
    if exists is None:
        return value

    def guarded(node: Node, otherwise: float) -> Node:
        return Node("if", node.dtype, [exists, node, node.like(otherwise)])

    nothing = identity(reduction or "add", value.dtype)
    if reduction == "add" and value.op == "mul":  # the product is not rounded before it is added
        return guarded(value.args[0], nothing) * guarded(value.args[1], 1)
    return guarded(value, nothing)
