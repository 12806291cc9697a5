"""Copies a small matrix that a loop multiplies by and leaves as it is, so that its rows start cache lines.

A vector that straddles two lines takes twice as long to read.
"""

import math
from dataclasses import replace

from dopatorch.engine.fused.ir import (
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    affine,
    expanded,
    linear,
    rewrite,
    written,
)
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.vectorise import LARGE, WIDTH, is_product

LINE = 64  # bytes
MOST_BYTES = 40_000  # a larger matrix comes from the second cache, wherever its rows start


def with_aligned_matrices(body: list[Statement]) -> list[Statement]:
    """Returns the body with each copy ahead of the outermost loop that it serves. It changes no bit."""
    result: list[Statement] = []
    for each in body:
        if isinstance(each, Block):
            copies, inner = _aligned(each.body) if each.repeats else ([], each.body)
            if copies:
                result.append(Block(each.condition, copies))
            each = replace(each, body=with_aligned_matrices(inner))
        result.append(each)
    return result


def _aligned(loop: list[Statement]) -> tuple[list[Statement], list[Statement]]:
    """The copies, and the loop that reads them."""
    changed = written(loop)
    copies: dict[Buffer, Statement] = {}

    def reading_copies(store: Store) -> list[Store]:
        for load in store.value.args if is_product(store, any) else ():
            copy = _copy(load, store.vector)
            if copy and load.data not in changed:
                copies[copy.buffer] = copy
                store = replace(store, value=rewrite(store.value, {load: copy.target}))
        return [store]

    body = expanded(loop, reading_copies)
    return list(copies.values()), body


def _copy(factor: Node, column: Node | None) -> Store | None:
    """What copies a factor, if that is a matrix of a suitable size whose rows run along `column`."""
    if factor.op != "load" or factor.data.kind == "temporary" or column is None:
        return None
    steps, offset = linear(factor.args[0])
    if len(steps) != 2 or steps.keys() != factor.axes or steps.get(column) != 1:
        return None
    (row,) = steps.keys() - {column}
    size = SIZES[factor.dtype]
    row_bytes = math.ceil(column.size * size / LINE) * LINE
    if column.size < WIDTH or not LARGE * size <= row.size * row_bytes <= MOST_BYTES:
        return None
    name = f"{factor.data.name}+{offset}.{row.size}x{column.size}.{steps[row]}.{factor.dtype}"
    buffer = Buffer("temporary", name, row.size * row_bytes)
    place = Node("load", factor.dtype, [affine([(row, row_bytes // size), (column, 1)])], buffer)
    return Store(place, factor, (row, column), vector=column)
