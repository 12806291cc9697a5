"""Reads the times of cues and rewards, and the trace that was recorded meanwhile."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from dopatorch.animals.headings import (
    DAY_WORDS,
    SECONDS,
    SESSION_WORDS,
    SUBJECT_WORDS,
    Columns,
    named,
    numbered,
    places,
    refuse_unknown,
    words,
)
from dopatorch.animals.paths import parse
from dopatorch.animals.sheets import FRAME, files_in, listed, read_sheet
from dopatorch.animals.signals.settings import COLUMNS, Names, SignalSettings
from dopatorch.animals.tables import Table, labels, refuse_twins, select
from dopatorch.errors import BadValue, SettingError

Source: TypeAlias = Path | pd.DataFrame
RUN = ["subject", "session"]
TIMES = ("time", "timestamp", "timestamps", "onset", "event time", "t", "seconds", "time s", "time ms")
USUAL = {
    "subject": numbered(*SUBJECT_WORDS),
    "session": numbered(*SESSION_WORDS, *DAY_WORDS),
    "time": TIMES,
    "event": (*numbered("event"), "event type", "event code", "trial type", "type", "label", "name"),
    "size": ("size", "reward size", "magnitude", "amount", "volume"),
    "duration": ("duration", "cue duration"),
    "trace_time": TIMES,
    "signal": ("signal", "dff", "df/f", "Δf/f", "z score", "fluorescence", "dopamine", "rate", "firing rate"),
}
REWARD_WORDS = {"reward", "rewards", "rew", "us", "water", "juice", "sucrose", "pellet", "food", "milk"}
DOUBTFUL_WORDS = {
    *("lick", "licks", "poke", "nosepoke", "press", "entry", "exit", "response", "trial", "session", "iti"),
    *("off", "offset", "end", "stop", "omission", "omitted", "no", "shock", "puff", "airpuff"),
    *("solenoid", "valve", "pump", "drop", "laser", "sync", "frame"),
}
"""An event that is named with one of these may well be neither a cue nor a reward."""
CUE_WORDS = {"cue", "cs", "tone", "light", "odor", "odour", "sound", "stimulus", "port"}
"""With one of these, a name such as `reward cue` is not taken for the reward's."""
YEAR_FIRST = re.compile(r"\D*(19|20)\d\d\D")
LONGEST_USUAL_GAP = 400.0  # seconds between events. In milliseconds, even a short delay is more.


def _table(source: Source, needed: Sequence[str], optional: Sequence[str], given: Mapping) -> Table:
    """The columns `needed`, those `optional` that are there, and all that `given` names by a heading."""
    wanted: Columns = {
        key: USUAL[key] if given.get(key, "auto") == "auto" else named(key, given[key])
        for key in (*needed, *optional)
        if key in needed or given.get(key, "auto") is not None
    }
    required = {key: x for key, x in wanted.items() if key in needed or given.get(key, "auto") != "auto"}
    sheet = read_sheet(source, required, [key for key in required if key.endswith("time")])
    found = places(sheet.header, required)
    found |= {key: x for key, x in places(sheet.header, wanted).items() if x not in found.values()}
    refuse_twins(sheet, found, wanted)
    return select(sheet, found)


def _seconds(table: Table, column: str, endings: Iterable[str] = SECONDS) -> np.ndarray:
    unit = table.unit(column, endings) or "s"
    if unit not in SECONDS:
        raise SettingError(f"{table.name} gives {table.headings[column]} in {unit!r}; give it in seconds")
    return table.numbers(column) * SECONDS[unit]


def _times(table: Table, column: str) -> np.ndarray:
    if (blank := table.missing(column)).any():
        raise table.error(column, blank, ", but every row needs its time")
    return _seconds(table, column)


def _runs(table: Table) -> pd.DataFrame:
    """Each row's subject and session, as far as the table gives them, and where it was read."""
    found = {key: labels(table, key).astype(str) for key in RUN if key in table.cells}
    origin = {"file": table.name, "line": table.cells.index, "headings": ", ".join(table.headings.values())}
    return pd.DataFrame(found | origin, table.cells.index)


def _gathered(source: Source, read: Callable[[Source], pd.DataFrame]) -> tuple[pd.DataFrame, list[str]]:
    """The rows of a table or a directory, and a note on files left out. Paths stand in for missing labels."""
    if isinstance(source, pd.DataFrame) or not source.is_dir():
        return read(source).reset_index(drop=True), []
    files, others = files_in(source)
    notes = [f"Left out of {source.name}, as they are no such table: {listed(others, 4)}."] if others else []
    tables = []
    for name, path in files.items():
        rows = read(path)
        said = parse(name)
        stem = name.rpartition(".")[0]
        subject = "/".join(filter(None, [said.folders, said.subject])) if said.subject else stem
        from_path = {"subject": subject, "session": said.day or stem}
        tables.append(rows.assign(**{key: x for key, x in from_path.items() if key not in rows}))
    return pd.concat(tables, ignore_index=True), notes


