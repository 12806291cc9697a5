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
    copies: dict[str, Statement] = {}

    def aligned(store: Store) -> list[Store]:
        for load in store.value.args if is_product(store, any) else ():
            if load.op != "load" or load.data.kind == "temporary" or load.data in changed:
                continue
            steps, offset = linear(load.args[0])
            if len(steps) != 2 or steps.keys() != load.axes or steps.get(store.vector) != 1:  # type: ignore[arg-type]
                continue
            row, column = sorted(steps, key=lambda along: along is store.vector)
            size = SIZES[load.dtype]
            length = math.ceil(column.size * size / LINE) * LINE
            if column.size >= WIDTH and LARGE * size <= row.size * length <= MOST_BYTES:
                name = f"{load.data.name}+{offset}.{row.size}x{column.size}.{steps[row]}.{load.dtype}"
                buffer = Buffer("temporary", name, row.size * length)
                copy = Node("load", load.dtype, [affine([(row, length // size), (column, 1)])], buffer)
                copies[name] = Store(copy, load, (row, column), vector=column)
                store = replace(store, value=rewrite(store.value, {load: copy}))
        return [store]

    body = expanded(loop, aligned)
    return list(copies.values()), body
