"""Lanes go round a loop until the last has finished. Here the others are kept from changing anything."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import torch

from dopatorch.engine.fused.ir import (
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    maximum,
    minimum,
    packed,
    rebuilt,
    uses,
    where,
    written,
)
from dopatorch.engine.fused.layout import differing
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.schedule import variable
from dopatorch.engine.fused.vectorise import vectorised
from dopatorch.engine.verdicts import Unfusable


def with_idle_lanes_masked(step: list[Statement]) -> list[Statement]:
    """Returns a step in which a pass that is not a learner's own writes nothing, and fails no check."""
    own = differing(step)
    while True:  # what is masked comes to depend on the learner, and so may another loop's length
        masked = _Masking(own, uses(step)).statements(step)
        if (more := differing(masked)) <= own:
            return masked
        own |= more


class _Masking:
    def __init__(self, own: set[Buffer], all_uses: Counter[Buffer]) -> None:
        self.own = own
        self.all_uses = all_uses
        self.numbers = itertools.count()

    def differs(self, node: Node) -> bool:
        return any(load.data in self.own for load in node.loads)

    def statements(self, body: list[Statement]) -> list[Statement]:
        return [x for each in body for x in (self.block(each) if isinstance(each, Block) else [each])]

    def block(self, block: Block) -> list[Statement]:
        body = self.statements(block.body)
        if not block.repeats or not self.differs(block.condition):
            return [replace(block, body=body)]
        counter, count = _counting(block.condition)
        within = uses(block.body)
        lasting = {x for x in written(block.body) if x.kind != "temporary" or within[x] < self.all_uses[x]}
        lasting -= {load.data for load in counter.loads}  # one counter serves all lanes
        # In 32 bits, the comparison gives a mask that fits a vector of floats as it is.
        now, last = (variable(f"pass.{next(self.numbers)}", torch.int32) for _ in range(2))
        masked = [Store(now, counter.to(torch.int32)), *self.masked(body, now < last, lasting)]
        passes = minimum(maximum(count, 0), 2**31 - 1).to(torch.int32)
        return [Store(last, passes), replace(block, body=masked)]

    def masked(self, body: list[Statement], active: Node, lasting: set[Buffer]) -> Iterator[Statement]:
        @functools.cache
        def harmless(node: Node) -> Node:
            args = [*map(harmless, node.args)]
            if node.op == "check" and self.differs(node):
                args[0] = where(active, args[0], 0)
            elif node.op == "div" and not node.dtype.is_floating_point and self.differs(args[1]):
                args[1] = where(active, args[1], 1)
            return rebuilt(node, args)

        for each in body:
            if isinstance(each, Block):
                condition = harmless(each.condition)
                if each.repeats and self.differs(condition):
                    counter, count = _counting(condition)
                    condition = counter < where(active, count, 0)  # an idle lane's may be anything
                yield replace(each, condition=condition, body=[*self.masked(each.body, active, lasting)])
            elif each.buffer in lasting:
                yield from self.store(each.changed(harmless), active)
            else:
                yield each.changed(harmless)

    def store(self, store: Store, active: Node) -> list[Store]:
        target = store.target
        if not store.reduction:
            return [replace(store, value=where(active, store.value, target))]
        size = replace(store, reduced=()).work * SIZES[target.dtype]
        buffer = Buffer("temporary", f"#before.{next(self.numbers)}", size)
        before = Node("load", target.dtype, [packed(store.axes)], buffer)
        save = vectorised(Store(before, target, store.axes))
        take_back = vectorised(Store(target, where(active, target, before), store.axes))
        return [save, store, take_back]


def _counting(condition: Node) -> tuple[Node, ...]:
    """The counter of a loop, and its count."""
    if condition.op != "lt":
        raise Unfusable("a loop does not count its passes")
    return condition.args
