"""Spares `exp` its care for overflow and underflow where a clamp rules them out. It changes no bit."""

from dataclasses import replace

import torch

from dopatorch.engine.fused.recording import Buffer, Call, Function, Loop, View, changed_in_place

MODERATE = 86  # exp(±86) is a normal float32


def with_moderate_exponents(function: Function) -> Function:
    """Gives each such call the further argument `moderate`."""
    changed = changed_in_place(function.body)
    moderate: set[tuple[Buffer, torch.dtype]] = set()

    def visit(call: Call | Loop) -> Call | Loop:
        if isinstance(call, Loop):
            return replace(call, body=[*map(visit, call.body)])
        name, x = call.op.overloadpacket.__name__, call.arguments.get("self")
        reads_moderate = isinstance(x, View) and (x.buffer, x.dtype) in moderate
        if name == "exp" and reads_moderate:
            return replace(call, arguments=call.arguments | {"moderate": "yes"})
        is_moderate = _is_moderate_clamp(call) if name == "clamp" else name == "neg" and reads_moderate
        if is_moderate and call.out.dtype.is_floating_point and call.out.buffer not in changed:
            moderate.add((call.out.buffer, call.out.dtype))
        return call

    return replace(function, body=[*map(visit, function.body)])


def _is_moderate_clamp(call: Call) -> bool:
    limits = call.arguments["min"], call.arguments["max"]
    return all(isinstance(limit, int | float) and abs(limit) <= MODERATE for limit in limits)
