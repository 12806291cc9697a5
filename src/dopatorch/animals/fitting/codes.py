"""What the cells of choices and rewards mean. Where a code is in doubt, it is refused."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dopatorch.animals.fitting.settings import Code
from dopatorch.animals.sheets import MISSING, listed
from dopatorch.animals.tables import Table, as_numbers
from dopatorch.errors import BadValue, SettingError

MISSED = -1
MAX_ARMS = 100
NO_RESPONSE = re.compile(
    r"#.*|-?9+|-\d+|x|nr|no[ _-]?(r|ch|go).*|.*(miss|omi[st]|time.?out|abort|ignor|late|skip).*"
)
RARE = 0.05  # the share of trials below which a third value among two rewards looks like a slip


def as_codes(cells: pd.Series | Sequence[Code]) -> pd.Series:
    """One spelling for each code: `1.0` is `1`, and `Left` is `left`."""
    text = pd.Series(cells, dtype=object).astype(str)
    distinct = text.unique()
    normal = pd.Series(distinct, dtype=str).str.normalize("NFKC")
    numbers = as_numbers(normal)
    spelt = [word.casefold() if np.isnan(x) else f"{x + 0:.15g}" for word, x in zip(normal, numbers)]
    return text.map(dict(zip(distinct, spelt)))


def is_missed(codes: pd.Series, skipped: set[str], arms: Sequence[str] = ()) -> pd.Series:
    """Which codes mean no response. A formula's error does not: it may hide a choice."""
    return (codes.isin(MISSING) & ~codes.isin(arms)) | codes.isin(skipped)


def in_order(codes: pd.Series) -> list[str]:
    """The distinct codes: numbers by size, and then words."""
    found = pd.Series(codes.unique(), dtype=str)
    return [code for _, code in sorted(zip(as_numbers(found).fillna(np.inf), found))]


def read_arms(
    table: Table, codes: pd.Series, arms: Sequence[Code] | None, skipped: set[str]
) -> tuple[list[str], pd.Series]:
    """The arms' codes, and each trial's index into them, or `MISSED`."""
    given = None if arms is None else list(as_codes(arms))
    absent = is_missed(codes, skipped, given or [])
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
        raise table.error("choice", stray, f", which is not among the arms {listed(given)}: {advice}")
    return given, codes.map({code: k for k, code in enumerate(given)}).where(~absent, MISSED).astype(int)


def _evident_arms(table: Table, codes: pd.Series, misses_named: bool) -> list[str]:
    arms = in_order(codes)
    doubtful = arms != ["-1", "1"] and any(map(NO_RESPONSE.fullmatch, arms))
    if len(arms) == 1:
        raise SettingError(f"{table.name} has only the choice {arms[0]}; name all the options with arms=[…]")
    if doubtful or (len(arms) > 2 and not misses_named):
        raise SettingError(
            f"{table.name}: {table.headings['choice']} has the codes {counted(codes, arms)}. "
            f"If one means no response, add missed=CODE; if all are options, add arms=[{','.join(arms)}]"
        )
    return arms


def read_rewards(
    table: Table, subject: pd.Series, due: pd.Series, allowed: Sequence[float] | str | None
) -> pd.Series:
    """Each row's reward. A blank is 0, unless a reward is `due` or the cell holds an error."""
    parts = table.parts("reward")
    for column in parts:
        if (blank := table.missing(column) & (due | table.cells[column].str.startswith("#"))).any():
            advice = "if its choice means no response, add missed=CODE"
            raise table.error(column, blank, f", but the trial has a choice; {advice}")
    reward = pd.Series(
        sum(np.nan_to_num(table.numbers(column)) for column in parts), table.cells.index, float
    )
    if allowed == "any":
        return reward
    expected = _usual_rewards(reward[due], subject[due]) if allowed is None else allowed
    checked = due if allowed is None else due | (reward != 0)
    if (stray := ~reward.isin(expected) & checked).any():
        raise SettingError(
            f"{table.place(stray.idxmax())}: a reward of {reward[stray.idxmax()]:g}, where "
            f"{listed([f'{x:g}' for x in sorted(expected)])} were expected. If it is meant, add rewards=any"
        )
    return reward


def _usual_rewards(reward: pd.Series, subject: pd.Series) -> list[float]:
    """All the values, unless they look like two with a few slips, or like two codings of win and loss."""
    shares = reward.value_counts(normalize=True)
    slips = shares.iloc[2:].sum() < RARE
    two_codings = len(shares) == 3 and reward.groupby(subject).nunique().max() == 2
    return list(shares.index[:2] if slips or two_codings else shares.index)


def counted(cells: pd.Series, values: Sequence[str], unit: str = "trials") -> str:
    """Each of `values` with the number of cells that hold it, for a message."""
    counts = cells.value_counts()
    return listed([f"{value} ({counts.get(value, 0):,} {unit})" for value in values])
