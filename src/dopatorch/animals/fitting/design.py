"""Each trial's subject, session and stimulus. A column that may matter is used or asked about."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dopatorch.animals.headings import (
    DAY_WORDS,
    GROUP_WORDS,
    SESSION_WORDS,
    SUBJECT_WORDS,
    Columns,
    mentioning,
    named,
    numbered,
    places,
    plain,
    refuse_unknown,
    respelt,
)
from dopatorch.animals.sheets import Sheet
from dopatorch.animals.tables import Table, as_numbers, refuse_twins, select
from dopatorch.errors import SettingError

Given = Mapping[str, str | int | Sequence[str | int] | None]
"""The setting `columns`."""

REQUIRED = {
    "subject": numbered(*SUBJECT_WORDS),
    "choice": ("choice", "animal_response", "action", "response"),
    "reward": ("reward", "rewarded", "outcome"),
}
OPTIONAL = {"session": numbered(*SESSION_WORDS), "trial": numbered("trial"), "group": numbered("group")}
COLUMNS = (*REQUIRED, *OPTIONAL, "stimulus", "schedule")
LOOKS_LIKE = {
    "session": (*SESSION_WORDS, *DAY_WORDS, "run", "visit", "week"),
    "block": ("block", "phase", "stage", "game"),
    "stimulus": (
        *("stimulus", "stimuli", "stim", "cue", "cs", "state", "context", "trialtype", "pair", "problem"),
        *("odor", "odour", "tone", "sound", "image", "picture", "symbol", "contrast", "coherence"),
    ),
    "group": GROUP_WORDS,
}


def required(columns: Given) -> Columns:
    """The columns that the table must have. Where several make up one, they are `reward`, `reward 1`, …"""
    refuse_unknown(columns, COLUMNS)
    wanted: dict[str, Sequence[str | int]] = {}
    for key in COLUMNS:
        given = columns.get(key, "auto")
        if given == "auto" and key in REQUIRED:
            wanted[key] = REQUIRED[key]
        elif isinstance(given, list | tuple) and given and key not in ("choice", "trial"):
            wanted |= {f"{key} {k}" if k else key: named(key, each) for k, each in enumerate(given)}
        elif given not in ("auto", None) or (given is None and key in ("choice", "reward")):
            wanted[key] = named(key, given)
    return wanted


def table_of(sheet: Sheet, columns: Given) -> Table:
    """The columns in use, and those that look as if they should be, which are called `like KIND PLACE`."""
    wanted = dict(required(columns))
    found = places(sheet.header, wanted)
    if absent := wanted.keys() - found.keys():
        raise SettingError(
            f"{sheet.name} has no column for {min(absent)}; name it with columns.{min(absent)}="
        )
    taken = [place for key, place in found.items() if not key.startswith("schedule")]
    if len(set(taken)) < len(taken):
        twice = max(taken, key=taken.count)
        raise SettingError(f"columns names one column twice: {sheet.header[twice] or twice + 1}")
    usual = {key: names for key, names in OPTIONAL.items() if columns.get(key, "auto") == "auto"}
    found |= {key: place for key, place in places(sheet.header, usual).items() if place not in taken}
    refuse_twins(sheet, found, wanted | usual)
    further = {
        f"like {kind} {place}": place
        for kind, kind_words in LOOKS_LIKE.items()
        for place in mentioning(sheet.header, kind_words)
    }
    if columns.get("schedule", "auto") == "auto":
        odds = [place for place, x in enumerate(sheet.header) if plain(x).startswith("rewardprobability")]
        further |= {f"schedule {place}": place for place in odds}
    return select(sheet, found | {key: x for key, x in further.items() if x not in found.values()})


def design(table: Table, columns: Given) -> tuple[pd.DataFrame, list[str]]:
    """Each trial's labels and `line`, with the trials of a session and stimulus together; and warnings."""
    keys = ["subject", "session", *(key for key in ("stimulus", "group") if key in table.cells)]
    trials = pd.DataFrame({key: _labels(table, key) for key in keys})
    trials["line"] = trials.index
    _ask_about_lookalikes(table, columns, trials)
    return _in_order(table, trials)


