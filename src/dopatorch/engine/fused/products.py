"""Lays out the arrays of large sums of products, such as a network's on a batch, to suit vectors."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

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
    stores,
    stride,
    walk,
    with_loads,
)
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.reshape import SHORT, recut
from dopatorch.engine.fused.vectorise import LARGE, ROW, cost, is_product, vectorised

REUSED = 4  # reads of each element, which repay a copy
PASSES = 32  # of a loop whose length depends on data
Turns = dict[Buffer, int]
"""Buffers that are to be transposed, with the length of their rows."""


def arranged(body: list[Statement]) -> list[Statement]:
    """Returns the body with a vector axis for each store, and its temporaries laid out along those."""
    if not any(map(is_product, stores(body))):
        return expanded(body, lambda store: [vectorised(store)])
    body = _without_covered_fills(body)
    turns = _best_turns(body)
    return expanded(body, lambda store: _with_operands_packed(_vectorised(_turned(store, turns))))


def _places(store: Store) -> list[Node]:
    return sorted(store.loads | {store.target}, key=lambda place: place.data.name)


def _count(place: Node) -> int:
    return place.data.size // SIZES[place.dtype]


def _vectorised(store: Store) -> Store:
    """A large store that transposes is given short rows, which are read whole and then shuffled."""
    if store.reduction or store.reads_itself or store.work < LARGE:
        return vectorised(store)
    for along in store.axes:
        read_along = any(stride(load.args[0], along) == 1 for load in store.loads)
        row = max(k for k in range(1, ROW + 1) if along.size % k == 0)
        if read_along and stride(store.address, along) != 1:
            in_rows = vectorised(recut(store, along, [(axis(along.size // row), row), (axis(row), 1)]))
            return min(vectorised(store), in_rows, key=lambda each: cost(each, each.vector))
    return vectorised(store)


def _with_operands_packed(store: Store) -> list[Store]:
    """Copies a factor that is read many times, if its elements are not side by side along the vector."""
    if not is_product(store) or (vector := store.vector) is None:
        return [store]
    copies = []
    factors = list(store.value.args)
    for k, factor in enumerate(factors):
        axes = (*(x for x in store.axes + store.reduced if x in factor.axes and x is not vector), vector)
        count = math.prod(x.size for x in axes)
        scattered = any(stride(load.args[0], vector) not in (0, 1) for load in factor.loads)
        if scattered and REUSED * count <= store.work:
            buffer = Buffer("temporary", f"{store.buffer.name}.factor{k}", count * SIZES[factor.dtype])
            factors[k] = Node("load", factor.dtype, [packed(axes)], buffer)
            copies.append(_vectorised(Store(factors[k], factor, axes)))
    return [*copies, replace(store, value=rebuilt(store.value, factors))]


def _transposed(place: Node, length: int) -> Node | None:
    """Where an element lies once rows of this length have become columns, if that is a linear address."""
    terms, offset = linear(place.args[0])
    if any(atom.op not in ("axis", "check", "within") or step < 0 for atom, step in terms.items()):
        return None
    row = [(atom, step // length) for atom, step in terms.items()]
    column = [(atom, step % length) for atom, step in terms.items()]
    if offset % length + sum(step * (atom.size - 1) for atom, step in column) >= length:
        return None
    rows = _count(place) // length
    return affine([(affine(row, offset // length), 1), (affine(column, offset % length), rows)])


def _fills(store: Store) -> bool:
    """Whether it sets a whole buffer to one number, and so suits any layout."""
    whole = store.work == _count(store.target) and linear(store.address) == linear(packed(store.axes))
    return whole and store.value.op == "const" and not store.reduction


def _without_covered_fills(body: list[Statement]) -> list[Statement]:
    """A concatenation starts from zeros, which its pieces all overwrite."""
    return [
        replace(each, body=_without_covered_fills(each.body)) if isinstance(each, Block) else each
        for k, each in enumerate(body)
        if isinstance(each, Block) or not (_fills(each) and _is_covered(each, body[k + 1 :]))
    ]


def _is_covered(fill: Store, later: list[Statement]) -> bool:
    """Whether all that a large fill sets is stored again before any of it is read."""
    if fill.work < LARGE:
        return False
    left = np.ones(fill.work, bool)
    for each in later:
        if isinstance(each, Block) or any(load.data == fill.buffer for load in each.loads):
            break
        steps, offset = linear(each.address)
        if (
            each.buffer == fill.buffer
            and each.target.dtype == fill.target.dtype
            and steps.keys() <= {*each.axes}
        ):
            left[sum(np.ix_(*(step * np.arange(x.size) for x, step in steps.items())), offset)] = False
    return not left.any()


def _turned(store: Store, turns: Turns) -> Store:
    def moved(place: Node) -> Node:
        if place.data not in turns:
            return place
        address = _transposed(place, turns[place.data])
        assert address is not None
        return rebuilt(place, [address])

    untouched = _fills(store) or not any(place.data in turns for place in _places(store))
    return store if untouched else store.changed(lambda node: with_loads(node, moved))


def _passes(body: list[Statement], outer: int = 1) -> Iterator[tuple[Store, int]]:
    """Each store, with a guess at how often it runs."""
    for each in body:
        if isinstance(each, Block):
            yield from _passes(each.body, outer * PASSES if each.repeats else outer)
        else:
            yield each, outer


def _best_turns(body: list[Statement]) -> Turns:
    """Tries each axis of each product as the innermost of all the temporaries that it runs through."""
    users: dict[Buffer, list[Store]] = defaultdict(list)
    for store in stores(body):
        for buffer in {place.data for place in _places(store)}:
            users[buffer].append(store)
    in_conditions = {load.data for each in walk(body) if isinstance(each, Block) for load in each.loads}

    def instructions(store: Store, turns: Turns) -> float:
        store = _vectorised(_turned(store, turns))
        return cost(store, store.vector)

    passes = dict(_passes(body))
    chosen: Turns = {}
    tried = []
    for product in filter(is_product, stores(body)):
        for along in (x for x in product.axes + product.reduced if x.size >= SHORT):
            turns = _turns_along(product, along, users)
            if turns in tried or turns.keys() & (chosen.keys() | in_conditions):
                continue
            tried.append(turns)
            affected = {store for buffer in turns for store in users[buffer]}
            added = (
                passes[x] * (instructions(x, chosen | turns) - instructions(x, chosen)) for x in affected
            )
            if math.fsum(added) < 0:
                chosen |= turns
    return chosen


def _turns_along(first: Store, along: Node, users: dict[Buffer, list[Store]]) -> Turns:
    """Returns the turns that would make this axis innermost: in the store's temporaries, and onward.

    A temporary can be turned if the axis counts its rows, and all who use it keep linear addresses.
    """
    turns: Turns = {}
    frontier = [(first, along)]
    while frontier:
        store, along = frontier.pop()
        for place in _places(store):
            buffer = place.data
            length = stride(place.args[0], along) or 0
            if buffer in turns or buffer.kind != "temporary" or length < 2:
                continue
            uses = [(user, x) for user in users[buffer] for x in _places(user) if x.data == buffer]
            fits = all(
                x.dtype == place.dtype and (_fills(user) or _transposed(x, length)) for user, x in uses
            )
            if fits and length * along.size == _count(place) and not any(user.ordered for user, _ in uses):
                turns[buffer] = length
                frontier += [
                    (user, each) for user, x in uses for each in x.axes if stride(x.args[0], each) == length
                ]
    return turns
