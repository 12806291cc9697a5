"""The user's Lightning callbacks and loggers, and the metrics that they are shown."""

import io
import math
import pickle
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger

from dopatorch.errors import SettingError, Unknown
from dopatorch.training.history import EVALUATED
from dopatorch.training.run import Run

FEWEST_EPISODES = 10  # between two looks, by default
MOST_LOOKS = 1000


def _listed(key: str, given: Any, kind: type) -> list[Any]:
    found = list(given) if isinstance(given, list | tuple) else [given]
    if given is None or given is False:
        return []
    for each in found:
        if not isinstance(each, kind):
            raise SettingError(f"{key} takes Lightning's {kind.__name__} objects, and not {each!r}")
    return found


def _mean(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(values.mean(dtype=float)) if values.size else math.nan


class Watchers:
    """They look at the metrics after every so many episodes, which to Lightning are an epoch of one batch."""

    def __init__(self, run: Run, callbacks: Any, logger: Any) -> None:
        self.run = run
        self.callbacks: list[Callback] = _listed("callbacks", callbacks, Callback)
        self.loggers: list[Logger] = _listed("logger", logger, Logger)
        settings = run.settings
        usual = FEWEST_EPISODES if settings.total_steps else max(FEWEST_EPISODES, run.planned // MOST_LOOKS)
        self.every = settings.log_every or settings.evaluation.every or usual
        run.look_every = self.every
        self.looked = 0
        """The number of episodes at the last look."""
        if settings.evaluation.every and self.every % settings.evaluation.every:
            raise SettingError("log_every must be a multiple of evaluation.every")
        for callback in self.callbacks:
            self._require_effect(callback)

    def _require_effect(self, callback: Callback) -> None:
        name = type(callback).__name__
        if isinstance(callback, Checkpoint | ProgressBar | ModelSummary):
            raise SettingError(f"{name} would have no effect: a run has its own checkpoints, bar and summary")
        if not isinstance(callback, EarlyStopping):
            return
        if callback.monitor.startswith("evaluation/") and not self.run.settings.evaluation.every:
            raise SettingError(f"{name} monitors {callback.monitor}, which needs evaluation.every")
        if callback._check_on_train_epoch_end is False:
            raise SettingError(f"{name} would have no effect: it needs check_on_train_epoch_end")

    @property
    def next_look(self) -> int:
        """The number of episodes at which the present epoch ends."""
        return (self.looked // self.every + 1) * self.every

    def metrics(self, episodes: int) -> dict[str, float]:
        """The means over all learners, for the epoch that ends with this many episodes."""
        history = self.run.history
        first = (episodes - 1) // self.every * self.every
        done = np.arange(first, episodes) < self.run.column("episode")[:, None]
        metrics = {f"episode/{name}": _mean(x[:, first:episodes][done]) for name, x in history.tables.items()}
        if self.run.settings.evaluation.every:
            played = history.evaluations.get(episodes)
            for name in EVALUATED:
                metrics[f"evaluation/{name}"] = (
                    _mean(played[name][played["steps"] > 0]) if played else math.nan
                )
        return metrics

    def look(self) -> dict[str, float]:
        """Log the epoch that has just ended, and return its metrics."""
        self.looked = min(self.next_look, self.run.reached)
        metrics = self.metrics(self.looked)
        for callback in self.callbacks:
            if isinstance(callback, EarlyStopping) and callback.monitor not in metrics:
                raise Unknown("metric", callback.monitor, metrics)
        self._log([self.looked])
        return metrics

    def catch_up(self) -> None:
        """Give the loggers of a resumed run the earlier epochs, so that each has the whole run."""
        self._log(range(self.every, self.looked + 1, self.every))

    def _log(self, looks: Iterable[int]) -> None:
        for episodes in looks if self.loggers else ():
            known = {name: x for name, x in self.metrics(episodes).items() if not math.isnan(x)}
            for logger in self.loggers:
                logger.log_metrics(known | {"epoch": (episodes - 1) // self.every}, episodes)

    def state_dict(self) -> dict[str, Any]:
        """The callbacks' states are packed, so that whatever they hold, the checkpoint can be read."""
        packed = io.BytesIO()
        torch.save({each.state_key: each.state_dict() for each in self.callbacks}, packed)
        return {"every": self.every, "looked": self.looked, "callbacks": packed.getvalue()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Go on from where a checkpoint was."""
        self.every = saved["every"]
        self.run.look_every = self.every
        self.looked = saved["looked"]
        try:
            states = torch.load(io.BytesIO(saved["callbacks"]), weights_only=True)
        except pickle.UnpicklingError:
            raise SettingError("a callback's state_dict() must hold only tensors and plain values") from None
        for callback in self.callbacks:
            if state := states.get(callback.state_key):
                callback.load_state_dict(state)
