"""Cuts a large sum of products into blocks of results that fill the registers. It changes no bit."""

import math

from dopatorch.engine.fused.instructions import REGISTER_BYTES
from dopatorch.engine.fused.ir import SIZES, Node, Store, axis
from dopatorch.engine.fused.reshape import recut
from dopatorch.engine.fused.vectorise import sharing

TOTALS = 24 if REGISTER_BYTES == 64 else 12  # registers. The others hold the factors.
MOST_ROWS = 10  # more gain nothing, and take longer to compile
Blocked = tuple[Store, list[Node]]
"""A store with the axes to unroll."""


def block_width(store: Store) -> int:
    """Returns the elements of a block along the vector axis."""
    assert store.vector is not None
    widest = TOTALS // 6 * REGISTER_BYTES // SIZES[store.value.dtype]
    return widest if store.vector.size >= widest else 2 * REGISTER_BYTES // SIZES[store.value.dtype]


def blocks(store: Store) -> list[Blocked]:
    """Returns stores that together do the work of this one."""
    assert store.vector is not None
    sideways = store.vector is store.across
    elements = store.ways if sideways else min(store.vector.size, block_width(store))
    registers = math.ceil(elements * SIZES[store.value.dtype] / REGISTER_BYTES)
    room = TOTALS // (registers if sideways else registers * store.ways)
    return _cut(store, sharing(store, store.vector), min(room, MOST_ROWS))


def _cut(store: Store, rows: list[Node], room: int) -> list[Blocked]:
    if not rows or room < 2:
        return [(store, [])]
    along, *others = rows
    count = max(k for k in range(1, room + 1) if along.size % k == 0)
    if 2 * count <= room < along.size:
        count = room
    unrolled = axis(count)
    whole = recut(store, along, [(axis(along.size // count), count), (unrolled, 1)])
    result = [(each, [unrolled, *more]) for each, more in _cut(whole, others, room // count)]
    if left := along.size % count:
        rest = axis(left)
        result.append((recut(store, along, [(rest, 1)], along.size - left), [rest] if left > 1 else []))
    return result
