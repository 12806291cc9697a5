"""A model's fit to a table of choices."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dopatorch.animals.fitting.choices import MISSED, Choices
from dopatorch.animals.fitting.design import in_time
from dopatorch.animals.fitting.estimates import Pooled, Separate
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.search import at_bound
from dopatorch.animals.fitting.sessions import Sessions
from dopatorch.engine.choose import EngineName
from dopatorch.errors import SettingError

COPIES = 64  # of each subject that run side by side, for each free parameter
RESERVED = (
    *("subject", "group", "model", "nll", "aic", "bic"),
    *("trials", "missed", "at_bound", "converged", "log_prior", "log_evidence"),
    *("held_out_nll", "held_out_trials"),
)


@dataclass(frozen=True)
class Fit:
    """One model's estimates for every subject."""

    model: Model
    choices: Choices
    table: pd.DataFrame
    """One row per subject, as in `fits.parquet`."""
    sessions: Sessions
    method: Separate | Pooled
    seconds: float
    """The time that the search took, without compilation."""

    @property
    def estimates(self) -> np.ndarray:
        """The free parameters, (subjects, free)."""
        return self.table[list(self.model.free)].to_numpy(float)

    @property
    def evidence(self) -> np.ndarray:
        """Each subject's log evidence for the model: Laplace's if the fit is hierarchical, or else −BIC/2."""
        return self.table.get("log_evidence", -self.table.bic / 2).to_numpy()

    @cached_property
    def score(self) -> float:
        """What models are ranked by: iBIC if the fit is hierarchical, or else the sum of BIC."""
        if isinstance(self.method, Pooled):
            return self.method.integrated_bic(self.table.trials.sum())
        return self.table.bic.sum()

    def intervals(self, level: float) -> dict[str, np.ndarray]:
        """The columns `NAME_low` and `NAME_high` for each free parameter."""
        if not self.model.free:
            return {}
        ends = self.method.intervals(level).transpose(2, 0, 1).reshape(-1, len(self.table))
        return dict(zip(interval_columns(self.model), ends))

    def regressors(self) -> pd.DataFrame:
        """One row per trial, as in `trials.parquet`. Values are those before the trial's reward."""
        trials = self.choices.trials
        arms = self.choices.arms
        signals = self.sessions.record(self.estimates)
        missed = trials.choice == MISSED
        table = trials.assign(choice=trials.choice.map(dict(enumerate(arms))), missed=missed)
        table.insert(1, "model", self.model.name)
        if "trial" not in table:
            table.insert(3, "trial", trials.groupby(["subject", "session"]).cumcount())
        for name, x in signals.items():
            if x.ndim == 1 and name not in ("action", "row", *table):
                table[name] = np.where(missed, np.nan, x)
        kind = "value" if self.model.agent.has_action_values else "preference"
        by_arm = {kind: signals.get("preferences"), "probability": signals["probabilities"]}
        columns = {
            f"{name}_{arm}": x[:, k]
            for name, x in by_arm.items()
            if x is not None
            for k, arm in enumerate(arms)
        }
        return in_time(pd.concat([table, pd.DataFrame(columns, table.index)], axis=1))


def interval_columns(model: Model) -> list[str]:
    """The names of the ends of its free parameters' intervals."""
    return [f"{name}_{end}" for name in model.free for end in ("low", "high")]


def fit(
    model: Model,
    choices: Choices,
    restarts: int | None = None,
    seed: int = 0,
    engine: EngineName = "auto",
    threads: int = 1,
    hierarchical: bool = False,
) -> Fit:
    """Each subject's parameters, fitted separately or as draws from one population."""
    if taken := [name for name in model.parameters if name in RESERVED]:
        raise SettingError(
            f"{model.name} has a parameter called {taken[0]}, which is a column of the results"
        )
    subjects = choices.subjects
    free = len(model.free)
    sessions = Sessions(model, choices, None, max(1, COPIES * free), engine, threads)
    start = time.perf_counter()
    method = (Pooled if hierarchical else Separate)(model, sessions.nll, len(subjects), restarts, seed)
    compiling = sessions.learners.engine.compile_seconds if sessions.learners.engine else 0
    seconds = time.perf_counter() - start - compiling
    best = method.found
    if len(failed := subjects[~np.isfinite(best.value)]):
        raise SettingError(
            f"{model.name} overflows, or rules out a choice of subject {failed[0]}, at every starting point"
        )
    values = method.values
    sessions.require_legal_choices(values)
    nll = sessions.nll(np.arange(len(subjects)), values)
    rows = choices.trials
    counts = (
        pd.DataFrame({"trials": choices.free, "missed": rows.choice == MISSED}).groupby(rows.subject).sum()
    )
    trials, missed = counts.loc[subjects].to_numpy().T
    table = model.table(subjects, values).assign(
        nll=nll,
        aic=2 * nll + 2 * free,
        bic=2 * nll + free * np.log(trials),
        trials=trials,
        missed=missed,
        at_bound=at_bound(best),
        converged=best.converged,
        log_prior=method.log_prior,
    )
    if isinstance(method, Pooled):
        table["log_evidence"] = method.posteriors.evidence
    if "group" in choices.trials:
        table["group"] = choices.trials.groupby("subject").group.first()[subjects].to_numpy()
    return Fit(model, choices, table, sessions, method, seconds)
