"""What decompositions are made with: their register, and a few operators that torch lacks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload

from dopatorch.engine.fused.ir import Block, Statement, Store, axis, maximum, minimum
from dopatorch.engine.fused.lower import checked, element, lowers, reduction, scan, store
from dopatorch.engine.fused.recording import Call

aten = torch.ops.aten
ERRORS = {"ValueError": ValueError, "LinAlgError": torch.linalg.LinAlgError}
OWN: dict[Any, Callable] = {}
"""Our decompositions, by operator. One that returns `NotImplemented` leaves its operator as it is."""


def decomposes(*ops: OpOverload) -> Callable[[Callable], Callable]:
    """A decorator that registers a function as the decomposition of these operators."""

    def register(function: Callable) -> Callable:
        OWN.update(dict.fromkeys(ops, function))
        return function

    return register


def _primitive(function: Callable) -> Callable:
    """Makes an operator of a function, which the tracer then records as one call."""
    name = f"dopatorch::{function.__name__}"
    torch.library.define(name, torch.library.infer_schema(function, mutates_args=()))
    torch.library.impl(name, "CompositeExplicitAutograd", function)
    return getattr(torch.ops.dopatorch, function.__name__)


@_primitive
def contract(a: Tensor, b: Tensor, count: int) -> Tensor:
    """The sum of `a * b` over the last `count` axes. Both have the same number of axes."""
    axes = [*range(a.dim())]
    return torch.einsum(a, axes, b, axes, axes[: a.dim() - count]).clone(
        memory_format=torch.contiguous_format
    )


@lowers("contract")
def _contract(call: Call) -> list[Store]:
    a, b, count = call.arguments.values()
    index = [axis(n) for n in np.broadcast_shapes(a.shape, b.shape)]
    kept, summed = index[: len(index) - count], index[len(index) - count :]
    return reduction(element(call.out, kept), element(a, index) * element(b, index), kept, "add", summed)


@_primitive
def laid_out(x: Tensor) -> Tensor:
    """A contiguous copy that the kernel does make, because it is then read many times."""
    return x.clone(memory_format=torch.contiguous_format)


@lowers("laid_out")
def _laid_out(call: Call) -> list[Store]:
    return [replace(store(call.out, lambda i: element(call.arguments["x"], i)), inlines=False)]


@_primitive
def running_extreme(x: Tensor, dim: int, largest: bool) -> Tensor:
    """The values of `cummax` or `cummin`."""
    return (x.cummax(dim) if largest else x.cummin(dim)).values


@lowers("running_extreme")
def _running_extreme(call: Call) -> list[Store]:
    return scan(call, call.arguments["x"], maximum if call.arguments["largest"] else minimum)


@_primitive
def require(holds: Tensor, error: str, message: str) -> Tensor:
    """True. The kernel, though not the trace, raises one of `ERRORS` unless every element holds."""
    return holds.new_ones(())


@lowers("require")
def _require(call: Call) -> list[Statement]:
    holds, result = call.arguments["holds"], element(call.out)
    index = [axis(n) for n in holds.shape]
    return [
        *reduction(result, element(holds, index), [], "and", index),
        Store(result, checked(~result, 1, call).equals(0)),
        Block(result, []),  # a reader, so that the check is not dropped
    ]
