"""The LightningModule, whose epoch is a number of episodes, and the Trainer that runs it."""

import logging
import os
import signal
import warnings
from collections.abc import Callable
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments import LightningEnvironment

from dopatorch.errors import SettingError
from dopatorch.training.run import Run
from dopatorch.training.watchers import Watchers


class Learners(lightning.LightningModule):
    """Learning happens inside the steps, so there is neither a loss nor an optimiser.

    An epoch is one batch: the episodes up to the watchers' next look. So nothing
    that a callback sees or does depends on the clock.

    Args:
        between: is called between two chunks, and never between an epoch's last chunk and its callbacks.
    """

    def __init__(self, run: Run, watchers: Watchers, between: Callable[[], None]) -> None:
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
        until = self.watchers.next_look
        while not run.finished and run.reached < until:
            if self.has_advanced:
                self.between()
            run.advance()
            self.has_advanced = True
        if run.reached > self.watchers.looked:
            for name, value in self.watchers.look().items():
                self.trainer.callback_metrics[name] = torch.tensor(value, dtype=torch.float64)
        if run.finished:
            self.trainer.should_stop = True


def _trainer(watchers: Watchers) -> lightning.Trainer:
    trainer = lightning.Trainer(
        accelerator="cpu",  # the run places its own tensors
        plugins=[LightningEnvironment()],  # under Slurm too, this is one process
        callbacks=list(watchers.callbacks),
        logger=watchers.loggers or False,
        default_root_dir=os.devnull,  # under Slurm, Lightning would load any hpc_ckpt_*.ckpt in it
        max_epochs=-1,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    # Lightning's own handler ends the process on any SIGTERM, and no setting turns it off.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    epochs: Any = trainer.fit_loop.epoch_progress.current
    epochs.processed = watchers.looked // watchers.every
    epochs.completed = epochs.processed
    watchers.catch_up()
    return trainer


def fit(run: Run, watchers: Watchers, between: Callable[[], None]) -> None:
    """Train to the end, or until a callback stops the run. `between` is called after each chunk."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(), run.progress_bar() as bar:
        warnings.filterwarnings("ignore", module="lightning")

        def between_and_show() -> None:
            between()
            run.show(bar)

        trainer = _trainer(watchers)
        try:
            trainer.fit(Learners(run, watchers, between_and_show))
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
