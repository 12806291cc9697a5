"""How well a model predicts choices that it was not fitted to."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.animals.fitting.choices import Choices
from dopatorch.animals.fitting.design import in_time
from dopatorch.animals.fitting.fit import Fit, fit
from dopatorch.errors import BadValue


def earlier(choices: Choices, share: float) -> Choices:
    """Each subject's trials, without this share of its choices at the end."""
    trials = in_time(choices.trials)
    answered = choices.free[trials.index].groupby(trials.subject)
    total = answered.transform("sum")
    kept = (total * (1 - share)).round()
    if (too_few := (kept == 0) | (kept == total)).any():
        raise BadValue(
            "held_out",
            f"={share:g} leaves subject {trials.subject[too_few].iloc[0]} no choice to fit, or none to "
            f"predict: it has {total[too_few].iloc[0]}",
        )
    early = trials[answered.cumsum() <= kept].sort_index()
    return dataclasses.replace(choices, trials=early.reset_index(drop=True))


def held_out(whole: Fit, early: Choices, **search: Any) -> pd.DataFrame:
    """For each subject, `held_out_nll` and `held_out_trials` of the choices that follow the `early` ones.

    The parameters are fitted to the early choices alone. The agent goes on learning through the later ones.
    """
    trained = fit(whole.model, early, **search)
    all_trials = whole.sessions.nll(np.arange(len(whole.table)), trained.estimates)
    return pd.DataFrame(
        {
            "held_out_nll": all_trials - trained.table.nll,
            "held_out_trials": whole.table.trials - trained.table.trials,
        }
    )
