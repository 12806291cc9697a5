"""For lanes in unison: goes over a long array once in a step, to update it and to take its sums of products.

Each element is then read into a register once. No sum changes its order, and so no bit changes.
"""

import itertools
import math
from typing import NamedTuple

from dopatorch.engine.fused.ir import (
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    affine,
    linear,
    packed,
    rewrite,
    stores,
    walk,
    written,
)
from dopatorch.engine.fused.lanes import runs
from dopatorch.engine.fused.layout import FEW, differing
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.schedule import SMALL
from dopatorch.engine.fused.vectorise import vectorised


class Steps(NamedTuple):
    """A step that is repeated, with what must come before the first and after the last."""

    before: list[Statement]
    step: list[Statement]
    after: list[Statement]


def _is_long_dot(store: Statement) -> bool:
    if isinstance(store, Block) or store.reduction != "add" or store.value.op != "mul":
        return False
    return store.value.dtype.is_floating_point and store.ways > FEW and store.work <= SMALL


def _written_out(dot: Store) -> list[Store]:
    """A sum of products without its loop, in the same order. Its partial sums then need few registers."""
    dtype = dot.value.dtype
    size = math.prod(x.size for x in dot.axes) * SIZES[dtype]
    loops = sorted(dot.reduced, key=lambda x: x is dot.across)
    partial = [dot.value.like(-0.0)] * dot.ways
    for point in itertools.product(*(range(x.size) for x in loops)):
        at = {along: affine(offset=k) for along, k in zip(loops, point)}
        a, b = (rewrite(factor, at) for factor in dot.value.args)
        way = point[-1] % dot.ways
        partial[way] = a.apply("fma", b, partial[way])

    def tree(terms: list[Node], total: Node) -> list[Store]:
        if len(terms) == 1:
            return [Store(total, terms[0], dot.axes)]
        halves = (Buffer("temporary", f"{total.data.name}.{half}", size) for half in ("even", "odd"))
        even, odd = (Node("load", dtype, [packed(dot.axes)], half) for half in halves)
        return [
            *tree(terms[::2], even),
            *tree(terms[1::2], odd),
            Store(total, (even + odd).apply("promptly"), dot.axes),
        ]

    return tree(partial, dot.target)


def with_dots_abreast(step: list[Statement]) -> list[Statement]:
    """Writes out the long sums. Those that need not wait for each other take turns, and so share reads."""
    result: list[Statement] = []
    for _, run in sorted(runs(step, _is_long_dot).items()):
        if not _is_long_dot(run[0]):
            result += run
            continue
        parts = [_written_out(dot) for dot in stores(run)]
        totals = written(run)
        are_independent = len(totals) == len(run) and all(
            x.data not in totals for dot in run for x in dot.loads
        )
        result += filter(
            None, itertools.chain(*(itertools.zip_longest(*parts) if are_independent else parts))
        )
    return result


def with_update_deferred(step: list[Statement]) -> Steps:
    """Puts off an `array += a * b` until the next step, where it goes with each element's first read."""
    update = next((x for x in step if isinstance(x, Store) and _can_wait(x, step)), None)
    if update is None:
        return Steps([], step, [])
    factors = update.value.args[1].args
    copies = [_copy_of(factor, update, f"{update.buffer.name}.factor{k}") for k, factor in enumerate(factors)]
    a, b = (copy.target for copy in copies)
    late = vectorised(Store(update.target, update.target + a * b, update.axes))
    waiting = {}
    for point in itertools.product(*(range(x.size) for x in update.axes)):
        one = late.rewritten({along: affine(offset=k) for along, k in zip(update.axes, point)})
        waiting[linear(one.address)[1]] = Store(one.target, one.value)

    result: list[Statement] = []
    for each in step:
        if each is update:
            result += [*waiting.values(), *copies]
            continue
        read = sorted(linear(x.args[0])[1] for x in each.loads if x.data == update.buffer)
        result += [*(waiting.pop(k) for k in read if k in waiting), each]
    nothing = [Store(x.target, x.target.like(value), x.axes) for x, value in zip(copies, (-0.0, 1))]
    return Steps([*nothing], result, [late])


def _can_wait(store: Store, step: list[Statement]) -> bool:
    """Whether it adds a product that is cheap to keep, to elements that only earlier statements name."""
    value = store.value
    if store.reduction or value.op != "add" or value.args[0] is not store.target or value.args[1].op != "mul":
        return False
    if store.buffer.kind != "learner" or store.work <= FEW or not value.dtype.is_floating_point:
        return False
    product, own = value.args[1], differing(step)
    others = [x for x in walk(step) if x is not store]
    earlier = step[: step.index(store)]
    reads = [(x, load) for x in others for load in x.loads if load.data == store.buffer]
    return (
        linear(store.address) == linear(packed(store.axes))
        and all(x.data != store.buffer for x in product.loads)
        and all(load.data not in own for factor in product.args if factor.axes for load in factor.loads)
        and all(x.buffer != store.buffer for x in others if isinstance(x, Store))
        and all(isinstance(x, Store) and x in earlier for x, _ in reads)
        and all(load.dtype == value.dtype and not linear(load.args[0])[0] for _, load in reads)
    )


def _copy_of(factor: Node, update: Store, name: str) -> Store:
    axes = tuple(x for x in update.axes if x in factor.axes)
    buffer = Buffer("temporary", name, math.prod(x.size for x in axes) * SIZES[factor.dtype])
    return vectorised(Store(Node("load", factor.dtype, [packed(axes)], buffer), factor, axes))
