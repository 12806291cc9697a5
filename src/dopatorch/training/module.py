"""The LightningModule, whose epoch is a number of episodes, and the Trainer that runs it."""

import contextlib
import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments import LightningEnvironment

from dopatorch.errors import SettingError
from dopatorch.training.board import Board
from dopatorch.training.run import Run
from dopatorch.training.watchers import Watchers

LOG_SECONDS = 1.0
CHECKPOINT_SECONDS = 5.0
CHORE_SHARE = 0.03  # of the running time, for each of logging and checkpoints
STOPS = (signal.SIGINT, signal.SIGTERM)
WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
"""What a scheduler sends before a time limit. Windows has neither."""


class Learners(lightning.LightningModule):
    """Learning happens inside the steps, so there is neither a loss nor an optimiser.

    An epoch is one batch: the episodes up to the watchers' next look, or without watchers the whole run.
    So nothing that a callback sees or does depends on the clock.

    Args:
        between: is called between two chunks, and never between an epoch's last chunk and its callbacks.
    """

    def __init__(self, run: Run, watchers: Watchers | None, between: Callable[[], None]) -> None:
        super().__init__()
        self.run = run
        self.watchers = watchers
        self.between = between
        self.has_advanced = False
        self.automatic_optimization = False

    def train_dataloader(self) -> list[int]:
        return [0]

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, batch: int) -> None:
        run = self.run
        until = self.watchers.next_look if self.watchers else run.planned
        while not run.finished and run.reached < until:
            if self.has_advanced:
                self.between()
            run.advance()
            self.has_advanced = True
        if self.watchers and run.reached > self.watchers.looked:
            for name, value in self.watchers.look().items():
                self.trainer.callback_metrics[name] = torch.tensor(value, dtype=torch.float64)
        if run.finished:
            self.trainer.should_stop = True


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

    def __init__(self, run: Run, board: Board, save: Callable[[], None]) -> None:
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


def _trainer(watchers: Watchers | None) -> lightning.Trainer:
    trainer = lightning.Trainer(
        accelerator="cpu",  # the run places its own tensors
        plugins=[LightningEnvironment()],  # under Slurm too, this is one process
        callbacks=list(watchers.callbacks) if watchers else [],
        logger=(watchers and watchers.loggers) or False,
        default_root_dir=os.devnull,  # under Slurm, Lightning would load any hpc_ckpt_*.ckpt in it
        max_epochs=-1,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    # Lightning's own handler ends the process on any SIGTERM, and no setting turns it off.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    if watchers:
        epochs: Any = trainer.fit_loop.epoch_progress.current
        epochs.processed = watchers.looked // watchers.every
        epochs.completed = epochs.processed
        watchers.catch_up()
    return trainer


def fit(
    run: Run,
    board: Board | None = None,
    save: Callable[[], None] | None = None,
    watchers: Watchers | None = None,
) -> None:
    """Train to the end, to a signal, or until a callback stops the run. `board` and `save` go together."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    keeper = Keeper(run, board, save) if board and save else None
    deferring = keeper.deferring_signals() if keeper else contextlib.nullcontext()
    with warnings.catch_warnings(), run.progress_bar() as bar, deferring:
        warnings.filterwarnings("ignore", module="lightning")

        def between() -> None:
            if keeper:
                keeper.keep()
            run.show(bar)

        trainer = _trainer(watchers)
        try:
            trainer.fit(Learners(run, watchers, between))
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):  # Lightning would end a notebook's process
                signal.signal(signal.SIGINT, signal.default_int_handler)  # and it now ignores Ctrl-C
                raise stop.__context__ from None
            raise
        if not run.finished:
            if not run.reached:
                raise SettingError("a callback stopped the run before its first episode")
            run.stop_early()
        between()
