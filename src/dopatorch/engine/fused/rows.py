"""Runs a long computation over several short rows at once, though data picks where each row is read."""

import functools
import math
from dataclasses import replace

import torch

from dopatorch.engine.fused.instructions import REGISTER_BYTES
from dopatorch.engine.fused.ir import SIZES, Node, Store, affine, axis, linear, rebuilt, stride
from dopatorch.engine.fused.vectorise import DEEP, WIDTH

ROWS_WIDTH = 4 * REGISTER_BYTES // SIZES[torch.float]  # about so many elements make one pass


def end_to_end(store: Store) -> Store | None:
    """The store with one axis for all its rows, if they fill no vector and it is a long chain or a copy.

    What does not lie end to end is read for each row in turn, as a `by_row` node.
    """
    along = store.vector
    if along is None or store.reduction or store.reads_itself:
        return None
    is_copy = store.value.op == "load" and store.value.args[0] is store.address
    if store.value.depth < DEEP and not is_copy:
        return None
    row = next((x for x in store.axes if stride(store.address, x) == along.size), None)
    if row is None or along.size != WIDTH // 2 or stride(store.address, along) != 1:
        return None
    flat = axis(row.size * along.size)

    @functools.cache
    def joined(node: Node) -> Node:
        if node.axes.isdisjoint((row, along)):
            return node
        if node.op == "load" and [stride(node.args[0], x) for x in (row, along)] == [along.size, 1]:
            terms, offset = linear(node.args[0])
            others = [(atom, factor) for atom, factor in terms.items() if atom not in (row, along)]
            return rebuilt(node, [affine([*others, (flat, 1)], offset)])
        if node.op in ("load", "axis"):
            return Node("by_row", node.dtype, [node, row, along, flat])
        return rebuilt(node, map(joined, node.args))

    axes = (*(x for x in store.axes if x is not row and x is not along), flat)
    passes = max(1, round(flat.size / ROWS_WIDTH))  # of one length, since a short one waits as long
    width = math.ceil(flat.size / passes / WIDTH) * WIDTH
    return replace(store.changed(joined), axes=axes, vector=flat, width=width)
