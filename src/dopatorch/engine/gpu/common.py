"""Tables that no step changes and that are equal in all learners. One copy stays in the cache for all."""

import functools
from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from dopatorch.core.part import learner_tensors
from dopatorch.engine.fused.ir import Node, Statement, expanded, rebuilt
from dopatorch.engine.fused.recording import Call, Recording, flattened
from dopatorch.engine.gpu.layout import TINY
from dopatorch.engine.program import Program


def constant_tables(recording: Recording) -> tuple[str, ...]:
    """The names of the learners' tensors that are only read, apart from those that fit a few registers."""
    steps = [x for function in recording.functions.values() for x in flattened(function.body)]
    written = {x.out.buffer for x in steps if isinstance(x, Call)}
    tables = [x for x in recording.buffers if x.kind == "learner" and x.size > TINY]
    return tuple(x.name for x in tables if x not in written)


def _is_common(tensor: Tensor) -> bool:
    rows = tensor.detach().flatten(1).view(torch.uint8)
    return rows[0].equal(rows[-1]) and rows[1:].equal(rows[:-1])


def common_among(program: Program, names: Collection[str]) -> tuple[str, ...]:
    """Those of the tensors in which all learners hold the same bits."""
    tensors = learner_tensors(program) if names else {}
    return tuple(name for name in names if _is_common(tensors[name]))


def with_common(body: list[Statement], names: Collection[str]) -> list[Statement]:
    """The statements, with every learner reading the first one's copy of these tensors."""

    @functools.cache
    def changed(node: Node) -> Node:
        node = rebuilt(node, map(changed, node.args))
        if node.op == "load" and node.data.kind == "learner" and node.data.name in names:
            return Node("load", node.dtype, node.args, replace(node.data, kind="shared"))
        return node

    return expanded(body, lambda store: [store.changed(changed)])
