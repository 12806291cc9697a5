"""What tracing a program yields.

A tensor is recorded as a strided view of a buffer. So views need no operators of their own, and aliasing
and in-place writes keep torch's meaning.
"""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch._ops import OpOverload


@dataclass(frozen=True)
class Buffer:
    kind: Literal["learner", "shared", "temporary", "pinned", "tape", "scratch"]
    """A tape carries rows out of one call of the kernel. A pinned buffer is a temporary that torch sees.

    Scratch is a temporary in a GPU's main memory.
    """
    name: str
    size: int
    """In bytes, for one learner."""


@dataclass(frozen=True)
class View:
    buffer: Buffer
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0


@dataclass
class Call:
    op: OpOverload
    arguments: dict[str, Any]
    """By the names of the operator's schema, defaults included."""
    out: View
    site: int
    """Where `Recording.lines` has the source line."""


@dataclass
class Loop:
    times: View
    index: View
    body: "list[Call | Loop]"


def flattened(body: list[Call | Loop]) -> Iterator[Call | Loop]:
    """Each call and each loop, however deep within loops it lies."""
    for each in body:
        yield each
        if isinstance(each, Loop):
            yield from flattened(each.body)


def changed_in_place(body: list[Call | Loop]) -> set[Buffer]:
    """The buffers that do not keep the values which they were made with."""
    targets = {x.out.buffer for x in flattened(body) if isinstance(x, Call) and x.op._schema.is_mutable}
    counters = {x.index.buffer for x in flattened(body) if isinstance(x, Loop)}
    return targets | counters


@dataclass
class Function:
    body: list[Call | Loop]
    row: dict[str, View]


@dataclass
class Recording:
    """Its `repr` holds everything that a kernel depends on."""

    buffers: list[Buffer]
    """The program's own tensors."""
    phase: View
    functions: dict[str, Function] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list, repr=False, compare=False)
    errors: dict[int, tuple[type[Exception], str]] = field(default_factory=dict, repr=False, compare=False)
    """What a failure raises, by its place in `lines`, unless it is a bad index."""
    sizes: set[int] = field(default_factory=set, repr=False, compare=False)
    """Of every axis of every tensor."""
    obstacles: list[str] = field(default_factory=list, repr=False, compare=False)
    """Why it cannot be compiled."""
    errands: list[str] = field(default_factory=list, repr=False, compare=False)
    """Why its kernel would call torch."""
    by_user: bool = field(default=True, repr=False, compare=False)
    """Whether any code of the user's may have run in it."""

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()
