"""Reads a table of trials, and says how it was understood. Where a code is in doubt, it refuses."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from dopatorch.animals.fitting.design import Given, design, required, table_of
from dopatorch.animals.fitting.settings import Code
from dopatorch.animals.headings import plain
from dopatorch.animals.sheets import MISSING, read_sheet
from dopatorch.animals.tables import Table, as_numbers
from dopatorch.errors import BadValue, SettingError

MISSED = -1
MAX_ARMS = 100
NO_RESPONSE = re.compile(
    r"#.*|-?9+|-\d+|x|nr|no[ _-]?(r|ch|go).*|.*(miss|omi[st]|time.?out|abort|ignor|late|skip).*"
)
RARE = 0.05  # the share of trials below which a third value among two rewards looks like a slip


@dataclass(frozen=True)
class Choices:
    """Subjects' trials, ready to be fitted."""

    trials: pd.DataFrame
    """`subject`, `session`, `line`, `choice` (an index of `arms`, or `MISSED`) and `reward`.

    Where the table has them, also `group`, and `stimulus` with the `trial`'s number in its session.
    Each run's trials are together, and in order.
    """
    arms: list[str]
    notes: Sequence[str] = ()
    """What was read, in words."""

    @property
    def answered(self) -> pd.DataFrame:
        """The trials that have a choice."""
        return self.trials[self.trials.choice != MISSED]

    @property
    def runs(self) -> pd.Series:
        """For each trial, the number of the learner that lives through it: one per session and stimulus."""
        keys = [key for key in ("subject", "session", "stimulus") if key in self.trials]
        return self.trials.groupby(keys, sort=False).ngroup()

    @property
    def subjects(self) -> pd.Index:
        """In the order of the table."""
        return pd.Index(self.trials.subject.unique(), name="subject")

    @property
    def schedule(self) -> np.ndarray | None:
        """Each arm's chance of the higher reward, (answered trials, arms), if the table gave it."""
        columns = _schedule_columns(self.arms)
        return self.answered[columns].to_numpy() if columns[0] in self.trials else None


def read_choices(
    data: str | Path | pd.DataFrame,
    columns: Given | None = None,
    arms: Sequence[Code] | None = None,
    missed: Code | Sequence[Code] | None = None,
    rewards: Sequence[float] | Literal["any"] | None = None,
) -> Choices:
    """The trials in a delimited text file, a workbook or a DataFrame. `FitSettings` describes the rest."""
    columns = columns or {}
    source = data if isinstance(data, pd.DataFrame) else Path(data)
    table = table_of(read_sheet(source, required(columns), numeric=["reward"]), columns)
    codes = _codes(table.cells.choice)
    skipped = set(_codes([missed] if isinstance(missed, Code) else missed or []))
    names, choice = _arms(table, codes, arms, skipped)
    trials, warnings = design(table, columns)
    trials["choice"] = choice
    answered = dataclasses.replace(table, cells=table.cells[choice != MISSED])
    trials["reward"] = _rewards(answered, trials.subject.reindex(answered.cells.index), rewards)
    trials = trials.join(_schedule(answered, columns.get("schedule", "auto"), names, trials.reward))
    if unused := sorted(skipped - set(codes)):  # no error, as one of a batch of tables may have no misses
        warnings.append(f"No trial has the missed code {_listed(unused)}.")
    silent = trials.groupby("subject").choice.transform("max") == MISSED
    if silent.any():
        warnings.append(f"Left out, as they never responded: {_listed(trials.subject[silent].unique())}.")
    choices = Choices(trials[~silent].reset_index(drop=True), names)
    return dataclasses.replace(choices, notes=[*_statement(table, choices), *warnings])


def _codes(cells: pd.Series | Sequence[Code]) -> pd.Series:
    """One spelling for each code: `1.0` is `1`, and `Left` is `left`."""
    text = pd.Series(cells, dtype=object).astype(str)
    distinct = text.unique()
    normal = pd.Series(distinct, dtype=str).str.normalize("NFKC")
    numbers = as_numbers(normal)
    spelt = [word.casefold() if np.isnan(x) else f"{x + 0:.15g}" for word, x in zip(normal, numbers)]
    return text.map(dict(zip(distinct, spelt)))


def _arms(
    table: Table, codes: pd.Series, arms: Sequence[Code] | None, skipped: set[str]
) -> tuple[list[str], pd.Series]:
    """The arms' codes, and each trial's index into them, or `MISSED`."""
    given = None if arms is None else list(_codes(arms))
    blank = codes.isin(MISSING)  # a formula's error is no blank: it may hide a choice
    absent = (blank & ~codes.isin(given or [])) | codes.isin(skipped)
    if absent.all():
        raise SettingError(f"{table.name} has no trial with a choice")
    if (count := codes[~absent].nunique()) > MAX_ARMS:
        raise SettingError(
            f"{table.name} has {count} choice codes, and the limit is {MAX_ARMS}; check columns.choice"
        )
    if given is None:
        # A missed code that never occurs may be mistyped, and the real one would then pass for an arm.
        given = _evident_arms(table, codes[~absent], misses_named=bool(skipped) and skipped <= set(codes))
    elif len(set(given) - skipped) < max(2, len(given)):
        raise BadValue(
            "arms", f"={arms} is not valid: it needs two or more distinct codes, none of them missed"
        )
    if (stray := ~absent & ~codes.isin(given)).any():
        advice = "add it to arms=[…] or, if it means no response, to missed=[…]"
        raise table.error("choice", stray, f", which is not among the arms {_listed(given)}: {advice}")
    return given, codes.map({code: k for k, code in enumerate(given)}).where(~absent, MISSED).astype(int)


