"""Reads the tracks in a file or a directory."""

import dataclasses
import itertools
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dopatorch.animals.sheets import MISSING, NUMBER, NoTable, read_sheet
from dopatorch.animals.tracking.labels import Namesakes, labelled
from dopatorch.animals.tracking.layouts import Wanted
from dopatorch.animals.tracking.recordings import from_arrays, from_sheet
from dopatorch.animals.tracking.track import Disc, Track
from dopatorch.animals.tracking.units import Recording, converted
from dopatorch.errors import BadValue, SettingError

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".xlsx", ".xlsm", ".npz")
CONFIDENCE = 0.6
MAX_SPEED = 200.0  # cm/s


class Reading(NamedTuple):
    tracks: list[Track]
    notes: list[str]
    """What was decided, and what was left out."""


def read_tracks(
    path: str | Path,
    columns: Mapping[str, str | int | None] | None = None,
    unit: str | float | None = None,
    time_unit: str | float | None = None,
    *,
    pool: Disc | None = None,
    bodypart: str | None = None,
    confidence: float | None = None,
    max_speed: float = MAX_SPEED,
    namesakes: Namesakes | None = None,
) -> Reading:
    """The tracks in a file, or in a directory and those below it.

    Args:
        columns: headings or numbers for time, x, y, subject, group, day, trial, reward and confidence.
            None goes without an optional one.
        unit: of positions, by name or as cm per unit.
        time_unit: by name or as seconds per frame.
        pool: in cm. Positions that have no unit, and lie in it, are in its coordinates.
        bodypart: the one to follow, where files have several.
        confidence: positions of a lower one are missing. None stands for 0.6.
        max_speed: in cm/s. Faster moves are jumps.
        namesakes: whether subjects of one name in several folders or groups are the same animal.
    """
    wanted = Wanted(columns or {}, bodypart, frames_first=isinstance(time_unit, int | float))
    least = CONFIDENCE if confidence is None else confidence
    recordings, left_out = _gather(Path(path).expanduser(), wanted, least)
    if confidence is not None and not any(each.track.rated for each in recordings):
        raise BadValue("confidence", " has no effect, as no file gives one; name it with columns.confidence=")
    tracks, on_units = converted(recordings, unit, time_unit, pool)
    tracks, on_subjects = labelled([track.without_jumps(max_speed) for track in tracks], wanted, namesakes)
    parts = sorted({track.part for track in tracks if track.part})
    on_parts = [f"The body part that is followed: {', '.join(parts)}."] if parts else []
    return Reading(tracks, [*on_parts, *on_units, *on_subjects, *(f"Left out: {x}" for x in left_out)])


def _gather(path: Path, wanted: Wanted, confidence: float) -> tuple[list[Recording], list[str]]:
    """The recordings that have a path, and why each other file or track was left out."""
    if not path.exists():
        raise SettingError(f"there is no file or directory {path}")
    root = path if path.is_dir() else path.parent
    recordings = []
    left_out = []
    other_kinds = []
    for file in _files(path) if path.is_dir() else [path]:
        name = file.relative_to(root).as_posix()
        if path.is_dir() and file.suffix.lower() not in SUFFIXES:
            other_kinds.append(name)
            continue
        try:
            found = _read(file, name, wanted, confidence)
        except NoTable as error:
            left_out.append(str(error))
            continue
        for each in found:
            if each.track.seen.sum() >= 2:
                recordings.append(each)
            else:
                whose = f" for {each.track.name}" if len(found) > 1 else ""
                rating = f" of confidence={confidence:g} or more" if each.track.rated else ""
                left_out.append(f"{file} has fewer than two positions{rating}{whose}")
    if not recordings:
        raise SettingError(
            left_out[0] if left_out else f"{path} has no file that ends in {', '.join(SUFFIXES)}"
        )
    if other_kinds:
        left_out.append(f"files that end in none of {', '.join(SUFFIXES)}: {', '.join(other_kinds)}")
    return recordings, left_out


def _files(directory: Path) -> list[Path]:
    """In natural order, and without hidden files and Excel's locks."""
    files = (
        file
        for file in directory.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "~$")) for part in file.relative_to(directory).parts)
    )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix()))


def _read(path: Path, name: str, wanted: Wanted, confidence: float) -> list[Recording]:
    if path.suffix.lower() == ".npz" and path.stat().st_size:
        return [_read_archive(path, name, wanted)]
    sheet = read_sheet(path, wanted.required, ("time", "x", "y"), wanted.heads_poses)
    start = list(itertools.islice(sheet.rows, 20))
    if start and not any(sum(map(_is_value, row)) >= 2 for _, row in start):
        raise NoTable(f"{path} has no numbers below the line that speaks of time, x and y")
    sheet = dataclasses.replace(sheet, rows=itertools.chain(start, sheet.rows))
    return list(from_sheet(sheet, name, wanted, confidence))


def _is_value(cell: str) -> bool:
    return cell.lower() in MISSING or bool(NUMBER.fullmatch(cell))


def _read_archive(path: Path, name: str, wanted: Wanted) -> Recording:
    if wanted.bodypart:
        raise SettingError(f"{path} has no body parts, so bodypart= cannot choose one")
    try:
        with np.load(path) as archive:
            return from_arrays(archive, name, wanted)
    except SettingError:
        raise
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise SettingError(f"cannot read {path} as an archive of arrays of numbers") from None
