"""Reads tracks from time/x/y tables, EthoVision exports and `.npz` files."""

import dataclasses
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dopatorch.animals.tables import Table, plain, read_table
from dopatorch.animals.tracking.track import Track, interpolate
from dopatorch.errors import SettingError, Unknown

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".npz")
CM = {"mm": 0.1, "cm": 1.0, "m": 100.0}
SECONDS = {"ms": 1e-3, "s": 1.0, "sec": 1.0, "seconds": 1.0, "min": 60.0}
METRES_BELOW, DOUBTFUL_ABOVE = 5, 500  # the span of all positions, where files give no unit
LONGEST_INTERVAL = 5  # between time stamps that give no unit, and are taken as seconds

_COORDINATE = (
    "{}",
    "{} center",
    "{} centre",
    "pos {}",
    "{} pos",
    "position {}",
    "{} position",
    "centre position {}",
)
REQUIRED = {
    "time": (
        "time",
        "t",
        "trial time",
        "timestamp",
        *(f"{t} {unit}" for t in ("time", "t") for unit in SECONDS),
    ),
    **{
        x: (*(form.format(x) for form in _COORDINATE), *(f"{x} {unit}" for unit in (*CM, "px"))) for x in "xy"
    },
}
LABELS = {
    "subject": ("subject", "animal", "rat", "mouse", "animal id", "rat id", "mouse id"),
    "day": ("day", "session"),
    "trial": ("trial",),
}
OPTIONAL = {**LABELS, "reward": ("reward",)}
ADVICE = "; name it with columns.{column}="


class NoTrack(SettingError):
    """A file that holds no path. In a directory, it is left out with a warning."""


class Reading(NamedTuple):
    tracks: list[Track]
    notes: list[str]
    """What was assumed, and what was left out."""


class _Raw(NamedTuple):
    """A track in the units of its file."""

    track: Track
    unit: str
    time_unit: str


def read_tracks(
    path: str | Path,
    columns: Mapping[str, str | None] | None = None,
    unit: str | float | None = None,
    time_unit: str | float | None = None,
) -> Reading:
    """The tracks in a file, or in a directory and those below it.

    Args:
        columns: headings for time, x, y, subject, day, trial and reward. None goes without an optional one.
        unit: of positions, by name or as cm per unit. It overrides the file's own, as `time_unit` does.
    """
    path, names = Path(path).expanduser(), _headings(columns or {})
    if not path.exists():
        raise SettingError(f"there is no file or directory {path}")
    raws: list[_Raw] = []
    left_out: list[str] = []
    for file in _files(path) if path.is_dir() else [path]:
        name = file.relative_to(path if path.is_dir() else path.parent).as_posix()
        try:
            found = (
                [_from_arrays(file, name, names)]
                if file.suffix.lower() == ".npz"
                else _from_table(file, name, names)
            )
            for raw in found:
                if raw.track.seen.sum() >= 2:
                    raws.append(raw)
                else:
                    left_out.append(
                        f"{file} has fewer than two positions"
                        + f" for {raw.track.name}" * (raw.track.name != name)
                    )
        except NoTrack as error:
            left_out.append(str(error))
    if not raws:
        raise SettingError(
            left_out[0] if left_out else f"{path} has no file that ends in {', '.join(SUFFIXES)}"
        )
    assumed, notes = _assumed_unit([raw.track for raw in raws if not (unit or raw.unit)])
    tracks = [_converted(raw.track, unit or raw.unit or assumed, time_unit or raw.time_unit) for raw in raws]
    return Reading(tracks, notes + [f"Left out: {reason}" for reason in left_out])


def _files(directory: Path) -> list[Path]:
    """In natural order, and without hidden files and Excel's locks."""
    files = (
        file
        for file in directory.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith((".", "~$")) for part in file.relative_to(directory).parts)
    )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


class _Headings(NamedTuple):
    required: dict[str, tuple[str, ...]]
    optional: dict[str, tuple[str, ...]]


def _headings(columns: Mapping[str, str | None]) -> _Headings:
    for column in columns.keys() - {*REQUIRED, *OPTIONAL}:
        raise Unknown("setting", f"columns.{column}", [f"columns.{x}" for x in (*REQUIRED, *OPTIONAL)])
    named = {column: (name,) for column, name in columns.items() if name and name != "auto"}
    optional = {column: names for column, names in OPTIONAL.items() if columns.get(column, "auto") == "auto"}
    return _Headings({**REQUIRED, **named}, optional)


def _from_table(path: Path, file: str, names: _Headings) -> Iterator[_Raw]:
    try:
        table = read_table(path, *names, ADVICE)
    except SettingError as error:
        if ADVICE.partition("{")[0] in str(error):
            raise NoTrack(re.sub(r"( or '[^']+')+", "", str(error))) from None  # one name is enough
        raise
    numbers = {x: table.numbers(x) for x in ("time", "x", "y", "reward") if x in table.cells}
    keys = [column for column in LABELS if column in table.cells and not table.missing(column).all()]
    for column in keys:
        if (blank := table.missing(column)).any():
            raise table.error(column, blank, f"; fill it in, or go without by columns.{column}=null")
    if _unit(table, "x") != _unit(table, "y"):
        raise SettingError(f"{path} gives x and y in different units")
    above = {column: _detail(table, column) for column in LABELS}
    rows = pd.DataFrame(numbers, table.cells.index)
    for values, own in rows.groupby([table.cells[key] for key in keys], sort=False) if keys else [((), rows)]:
        if (backward := own.time.dropna().diff() <= 0).any():
            advice = "if it holds several tracks, name their columns with columns.subject= and columns.trial="
            raise table.error("time", backward, f", which is not later than the time before it; {advice}")
        yield _Raw(
            _track(file, own, above | dict(zip(keys, values))), _unit(table, "x"), _unit(table, "time")
        )


