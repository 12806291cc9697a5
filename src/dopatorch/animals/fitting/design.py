"""Each row's subject, session, stimulus and trial. A column that may matter is used or asked about."""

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
)
from dopatorch.animals.sheets import Sheet
from dopatorch.animals.tables import Table, as_numbers, column_labels, labels, refuse_twins, select
from dopatorch.errors import BadValue, SettingError

Given = Mapping[str, str | int | Sequence[str | int] | None]
"""The setting `columns`."""

REQUIRED = {
    "subject": numbered(*SUBJECT_WORDS),
    "choice": ("choice", "animal_response", "action", "response"),
    "reward": ("reward", "rewarded", "outcome"),
}
OPTIONAL = {"session": numbered(*SESSION_WORDS), "trial": numbered("trial"), "group": numbered("group")}
WITH_STATES = {"trial": numbered("trial", "episode", "bout"), "step": numbered("step")}
COLUMNS = (*REQUIRED, *OPTIONAL, "stimulus", "state", "step", "options", "schedule")
LOOKS_LIKE = {
    "session": (*SESSION_WORDS, *DAY_WORDS, "run", "visit", "week"),
    "block": ("block", "phase", "stage", "game"),
    "stimulus": (
        *("stimulus", "stimuli", "stim", "cue", "cs", "state", "context", "trialtype", "pair", "problem"),
        *("odor", "odour", "tone", "sound", "image", "picture", "symbol", "contrast", "coherence"),
    ),
    "group": GROUP_WORDS,
    "options": ("forced", "freechoice", "offer", "offered", "options", "option1"),
}
SETTLED_BY = {"stimulus": ("stimulus", "state", "options")}
SLIPS = 0.05  # the share of rows below which repeated trial numbers are slips, and not further steps
CONFLICTS = (
    ("stimulus", "state", " does not go with columns.state; join them, as in columns.state=[cue,place]"),
    ("choice 2", "choice", " takes one column, or the two of a two-step task"),
    *(
        (x, "choice 1", " does not go with two columns of choices")
        for x in ("stimulus", "step", "options", "state 1")
    ),
)


def required(columns: Given) -> Columns:
    """The columns that the table must have. Where several make up one, they are `reward`, `reward 1`, …"""
    refuse_unknown(columns, COLUMNS)
    wanted: dict[str, Sequence[str | int]] = {}
    has_states = columns.get("state") not in ("auto", None)
    for key in COLUMNS:
        given = columns.get(key, "auto")
        if given == "auto" and key in REQUIRED:
            wanted[key] = REQUIRED[key]
        elif isinstance(given, list | tuple) and given and key not in ("step", "trial"):
            wanted |= {f"{key} {k}" if k else key: named(key, each) for k, each in enumerate(given)}
        elif given not in ("auto", None) or (
            given is None and key in ("choice", "reward") and not has_states
        ):
            wanted[key] = named(key, given)
    for first, second, reason in CONFLICTS:
        if first in wanted and second in wanted:
            raise BadValue(f"columns.{first.split()[0]}", reason)
    if "step" in wanted and "state" not in wanted:
        raise BadValue("columns.step", " needs columns.state, which tells the steps of a trial apart")
    if "options" in wanted and "choice" not in wanted:
        raise BadValue("columns.options", " needs a column of choices")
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
    has_steps = "state" in wanted and "choice 1" not in wanted
    optional = OPTIONAL | WITH_STATES if has_steps else OPTIONAL
    usual = {key: names for key, names in optional.items() if columns.get(key, "auto") == "auto"}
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
    """Each row's labels, with the rows of a session and stimulus together and in order; and warnings."""
    keys = ["subject", "session", *(key for key in ("stimulus", "group") if key in table.cells)]
    trials = pd.DataFrame({key: labels(table, key) for key in keys})
    trials = trials.join(table.origins if table.origins.file.nunique() > 1 else table.origins.line)  # type: ignore[union-attr]
    _ask_about_lookalikes(table, columns, trials)
    return _in_order(table, trials)


