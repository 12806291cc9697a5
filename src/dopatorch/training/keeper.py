"""Trains a run to its end, with logs, checkpoints and signals between its chunks."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from dopatorch.training.run import Run

if TYPE_CHECKING:
    from dopatorch.training.board import Board
    from dopatorch.training.watchers import Watchers

LOG_SECONDS = 1.0
CHECKPOINT_SECONDS = 5.0
CHORE_SHARE = 0.03  # of the running time, for each of logging and checkpoints
STOPS = (signal.SIGINT, signal.SIGTERM)
WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
"""What a scheduler sends before a time limit. Windows has neither."""


class _Pace:
    """Says when a chore is due: not too often, and never for more than its share of the time."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.next = time.monotonic() + seconds

    @property
    def due(self) -> bool:
        return time.monotonic() > self.next

    @contextlib.contextmanager
    def doing(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.next = time.monotonic() + max(self.seconds, (time.monotonic() - start) / CHORE_SHARE)


class Keeper:
    """Logs and checkpoints between chunks, which is also where a signal stops the run."""

    def __init__(self, run: Run, board: "Board", save: Callable[[], None]) -> None:
        self.run = run
        self.board = board
        self.save = save
        self.logging = _Pace(LOG_SECONDS)
        self.saving = _Pace(CHECKPOINT_SECONDS)
        self.reached = run.reached
        self.handlers: dict[int, Any] = {}
        self.signals: list[int] = []

    def keep(self) -> None:
        """Do whatever is due."""
        run = self.run
        if run.finished or (run.reached > self.reached and run.reached.bit_count() == 1):
            self.board.milestone()
        self.reached = run.reached
        if run.finished or (self.logging.due and not self.signals):
            with self.logging.doing():
                self.board.curves()
        received = len(self.signals)  # one that comes later waits for the next checkpoint
        if run.finished or received or self.saving.due:
            with self.saving.doing():
                self.save()
        self._deliver(received)

    def _deliver(self, count: int) -> None:
        """Do what the first signals would have done. submitit ignores SIGTERM, and requeues on SIGUSR2."""
        for _ in range(count):
            number = self.signals.pop(0)
            if self.handlers[number] in (signal.SIG_DFL, signal.default_int_handler):
                raise Interrupted(128 + number)
            self.handlers[number](number, None)

    @contextlib.contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """A stop in the middle of a chunk would leave some learners half updated."""
        if threading.current_thread() is threading.main_thread():
            for number in (*STOPS, *WARNINGS):
                handler = signal.getsignal(number)
                if callable(handler) or (number in STOPS and handler == signal.SIG_DFL):
                    self.handlers[number] = handler
                    signal.signal(number, lambda number, _: self.signals.append(number))
        try:
            yield
        finally:
            for number, handler in self.handlers.items():
                signal.signal(number, handler)
        self._deliver(len(self.signals))


class Interrupted(SystemExit):
    """A signal stopped the run."""


def finish(
    run: Run,
    watchers: "Watchers | None" = None,
    board: "Board | None" = None,
    save: Callable[[], None] | None = None,
) -> None:
    """Train to the end, to a signal, or until a callback stops the run. `board` and `save` go together."""
    keeper = Keeper(run, board, save) if board and save else None
    between = keeper.keep if keeper else lambda: None
    with keeper.deferring_signals() if keeper else contextlib.nullcontext():
        if watchers:
            from dopatorch.training.module import fit  # Lightning takes seconds to import

            fit(run, watchers, between)
        else:
            run.finish(between)