def _require_rising(rows: pd.DataFrame, within: list[str], what: str) -> None:
    """Sessions whose clocks each start again would otherwise be shuffled into one."""
    before = rows.groupby(within).time.shift()
    if (wrong := rows.time <= before).any():
        row = rows[wrong].iloc[0]
        raise SettingError(
            f"{row.file}, line {row.line}: {what} at {row.time:.14g} s follows one at "
            f"{before[wrong].iloc[0]:.14g} s. If it is another animal's or session's, name that column with "
            "columns.subject= or columns.session=; if not, sort the rows and remove those that repeat"
        )


def _names(given: Names | Mapping) -> list[str]:
    return [str(x) for x in ([given] if isinstance(given, str | int) else given or [])]


def _long_rows(source: Source, settings: SignalSettings) -> pd.DataFrame:
    table = _table(source, ["time", "event"], [*RUN, "size", "duration"], settings.columns)
    rows = _runs(table).assign(time=_times(table, "time"), event=labels(table, "event").astype(str))
    rows["size"] = table.numbers("size") if "size" in table.cells else 1.0
    rows["duration"] = _seconds(table, "duration") if "duration" in table.cells else np.nan
    if (negative := rows.duration < 0).any():
        raise table.error("duration", negative, ", which is below 0")
    return rows


def _wide_rows(source: Source, settings: SignalSettings) -> pd.DataFrame:
    """Of a table with a column of times for each kind of event. A blank cell is no event."""
    if not settings.cues or not settings.rewards:
        raise BadValue("columns.event", "=null needs the columns' headings, as cues=[…] and rewards=[…]")
    kinds = {f"{name} time": name for name in (*_names(settings.cues), *_names(settings.rewards))}
    table = _table(source, list(kinds), RUN, {**settings.columns, **kinds})
    runs = _runs(table).assign(size=1.0, duration=np.nan)
    endings = ("ms", "msec")  # in `CS min`, the last word is no unit
    rows = pd.concat(
        runs.assign(time=_seconds(table, key, endings), event=name) for key, name in kinds.items()
    )
    return rows.dropna(subset="time")


def _kinds(names: list[str], settings: SignalSettings) -> tuple[list[str], dict[str, float]]:
    """The cues, and the factor on the size of each kind of reward."""
    cues = _names(settings.cues)
    rewards = _names(settings.rewards)
    for setting, given in (("cues", cues), ("rewards", rewards)):
        if absent := [name for name in given if name not in names]:
            raise BadValue(setting, f" names {absent[0]!r}, and the events are {listed(names)}")
    if both := set(cues) & set(rewards):
        raise BadValue("cues", f" names {min(both)!r}, which is also among the rewards")
    unsettled = [name for name in names if name not in (*cues, *rewards)]
    paying = [name for name in unsettled if REWARD_WORDS & set(words(name))]
    guessed = [name for name in unsettled if not cues or (name in paying and not rewards)]
    doubts = [name for name in guessed if DOUBTFUL_WORDS & set(words(name)) or (rewards and name in paying)]
    if not rewards and (len(paying) != 1 or CUE_WORDS & set(words(paying[0]))):
        raise SettingError(f"say which events are rewards, with rewards=[…]; there are {listed(names)}")
    if doubts:
        raise SettingError(
            f"the event {doubts[0]!r} may be neither a cue nor a reward; name those that are, with cues=[…] "
            f"and rewards=[…], and the others are left out. There are {listed(names)}"
        )
    rewards = rewards or paying
    cues = cues or [name for name in names if name not in rewards]
    if not cues:
        raise SettingError(f"there is no cue among the events, which are {listed(names)}")
    if settings.rewards and isinstance(settings.rewards, Mapping):
        return cues, dict(zip(rewards, settings.rewards.values()))
    return cues, dict.fromkeys(rewards, 1.0)


