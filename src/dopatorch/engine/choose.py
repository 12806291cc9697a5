"""Picks the engine that runs a program."""

import logging
import math
from typing import Literal

import torch

from dopatorch.core.part import parts
from dopatorch.core.population import select
from dopatorch.engine.eager import Eager, OneByOne
from dopatorch.engine.fused.guards import faithful_trace
from dopatorch.engine.fused.independence import MixesLearners, require_independence
from dopatorch.engine.fused.recording import Call, NeedsPython, Recording, Unfusable
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.lockstep import Lockstep
from dopatorch.engine.program import Engine, Program
from dopatorch.engine.relay import Relay, turn_of
from dopatorch.errors import SettingError

log = logging.getLogger(__name__)
EngineName = Literal["auto", "fused", "eager"]
MATRIX_WORK = 100_000_000  # per learner, so that the size of the population never changes the engine


def _matrix_work(recording: Recording) -> int:
    """The multiplications in a step's products of two matrices. Those with a vector are as quick fused."""
    products = (
        x
        for x in recording.functions["step"].body
        if isinstance(x, Call) and x.op == torch.ops.aten.bmm.default
    )
    shapes = [(*call.out.shape, call.arguments["self"].shape[2]) for call in products]
    return sum(math.prod(shape) for shape in shapes if min(shape[1:]) > 1)


def choose_engine(program: Program, wanted: EngineName = "auto", threads: int = 1) -> Engine:
    """The fused engine if it is wanted and can be trusted with the program, otherwise an eager one."""
    try:
        turn = None if wanted == "eager" else turn_of(program)
        for reason in filter(None, (part.eager_only for part in parts(turn or program))):
            raise Unfusable(reason)
        on_cpu = select(turn or program, range(min(3, len(program.phase)))).cpu()
        recording = faithful_trace(on_cpu)
        require_independence(on_cpu, recording)
        if not program.phase.is_cpu:
            if wanted == "fused":
                raise Unfusable("the fused engine runs on the CPU")
            return Lockstep(program)
        for reason in recording.obstacles:
            raise Unfusable(reason)
        if wanted == "auto" and (work := _matrix_work(recording)) > MATRIX_WORK:
            raise Unfusable(f"BLAS is quicker at a step's matrix products ({work:,} multiplications)")
        if turn:
            return Relay(program, turn, recording)
        return Eager(program) if wanted == "eager" else Fused(program, recording, threads)
    except (Unfusable, MixesLearners) as reason:
        if isinstance(reason, MixesLearners) and wanted != "eager":
            raise
        if wanted == "fused":
            raise SettingError(f"engine=fused cannot run this: {reason}") from None
        if isinstance(reason, NeedsPython | MixesLearners):
            log.warning("Running eagerly, one learner at a time: %s", reason)
            return OneByOne(program)
        if wanted == "auto":
            log.warning("Running eagerly: %s", reason)
        return Eager(program)
