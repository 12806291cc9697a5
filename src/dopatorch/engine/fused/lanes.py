"""Rewrites a learner's statements for several learners that step together.

A statement is either spread over the lanes, or repeated for each lane in turn with its own vector axis,
whichever takes fewer instructions. Either way a sum keeps its order, so the results are the same to the bit.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Set
from dataclasses import replace

import torch

from dopatorch.engine.fused.ir import (
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    affine,
    axis,
    expanded,
    linear,
    packed,
    rebuilt,
    rewrite,
    stores,
    uses,
    where,
    written,
)
from dopatorch.engine.fused.layout import FEW, REGISTER_LANES, Layout
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.schedule import variable
from dopatorch.engine.fused.vectorise import ROW, cost
from dopatorch.engine.verdicts import Unfusable

SWITCH = 3  # instructions per lane, for leaving the vectors and coming back


class Lanes(Layout):
    def _moved(self, root: Node, lane: Node, kept: Set[Buffer] = frozenset()) -> Node:
        @functools.cache
        def moved(node: Node) -> Node:
            if node.op != "load" or node.data in kept:
                return rebuilt(node, map(moved, node.args))
            side_by_side = lane is self.all and node.data in self.interleaved
            if side_by_side and (index := few_choices(node)):
                return selected(node, index, moved)
            return self.place(rebuilt(node, map(moved, node.args)), lane)

        return moved(root)

    def _store(self, store: Store, lane: Node, kept: Set[Buffer] = frozenset()) -> Store:
        target = rebuilt(store.target, [self._moved(store.address, lane, kept)])
        if (target := target if store.buffer in kept else self.place(target, lane)).op != "load":
            raise Unfusable("a tensor is written as two types")
        return replace(store, target=target, value=self._moved(store.value, lane, kept))

    def alone(self, body: list[Statement], kept: Set[Buffer] = frozenset()) -> list[Statement]:
        """For the lane `one`. The buffers that are `kept` serve each lane in turn."""
        return [
            Block(self._moved(each.condition, self.one, kept), self.alone(each.body, kept), each.repeats)
            if isinstance(each, Block)
            else self._store(each, self.one, kept)
            for each in body
        ]

    def _at_once(self, store: Store) -> Store:
        if store.buffer not in self.types:
            return store
        width = self.count if store.work <= FEW else None  # a longer store overlaps its own passes
        return replace(
            self._store(store, self.all), axes=(*store.axes, self.all), vector=self.all, width=width
        )

    def goes_in_turn(self, statement: Statement) -> bool:
        if isinstance(statement, Block) or statement.buffer not in self.types:
            return False
        alone = cost(self._store(statement, self.one), statement.vector)
        return statement.left > 1 or self.count * (alone + SWITCH) < cost(self._at_once(statement), self.all)

    def _with_last_additions_apart(self, store: Store) -> list[Store]:
        """The end of a sum is a chain of shuffles for one lane, and a few instructions for all of them."""
        long_sum = store.reduction == "add" and store.vector is store.across and store.ways > ROW
        if not (long_sum and store.value.dtype.is_floating_point and self.goes_in_turn(store)):
            return [store]
        dtype, way, count = store.value.dtype, axis(ROW), math.prod(x.size for x in store.axes)
        sums = Buffer("temporary", f"{store.buffer.name}.sums", count * ROW * SIZES[dtype])
        self.types[sums] = dtype
        each = Node("load", dtype, [packed([*store.axes, way])], sums)
        return [
            replace(store, target=rewrite(each, {way: affine()}), left=ROW),
            Store(store.target, each, store.axes, "add", (way,), vector=way, across=way, ways=ROW),
        ]

    def together(self, body: list[Statement], all_uses: Counter[Buffer] | None = None) -> list[Statement]:
        """For every lane."""
        result: list[Statement] = []
        if all_uses is None:
            all_uses = uses(body := expanded(body, self._with_last_additions_apart))
        for number, run in sorted(runs(body, self.goes_in_turn).items()):
            if number % 2:
                own = {x for x, count in uses(run).items() if x.kind == "temporary" and count == all_uses[x]}
                turn = [*self.alone(run, own), Store(self.one, self.one + 1)]
                result += [Store(self.one, self.one.like(0)), Block(self.one < self.count, turn, True)]
                continue
            for each in run:
                result += self._block(each, all_uses) if isinstance(each, Block) else [self._at_once(each)]
        return result

    def _block(self, block: Block, all_uses: Counter[Buffer]) -> list[Statement]:
        """It runs for as long as any lane needs it. So a counter is compared with the highest limit alone."""
        condition, body = self._moved(block.condition, self.all), self.together(block.body, all_uses)
        if not block.repeats or condition.op != "lt" or self.all not in condition.axes:
            return [Block(condition, body, block.repeats)]
        counter, limit = condition.args
        if counter.op != "load" or counter.axes or not written(body).isdisjoint(x.data for x in limit.loads):
            return [Block(condition, body, True)]
        highest = variable(f"highest.{counter.data.name}")
        find = Store(
            highest, limit, (), "max", (self.all,), vector=self.all, across=self.all, ways=self.count
        )
        return [find, Block(counter < highest, body, True)]


def lanes_for(step: list[Statement], others: list[Statement], most: int) -> Lanes:
    """Two registers of lanes wait for their reads in turn. Work that goes lane by lane gains nothing."""
    lanes = Lanes(step, others, min(most, REGISTER_LANES))
    return lanes if any(map(lanes.goes_in_turn, stores(step))) else Lanes(step, others, most)


def runs(body: list[Statement], is_odd: Callable[[Statement], bool]) -> dict[int, list[Statement]]:
    """Puts each statement in the first run of its kind, odd or even, that comes after all it depends on."""
    found: dict[int, list[Statement]] = {}
    last_write: Counter[Buffer] = Counter()
    last_use: Counter[Buffer] = Counter()
    for statement in body:
        used, changed = uses([statement]), written([statement])
        number = max([0, *(last_write[x] for x in used), *(last_use[x] for x in changed)])
        number += number % 2 != is_odd(statement)
        found.setdefault(number, []).append(statement)
        last_write |= Counter(dict.fromkeys(changed, number))
        last_use |= Counter(dict.fromkeys(used, number))
    return found


def few_choices(place: Node) -> Node | None:
    """The index by which data picks `place` among a few elements, if it does."""
    indices = (x for x in linear(place.args[0])[0] if x.op in ("check", "within"))
    return next((x for x in indices if 1 < x.size <= FEW), None)


def selected(place: Node, index: Node, moved: Callable[[Node], Node]) -> Node:
    """`place`, by reading every element that `index` might pick. `moved` says where things lie now."""
    result, *others = (moved(rewrite(place, {index: affine(offset=k)})) for k in range(index.size))
    for k, option in enumerate(others, 1):
        result = where(moved(index).to(torch.int32).equals(k), option, result)
    return result
