"""Operators that a kernel hands to torch: it calls back into Python with the addresses of their tensors."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._ops import OpOverload

from dopatorch.engine.fused.ir import Node, Statement, Store, affine, expanded, stores, with_loads
from dopatorch.engine.fused.lower import lowers
from dopatorch.engine.fused.recording import Buffer, Call, View

CALLBACK = Buffer("shared", "#callback", 1)
"""Its address is that of a function `(site, addresses)`, which clears the first address if it succeeds."""

torch.library.define("dopatorch::library_", "(Tensor(a!) self) -> ()")
LIBRARY = torch.ops.dopatorch.library_.default
"""Recorded once for each tensor that the operator writes. The first has its `Errand` and all its `views`."""


@dataclass(frozen=True)
class Operand:
    """Stands for one of a call's views. torch conjugates and negates some tensors lazily."""

    number: int
    conjugate: bool
    negative: bool


@dataclass
class Errand:
    """An operator with its arguments, and the tensors that its results go to."""

    op: OpOverload
    args: tuple
    kwargs: dict[str, Any]
    results: list[Operand]


def is_heavy(op: OpOverload, args: tuple, most: float) -> bool:
    """Returns whether it is a product of two matrices, or a convolution, of over `most` multiplications."""
    match op.overloadpacket.__name__:
        case "mm" | "bmm" | "addmm" | "baddbmm":
            a, b = args[-2:]
            return min(a.shape[-2], b.shape[-1]) > 1 and a.numel() * b.shape[-1] > most
        case "convolution":
            return args[0].numel() // args[0].shape[1] * args[1].numel() > most
        case "convolution_backward":
            return args[1].numel() // args[1].shape[1] * args[2].numel() > most
    return False


def _start(view: View) -> Node:
    return Node("load", torch.uint8, [affine()], view.buffer)


@lowers("library_")
def _library(call: Call) -> list[Store]:
    """A store that the passes take for reading and writing these buffers, and that stores nothing."""
    places = map(_start, [*call.arguments["views"], call.out])
    callback = Node("load", torch.uint8, [affine()], CALLBACK)
    site = call.site if call.arguments["errand"] else None
    return [Store(_start(call.out), Node("library", torch.uint8, [callback, *places], site))]


def with_operands_pinned(body: list[Statement]) -> list[Statement]:
    """Returns the body with the temporaries that torch sees made into buffers that no pass rearranges."""
    seen = {load.data for store in stores(body) if store.value.op == "library" for load in store.loads}
    pinned = {buffer: replace(buffer, kind="pinned") for buffer in seen if buffer.kind == "temporary"}

    def visit(root: Node) -> Node:
        return with_loads(root, lambda x: Node("load", x.dtype, x.args, pinned.get(x.data, x.data)))

    return expanded(body, lambda store: [store.changed(visit)]) if pinned else body
