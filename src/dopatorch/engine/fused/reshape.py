"""Recuts loops, so that a value is read in the shape in which it is written and need not be stored."""

import functools
import itertools
import math
from dataclasses import replace

import torch

from dopatorch.engine.fused.ir import (
    MAX_DEPTH,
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
    rewrite,
    stores,
    stride,
    walk,
    where,
)
from dopatorch.engine.fused.recording import Buffer

SHORT = 8  # elements. A shorter run does not fill a vector.


def recut(store: Store, old: Node, parts: list[tuple[Node, int]], offset: int = 0) -> Store:
    """The store with one axis replaced by a combination of others."""
    new = tuple(part for part, _ in parts if part.op == "axis")
    axes, reduced = (
        tuple(x for each in group for x in (new if each is old else [each]))
        for group in (store.axes, store.reduced)
    )
    return replace(store.rewritten({old: affine(parts, offset)}), axes=axes, reduced=reduced)


def _is_dense(store: Store) -> bool:
    """Whether it writes each element of a fixed range once."""
    return linear(store.address)[0] == linear(packed(store.axes))[0]


def by_pieces(body: list[Statement]) -> list[Statement]:
    """Gives each piece of a concatenation its own buffer, and its own share of the loop that reads it."""
    writers: dict[Buffer, list[Store]] = {}
    for store in stores(body):
        writers.setdefault(store.buffer, []).append(store)
    for buffer, (fill, *pieces) in writers.items():
        count = buffer.size // SIZES[fill.target.dtype]
        if buffer.kind == "temporary" and 0 < SHORT * len(pieces) <= count and fill.value.op == "const":
            body = _without_whole(body, fill, pieces, count)
    return body


def _without_whole(body: list[Statement], fill: Store, pieces: list[Store], count: int) -> list[Statement]:
    readers = [each for each in walk(body) if any(load.data == fill.buffer for load in each.loads)]
    if len(readers) != 1 or not isinstance(reader := readers[0], Store) or reader in pieces:
        return body
    involved = [each for each in body if each in (fill, *pieces, reader)]
    whole, *others = (load for load in reader.loads if load.data == fill.buffer)
    starts = [linear(piece.address)[1] for piece in pieces]
    spans = [
        range(start, start + math.prod(x.size for x in each.axes)) for start, each in zip(starts, pieces)
    ]
    if (
        involved != [fill, *pieces, reader]
        or others
        or reader.reduction
        or reader.ordered
        or [along.size for along in reader.axes] != [count]
        or linear(whole.args[0]) != ({reader.axes[0]: 1}, 0)
        or not all(_is_dense(piece) and piece.target.dtype == whole.dtype for piece in pieces)
        or [0, *(span.stop for span in spans)] != [*starts, count]
    ):
        return body
    changes: dict[Store, list[Store]] = {fill: [], reader: []}
    for piece, span in zip(pieces, spans):
        own = Buffer("temporary", f"{fill.buffer.name}+{span.start}", len(span) * SIZES[whole.dtype])
        at, along = functools.partial(Node, "load", whole.dtype, data=own), axis(len(span))
        changes[piece] = [replace(piece, target=at([affine([(piece.address, 1)], -span.start)]))]
        share = reader.rewritten({whole: at([affine([(along, 1)])])})
        changes[reader].append(recut(share, reader.axes[0], [(along, 1)], span.start))
    return expanded(body, lambda store: changes.get(store, [store]))


def by_rows(body: list[Statement]) -> list[Statement]:
    """Where a buffer is written row by row, a flat loop over it becomes a loop over those rows."""
    lengths: dict[Buffer, int] = {}
    for store in stores(body):
        length = store.axes[-1].size if len(store.axes) > 1 and _is_dense(store) else 1
        if length % SHORT == 0 or length > 4 * SHORT:  # else the rows' ends would waste too much of a vector
            lengths[store.buffer] = length

    def split(store: Store) -> list[Store]:
        places = sorted(store.loads | {store.target}, key=lambda place: place.data.name)
        for along, place in itertools.product(store.axes + store.reduced, places):
            rows, rest = divmod(along.size, length := lengths.get(place.data, along.size))
            if rows > 1 and not rest and stride(place.args[0], along) == 1 and along is not store.ordered:
                return [recut(store, along, [(axis(rows), length), (axis(length), 1)])]
        return [store]

    return expanded(body, split)


def merged(body: list[Statement]) -> list[Statement]:
    """Two passes in a row over the same elements become one."""
    result: list[Statement] = []
    for each in body:
        if isinstance(each, Block):
            result.append(replace(each, body=merged(each.body)))
        elif result and isinstance(first := result[-1], Store) and (both := _in_one_pass(first, each)):
            result[-1] = both
        else:
            result.append(each)
    return result


def _in_one_pass(first: Store, second: Store) -> Store | None:
    if (
        [x.size for x in first.axes] != [x.size for x in second.axes]
        or not first.axes
        or not _is_dense(first)
    ):
        return None
    second = second.rewritten(dict(zip(second.axes, first.axes)))
    touched = {x for x in first.loads | second.loads if x.data == first.buffer} | {second.target}
    if first.reduction or second.reduction or touched != {first.target}:
        return None
    if first.value.depth + second.value.depth > MAX_DEPTH:
        return None
    return replace(first, value=rewrite(second.value, {first.target: first.value}))


def by_selection(body: list[Statement]) -> list[Statement]:
    """A write to one of a few elements, which data picks, goes to all of them. They can stay in registers."""

    def masked(store: Store) -> list[Store]:
        (index, *others) = [*linear(store.address)[0]] or [store.address]
        if (
            store.axes
            or store.reduction
            or others
            or index.op != "check"
            or not 1 < index.size <= SHORT
            or store.buffer.kind != "temporary"
            or any(load.data == store.buffer for load in store.loads - {store.target} | index.loads)
        ):
            return [store]
        along = axis(index.size)
        place = rewrite(store.target, {index: along})
        chosen = along.to(torch.int32).equals(index.to(torch.int32))
        return [Store(place, where(chosen, rewrite(store.value, {store.target: place}), place), (along,))]

    return expanded(body, masked)
