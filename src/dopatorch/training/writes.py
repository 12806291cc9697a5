"""Finds the tensors that a program writes to, and keeps it from writing to some."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

from dopatorch.core.copying import storage
from dopatorch.core.part import learner_tensors
from dopatorch.core.population import moved, select
from dopatorch.engine.program import FUNCTIONS, Program
from dopatorch.engine.watch import OperatorMode, loops_go_to, named_arguments


def _targets(op: OpOverload, args: tuple, kwargs: dict) -> list[Tensor]:
    """The tensors whose numbers this call changes."""
    if not op._schema.is_mutable or torch.Tag.inplace_view in op.tags:
        return []
    arguments = named_arguments(op, args, kwargs)
    written = [arguments[x.name] for x in op._schema.arguments if x.alias_info and x.alias_info.is_write]
    return [each for each in tree_leaves(written) if isinstance(each, Tensor)]


class ReadOnly(OperatorMode):
    """Skips the operators that would write to these tensors, or to views of them."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self.storages = set(map(storage, tensors))

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        targets = _targets(op, args, kwargs or {})
        if not any(storage(each) in self.storages for each in targets):
            return op(*args, **kwargs or {})
        if not op._schema.returns:
            return None
        return targets[0] if len(targets) == 1 else tuple(targets)


class _Writes(OperatorMode):
    def __init__(self) -> None:
        super().__init__()
        self.storages: set[int] = set()

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        self.storages.update(map(storage, _targets(op, args, kwargs or {})))
        return op(*args, **kwargs or {})


@torch.no_grad()
def written_tensors(program: Program) -> set[str]:
    """The names of the tensors that a branch-free program writes to. It stays as it is."""
    learner = moved(select(program, [0]), "cpu")
    with _Writes() as writes, loops_go_to(lambda times, body, _: body(torch.zeros_like(times))):
        for name in FUNCTIONS:
            getattr(learner, name)()
    return {name for name, x in learner_tensors(learner).items() if storage(x) in writes.storages}