def _evident_arms(table: Table, codes: pd.Series, misses_named: bool) -> list[str]:
    found = pd.Series(codes.unique())
    arms = [code for _, code in sorted(zip(as_numbers(found).fillna(np.inf), found))]
    doubtful = arms != ["-1", "1"] and any(map(NO_RESPONSE.fullmatch, arms))
    if len(arms) == 1:
        raise SettingError(f"{table.name} has only the choice {arms[0]}; name all the options with arms=[…]")
    if doubtful or (len(arms) > 2 and not misses_named):
        raise SettingError(
            f"{table.name}: {table.headings['choice']} has the codes {_counted(codes, arms)}. "
            f"If one means no response, add missed=CODE; if all are options, add arms=[{','.join(arms)}]"
        )
    return arms


def _rewards(table: Table, subject: pd.Series, allowed: Sequence[float] | str | None) -> pd.Series:
    parts = table.parts("reward")
    for column in parts:
        if (blank := table.missing(column)).any():
            advice = "if its choice means no response, add missed=CODE"
            raise table.error(column, blank, f", but the trial has a choice; {advice}")
    reward = pd.Series(sum(table.numbers(column) for column in parts), table.cells.index)
    if allowed == "any":
        return reward
    expected = _usual_rewards(reward, subject) if allowed is None else allowed
    if (stray := ~reward.isin(expected)).any():
        raise SettingError(
            f"{table.name}, line {stray.idxmax()}: a reward of {reward[stray.idxmax()]:g}, where "
            f"{_listed([f'{x:g}' for x in sorted(expected)])} were expected. If it is meant, add rewards=any"
        )
    return reward


def _usual_rewards(reward: pd.Series, subject: pd.Series) -> list[float]:
    """All the values, unless they look like two with a few slips, or like two codings of win and loss."""
    shares = reward.value_counts(normalize=True)
    slips = shares.iloc[2:].sum() < RARE
    two_codings = len(shares) == 3 and reward.groupby(subject).nunique().max() == 2
    return list(shares.index[:2] if slips or two_codings else shares.index)


def _schedule_columns(arms: Sequence[str]) -> list[str]:
    return [f"reward_probability_{arm}" for arm in arms]


def _schedule(table: Table, given: object, arms: list[str], reward: pd.Series) -> pd.DataFrame:
    names = _schedule_columns(arms)
    columns = table.parts("schedule")
    if given == "auto":
        found = {plain(table.headings[column]): column for column in columns}
        columns = [found[name] for name in dict.fromkeys(map(plain, names)) if name in found]
    usable = len(columns) == len(arms) and reward.nunique() == 2
    if given is None or (given == "auto" and not usable):
        return pd.DataFrame(index=reward.index)
    if not usable:
        needs = f"a column for each of the arms {_listed(arms)}, and rewards of exactly two values"
        raise BadValue("columns.schedule", f"={given} is not valid: it needs {needs}")
    odds = pd.DataFrame({column: table.numbers(column) for column in columns}, table.cells.index)
    for column in columns:
        if (wrong := ~odds[column].between(0, 1)).any():
            raise table.error(column, wrong, ", which is no probability; columns.schedule=null goes without")
    return odds.set_axis(names, axis=1)


def _statement(table: Table, choices: Choices) -> list[str]:
    trials = choices.trials
    answered = choices.answered
    sessions = len(trials.groupby(["subject", "session"]))
    values = np.unique(answered.reward)
    rewards = f"{len(values):,} values from {values[0]:g} to {values[-1]:g}"
    if len(values) <= 6:
        rewards = _counted(answered.reward.map("{:g}".format), [f"{x:g}" for x in values])
    used = [
        (key.split()[0], name)
        for key, name in table.headings.items()
        if not key.startswith(("like", "schedule"))
    ]
    return [
        "Columns: " + ", ".join(f"{key} = {name}" for key, name in used) + ".",
        f"Subjects: {len(choices.subjects):,}. Sessions: {sessions:,}. "
        f"Trials: {len(answered):,} with a choice, and {len(trials) - len(answered):,} missed.",
        f"Arms: {_counted(answered.choice.map(dict(enumerate(choices.arms))), choices.arms)}.",
        f"Rewards: {rewards}.",
    ]


def _counted(cells: pd.Series, values: Sequence[str]) -> str:
    counts = cells.value_counts()
    return _listed([f"{value} ({counts.get(value, 0):,} trials)" for value in values])


def _listed(items: Sequence[object], most: int = 12) -> str:
    listed = ", ".join(map(str, items[:most]))
    return f"{listed}, …" if len(items) > most else listed
