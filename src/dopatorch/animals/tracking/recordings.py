"""Turns a table, or a set of arrays, into tracks in the units of their file."""

import dataclasses
import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from dopatorch.animals.headings import (
    CM,
    DAY_WORDS,
    GROUP_WORDS,
    SECONDS,
    SESSION_WORDS,
    mentioning,
    numbered,
    places,
    plain,
    words,
)
from dopatorch.animals.sheets import NoTable, Sheet
from dopatorch.animals.tables import Table, select
from dopatorch.animals.tracking.layouts import FRAMES, Animal, Wanted, animals
from dopatorch.animals.tracking.track import Track
from dopatorch.animals.tracking.units import Recording
from dopatorch.errors import SettingError

LABELS = ("subject", "group", "day", "trial")
# Not EthoVision's "Subject ID" and "Trial ID", which number the animals in an arena and the recordings.
DETAILS = {
    "subject": ("subject", "animal", "rat", "mouse", "animal id", "rat id", "mouse id", "id"),
    "group": ("group", "genotype", "treatment"),
    "day": ("day", "session"),
    "trial": ("trial",),
}
LENGTHS = (*CM, "px", "pixels")
EZTRACK = {"fps": ["fps"], **{f"distance {unit}": [f"distance {unit}"] for unit in ("px", *CM)}}
KINDS = ("probe", "is probe", "probe trial", "trial type", "type", "stage", "phase", "protocol")
YES = ("1", "1.0", "true", "yes", "y")
PLACEHOLDER = re.compile(r"(track|individual|ind)[ _]?\d+")


def from_sheet(sheet: Sheet, file: str, wanted: Wanted, confidence: float) -> Iterator[Recording]:
    """The tracks in a table. Positions of less than this `confidence` are missing."""
    sets = animals(sheet, wanted)
    extra = _further_columns(sheet, wanted, sets[0])
    used = {place for animal in sets for place in (animal.places | extra).values()}
    whole = select(sheet, {str(place): place for place in sorted(used)})
    for animal in sets:
        own = {column: str(place) for column, place in (animal.places | extra).items()}
        table = dataclasses.replace(
            whole,
            cells=whole.cells[list(own.values())].set_axis(list(own), axis=1),
            headings={column: whole.headings[key] for column, key in own.items()},
            units={column: whole.units[key] for column, key in own.items()},
        )
        yield from _recordings(table, file, animal, wanted, confidence)


def _further_columns(sheet: Sheet, wanted: Wanted, animal: Animal) -> dict[str, int]:
    """Those that give ezTrack's units or the kind of trial, and those that look like groups or days."""
    if len(set(animal.places.values())) < len(animal.places):
        raise SettingError(f"columns names one column of {sheet.name} twice")
    extra = places(sheet.header, EZTRACK | {f"kind {name}": [name] for name in KINDS})
    days = set(map(plain, numbered(*DAY_WORDS, *SESSION_WORDS, "block", "phase", "week")))
    alike = {
        "group": mentioning(sheet.header, GROUP_WORDS),
        "day": [place for place, heading in enumerate(sheet.header) if plain(heading) in days],
    }
    for label, found in alike.items():
        if wanted.is_auto(label):
            extra |= {f"{label} {place}": place for place in found if place not in animal.places.values()}
    return extra


def _recordings(
    table: Table, file: str, animal: Animal, wanted: Wanted, confidence: float
) -> Iterator[Recording]:
    rows = _samples(table, confidence)
    labels = _labels(table, rows.time)
    fixed = {label: _detail(table, label) for label in LABELS if wanted.is_auto(label)}
    if animal.name and not wanted.goes_without("subject"):
        fixed["subject"] = animal.name
    tracker_named = bool(animal.part) and (
        bool(animal.name) or plain(table.headings.get("subject", "")) == "track"
    )
    keys = [labels[label] for label in labels]
    units = _length_unit(table, animal), _time_unit(table)
    for values, own in rows.groupby(keys, sort=False) if keys else [((), rows)]:
        if (backward := own.time.dropna().diff() <= 0).any():
            advice = "if it holds several tracks, name their columns with columns.subject= and columns.trial="
            raise table.error("time", backward, f", which is not later than the time before it; {advice}")
        track = _track(file, own, **(fixed | dict(zip(labels, values))))
        slot = tracker_named or bool(PLACEHOLDER.fullmatch(track.subject or ""))
        rated = "confidence" in table.cells
        probe = _is_probe(table, own.index[0])
        track = dataclasses.replace(track, part=animal.part, slot=slot, rated=rated, probe=probe)
        yield Recording(track, *units)


def _samples(table: Table, confidence: float) -> pd.DataFrame:
    """`time`, `x`, `y` and perhaps `reward`, without the blank rows that pad a track beside a longer one."""
    time = table.clock("time") if table.is_clock("time") else table.numbers("time")
    others = {column: table.numbers(column) for column in ("x", "y", "reward") if column in table.cells}
    rows = pd.DataFrame({"time": time, **others}, table.cells.index)
    if "confidence" in table.cells:
        rows.loc[table.numbers("confidence") < confidence, ["x", "y"]] = np.nan
    return rows.loc[: rows.last_valid_index()]


