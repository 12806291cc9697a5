"""Subjects simulated from a fit and fitted again, to show how well parameters and models are recovered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.animals.fitting.choices import Choices
from dopatorch.animals.fitting.fit import Fit, fit
from dopatorch.animals.fitting.simulated import likely_payoffs, simulate

MOST_TRIALS = 10**6  # of all the copies of the subjects


@dataclass(frozen=True)
class Check:
    """Subjects simulated from a fit, and fitted in their turn. Number k mimics real subject k % subjects."""

    truth: np.ndarray
    refit: Fit


def check(
    fitted: Fit,
    simulations: int,
    restarts: int | None = None,
    seed: int = 0,
    hierarchical: bool = False,
    **running: Any,
) -> Check:
    """Simulates at least this many subjects from the estimates, and fits them again.

    Each real subject gets equally many, and fewer where they would have over `MOST_TRIALS`.
    """
    trials = fitted.choices.trials
    subjects = fitted.choices.subjects
    copies = max(1, min(math.ceil(simulations / len(subjects)), MOST_TRIALS // len(trials)))
    numbers = subjects.get_indexer(trials.subject)
    repeated = [trials.assign(subject=numbers + k * len(subjects)) for k in range(copies)]
    design = Choices(pd.concat(repeated, ignore_index=True), fitted.choices.arms)
    truth = np.tile(fitted.estimates, (copies, 1))
    simulated = simulate(fitted.model, design, truth, likely_payoffs(design, seed), seed, **running)
    return Check(truth, fit(fitted.model, simulated, restarts, seed, hierarchical=hierarchical, **running))


def confusion(checks: Sequence[Check], **search: Any) -> pd.DataFrame:
    """Model recovery: every model is fitted to the subjects that were simulated from each.

    There is a row for each pair, with how many of those `subjects` the `fitted` model explains best, their
    `share`, and whether it is `first` in the ranking of all of them together.
    """
    models = [each.refit.model for each in checks]
    tables = []
    for own in (each.refit for each in checks):
        fits = [own if model is own.model else fit(model, own.choices, **search) for model in models]
        wins = best_for(fits)
        first = np.arange(len(fits)) == np.argmin([each.score for each in fits])
        pairs = {"simulated": own.model.name, "fitted": [model.name for model in models]}
        tables.append(pd.DataFrame(pairs | {"subjects": wins, "share": wins / wins.sum(), "first": first}))
    return pd.concat(tables, ignore_index=True)


def best_for(fits: Sequence[Fit]) -> np.ndarray:
    """The number of subjects for whom each fit has the highest evidence."""
    return np.bincount(np.argmax([each.evidence for each in fits], axis=0), minlength=len(fits))
