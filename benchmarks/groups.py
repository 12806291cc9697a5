"""Simulated groups with known parameters, for the benchmarks of fitting."""

import numpy as np
import pandas as pd
from scipy.special import expit

from dopatorch.animals.fitting.choices import Choices, read_choices
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.simulated import likely_payoffs, simulate

# By model and parameter: the mean and the s.d. of a normal draw, and the way from that to the parameter
POPULATIONS = {
    "q_learning": {"alpha": (-0.5, 0.6, expit), "beta": (1.2, 0.4, np.exp)},
    "hybrid": {
        "alpha1": (0, 0.9, expit),
        "beta1": (1.5, 0.4, np.exp),
        "alpha2": (-0.3, 0.9, expit),
        "beta2": (1.3, 0.4, np.exp),
        "lam": (0.4, 0.8, expit),
        "w": (-0.2, 1, expit),
        "perseveration": (0.15, 0.2, np.positive),
    },
}


def drawn(model: Model, subjects: int, random: np.random.Generator) -> np.ndarray:
    """True parameters, (subjects, free)."""
    draws = POPULATIONS[model.name].values()
    return np.column_stack([back(random.normal(mean, sd, subjects)) for mean, sd, back in draws])


def _rows(subjects: int, trials: int, random: np.random.Generator) -> pd.DataFrame:
    """Their choices and rewards only give the table its form. Every other subject is in group 1."""
    subject, trial = np.divmod(np.arange(subjects * trials), trials)
    reward = random.integers(2, size=len(trial))
    return pd.DataFrame({"subjID": subject, "group": subject % 2, "trial": trial, "reward": reward})


def bandit(subjects: int, trials: int, random: np.random.Generator, reversal: int = 25) -> Choices:
    """An 80/20 bandit, which reverses after so many trials."""
    rows = _rows(subjects, trials, random)
    odds = np.where(rows.trial // reversal % 2, 0.2, 0.8)
    return read_choices(
        rows.assign(choice=rows.trial % 2, reward_probability_0=odds, reward_probability_1=1 - odds)
    )


def two_step(subjects: int, trials: int, random: np.random.Generator) -> Choices:
    """Reward probabilities drift in steps of s.d. 0.025, and reflect at 0.25 and 0.75."""
    rows = _rows(subjects, trials, random)
    walks = random.random((subjects, 1, 4)) + random.normal(0, 0.025, (subjects, trials, 4)).cumsum(1)
    rows[["A1prob", "A2prob", "B1prob", "B2prob"]] = 0.25 + np.abs(walks.reshape(-1, 4) % 1 - 0.5)
    first = rows.trial % 2
    state = first ^ (rows.trial % 10 < 3)
    return read_choices(rows.assign(level1_choice=1 + first, level2_choice=1 + 2 * state + rows.reward))


def played(model: Model, task: Choices, truth: np.ndarray, seed: int) -> Choices:
    """The task, with the choices of agents that have these parameters."""
    return simulate(model, task, truth, likely_payoffs(task, seed), seed)