def _unit(table: Table, column: str) -> str:
    ending = re.search(rf"[\W_]({'|'.join([*CM, *SECONDS, 'px'])})$", table.headings[column].lower())
    return table.units[column].lower() or (ending[1] if ending else "")


def _detail(table: Table, label: str) -> str | None:
    names = (*LABELS[label], "id") if label == "subject" else LABELS[label]
    return next((table.details[plain(name)] for name in names if plain(name) in table.details), None)


def _from_arrays(path: Path, file: str, names: _Headings) -> _Raw:
    try:
        with np.load(path) as archive:
            keys = {plain(key): key for key in archive}
            wanted = {**names.required, **names.optional, "pos": ("pos", "position", "positions", "xy")}
            arrays = {
                column: archive[key].squeeze().astype(float)
                for column in ("time", "x", "y", "pos", "reward")
                if (key := next((keys[plain(x)] for x in wanted.get(column, ()) if plain(x) in keys), None))
            }
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise SettingError(f"cannot read {path} as an archive of arrays of numbers") from None
    position = arrays.pop("pos", np.zeros(0))
    if position.ndim == 2 and 2 in position.shape:
        arrays = dict(zip("xy", position.T if position.shape[1] == 2 else position)) | arrays
    if not arrays.keys() >= REQUIRED.keys():
        raise NoTrack(
            f"{path} needs arrays t and pos (samples × 2), or t, x and y, not {', '.join(keys.values())}"
        )
    if {array.shape for array in arrays.values()} != {(arrays["time"].size,)}:
        shapes = ", ".join(f"{key} is {array.shape}" for key, array in arrays.items())
        raise SettingError(f"{path} needs one value per time stamp in each array, but {shapes}")
    rows = pd.DataFrame(arrays).where(np.isfinite)
    if (backward := rows.time.dropna().diff() <= 0).any():
        raise SettingError(f"{path}: the time at index {backward.idxmax()} is not later than the one before")
    return _Raw(_track(file, rows, {}), "", "")


def _track(file: str, rows: pd.DataFrame, labels: Mapping[str, str | None]) -> Track:
    timed = rows.dropna(subset="time")
    time, position = timed.time.to_numpy(), timed[["x", "y"]].to_numpy()
    seen = ~np.isnan(position).any(1)
    subject, day, trial = (labels.get(label) or _in_name(file, label) for label in LABELS)
    return Track(
        file,
        time,
        seen,
        interpolate(time, time[seen], position[seen]) if seen.any() else position,
        subject,
        _number(day),
        _number(trial),
        timed.reward.fillna(0).to_numpy() if "reward" in timed else None,
        len(rows) - len(timed),
    )


def _in_name(file: str, label: str) -> str | None:
    """As in rat7/day2_trial3.csv."""
    match = re.search(rf"(?<![a-z])(?:{'|'.join(LABELS[label])})[ _-]*(\d+)", file.lower())
    return match[1] if match else None


def _number(text: str | None) -> float | None:
    """The one number in a label such as `3` or `Trial 3`."""
    numbers = re.findall(r"\d+(?:[.,]\d+)?", text or "")
    return float(numbers[0].replace(",", ".")) if len(numbers) == 1 else None


def _assumed_unit(tracks: list[Track]) -> tuple[str, list[str]]:
    if not tracks:
        return "", []
    span = max(np.ptp(track.position, axis=0).max() for track in tracks)
    told = f"{tracks[0].file}{' and others' * (tracks[0].file != tracks[-1].file)}"
    seen = f"Positions in {told} have no unit and span up to {span:.3g}"
    if span > DOUBTFUL_ABOVE:
        raise SettingError(f"{seen}, which may be pixels; give unit=cm, unit=mm or the cm per pixel")
    unit = "m" if span < METRES_BELOW else "cm"
    return unit, [f"{seen}, so they were taken as {unit}. If that is wrong, give unit=."]


def _converted(track: Track, unit: str | float, time_unit: str | float) -> Track:
    if not time_unit and track.interval > LONGEST_INTERVAL:
        raise SettingError(
            f"{track.file} has time stamps {track.interval:g} apart and gives no unit; "
            "give time_unit=ms, time_unit=s or the seconds per unit"
        )
    cm, seconds = _factor(track, "unit", unit, CM), _factor(track, "time_unit", time_unit or "s", SECONDS)
    return dataclasses.replace(track, time=track.time * seconds, position=track.position * cm)


def _factor(track: Track, setting: str, unit: str | float, known: dict[str, float]) -> float:
    if not isinstance(unit, str):
        return unit
    if unit not in known:
        base = next(name for name, factor in known.items() if factor == 1)
        raise SettingError(
            f"{track.file} is read in {unit!r}, which is none of {', '.join(known)}; "
            f"give {setting}= as one of these, or as the number of {base} per unit"
        )
    return known[unit]
