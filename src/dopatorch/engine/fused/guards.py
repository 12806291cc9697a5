"""Makes sure that a trace of one learner stands for every step of every learner."""

import contextlib
import dis
import gc
import random
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np
from torch import Tensor
from torch._C import DisableTorchFunction
from torch.nn import Module
from torch.utils._python_dispatch import _disable_current_modes

import dopatorch
from dopatorch.core.part import assign, learner_tensors, shared_tensors
from dopatorch.core.population import select
from dopatorch.engine.fingerprint import attributes, describe
from dopatorch.engine.fused.recording import NeedsPython, Recording
from dopatorch.engine.fused.trace import trace
from dopatorch.engine.program import Program
from dopatorch.engine.watch import MACHINERY

_LIBRARIES = (
    *MACHINERY,
    *(str(Path(package.__file__ or "").parent) for package in (dopatorch, np)),
    "<frozen",
)
_STANDARD, _INSTALLED = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")


def faithful_trace(program: Program) -> Recording:
    """The program's recording, unless a fused step would differ from an eager one."""
    learner = select(program, [0])
    assign(learner, {name: table.clone() for name, table in shared_tensors(learner).items()})  # it may write
    tensors, before = learner_tensors(learner) | shared_tensors(learner), _python_state(learner)
    recording = trace(learner)
    after = learner_tensors(learner) | shared_tensors(learner)
    for name in [name for name in after if after[name] is not tensors.get(name)]:
        raise NeedsPython(f"{name} is bound to a new tensor; change it in place, with copy_()")
    for name, _ in _python_state(learner).items() ^ before.items():
        raise NeedsPython(f"{name} changes outside tensors; keep it in state()")
    with _outer_state_unchanged():
        again = trace(learner)
    if again.digest != recording.digest:
        pairs = zip(
            *([call for each in r.functions.values() for call in each.body] for r in (recording, again))
        )
        site = next((getattr(a, "site", 0) for a, b in pairs if repr(a) != repr(b)), 0)
        raise NeedsPython(f"{recording.lines[site]} computes something else each time that it runs")
    return recording


def _python_state(learner: Program) -> dict[str, Any]:
    generators = {"the random module": random.getstate(), "numpy.random": np.random.get_state()}
    classes = {
        f"{kind.__name__}.{name}": describe(value)
        for kind in {type(module) for module in learner.modules()}
        for name, value in vars(kind).items()
        if not name.startswith("__") and not callable(value) and not hasattr(value, "__get__")
    }
    return attributes(learner) | classes | {name: describe(value) for name, value in generators.items()}


def _is_users(code: CodeType) -> bool:
    path = code.co_filename
    return not path.startswith(_LIBRARIES) and (path.startswith(_INSTALLED) or not path.startswith(_STANDARD))


@contextlib.contextmanager
def _outer_state_unchanged() -> Iterator[None]:
    """Watch the globals and the enclosed variables that the user's functions name."""
    watched: dict[tuple[CodeType, str], tuple[Any, Any]] = {}
    rebound: list[str] = []

    def on_call(frame: FrameType, *_: Any) -> None:
        code = frame.f_code
        if not _is_users(code):
            return
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname == "STORE_GLOBAL" or (
                instruction.opname == "STORE_DEREF" and name in code.co_freevars
            ):
                rebound.append(
                    f"{code.co_filename}:{code.co_firstlineno} assigns to the outer variable {name}"
                )
        outer = {name: frame.f_globals.get(name) for name in code.co_names}
        for name, value in (outer | {name: frame.f_locals.get(name) for name in code.co_freevars}).items():
            if not isinstance(value, Tensor | Module) and (code, name) not in watched:
                with DisableTorchFunction(), _disable_current_modes():
                    watched[code, name] = value, describe(value)

    tracer, collecting = sys.gettrace(), gc.isenabled()
    gc.disable()  # its callbacks are not the program's doing
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(tracer)
        if collecting:
            gc.enable()
    for reason in rebound:
        raise NeedsPython(reason)
    for (code, name), (value, before) in watched.items():
        if describe(value) != before:
            raise NeedsPython(
                f"{code.co_filename}:{code.co_firstlineno} changes {name}, which is not in a tensor"
            )
