"""Tools for the code that stands between a program and the ATen operators that it applies."""

from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class OperatorMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # spares a second of imports


def is_intercepted() -> bool:
    """Whether operators now pass through a mode, a transform such as `vmap`, or autocast."""
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._len_torch_function_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_any_autocast_enabled()
    )


def named_arguments(op: OpOverload, args: tuple, kwargs: dict) -> dict[str, Any]:
    schema = op._schema.arguments
    defaults = {each.name: each.default_value for each in schema}
    return defaults | dict(zip(defaults, args)) | kwargs


def targets_of(op: OpOverload, args: tuple, kwargs: dict) -> list[Tensor]:
    """The tensors whose numbers this call changes."""
    if not op._schema.is_mutable or torch.Tag.inplace_view in op.tags:
        return []
    return written_by(op, named_arguments(op, args, kwargs))


def written_by(op: OpOverload, arguments: dict[str, Any]) -> list:
    """Those of its named arguments that the operator changes, be they tensors or what stands for them."""
    written = [arguments[x.name] for x in op._schema.arguments if x.alias_info and x.alias_info.is_write]
    return [each for each in tree_leaves(written) if each is not None]


def depends_on_values(op: OpOverload, args: tuple) -> bool:
    """Whether the call takes a tensor's value into Python, or a shape from it."""
    if op.overloadpacket.__name__ in ("index", "index_put", "index_put_", "_index_put_impl_"):
        return any(i is not None and i.dtype in (torch.bool, torch.uint8) for i in args[1])
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags
