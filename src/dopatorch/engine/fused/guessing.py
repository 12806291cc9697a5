"""Lets the processor guess a learner's choices. It changes no bit.

One learner's step is a chain, in which everything waits for the choice before it. Written as a branch, a
choice among a few numbers is predicted, so the next step starts while this one is still being worked out.
"""

from dataclasses import replace

import torch

from dopatorch.engine.fused.ir import Node, Statement, Store, stores
from dopatorch.engine.fused.ranges import Range, Ranges
from dopatorch.engine.fused.recording import Buffer

OPTIONS = 4  # among more, a guess is seldom right


def with_guesses(step: list[Statement]) -> list[Statement]:
    """Guesses each small integer that waits for real numbers which the steps themselves change."""
    ranges = Ranges(step)
    late = {x.buffer for x in stores(step) if x.buffer.kind == "learner" and x.target.dtype.is_floating_point}
    result: list[Statement] = []
    for statement in step:
        for store in stores([statement]):
            found = ranges.enter(store)
            if not any(load.data in late for load in store.loads):
                continue
            is_one = store is statement and not store.axes and not store.reduction
            if is_one and found and found.high - found.low < OPTIONS and store.target.dtype != torch.bool:
                statement = replace(store, value=Node("guessed", store.value.dtype, [store.value], found))
            else:
                late.add(store.buffer)
        result.append(statement)
    return result


def with_guessed_ends(step: list[Statement], phase: Buffer) -> list[Statement]:
    """Guesses each flag that decides the phase and enters real arithmetic. The loop branches on it anyway."""
    deciding = {phase}
    in_arithmetic = {
        load.data for store in stores(step) if store.target.dtype.is_floating_point for load in store.loads
    }
    result: list[Statement] = []
    for statement in reversed(step):
        if isinstance(statement, Store) and statement.buffer in deciding and statement.work == 1:
            if statement.target.dtype == torch.bool and statement.buffer in in_arithmetic:
                guess = Node("guessed", torch.int32, [statement.value.to(torch.int32)], Range(0, 1))
                statement = replace(statement, value=guess.to(torch.bool))
            elif not statement.target.dtype.is_floating_point:
                deciding |= {load.data for load in statement.loads if load.data.kind == "temporary"}
        result.append(statement)
    return result[::-1]
