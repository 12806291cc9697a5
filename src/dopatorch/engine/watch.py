"""Tools for watching the ATen operators that a program applies."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FrameType

import torch

from dopatorch.core import masking
from dopatorch.core.loops import LoopRunner, loop_recorder

MACHINERY = (
    str(Path(torch.__file__).parent),
    __file__,
    masking.__file__,
    *(str(Path(__file__).with_name(package)) for package in ("fused", "guards", "pieces")),
)


def source_line() -> str:
    """The line of the model that is running now."""
    frame: FrameType = sys._getframe()
    while frame.f_code.co_filename.startswith(MACHINERY) and frame.f_back:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@contextlib.contextmanager
def replaced(members: Mapping[tuple[type, str], object]) -> Iterator[None]:
    """Within the block, classes have these members, by class and name. One that the block replaces stays."""
    before = {(kind, name): vars(kind).get(name) for kind, name in members}
    try:
        for (kind, name), member in members.items():
            setattr(kind, name, member)
        yield
    finally:
        for (kind, name), member in before.items():
            if vars(kind).get(name) is not members[kind, name]:
                continue
            if member is None:
                delattr(kind, name)
            else:
                setattr(kind, name, member)


@contextlib.contextmanager
def loops_go_to(record: LoopRunner) -> Iterator[None]:
    token = loop_recorder.set(record)
    try:
        yield
    finally:
        loop_recorder.reset(token)
