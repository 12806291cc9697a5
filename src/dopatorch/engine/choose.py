"""Picks the engine that runs a program."""

import logging
from typing import Literal

from dopatorch.core.part import parts
from dopatorch.core.population import select
from dopatorch.engine.eager import Eager, OneByOne
from dopatorch.engine.fused.guards import faithful_trace
from dopatorch.engine.fused.independence import MixesLearners, require_independence
from dopatorch.engine.fused.recording import NeedsPython, Unfusable
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.program import Engine, Program
from dopatorch.errors import SettingError

log = logging.getLogger(__name__)
EngineName = Literal["auto", "fused", "eager"]


def choose_engine(program: Program, wanted: EngineName = "auto", threads: int = 1) -> Engine:
    """The fused engine if it is wanted and can be trusted with the program, otherwise an eager one."""
    try:
        for reason in filter(None, (part.eager_only for part in parts(program))):
            raise Unfusable(reason)
        on_cpu = select(program, range(min(3, len(program.phase)))).cpu()
        recording = faithful_trace(on_cpu)
        require_independence(on_cpu, recording)
        if not program.phase.is_cpu:
            raise Unfusable("the fused engine runs on the CPU")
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
