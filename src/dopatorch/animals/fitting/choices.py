"""Reads a table of trials, and says how it was understood. Where a code is in doubt, it refuses."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from dopatorch.animals.tables import Table, as_numbers, plain, read_table
from dopatorch.errors import BadValue, SettingError, Unknown

HEADINGS = {
    "subject": ("subject", "subject id", "subjID", "subj", "participant", "animal", "mouse", "rat"),
    "choice": ("choice", "animal_response", "action", "response"),
    "reward": ("reward", "rewarded", "outcome"),
    "session": ("session", "session id"),
    "trial": ("trial",),
}
MISSED = -1
MAX_ARMS = 100
NO_RESPONSE = re.compile(
    r"-?9+|-\d+|x|nr|no[ _-]?(r|ch|go).*|.*(miss|omi[st]|time.?out|abort|ignor|late|skip).*"
)
RARE = 0.05  # the share of trials below which a third value among two rewards looks like a slip

Code = str | float | bool


@dataclass(frozen=True)
class Choices:
    trials: pd.DataFrame
    """`subject`, `session`, `line`, `choice` (an index of `arms`, or `MISSED`) and `reward`, in order."""
    arms: list[str]
    notes: Sequence[str] = ()
    """What was read, in words."""

    @property
    def answered(self) -> pd.DataFrame:
        return self.trials[self.trials.choice != MISSED]

    @property
    def subjects(self) -> pd.Index:
        return pd.Index(self.trials.subject.unique(), name="subject")

    @property
    def schedule(self) -> np.ndarray | None:
        """Each arm's chance of the higher reward, (answered trials, arms), if the table gave it."""
        columns = _schedule_columns(self.arms)
        return self.answered[columns].to_numpy() if columns[0] in self.trials else None


def read_choices(
    data: str | Path,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    arms: Sequence[Code] | None = None,
    missed: Code | Sequence[Code] | None = None,
    rewards: Sequence[float] | Literal["any"] | None = None,
) -> Choices:
    """The trials in a delimited text file or a workbook.

    Args:
        columns: the headings of `subject`, `choice`, `reward`, `session` and `trial`, where they are unusual.
            None goes without a column. Several columns of rewards are added up. `schedule` lists a column for
            each arm, with its chance of the higher reward.
        arms: the codes of the options.
        missed: the codes for no response. A blank choice always is one.
        rewards: the values that a reward may take.
    """
    columns = dict(columns or {})
    schedule = columns.pop("schedule", "auto")
    table = _table(Path(data), columns)
    names, choice = _arms(table, arms, missed)
    trials = pd.DataFrame({key: _labels(table, key) for key in ("subject", "session")})
    trials = trials.assign(line=trials.index, choice=choice)
    answered = dataclasses.replace(table, cells=table.cells[choice != MISSED])
    trials["reward"] = _rewards(answered, trials.subject, rewards)
    trials = trials.join(_schedule(table, schedule, names, trials.reward))
    trials, warnings = _in_order(table, trials)
    silent = trials.groupby("subject").choice.transform("max") == MISSED
    if silent.any():
        warnings.append(f"Left out, as they never responded: {_listed(trials.subject[silent].unique())}.")
    choices = Choices(trials[~silent].reset_index(drop=True), names)
    return dataclasses.replace(choices, notes=[*_statement(table, choices), *warnings])


def _table(path: Path, columns: Mapping[str, str | Sequence[str] | None]) -> Table:
    for key in columns.keys() - HEADINGS.keys():
        raise Unknown("setting", f"columns.{key}", [f"columns.{each}" for each in (*HEADINGS, "schedule")])
    required: dict[str, Sequence[str]] = {}
    optional: dict[str, Sequence[str]] = {}
    for key, usual in HEADINGS.items():
        given = columns.get(key, "auto")
        if given == "auto":
            (optional if key in ("session", "trial") else required)[key] = usual
        elif isinstance(given, str):
            required[key] = [given]
        elif key == "reward" and given:
            required |= {key + " " * k: [heading] for k, heading in enumerate(given)}
        elif given or key in ("choice", "reward"):
            raise BadValue(f"columns.{key}", f"={given} is not valid: it should be a column's heading")
    table = read_table(path, required, optional, advice="; name yours with columns.{column}=HEADING")
    if len(set(table.headings.values())) < len(table.headings):
        raise SettingError(f"columns names one column twice: {_listed(list(table.headings.values()))}")
    return table


def _labels(table: Table, column: str) -> pd.Series:
    """Whole numbers if all of them are, and otherwise text."""
    if column not in table.cells:
        return pd.Series(1, table.cells.index)
    text = table.cells[column]
    if (text == "").any():
        raise table.error(column, text == "", f", but every trial needs its {column}")
    if text.str.fullmatch(r"(0|[1-9][0-9]{0,14})([.,]0)?").all():
        return as_numbers(text).astype(int)
    first = text.groupby(text.str.casefold()).transform("first")
    if (text != first).any():
        raise table.error(column, text != first, ", which an earlier line has in another letter case")
    return text


def _codes(cells: pd.Series | Sequence[Code]) -> pd.Series:
    """One spelling for each code: `1.0` is `1`, and `Left` is `left`."""
    text = pd.Series(cells, dtype=object).astype(str)
    distinct = pd.Series(text.unique(), dtype=str)
    numbers = as_numbers(distinct)
    spelt = [word.casefold() if np.isnan(x) else f"{x + 0:.15g}" for word, x in zip(distinct, numbers)]
    return text.map(dict(zip(distinct, spelt)))