def in_time(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials as they happened, where they have been gathered by stimulus."""
    if "stimulus" not in trials:
        return trials
    session = trials.groupby(["subject", "session"], sort=False).ngroup()
    return trials.iloc[np.lexsort([trials.trial, session])]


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
        is_settled = any(columns.get(key, "auto") != "auto" for key in SETTLED_BY.get(kind, [setting]))
        is_settled |= kind == "block" and "session" in table.cells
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
            f"To have one agent see it, add columns.state={heading}; for an agent for each, "
            f"columns.stimulus={heading}; to ignore it, columns.stimulus=null"
        )
        return table.error(column, changed, f", so it changes within a session, as a stimulus does. {advice}")
    if setting == "options":
        advice = (
            "Name the columns that list them, as in columns.options=[left,right], or add columns.options=null"
        )
        return table.error(column, changed, f", so trials may differ in the options on offer. {advice}")
    session = table.headings.get("session")
    both = f"[{heading},{session}]" if session else heading
    advice = f"add columns.session={both}; to carry values over, columns.session={session or 'null'}"
    if "state" in table.cells and "step" not in table.cells:
        advice += f"; if it counts the steps of a trial, columns.step={heading}"
    return table.error(column, changed, f", which may be a new session. To start each afresh, {advice}")


def _two_groups(table: Table, column: str, changed: pd.Series) -> SettingError:
    both = ",".join(table.headings[key] for key in (column, "subject") if key in table.headings)
    advice = f"To fit them apart, add columns.subject=[{both}]; to fit them as one, columns.group=null"
    return table.error(column, changed, f", but an earlier trial of that subject has another. {advice}")


def _in_order(table: Table, trials: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """By the trials' numbers if the table has them, and otherwise as in the file."""
    keys = pd.DataFrame({"subject": pd.factorize(trials.subject)[0]}, trials.index)
    keys["session"] = trials.groupby(["subject", "session"], sort=False).ngroup()
    keys["trial"] = trials.index
    warnings = []
    if "state" in table.cells:
        keys["trial"], keys["step"] = _steps(table, keys.session)
        trials.insert(2, "trial", keys.groupby("session").trial.rank("dense").astype(int) - 1)
        trials.insert(3, "step", keys.groupby(["session", "trial"]).step.rank().astype(int) - 1)
    elif "trial" in table.cells:
        by_number = keys.assign(trial=as_numbers(table.cells.trial))
        unreadable = by_number.trial.isna()
        _refuse_repeats(table, by_number.duplicated() & ~unreadable)
        if unreadable.any():
            line = trials.line[unreadable.idxmax()]
            warnings.append(f"Line {line} has no trial number, so the order is the file's.")
        else:
            keys = by_number
    if "stimulus" in trials:
        trials.insert(2, "trial", keys.groupby("session").trial.rank().astype(int) - 1)
        keys.insert(2, "stimulus", pd.factorize(trials.stimulus)[0])
    return trials.loc[keys.sort_values(list(keys)).index], warnings


def _steps(table: Table, session: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Numbers that order the trials of a session, and the steps of a trial."""
    rows = session.index.to_series()
    step = rows
    if "step" in table.cells:
        step = pd.Series(table.numbers("step"), rows.index)
        if step.isna().any():
            raise table.error("step", step.isna(), ", but every row needs its step")
    if "trial" in table.cells:
        names = column_labels(table, "trial")
        trial = as_numbers(names.astype(str))
        if 0 < trial.isna().mean() < 0.5:
            raise table.error("trial", trial.isna(), ", where most trials have a number")
        if trial.isna().any():
            trial = rows.groupby([session, names]).transform("first")
        resumed = trial != trial.groupby(session).shift()
        repeats = pd.concat([session, trial, step], axis=1).duplicated()
        if "step" not in table.cells:
            repeats = pd.concat([session, trial], axis=1).duplicated()
            if repeats.mean() >= SLIPS:
                repeats &= resumed
        _refuse_repeats(table, repeats)
    elif "step" in table.cells:
        trial = (step <= step.groupby(session).shift()).groupby(session).cumsum()
    else:
        trial = rows if "choice" in table.cells else session  # a walk with no trials is one long one
    return trial, step


def _refuse_repeats(table: Table, repeats: pd.Series) -> None:
    if repeats.any():
        advice = "name its column with columns.session=; "
        if "state" not in table.cells:
            advice += "if a trial has several steps, name their states with columns.state=; "
        advice += "if not, add columns.trial=null for the file's order"
        raise table.error("trial", repeats, f" for the second time. If a new session has begun, {advice}")