def _session_order(names: list[str]) -> list[str]:
    """By number if they differ only in one, or in a date that starts with its year; otherwise as given."""
    numbers = {name: [int(x) for x in re.findall(r"\d+", name)] for name in names}
    are_alike = len({re.sub(r"\d+", "0", name) for name in names}) == 1
    are_counted = all(len(numbers[name]) == 1 or YEAR_FIRST.match(name) for name in names)
    return sorted(names, key=numbers.__getitem__) if are_alike and are_counted else names


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """By subject, session and time. Subjects that are numbers go by size, and others as they first appear."""
    is_numbered = rows.subject.str.fullmatch(r"\d{1,15}").all()
    subjects = rows.subject.astype(int) if is_numbered else pd.factorize(rows.subject)[0]
    sessions = rows.groupby("subject").session.transform(
        lambda own: pd.Index(_session_order(list(own.unique()))).get_indexer(own)
    )
    return rows.iloc[np.lexsort([rows.time, sessions.astype(int), subjects])].reset_index(drop=True)


def _require_seconds(rows: pd.DataFrame) -> None:
    gaps = rows.groupby(RUN).time.diff()
    if (usual := gaps[gaps > 0].median()) > LONGEST_USUAL_GAP:
        raise SettingError(
            f"the events are typically {usual:,.0f} s apart, so their times are hardly seconds. If they are "
            "milliseconds, say so in the heading, as in `time (ms)`; convert any other unit to seconds"
        )


def read_events(source: Source, settings: SignalSettings) -> tuple[pd.DataFrame, list[str]]:
    """A row per cue or reward, in order, and notes on what was decided.

    The columns are `subject`, `session`, `time`, `event`, `is_cue`, a reward's `size` and a cue's `duration`.
    """
    refuse_unknown(settings.columns, COLUMNS)
    read = _wide_rows if settings.columns["event"] is None else _long_rows
    rows, on_files = _gathered(source, lambda each: read(each, settings))
    rows = rows.assign(**{key: "1" for key in RUN if key not in rows})
    names = sorted(rows.event.unique())
    cues, factors = _kinds(names, settings)
    rows = rows[rows.event.isin([*cues, *factors])]
    _require_rising(rows, [*RUN, "event"], "an event")
    rows = rows.assign(is_cue=rows.event.isin(cues), size=rows["size"] * rows.event.map(factors))
    if (sizeless := rows[~rows.is_cue & rows["size"].isna()]).size:
        row = sizeless.iloc[0]
        raise SettingError(
            f"{row.file}, line {row.line}: a reward has no size; give it, or columns.size=null"
        )
    rows = _in_order(rows)
    _require_seconds(rows)
    counts = rows.event.value_counts()
    notes = [
        f"The events' columns: {rows.headings.iloc[0]}.",
        f"Subjects: {rows.subject.nunique():,}. Sessions: {len(rows.groupby(RUN)):,}.",
        f"Cues: {', '.join(f'{name} ({counts[name]:,})' for name in cues)}.",
        f"Rewards: {', '.join(f'{name} ({counts[name]:,})' for name in factors)}.",
        *on_files,
    ]
    subject, sessions = max(rows.groupby("subject").session.unique().items(), key=lambda each: len(each[1]))
    if len(sessions) > 1:
        notes.append(f"The sessions of {subject}, in order: {listed(list(sessions), 40)}.")
    if others := [name for name in names if name not in counts]:
        notes.append(f"Left out: {listed(others)}.")
    return rows[[*RUN, "time", "event", "is_cue", "size", "duration"]], notes


def read_trace(
    source: Source, settings: SignalSettings, events: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """A row per sample, with its `subject`, `session`, `time` and `data`, NaN if missing; and notes."""

    def read(each: Source) -> pd.DataFrame:
        table = _table(each, ["trace_time", "signal"], RUN, settings.columns)
        return _runs(table).assign(time=_times(table, "trace_time"), data=table.numbers("signal"))

    name = FRAME if isinstance(source, pd.DataFrame) else source
    rows, on_files = _gathered(source, read)
    for key in RUN:
        if key not in rows and events[key].nunique() > 1:
            raise SettingError(f"{name} has no column for the {key}, of which the events have several")
        rows[key] = rows.get(key, events[key].iloc[0])
    _require_rising(rows, RUN, "a sample")
    spans = events.groupby(RUN).time.agg(["min", "max"])
    for run, time in rows.groupby(RUN).time:
        which = "subject {}, session {}".format(*run)
        if run not in spans.index:
            raise SettingError(f"{name} has a trace for {which}, which has no events")
        first, last = spans.loc[run]
        if time.max() < first or time.min() > last + settings.window:
            raise SettingError(
                f"the trace of {which} runs from {time.min():.14g} to {time.max():.14g} s, and its events "
                f"from {first:.14g} to {last:.14g} s; they must be on one clock"
            )
    return rows[[*RUN, "time", "data"]], [f"The trace's columns: {rows.headings.iloc[0]}.", *on_files]