def in_time(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials as they happened, where they have been gathered by stimulus."""
    if "stimulus" not in trials:
        return trials
    session = trials.groupby(["subject", "session"], sort=False).ngroup()
    return trials.iloc[np.lexsort([trials.trial, session])]


def _labels(table: Table, key: str) -> pd.Series:
    """Whole numbers if all of them are, and otherwise text. Several columns are joined with a slash."""
    parts = [_label(table, column) for column in table.parts(key)]
    if len(parts) > 1:
        return parts[0].astype(str).str.cat([part.astype(str) for part in parts[1:]], sep="/")
    return parts[0] if parts else pd.Series(1, table.cells.index)


def _label(table: Table, column: str) -> pd.Series:
    key = column.split()[0]
    text = table.cells[column]
    whole = text.str.fullmatch(r"(0|[1-9][0-9]{0,14})([.,]0)?")
    if whole.all():
        return as_numbers(text).astype(int)
    blank = table.missing(column)
    if key == "group" or not (whole | blank).all():  # among names, NA and None may be names too
        blank &= (text == "") | text.str.startswith("#")
    if blank.any():
        raise table.error(column, blank, f", but every trial needs its {key}")
    if key != "stimulus" and (clash := respelt(text.unique())):
        complaint = f", which differs from {clash[0]!r} only in letter case, spacing or zeros; spell them "
        raise table.error(
            column, text == clash[1], f"{complaint}alike if they are one {key}, or further apart"
        )
    return text


def _ask_about_lookalikes(table: Table, columns: Given, trials: pd.DataFrame) -> None:
    """Raises if an unused column tells apart trials that the fit would take as one animal's or task's."""
    if "group" in trials and (changed := _changes(trials.group, [trials.subject])).any():
        raise _two_groups(table, "group", changed)
    session = [trials.subject, trials.session]
    for column in table.parts("like"):
        kind = column.split()[1]
        setting = "session" if kind == "block" else kind
        values = table.cells[column].mask(table.missing(column)).str.casefold()
        is_measurement = values.nunique() > max(20, len(values) / 2)
        is_settled = columns.get(setting, "auto") != "auto" or (kind == "block" and "session" in table.cells)
        changed = _changes(values, [trials.subject] if kind == "group" else session)
        if changed.any() and not (is_settled or is_measurement):
            raise _question(table, column, setting, changed)


def _changes(values: pd.Series, within: list[pd.Series]) -> pd.Series:
    return values.notna() & (values != values.groupby(within).transform("first"))


def _question(table: Table, column: str, setting: str, changed: pd.Series) -> SettingError:
    heading = table.headings[column]
    if setting == "group":
        return _two_groups(table, column, changed)
    if setting == "stimulus":
        advice = (
            f"To learn values for each, add columns.stimulus={heading}; to ignore it, columns.stimulus=null"
        )
        return table.error(column, changed, f", so it changes within a session, as a stimulus does. {advice}")
    session = table.headings.get("session")
    both = f"[{heading},{session}]" if session else heading
    advice = f"add columns.session={both}; to carry values over, columns.session={session or 'null'}"
    return table.error(column, changed, f", which may be a new session. To start each afresh, {advice}")


def _two_groups(table: Table, column: str, changed: pd.Series) -> SettingError:
    both = ",".join(table.headings[key] for key in (column, "subject") if key in table.headings)
    advice = f"To fit them apart, add columns.subject=[{both}]; to fit them as one, columns.group=null"
    return table.error(column, changed, f", but an earlier trial of that subject has another. {advice}")


def _in_order(table: Table, trials: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """By the trials' numbers if the table has them, and otherwise as in the file."""
    keys = pd.DataFrame({"subject": pd.factorize(trials.subject)[0]}, trials.index)
    keys["session"] = trials.groupby(["subject", "session"], sort=False).ngroup()
    keys["trial"] = trials.line
    warnings = []
    if "trial" in table.cells:
        by_number = keys.assign(trial=as_numbers(table.cells.trial))
        unreadable = by_number.trial.isna()
        if (repeats := by_number.duplicated() & ~unreadable).any():
            advice = (
                "name its column with columns.session=; if not, add columns.trial=null for the file's order"
            )
            raise table.error("trial", repeats, f" for the second time. If a new session has begun, {advice}")
        if unreadable.any():
            warnings.append(f"Line {unreadable.idxmax()} has no trial number, so the order is the file's.")
        else:
            keys = by_number
    if "stimulus" in trials:
        trials.insert(2, "trial", keys.groupby("session").trial.rank().astype(int) - 1)
        keys.insert(2, "stimulus", pd.factorize(trials.stimulus)[0])
    return trials.loc[keys.sort_values(list(keys)).index], warnings
