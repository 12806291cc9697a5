"""Finds the tensors that a program writes to, and keeps it from writing to some."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from dopatorch.core.copying import storage
from dopatorch.core.operators import OperatorMode, targets_of
from dopatorch.core.part import learner_tensors
from dopatorch.core.population import moved, select
from dopatorch.engine.program import FUNCTIONS, Program
from dopatorch.engine.watch import loops_go_to


class ReadOnly(OperatorMode):
    """Skips the operators that would write to these tensors, or to views of them."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self.storages = set(map(storage, tensors))

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        targets = targets_of(op, args, kwargs or {})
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
        self.storages.update(map(storage, targets_of(op, args, kwargs or {})))
        return op(*args, **kwargs or {})


@torch.no_grad()
def written_tensors(program: Program) -> set[str]:
    """The names of the tensors that a branch-free program writes to. It stays as it is."""
    learner = moved(select(program, [0]), "cpu")
    with _Writes() as writes, loops_go_to(lambda times, body, _: body(torch.zeros_like(times))):
        for name in FUNCTIONS:
            getattr(learner, name)()
    return {name for name, x in learner_tensors(learner).items() if storage(x) in writes.storages}
