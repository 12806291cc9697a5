"""Traces a program, and shows that the trace is what every step would do.

If each of a program's functions reads only recorded Python state, and leaves all of it as it was, then every
call meets the same Python state as the traced one did, and so applies the same operators.
"""

import contextlib
import gc
import math
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from torch._C import DisableTorchFunction
from torch.utils._python_dispatch import _disable_current_modes

from dopatorch.core.generators import Generators
from dopatorch.core.loops import Body
from dopatorch.core.origin import is_all_shipped
from dopatorch.core.population import learner_views, select
from dopatorch.engine.fused.recording import Recording
from dopatorch.engine.fused.trace import trace
from dopatorch.engine.guards.bytecode import catches_errors, mentions
from dopatorch.engine.guards.inventory import Inventory
from dopatorch.engine.program import Program
from dopatorch.engine.verdicts import NeedsPython, binding
from dopatorch.errors import SettingError


def faithful_trace(program: Program, heaviest: float = math.inf) -> Recording:
    """The recording of one learner. Neither the program nor anything that it reaches is changed."""
    if found := learner_views(program):
        raise NeedsPython(f"{found[0]} is a view of another tensor; take the view where it is used")
    learner = select(program, [0])
    watch = _Watch(learner)
    generators = Generators(0)
    try:
        with binding(), generators.in_use():
            with calls_go_to(watch.on_call):
                recording = trace(learner, watch.unchanged, heaviest)
            recording.by_user = bool(watch.executed) or not is_all_shipped(program)
            if watch.executed:
                _require_same(
                    recording, trace(learner, heaviest=heaviest)
                )  # which is also where a debugger stops
    except SettingError:
        raise
    except Exception as error:  # if it is the program's own, its real steps will raise it again
        raise NeedsPython(f"tracing it failed with {type(error).__name__}: {error}") from None
    finally:
        watch.inventories[0].restore()
    if generators.drawn:
        raise NeedsPython("it draws from a global random generator, not from a Stream")
    return recording


def _require_same(first: Recording, second: Recording) -> None:
    if first.digest != second.digest:
        calls = ([call for each in x.functions.values() for call in each.body] for x in (first, second))
        site = next((getattr(a, "site", 0) for a, b in zip(*calls) if repr(a) != repr(b)), 0)
        raise NeedsPython(f"{first.lines[site]} computes something else each time that it runs")


@contextlib.contextmanager
def _unrecorded() -> Iterator[None]:
    """What the guards do with tensors is no part of the trace."""
    with DisableTorchFunction(), _disable_current_modes():
        yield


@contextlib.contextmanager
def calls_go_to(on_call: Callable) -> Iterator[None]:
    """Within the block, `on_call` is Python's trace function."""
    debugger = sys.gettrace()
    collecting = gc.isenabled()
    gc.disable()  # its callbacks are not the program's doing
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(debugger)
        if collecting:
            gc.enable()


class _Watch:
    def __init__(self, learner: Program) -> None:
        self.inventories = [Inventory(learner, ignored="all")]  # the tracer sees to those
        """The program's, then that of each loop that is running."""
        self.executed: dict[tuple[CodeType, int], None] = {}
        """The user's lines, in the order in which they first ran."""

    @contextlib.contextmanager
    def unchanged(self, body: Body | None) -> Iterator[None]:
        """A function of the program, or a pass of a loop, must leave Python's state as it found it."""
        whole = self.inventories[0]
        if body is not None and not whole.is_users(getattr(body, "__module__", None) or ""):
            yield
            return
        with _unrecorded():
            inventory = whole if body is None else Inventory(body, ignored="all", outer=whole)
        self.inventories.append(inventory)
        try:
            yield
        finally:
            self.inventories.pop()
        with _unrecorded():
            change = next(inventory.changes(), None)
        if change is not None:
            remedy = "keep it in state(), and change it in place"
            raise NeedsPython(f"{self._culprit(change)} changes {change} in Python; {remedy}")

    def _culprit(self, change: str) -> str:
        """The last line that ran and names what has changed."""
        for name in reversed(change.split(".")):
            for code, line in reversed(self.executed):
                if mentions(code, line, name):
                    return f"{code.co_filename}:{line}"
        return "a step"

    def on_call(self, frame: FrameType, *_: Any) -> Any:
        """Stop before any line of the user's that names something unaccounted."""
        code, inventory = frame.f_code, self.inventories[0]
        module = frame.f_globals.get("__name__")
        if not inventory.is_users(module or "") or is_importing(frame):
            return None
        where = f"{code.co_filename}:{code.co_firstlineno}"
        if catches_errors(code):
            raise NeedsPython(f"{where} has an except clause, which a fused step could not follow")
        if id(code) not in inventory.codes:  # a library has called it, from a registry of its own
            raise NeedsPython(f"{where} runs, although no attribute or name in the program leads to it")
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            self.executed[frame.f_code, frame.f_lineno] = None
            where = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            for inventory in self.inventories:
                if name := inventory.unaccounted(frame.f_code, frame.f_lineno):
                    raise NeedsPython(f"{where} uses {name}, whose state or effects lie outside tensors")
        return self._on_line


def is_importing(frame: FrameType | None) -> bool:
    """Whether the frame belongs to an import that began during the trace."""
    while frame and frame.f_code is not trace.__wrapped__.__code__:  # type: ignore[attr-defined]
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False
