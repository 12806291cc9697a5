"""Checks indices once, ahead of the loops that use them, so that those loops have no branches."""

import functools
import math
from dataclasses import replace

import torch

from dopatorch.engine.fused.ir import Block, Node, Statement, Store, axis, packed, rebuilt, rewrite, written
from dopatorch.engine.fused.recording import Buffer

MANY = 64  # indices. So many, each used once, are quicker to check as they come.


def with_checks_ahead(body: list[Statement]) -> list[Statement]:
    result: list[Statement] = []
    checked: dict[Node, Buffer] = {}  # by the check, with standard axes and no site
    standard = functools.cache(lambda place, size: axis(size))

    def with_standard_axes(node: Node, axes: tuple[Node, ...]) -> Node:
        return rewrite(node, {x: standard(k, x.size) for k, x in enumerate(axes)})

    def trusted(node: Node, loops: tuple[Node, ...]) -> Node:
        axes = tuple(x for x in loops if x in node.axes)
        count = math.prod(x.size for x in axes)
        if node.op != "check" or (axes == loops and count > MANY):
            return node
        address = packed(axes)
        size, site, wraps = node.data
        key = with_standard_axes(Node("check", node.dtype, node.args, (size, None, wraps)), axes)
        if key not in checked:
            checked[key] = Buffer("temporary", f"{site}.checked.{len(result)}", 8 * count)
            result.append(Store(Node("load", torch.int64, [address], checked[key]), node, axes))
        return Node("within", torch.int64, [Node("load", torch.int64, [address], checked[key])], (size,))

    def hoisted(store: Store) -> Store:
        @functools.cache
        def visit(node: Node) -> Node:
            node = rebuilt(node, map(visit, node.args))
            return trusted(node, store.axes + store.reduced)

        return from_copy(store.changed(visit))

    def from_copy(store: Store) -> Store:
        """A list of indices that has been looked up for a check need not be looked up again to be stored."""
        axes = tuple(x for x in store.axes if x in store.value.axes)
        lists = {key.args[0]: x for key, x in checked.items() if key.axes and key.loads and not key.data[2]}
        copy = lists.get(with_standard_axes(store.value, axes)) if lists else None
        return replace(store, value=Node("load", torch.int64, [packed(axes)], copy)) if copy else store

    for each in body:
        result.append(
            replace(each, body=with_checks_ahead(each.body)) if isinstance(each, Block) else hoisted(each)
        )
        changed = written([each])
        for key in [key for key in checked if any(load.data in changed for load in key.loads)]:
            del checked[key]
    return result
