"""Lets long elementwise loops, such as an optimiser's, go through their arrays together, strip by strip.

One loop's divisions then overlap another's reads, and what one writes is still at hand for the next.
"""

from dataclasses import replace

from dopatorch.engine.fused.ir import SIZES, Block, Node, Statement, Store, axis, linear
from dopatorch.engine.fused.reshape import recut
from dopatorch.engine.fused.schedule import variable
from dopatorch.engine.fused.vectorise import LARGE

STRIP = 32  # elements


def in_strips(body: list[Statement]) -> list[Statement]:
    """Returns the body with one loop for each such group of stores. It changes no bit."""
    result: list[Statement] = []
    group: list[Store] = []
    for each in body:
        if isinstance(each, Block):
            result += [*_together(group), replace(each, body=in_strips(each.body))]
            group = []
        elif _is_long(each):
            if not all(_keeps_step(member, each) for member in group):
                result += _together(group)
                group = []
            group.append(each)
        elif _is_scalar(each) and not any(_clashes(member, each) for member in group):
            result.append(each)  # ahead of the group
        else:
            result += [*_together(group), each]
            group = []
    return result + _together(group)


def _is_long(store: Store) -> bool:
    if type(store) is not Store or store.reduction or store.work < LARGE or store.axes != (store.vector,):
        return False
    return all(linear(x.args[0])[0] in ({}, {store.vector: 1}) for x in store.loads | {store.target})


def _is_scalar(store: Store) -> bool:
    return store.work == 1 and store.value.op != "library"  # torch uses the whole of each buffer


def _bytes(place: Node) -> range:
    """Those of its buffer that a read or a write may touch."""
    steps, start = linear(place.args[0])
    if any(atom.op != "axis" or step < 0 for atom, step in steps.items()):
        return range(place.data.size)
    stop = start + sum(step * (atom.size - 1) for atom, step in steps.items()) + 1
    return range(start * SIZES[place.dtype], stop * SIZES[place.dtype])


def _clashes(a: Store, b: Store) -> list[tuple[range, range]]:
    """The bytes that one store writes and those that the other uses, wherever they overlap."""
    pairs = [
        (_bytes(writer.target), _bytes(place))
        for writer, user in ((a, b), (b, a))
        for place in user.loads | {user.target}
        if place.data == writer.buffer
    ]
    return [(x, y) for x, y in pairs if max(x.start, y.start) < min(x.stop, y.stop)]


def _keeps_step(a: Store, b: Store) -> bool:
    """Whether an element of one has to do with no element of the other but that of the same number."""
    return a.work == b.work and all(x == y for x, y in _clashes(a, b))


def _together(group: list[Store]) -> list[Statement]:
    if len(group) < 2:
        return [*group]
    count, left = divmod(group[0].work, STRIP)
    number = variable("strip")

    def strip(size: int) -> list[Statement]:
        along = axis(size)
        vector = along if size > 1 else None
        return [replace(recut(x, x.axes[0], [(number, STRIP), (along, 1)]), vector=vector) for x in group]

    loop = Block(number < count, [*strip(STRIP), Store(number, number + 1)], repeats=True)
    return [Store(number, number.like(0)), loop, *(strip(left) if left else [])]