def _arms(
    table: Table, arms: Sequence[Code] | None, missed: Code | Sequence[Code] | None
) -> tuple[list[str], pd.Series]:
    codes = _codes(table.cells.choice)
    skipped = set(_codes([missed] if isinstance(missed, str | int | float) else missed or []))
    given = None if arms is None else list(_codes(arms))
    absent = (table.missing("choice") & ~codes.isin(given or [])) | codes.isin(skipped)
    if absent.all():
        raise SettingError(f"{table.path} has no trial with a choice")
    if (count := codes[~absent].nunique()) > MAX_ARMS:
        raise SettingError(
            f"{table.path} has {count} choice codes, and the limit is {MAX_ARMS}; check columns.choice"
        )
    if given is None:
        given = _evident_arms(table, codes[~absent], misses_named=codes.isin(skipped).any())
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
        raise SettingError(f"{table.path} has only the choice {arms[0]}; name all the options with arms=[…]")
    if doubtful or (len(arms) > 2 and not misses_named):
        raise SettingError(
            f"{table.path}: {table.headings['choice']} has the codes {_counted(codes, arms)}. "
            f"If one means no response, add missed=CODE; if all are options, add arms=[{','.join(arms)}]"
        )
    return arms


def _rewards(table: Table, subject: pd.Series, allowed: Sequence[float] | str | None) -> pd.Series:
    parts = [column for column in table.cells if column.strip() == "reward"]
    for column in (column for column in parts if table.missing(column).any()):
        advice = "if its choice means no response, add missed=CODE"
        raise table.error(column, table.missing(column), f", but the trial has a choice; {advice}")
    reward = pd.Series(sum(table.numbers(column) for column in parts), table.cells.index)
    if allowed == "any":
        return reward
    expected = _usual_rewards(reward, subject) if allowed is None else allowed
    if (stray := ~reward.isin(expected)).any():
        raise SettingError(
            f"{table.path}, line {stray.idxmax()}: a reward of {reward[stray.idxmax()]:g}, where "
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


def _schedule(
    table: Table, given: str | Sequence[str] | None, arms: list[str], reward: pd.Series
) -> pd.DataFrame:
    columns = _schedule_columns(arms)
    if given == "auto":
        usual = set(map(plain, columns))
        evident = len(usual) == len(arms) and usual <= set(map(plain, table.header)) and reward.nunique() == 2
        given = columns if evident else None
    if given is None:
        return pd.DataFrame(index=reward.index)
    if isinstance(given, str) or len(given) != len(arms) or reward.nunique() != 2:
        needs = f"a column for each of the arms {_listed(arms)}, and rewards of exactly two values"
        raise BadValue("columns.schedule", f"={given} is not valid: it needs {needs}")
    wanted = {column: [heading] for column, heading in zip(columns, given)}
    table = read_table(table.path, wanted, advice="; check columns.schedule")
    table = dataclasses.replace(table, cells=table.cells.reindex(reward.dropna().index, fill_value=""))
    odds = pd.DataFrame({column: table.numbers(column) for column in columns}, table.cells.index)
    for column in columns:
        if (wrong := ~odds[column].between(0, 1)).any():
            raise table.error(column, wrong, ", which is no probability; columns.schedule=null goes without")
    return odds


def _in_order(table: Table, trials: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Each session's trials together: by their numbers if these tell the order, or else as in the file."""
    keys = pd.DataFrame({"subject": pd.factorize(trials.subject)[0]}, trials.index)
    keys["session"], warnings = trials.groupby(["subject", "session"], sort=False).ngroup(), []
    if "trial" in table.cells:
        numbered = keys.assign(trial=as_numbers(table.cells.trial))
        if (unclear := numbered.duplicated() | numbered.trial.isna()).any():
            warnings.append(
                f"The trial number on line {unclear.idxmax()} is unreadable or repeats in its session, so "
                "trials are taken in the file's order. If a new session starts there, set columns.session."
            )
        else:
            keys = numbered
    return trials.loc[keys.sort_values(list(keys), kind="stable").index], warnings


def _statement(table: Table, choices: Choices) -> list[str]:
    trials, answered = choices.trials, choices.answered
    sessions, values = len(trials.groupby(["subject", "session"])), np.unique(answered.reward)
    rewards = f"{len(values):,} values from {values[0]:g} to {values[-1]:g}"
    if len(values) <= 6:
        rewards = _counted(answered.reward.map("{:g}".format), [f"{x:g}" for x in values])
    return [
        "Columns: " + ", ".join(f"{key.strip()} = {name}" for key, name in table.headings.items()) + ".",
        f"Subjects: {len(choices.subjects):,}. Sessions: {sessions:,}. "
        f"Trials: {len(answered):,} with a choice, and {len(trials) - len(answered):,} missed.",
        f"Arms: {_counted(answered.choice.map(dict(enumerate(choices.arms))), choices.arms)}.",
        f"Rewards: {rewards}.",
    ]


def _counted(cells: pd.Series, values: Sequence[str]) -> str:
    counts = cells.value_counts()
    return _listed([f"{value} ({counts.get(value, 0):,} trials)" for value in values])


def _listed(items: Sequence[object], most: int = 12) -> str:
    return ", ".join(map(str, items[:most])) + ", …" * (len(items) > most)
