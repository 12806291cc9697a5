"""Maximum-likelihood fits, and the simulations that check them."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from dopatorch.animals.fitting.choices import MISSED, Choices
from dopatorch.animals.fitting.design import in_time
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.optimise import minimise, screen, stencil
from dopatorch.animals.fitting.sessions import Sessions
from dopatorch.animals.fitting.simulated import likely_payoffs, simulate
from dopatorch.engine.choose import EngineName
from dopatorch.errors import SettingError

ON_BOUND = 1e-6  # of the distance between the bounds
RESTARTS = 5  # for each free parameter
RESERVED = (
    *("subject", "group", "model", "nll", "aic", "bic"),
    *("trials", "missed", "at_bound", "converged", "log_prior", "held_out_nll", "held_out_trials"),
)


@dataclass(frozen=True)
class Fit:
    """One model's estimates for every subject."""

    model: Model
    choices: Choices
    table: pd.DataFrame
    """One row per subject, as in `fits.parquet`."""
    sessions: Sessions
    seconds: float
    """The time that the search took, without compilation."""

    @property
    def estimates(self) -> np.ndarray:
        """The free parameters, (subjects, free)."""
        return self.table[list(self.model.free)].to_numpy(float)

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


def fit(
    model: Model,
    choices: Choices,
    restarts: int | None = None,
    seed: int = 0,
    engine: EngineName = "auto",
    threads: int = 1,
) -> Fit:
    """Each subject's most likely parameters or, where they have priors, most probable ones."""
    if taken := [name for name in model.parameters if name in RESERVED]:
        raise SettingError(
            f"{model.name} has a parameter called {taken[0]}, which is a column of the results"
        )
    subjects = choices.subjects
    free = len(model.free)
    restarts = restarts or max(1, RESTARTS * free)
    copies = restarts * max(1, len(stencil(free)))
    sessions = Sessions(model, choices, None, copies, engine, threads)
    start = time.perf_counter()

    def objective(problems: np.ndarray, shares: np.ndarray) -> np.ndarray:
        values = model.scaled(shares)
        return sessions.nll(problems, values) - model.log_prior(values)

    best = minimise(objective, screen(objective, len(subjects), _candidates(model, restarts, seed)))
    if len(failed := subjects[~np.isfinite(best.value)]):
        raise SettingError(
            f"{model.name} overflows, or rules out a choice of subject {failed[0]}, at every starting point"
        )
    values = model.scaled(best.point)
    nll = sessions.nll(np.arange(len(subjects)), values)
    answered = choices.answered.subject.value_counts()[subjects].to_numpy()
    fixed = {name: float(each.bounds[0]) for name, each in model.parameters.items()}
    estimates = fixed | dict(zip(model.free, values.T))
    table = pd.DataFrame({"subject": subjects, "model": model.name, **estimates}).assign(
        nll=nll,
        aic=2 * nll + 2 * free,
        bic=2 * nll + free * np.log(answered),
        trials=answered,
        missed=choices.trials.subject.value_counts()[subjects].to_numpy() - answered,
        at_bound=(np.minimum(best.point, 1 - best.point) < ON_BOUND).any(1),
        converged=best.converged,
        log_prior=model.log_prior(values),
    )
    if "group" in choices.trials:
        table["group"] = choices.trials.groupby("subject").group.first()[subjects].to_numpy()
    return Fit(model, choices, table, sessions, time.perf_counter() - start)


def _candidates(model: Model, restarts: int, seed: int) -> np.ndarray:
    """Starting points as shares of the bounds, (restarts, candidates, free).

    Rates and inverse temperatures matter by their order of magnitude, and the likelihood of a subject who
    learns little peaks in corners, such as a tiny α with the largest β. So the ends get most of the points.
    A restart's candidates share some coordinates, or the best of each would all lie in one basin.
    """
    random = np.random.default_rng(seed)
    free = len(model.free)
    strata = random.permuted(np.tile(np.arange(restarts)[:, None], free), axis=0)
    anchors = (strata + random.random(strata.shape)) / restarts
    drawn = random.random((restarts, 4 * free**2 + 1, free))
    anchored = np.arange(restarts)[:, None] % max(1, free) == np.arange(free)
    even = np.where(anchored[:, None], anchors[:, None], drawn)
    positive = [each.bounds[0] >= 0 for each in model.free.values()]
    return np.where(positive, special.expit(12 * even - 7), 0.5 + (even - 0.5) ** 3 * 2)


@dataclass(frozen=True)
class Check:
    """Subjects simulated from a fit, and fitted in their turn. Number k mimics real subject k % subjects."""

    truth: np.ndarray
    refit: Fit


def check(fitted: Fit, simulations: int, restarts: int | None = None, seed: int = 0, **running: Any) -> Check:
    """Simulates at least this many subjects from the estimates, and fits them again.

    Each real subject gets equally many, and they have at most a million trials in all.
    """
    trials = fitted.choices.trials
    subjects = fitted.choices.subjects
    copies = max(1, min(math.ceil(simulations / len(subjects)), 10**6 // len(trials)))
    numbers = subjects.get_indexer(trials.subject)
    repeated = [trials.assign(subject=numbers + k * len(subjects)) for k in range(copies)]
    design = Choices(pd.concat(repeated, ignore_index=True), fitted.choices.arms)
    truth = np.tile(fitted.estimates, (copies, 1))
    simulated = simulate(fitted.model, design, truth, likely_payoffs(design, seed), seed, **running)
    return Check(truth, fit(fitted.model, simulated, restarts, seed, **running))