def _labels(table: Table, time: pd.Series) -> pd.DataFrame:
    """The subject, group, day and trial of each line, as far as columns give them."""
    lines = time.index
    cells = table.cells.loc[lines]
    labels = pd.DataFrame(index=lines)
    columns = [x for x in ("subject", "trial", "day", "group") if x in cells]
    columns += [x for x in cells if x.startswith(("day ", "group "))]
    for column in columns:
        label = column.split()[0]
        text = cells[column].str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
        blank = table.missing(column)[lines] if label != "group" else text == ""
        may_number_rows = column != label or plain(table.headings[column]) in ("id", "date")
        counts_rows = may_number_rows and text.is_unique and len(text) > 1
        if blank.all() or counts_rows:
            continue
        if blank.any():
            raise table.error(column, blank, f"; fill it in, or go without by columns.{label}=null")
        if column not in ("subject", "trial", "day"):
            _refuse_cut(table, column, pd.DataFrame({"text": text, "time": time}), labels)
        if label not in labels:
            labels[label] = text
        elif label == "group" or labels.assign(more=text).duplicated().sum() < labels.duplicated().sum():
            labels[label] += "/" + text
    return labels


def _refuse_cut(table: Table, column: str, rows: pd.DataFrame, labels: pd.DataFrame) -> None:
    """Raises if a column changes while a track's clock runs on, so that it may or may not begin a new one."""
    keys = [labels[label] for label in labels] or np.zeros(len(rows))
    before = rows.groupby(keys).shift()
    running = (rows.time <= before.time).groupby(keys).transform("sum") == 0
    if (cut := running & before.text.notna() & (rows.text != before.text)).any():
        label = column.split()[0]
        raise table.error(
            column,
            cut,
            f", which changes within a track. If a new track begins there, add columns.trial="
            f"{table.headings[column]}; if not, name another columns.{label}, or null",
        )


def _detail(table: Table, label: str) -> str | None:
    return next((table.details[plain(name)] for name in DETAILS[label] if plain(name) in table.details), None)


def _is_probe(table: Table, line: int) -> bool:
    """Whether a column, or a line above the header, says so of the track that begins at this line."""
    said = {name: table.details.get(plain(name), "") for name in KINDS}
    said |= {name: table.cells.loc[line, f"kind {name}"] for name in KINDS if f"kind {name}" in table.cells}
    return any(
        "probe" in words(text) or ("probe" in name and text.casefold() in YES) for name, text in said.items()
    )


def _length_unit(table: Table, animal: Animal) -> str | float:
    unit = table.unit("x", LENGTHS)
    if unit != table.unit("y", LENGTHS):
        raise SettingError(f"{table.name} gives x and y in different units")
    if unit or not (animal.part or "distance px" in table.cells):
        return unit
    for name, cm in CM.items():  # ezTrack scales its distances, and leaves the positions in pixels
        if {"distance px", f"distance {name}"} <= set(table.cells):
            pixels = np.nansum(table.numbers("distance px"))
            if pixels:
                return float(cm * np.nansum(table.numbers(f"distance {name}")) / pixels)
    return "px"


def _time_unit(table: Table) -> str | float:
    if table.is_clock("time"):
        return "s"
    heading = table.headings["time"]
    unit = table.unit("time", SECONDS)
    counts_frames = plain(heading) in (*map(plain, FRAMES), "coords") or "frame" in words(heading)
    if unit or not counts_frames:
        return unit
    rates = np.unique(table.numbers("fps")) if "fps" in table.cells else np.zeros(0)
    return float(1 / rates[0]) if len(rates) == 1 and rates[0] > 0 else "frames"


def from_arrays(archive: Mapping[str, np.ndarray], file: str, wanted: Wanted) -> Recording:
    """The track in the arrays `t` and `pos`, or `t`, `x` and `y`."""
    keys = list(archive)
    columns = {**wanted.columns, "pos": ("pos", "position", "positions", "xy")}
    found = {column: keys[place] for column, place in places(keys, columns).items()}
    arrays: dict[str, np.ndarray] = {
        column: archive[found[column]].squeeze().astype(float)
        for column in ("time", "x", "y", "pos", "reward")
        if column in found
    }
    position = arrays.pop("pos", np.zeros(0))
    if position.ndim == 2 and 2 in position.shape:
        arrays = dict(zip("xy", position.T if position.shape[1] == 2 else position)) | arrays
    if not arrays.keys() >= {"time", "x", "y"}:
        raise NoTable(f"{file} needs arrays t and pos (samples × 2), or t, x and y, not {', '.join(keys)}")
    if {array.shape for array in arrays.values()} != {(arrays["time"].size,)}:
        shapes = ", ".join(f"{key} is {array.shape}" for key, array in arrays.items())
        raise SettingError(f"{file} needs one value per time stamp in each array, but {shapes}")
    rows = pd.DataFrame(arrays).where(np.isfinite)
    if (backward := rows.time.dropna().diff() <= 0).any():
        raise SettingError(f"{file}: the time at index {backward.idxmax()} is not later than the one before")
    headings = {"time": found["time"], **{axis: found.get(axis) or found["pos"] for axis in "xy"}}
    names = Table(file, pd.DataFrame({"time": [""]}), headings, dict.fromkeys(headings, ""), {}, "")
    return Recording(_track(file, rows), _length_unit(names, Animal({})), _time_unit(names))


def _track(file: str, rows: pd.DataFrame, **labels: str | None) -> Track:
    timed = rows.dropna(subset="time")
    position = timed[["x", "y"]].to_numpy()
    track = Track(
        file,
        timed.time.to_numpy(),
        ~np.isnan(position).any(1),
        position,
        labels.get("subject"),
        labels.get("day"),
        labels.get("trial"),
        reward=timed.reward.fillna(0).to_numpy() if "reward" in timed else None,
        untimed=len(rows) - len(timed),
        group=labels.get("group"),
    )
    return track.bridged(track.seen)
