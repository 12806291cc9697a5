"""Lets the command write slow files in copies of its process, while it goes on with the next."""

import collections
import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator

from dopatorch.machine import available_cores

Chore = Callable[[], object]
owns_process = False
"""Set by the command. A notebook or a user's program may hold what a copy must not have."""


def _forked(chore: Chore) -> int | None:
    """The number of the process that does the chore, or None if there is no room for one."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about the other threads, which are idle
            child = os.fork()
    except OSError:
        return None
    if child:
        return child
    try:
        chore()
        os._exit(0)
    finally:
        os._exit(1)


@contextlib.contextmanager
def chores() -> Iterator[Callable[[Chore], None]]:
    """Yields a function that starts a chore. All are done when the block ends.

    A chore only writes files, and does not use torch. One that fails is done again here, to raise its error.
    """
    cores = available_cores() if owns_process and sys.platform == "linux" else 1
    running: collections.deque[tuple[int | None, Chore]] = collections.deque()

    def finish_oldest() -> None:
        child, chore = running.popleft()
        if child is None or os.waitpid(child, 0)[1]:
            chore()

    def start(chore: Chore) -> None:
        if len(running) > cores:
            finish_oldest()
        running.append((_forked(chore) if cores > 1 else None, chore))

    try:
        yield start
        while running:
            finish_oldest()
    finally:
        for child in filter(None, (child for child, _ in running)):
            os.waitpid(child, 0)
