"""The LightningModule, whose batch is a chunk of steps, and the Trainer that runs it."""

import contextlib
import itertools
import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import lightning
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch.callbacks import LambdaCallback

from dopatorch.training.board import Board
from dopatorch.training.run import Run

LOG_SECONDS = 1.0
CHECKPOINT_SECONDS = 5.0
CHORE_SHARE = 0.03  # of the running time, for each of logging and checkpoints
STOPS = (signal.SIGINT, signal.SIGTERM)
WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
"""What a scheduler sends before a time limit. Windows has neither."""


class Learners(lightning.LightningModule):
    """Learning happens inside the steps, so there is neither a loss nor an optimiser."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self.automatic_optimization = False

    def train_dataloader(self) -> Iterator[int]:
        return itertools.count()

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, chunk: int) -> None:
        self.run.advance()
        self.trainer.should_stop = self.run.finished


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


class Keeper(lightning.Callback):
    """Logs and checkpoints between chunks, which is also where a signal stops the run."""

    def __init__(self, run: Run, board: Board, save: Callable[[], None]) -> None:
        self.run = run
        self.board = board
        self.save = save
        self.logging = _Pace(LOG_SECONDS)
        self.saving = _Pace(CHECKPOINT_SECONDS)
        self.reached = run.reached
        self.handlers: dict[int, Any] = {}
        self.signals: list[int] = []

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        run = self.run
        if run.reached > self.reached and (run.reached.bit_count() == 1 or run.finished):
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


def fit(run: Run, board: Board, save: Callable[[], None]) -> None:
    """Train to the end, or to a signal."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    keeper = Keeper(run, board, save)
    with warnings.catch_warnings(), run.progress_bar() as bar, keeper.deferring_signals():
        warnings.filterwarnings("ignore", module="lightning")
        trainer = lightning.Trainer(
            accelerator="cpu",  # the run places its own tensors
            plugins=[LightningEnvironment()],  # under Slurm too, this is one process
            callbacks=[keeper, LambdaCallback(on_train_batch_end=lambda *_: run.show(bar))],
            default_root_dir=os.devnull,  # under Slurm, Lightning would load any hpc_ckpt_*.ckpt in it
            max_epochs=1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        # Lightning's own handler ends the process on any SIGTERM, and no setting turns it off.
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
        trainer.fit(Learners(run))
