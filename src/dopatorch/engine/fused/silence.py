"""Stops a loop early if its later rows have no effect, as where only the nearest few cells fire.

A store qualifies if zeros in some array, its *activity*, leave a sum or a target just as it is. No bit of a
result changes, so the loops that do not stop early, as across lanes or on a GPU, still agree.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import torch

from dopatorch.core.gradient import MANY_ROWS
from dopatorch.engine.fused.ir import (
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    affine,
    axis,
    bits_of,
    const,
    linear,
    packed,
    rebuilt,
    rewrite,
    where,
)
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.simplify import simplified
from dopatorch.engine.fused.vectorise import WIDTH, computed, vectorised


class Silence(NamedTuple):
    """After its first `length` elements, an array holds only the constant `filler`."""

    length: Node
    filler: Node


def with_early_stops(body: list[Statement]) -> list[Statement]:
    """Wraps each such read of an activity in `until`, with the axis of the rows and how many to visit."""
    result: list[Statement] = []
    known: dict[Buffer, Silence] = {}
    for each in body:
        if isinstance(each, Block):
            result.append(replace(each, body=with_early_stops(each.body)))
            known.clear()
        else:
            result += _stopped(each, known, len(result))
    return result


def stops(store: Store) -> list[tuple[Node, Node]]:
    """The axes whose loops end early, with their ends. An end that differs between lanes is of no use."""
    marks = (x.args for x in computed(store.value) if x.op == "until")
    return [(row, end) for _, row, end in marks if not end.axes]


def _stopped(store: Store, known: dict[Buffer, Silence], number: int) -> list[Store]:
    """The store, after any that it needs. Brings what is `known` up to date."""
    known.pop(store.buffer, None)
    for activity, row in _activities(store):
        filler = known[activity.data].filler if activity.data in known else activity.like(0)
        silent = simplified(rewrite(store.value, {activity: filler}))
        nothing = silent.like(-0.0)  # the one number whose addition changes no other
        passes_on = silent is nothing and _is_new_array_like(store, activity)
        is_idle = (store.reduction, silent) in (("add", nothing), (None, store.target + nothing))
        if not (passes_on or is_idle) or filler.dtype != activity.dtype:
            continue
        before: list[Store] = []
        if activity.data not in known:
            before += _search(activity, row, number)
            known[activity.data] = Silence(before[-1].target, filler)
        count = known[activity.data].length
        if passes_on:
            before.append(_fill(store.target, nothing))
            known[store.buffer] = Silence(count, nothing)
        width = _length(activity) // row.size
        rows = (count.to(torch.int64) + (width - 1)) / width
        return [*before, store.rewritten({activity: Node("until", activity.dtype, [activity, row, rows])})]
    return [store]


def _length(place: Node) -> int:
    return place.data.size // SIZES[place.dtype]


def _activities(store: Store) -> list[tuple[Node, Node]]:
    """The arrays of floats that are read whole, in rows along the vector, each with the axis of its rows."""
    along = store.vector
    rows = [x for x in store.reduced or store.axes if x.size >= MANY_ROWS and x not in (along, store.across)]
    if along is None or not rows or store.ordered or not store.value.dtype.is_floating_point:
        return []
    if any(x.op == "check" for x in computed(store.target, store.value)):  # a bad index is always reported
        return []
    return [
        (load, row)
        for load in sorted(store.value.loads - store.address.loads, key=lambda x: x.data.name)
        for row in rows
        if load.dtype.is_floating_point and load.data != store.buffer
        if linear(load.args[0]) == linear(packed([row, along])) and _length(load) == row.size * along.size
    ]


def _is_new_array_like(store: Store, activity: Node) -> bool:
    same = linear(store.address) == linear(activity.args[0]) and _length(store.target) == _length(activity)
    return same and not store.reduction and not store.reads_itself


def _search(activity: Node, row: Node, number: int) -> list[Store]:
    """The last store counts the elements that may not be +0: a quarter of the rows, half of them, or all.

    An exact count takes longer to find than the rows that it saves, and the processor could not predict it.
    """
    pair = 2 * _length(activity) // row.size  # of rows, which fill a wide vector
    ends = [row.size // 8 * pair, row.size // 4 * pair, _length(activity)]
    name = f"{activity.data.name}.active{number}"
    count, looks = const(ends[0], torch.int32), []
    for start, end in itertools.pairwise(ends):
        place = axis(end - start)
        fires = bits_of(rebuilt(activity, [affine([(place, 1)], start)])).differs(0)
        found = _temporary(f"{name}.{start}", torch.bool)
        looks.append(Store(found, fires, (), "or", (place,), vector=place, across=place, ways=WIDTH))
        count = where(found, end, count)
    return [*looks, Store(_temporary(name, torch.int32), count)]


def _temporary(name: str, dtype: torch.dtype) -> Node:
    return Node("load", dtype, [affine()], Buffer("temporary", name, SIZES[dtype]))


def _fill(array: Node, value: Node) -> Store:
    place = axis(_length(array))
    return vectorised(Store(rebuilt(array, [affine([(place, 1)])]), value, (place,)))
