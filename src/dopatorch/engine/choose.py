"""Picks the engine that runs a program."""

import logging
import math
from typing import Literal

import torch

from dopatorch.core.origin import is_all_shipped
from dopatorch.core.part import parts
from dopatorch.core.population import moved, select
from dopatorch.engine.eager import Eager
from dopatorch.engine.fused import native
from dopatorch.engine.fused.mixed import Mixed
from dopatorch.engine.fused.recording import Call, Recording
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.gpu.runner import FusedOnGpu
from dopatorch.engine.guards.faithful import faithful_trace
from dopatorch.engine.guards.independence import require_independence
from dopatorch.engine.lockstep import Lockstep
from dopatorch.engine.program import Engine, Program
from dopatorch.engine.verdicts import MixesLearners, NeedsPython, Unfusable
from dopatorch.errors import SettingError

log = logging.getLogger(__name__)
EngineName = Literal["auto", "fused", "eager"]
ONE_AT_A_TIME = "Running eagerly, one learner at a time: %s"
MATRIX_WORK = 100_000_000
"""A learner's multiplications that go to BLAS: those of one product, or on a GPU of one step."""
BLAS_THREADS = 4  # for each learner. With fewer, a kernel's own products are quicker.
FEW = 32  # learners. More can share the cost of Python in an eager step.


def _matrix_work(recording: Recording) -> int:
    """The multiplications in a step's convolutions and products of two matrices, but not with a vector."""
    work = 0
    for call in (x for x in recording.functions["step"].body if isinstance(x, Call)):
        if call.op == torch.ops.aten.bmm.default:
            shape = (*call.out.shape, call.arguments["self"].shape[2])
            work += math.prod(shape) if min(shape[1:]) > 1 else 0
        elif call.op == torch.ops.dopatorch.contract.default:
            work += math.prod(torch.broadcast_shapes(call.arguments["a"].shape, call.arguments["b"].shape))
    return work


def choose_engine(program: Program, wanted: EngineName = "auto", threads: int = 1) -> Engine:
    """An engine that steps the learners together. Raises `NeedsPython` if each must run by itself."""
    try:
        return _examined(program, wanted, threads)
    except MixesLearners as reason:
        if wanted == "eager":
            raise NeedsPython(str(reason)) from None
        raise SettingError(str(reason)) from None
    except Unfusable as reason:
        if wanted == "fused":
            raise SettingError(f"engine=fused cannot run this: {reason}") from None
        if isinstance(reason, NeedsPython):
            raise
        if wanted == "auto":
            log.warning("Running eagerly: %s", reason)
        return _eager(program)


def _examined(program: Program, wanted: EngineName, threads: int) -> Engine:
    """Raises a plain `Unfusable` only for a program whose learners can be stepped together eagerly."""
    for part in parts(program):
        if part.eager_only:
            raise (Unfusable if is_all_shipped(program) else NeedsPython)(part.eager_only)
    on_cpu = program
    if not program.phase.is_cpu:
        on_cpu = moved(select(program, range(min(3, len(program.phase)))), "cpu")
    may_mix = wanted == "auto" and program.phase.is_cpu
    has_idle_cores = threads >= BLAS_THREADS * len(program.phase)
    recording = faithful_trace(on_cpu, MATRIX_WORK if may_mix and has_idle_cores else math.inf)
    if recording.by_user or not native.is_compiled(recording, "plain", 1):  # else it has passed before
        require_independence(on_cpu, recording)
    can_be_eager = (
        program.phase.is_cpu or not recording.errors
    )  # in lockstep, idle learners would fail checks
    if not can_be_eager and (wanted == "eager" or recording.obstacles or recording.errands):
        raise NeedsPython(f"{recording.lines[min(recording.errors)]} checks a tensor's values")
    if wanted == "eager":
        return _eager(program)
    if recording.obstacles:
        raise Unfusable(recording.obstacles[0])
    if recording.errands:
        if not may_mix or len(program.phase) > FEW:
            raise Unfusable(recording.errands[0])
        mixed = Mixed(program, recording)
        log.warning("Leaving some operators to torch: %s", recording.errands[0])
        return mixed
    if program.phase.is_cpu:
        return Fused(program, recording, threads)
    if wanted == "auto" and can_be_eager and (work := _matrix_work(recording)) > MATRIX_WORK:
        raise Unfusable(f"BLAS is quicker at a step's matrix products ({work:,} multiplications)")
    return FusedOnGpu(program, recording, threads)


def _eager(program: Program) -> Engine:
    return Eager(program) if program.phase.is_cpu else Lockstep(program)
