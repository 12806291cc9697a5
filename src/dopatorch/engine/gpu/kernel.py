"""Assembles a GPU kernel as one LLVM module, whose entry point is `run`."""

import math
from typing import NamedTuple

from dopatorch.engine.fused.recording import Buffer, Recording
from dopatorch.engine.fused.schedule import taped
from dopatorch.engine.gpu.emit import DECLARATIONS, GLOBAL, ThreadEmitter
from dopatorch.engine.gpu.layout import WARP, places
from dopatorch.engine.gpu.schedule import TEAMS_LAUNCHED, capacity, plan
from dopatorch.engine.verdicts import Unfusable

ENTRY = "run"
STATUS = "#status"
REGISTERS = 128  # for each thread, so that an H100 runs 67,000 threads at once
MAX_ARGUMENTS = 512  # of eight bytes
WIDEST = 16  # bytes that one instruction reads


class Kernel(NamedTuple):
    code: str
    team: int
    """The number of threads for each learner."""
    arguments: list[str]
    """The names of the addresses and integers that it takes."""
    scratch: dict[str, int]
    """The arguments that must have this many bytes of room for each team."""


def alignment(buffer: Buffer) -> int:
    """What the kernel takes the address of a buffer to be a multiple of."""
    return math.gcd(buffer.size, WIDEST)


def _argument_name(buffer: Buffer) -> str:
    return f"#scratch.{buffer.name}" if buffer.kind == "scratch" else buffer.name


def source(
    recording: Recording, watching: bool, team: int | None = None, common: tuple[str, ...] = ()
) -> Kernel:
    """The kernel as LLVM text. It holds numbers and generated names, and nothing that a user wrote."""
    body, layout = plan(recording, watching, team, common)
    integers = {
        name: f"%number{k}" for k, name in enumerate([TEAMS_LAUNCHED, *map(capacity, taped(watching))])
    }
    parameters = {STATUS: f"{GLOBAL} noalias %status"} | {name: f"i64 {x}" for name, x in integers.items()}
    code = ThreadEmitter(layout.team, integers)
    used = sorted({place.data for place in places(body)}, key=lambda x: (x.kind, x.name))
    for k, buffer in enumerate(used):
        if buffer.kind in ("learner", "temporary"):
            code.pointers[buffer] = code.allocate(f"[{buffer.size} x i8]", WIDEST)
        else:
            code.pointers[buffer] = f"%given{k}"
            code.pointer_types[f"%given{k}"] = GLOBAL
            parameters[_argument_name(buffer)] = f"{GLOBAL} noalias align {alignment(buffer)} %given{k}"
    if len(parameters) > MAX_ARGUMENTS:
        raise Unfusable(f"it has {len(parameters)} tensors, and a GPU kernel takes {MAX_ARGUMENTS}")
    code.statements(body)
    lines = [
        *code.declarations,
        f"define ptx_kernel void @{ENTRY}({', '.join(parameters.values())}) #1 {{",
        *code.allocations,
        *code.lines,
        "ret void\n}",
        DECLARATIONS,
        'attributes #1 = { convergent nounwind "no-builtins" }',
        "!nvvm.annotations = !{!2, !3}",
        f'!2 = !{{ptr @{ENTRY}, !"maxnreg", i32 {REGISTERS}}}',
        f'!3 = !{{ptr @{ENTRY}, !"maxntidx", i32 {WARP}}}',
    ]
    scratch = {_argument_name(x): x.size for x in used if x.kind == "scratch"}
    return Kernel("\n".join(lines), layout.team, list(parameters), scratch)
