"""What examining a program can find. The program's own `except` clauses cannot hide it."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_reached: ContextVar[list[BaseException] | None] = ContextVar("verdicts", default=None)


class Verdict(BaseException):
    """Not an `Exception`, so that most handlers let it pass. `binding` deals with the rest."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        if (reached := _reached.get()) is not None:
            reached.append(self)


class Unfusable(Verdict):
    """The program is sound, but the fused engine cannot run it."""


class NeedsPython(Unfusable):
    """A trace might be wrong, because the program may depend on Python running at every step."""


class MixesLearners(Verdict):
    """One learner's numbers reach another."""

    def __init__(self, where: str) -> None:
        super().__init__(
            f"{where} mixes learners: the first axis is the learner, and each must keep to its own"
        )


@contextlib.contextmanager
def binding() -> Iterator[None]:
    """Raise the first verdict that was reached within the block, whatever became of it there."""
    reached: list[BaseException] = []
    token = _reached.set(reached)
    try:
        yield
    finally:
        _reached.reset(token)
        if reached:
            raise reached[0] from None
