"""Simulated subjects, which make as many choices as real ones, in the task that their table tells of."""

import numpy as np
import pandas as pd

from dopatorch.animals.fitting.choices import Choices
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.sessions import Sessions
from dopatorch.animals.fitting.tasks import uncrossed
from dopatorch.engine.choose import EngineName
from dopatorch.engine.program import Rows

NEARBY = 10  # outcomes on either side of a trial
SCHEDULED = "Simulated agents are rewarded with the probabilities that the table gives for each trial."
BLURRED = (
    "The table does not say what the other arms would have paid, so a simulated agent draws its reward from "
    "what the subject got from the same arm at about the same time. That blurs a schedule that changes, and "
    "then even the true model follows the subject loosely. If you have the schedule, set columns.schedule."
)
RESAMPLED = (
    "What follows a simulated agent's choice is drawn from what followed that choice in that state, at any "
    "time in the subject's session. Simulated agents therefore miss any change of the task within a session."
)


def described(choices: Choices) -> str:
    """How the task of simulated subjects is made, for a report."""
    if choices.has_steps and not choices.is_two_step:
        return RESAMPLED
    return BLURRED if choices.schedule is None else SCHEDULED


def simulate(
    model: Model,
    choices: Choices,
    values: np.ndarray,
    payoffs: np.ndarray,
    seed: int = 0,
    engine: EngineName = "auto",
    threads: int = 1,
) -> Choices:
    """The same rows, with the choices of agents whose free parameters are `values`, (subjects, free).

    `payoffs` is what each option would give, as from `likely_payoffs`.
    """
    answered = choices.answered.index
    wanted = choices.trials.index.isin(answered)
    signals = Sessions(model, choices, payoffs, 1, engine, threads).record(values, seed)
    signals = {name: x[wanted] for name, x in signals.items()}
    lived = {"choice": signals["action"], "reward": signals["reward"], **_states_met(choices, signals)}
    trials = choices.trials.astype({"reward": float})
    for name, column in lived.items():
        trials.loc[answered, name] = column
    return Choices(trials, choices.arms)


def _states_met(choices: Choices, signals: Rows) -> dict[str, np.ndarray]:
    """The columns that describe the task, where they depend on the choices."""
    rows = choices.answered
    if choices.is_two_step:
        as_usual = signals["state"] == 1 + np.roll(signals["action"], 1)
        common = np.where(rows.ends, as_usual, np.roll(as_usual, -1))
        states = rows.state.cat.categories[uncrossed(choices, signals["state"])]
        return {"state": states.to_numpy(), "common": common}
    if not choices.has_steps:
        return {}
    met = {name: rows[name].to_numpy()[signals["row"]] for name in rows.filter(regex="^state$|^offered_")}
    if "next_state" in rows:
        met["next_state"] = rows.next_state.to_numpy()[signals["drawn"]]
    run = choices.runs[rows.index].to_numpy()
    trial = pd.Series(signals["ends"]).groupby(run).cumsum() - signals["ends"]
    step = trial.groupby([run, trial]).cumcount()
    return met | {"ends": signals["ends"], "trial": trial.to_numpy(), "step": step.to_numpy()}


def likely_payoffs(choices: Choices, seed: int = 0) -> np.ndarray:
    """A guess at what each option would have paid at each answered row, (rows, `choices.payers`).

    It follows the task's schedule, if that is known. Otherwise it is drawn from what the subject got from
    that option at about that time. In trials of several steps, other than the two-step task's, there is none.
    """
    random = np.random.default_rng(seed)
    rows = choices.answered
    reward = rows.reward.to_numpy()
    paid = reward[rows.ends] if choices.is_two_step else reward
    run = choices.runs[rows.index].to_numpy()
    if (odds := choices.schedule) is not None:
        payoffs = np.where(random.random(odds.shape) < odds, paid.max(), paid.min())
    elif choices.is_two_step:
        option = np.where(rows.ends, 2 * (choices.states - 1) + rows.choice, -1)
        payoffs = _nearby(option, reward, run, 4, paid.min(), random)
    elif choices.has_steps:
        payoffs = np.empty((len(rows), 0))
    else:
        choice = rows.choice.to_numpy()
        payoffs = np.empty((len(rows), len(choices.arms)))
        for own in rows.groupby(choices.states).indices.values():
            payoffs[own] = _nearby(choice[own], reward[own], run[own], len(choices.arms), paid.min(), random)
    if choices.is_two_step:
        return np.where(rows[["crossed"]], np.roll(payoffs, 2, axis=1), payoffs)
    return payoffs


def _nearby(
    option: np.ndarray,
    reward: np.ndarray,
    run: np.ndarray,
    count: int,
    least: float,
    random: np.random.Generator,
) -> np.ndarray:
    """An option that a run never tried draws from all its outcomes, and one that none tried pays least."""
    payoffs = np.full((len(option), count), least, float)
    for each in np.unique(option[option >= 0]):
        tried = np.flatnonzero(option == each)
        now = np.searchsorted(tried, np.arange(len(option)))
        low = np.maximum(now - NEARBY, np.searchsorted(run[tried], run, "left"))
        high = np.minimum(now + NEARBY, np.searchsorted(run[tried], run, "right"))
        drawn = random.integers(np.where(low < high, low, 0), np.where(low < high, high, len(tried)))
        payoffs[:, each] = reward[tried[drawn]]
    return payoffs
