"""A model's signals on a timeline, with its parameters as given or as fitted to each subject's trace."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dopatorch.animals.fitting.learners import Learners, Steps, following
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.search import at_bound, search, values_at
from dopatorch.animals.signals.read import RUN
from dopatorch.animals.signals.sensor import SIGNALS, Kernel, Sensed, Session
from dopatorch.animals.signals.settings import SignalSettings
from dopatorch.animals.signals.timeline import Timeline
from dopatorch.errors import SettingError
from dopatorch.machine import available_cores

RESTARTS = 2  # for each free parameter
UNSTABLE = 10  # a δ of so many times the largest reward
DIVERGED = 1000
LEAST_STEPS = 20  # in the fitted part of a trace, and in the held-out part


class Run(NamedTuple):
    """One model, on all the subjects."""

    table: pd.DataFrame
    """A row per subject, as in `fits.parquet`."""
    steps: pd.DataFrame
    """A row per step, as in `steps.parquet`."""
    signals: pd.DataFrame
    """A row per sample, as in `signals.parquet`."""


def require_traces(line: Timeline, task: Session) -> None:
    """Raises unless every subject has enough of a trace to fit, and to hold out."""
    counts = pd.DataFrame(task.parts.numpy()).groupby(line.steps.subject, sort=False).sum().min(axis=1)
    varies = line.samples.groupby("subject").data.std() > 0
    for subject, count in counts.items():
        if count < LEAST_STEPS or not varies[subject]:
            raise SettingError(
                f"subject {subject} has no trace that varies, or too little of one: a fit needs a session of "
                "about four minutes or more, with samples throughout"
            )


def swings(steps: pd.DataFrame) -> pd.Series:
    """Each subject's largest |δ|, in units of the largest reward."""
    return steps.delta.abs().groupby(steps.subject, sort=False).max() / steps.reward.abs().max()


class Player:
    """Runs a model through each subject's steps, with any values of its free parameters."""

    def __init__(self, model: Model, line: Timeline, task: Session, settings: SignalSettings) -> None:
        self.model = model
        self.line = line
        self.task = task
        self.settings = settings
        self.longest = int(line.steps.subject.value_counts().max())
        most = len(line.subjects) * max(1, 32 * len(model.free))
        threads = settings.threads or available_cores()
        self.learners = Learners(Sensed, model, task, most, settings.engine, threads)

    def score(
        self, name: str, subjects: np.ndarray, values: np.ndarray, sink: Steps | None = None
    ) -> np.ndarray:
        """A score of `Sensed` for each row of `subjects` and `values`, or NaN after an overflow."""
        own = following(self.task.first_episodes, subjects)
        return self.learners.run(values, own, np.zeros_like(subjects), self.longest, name, sink)

    def _unexplained(self, subjects: np.ndarray, points: np.ndarray) -> np.ndarray:
        """In per cent, which suits the search's tolerance."""
        explained = self.score("explained", subjects, values_at(self.model, points))
        return np.where(np.isnan(explained), np.inf, 100 * (1 - explained))

    def _fitted(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Each subject's free parameters, and the columns that say how well they do."""
        subjects = np.arange(len(self.line.subjects))
        restarts = self.settings.restarts or max(1, RESTARTS * len(self.model.free))
        best = search(self._unexplained, len(subjects), self.model, restarts, self.settings.seed)
        values = values_at(self.model, best.point)
        scores = {name: self.score(name, subjects, values) for name in ("gain", "explained", "held_out")}
        return values, scores | {"at_bound": at_bound(best), "converged": best.converged}

    def run(self) -> Run:
        """Fit the parameters if there is a trace, and record the signals."""
        subjects = self.line.subjects
        values, scores = self._fitted() if self.task.has_trace else (np.zeros((len(subjects), 0)), {})
        sink = Steps()
        failed = np.isnan(self.score("total", np.arange(len(subjects)), values, sink))
        rows = sink.rows()
        if not failed.any():
            failed = (swings(self.line.steps.assign(delta=rows["delta"])) > DIVERGED).to_numpy()
        if failed.any():
            raise SettingError(
                f"{self.model.name} diverges on subject {subjects[failed][0]}; lower its learning rate or λ"
            )
        table = self.model.table(subjects, values)
        if "gamma" in table:
            with np.errstate(divide="ignore"):
                table["horizon"] = self.settings.step / np.abs(np.log(table.gamma))
        return Run(table.assign(**scores), *self._tables(rows, scores.get("gain")))

    def _tables(
        self, rows: dict[str, np.ndarray], gains: np.ndarray | None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        samples = self.line.samples
        fading = Kernel.of(self.settings).fading(samples.lag)
        readings = (rows["levels"][samples.step] * fading[:, None]).sum(2)
        signals = samples[[*RUN, "time"]].assign(**dict(zip(SIGNALS, readings.T)))
        if gains is not None:
            gain = gains[self.line.subjects.get_indexer(samples.subject)]
            signals = signals.assign(data=samples.data, fitted=gain * signals[self.settings.regressor])
        steps = self.line.steps.drop(columns="ends").assign(**{name: rows[name] for name in SIGNALS})
        for table in (steps, signals):
            table.insert(2, "model", self.model.name)
        return steps, signals
