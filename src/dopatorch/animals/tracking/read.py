"""Reads the tracks in a file or a directory."""

import dataclasses
import itertools
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dopatorch.animals.settings import settings_of
from dopatorch.animals.sheets import FRAME, MISSING, NUMBER, TABLES, NoTable, files_in, read_sheet
from dopatorch.animals.tracking.labels import labelled
from dopatorch.animals.tracking.layouts import Wanted
from dopatorch.animals.tracking.protocol import grouped, with_probes
from dopatorch.animals.tracking.recordings import from_arrays, from_sheet
from dopatorch.animals.tracking.settings import GroupSettings, Namesakes, Probes, TrackSettings
from dopatorch.animals.tracking.track import Disc, Track
from dopatorch.animals.tracking.units import Recording, converted
from dopatorch.errors import BadValue, SettingError, within

SUFFIXES = (*TABLES, ".npz")
CONFIDENCE = 0.6


class Reading(NamedTuple):
    """The tracks that were read."""

    tracks: list[Track]
    notes: list[str]
    """What was decided, and what was left out."""


def read_tracks(
    data: str | Path | pd.DataFrame,
    columns: Mapping[str, str | int | None] | None = None,
    unit: str | float | None = None,
    time_unit: str | float | None = None,
    *,
    pool: Disc | None = None,
    bodypart: str | None = None,
    confidence: float | None = None,
    max_speed: float = TrackSettings.max_speed,
    namesakes: Namesakes | None = None,
    groups: Mapping[str, Any] | str | Path | None = None,
    probes: Probes = (),
) -> Reading:
    """The tracks in a file, a directory and those below it, or a DataFrame. `TrackSettings` has the rest."""
    wanted = Wanted(columns or {}, bodypart, frames_first=isinstance(time_unit, int | float))
    least = CONFIDENCE if confidence is None else confidence
    with within("groups"):
        given = groups if isinstance(groups, Mapping) else {"file": groups}
        grouping = settings_of(GroupSettings, given)
    recordings, left_out = _gather(data, wanted, least, Path(grouping.file or "").expanduser().resolve())
    if confidence is not None and not any(each.track.rated for each in recordings):
        raise BadValue("confidence", " has no effect, as no file gives one; name it with columns.confidence=")
    tracks, on_units = converted(recordings, unit, time_unit, pool)
    tracks, on_subjects = labelled([track.without_jumps(max_speed) for track in tracks], wanted, namesakes)
    tracks, on_probes = with_probes(grouped(tracks, grouping), probes)
    parts = sorted({track.part for track in tracks if track.part})
    on_parts = [f"The body part that is followed: {', '.join(parts)}."] if parts else []
    return Reading(
        tracks, [*on_parts, *on_units, *on_subjects, *on_probes, *(f"Left out: {x}" for x in left_out)]
    )


def _gather(
    data: str | Path | pd.DataFrame, wanted: Wanted, confidence: float, roster: Path
) -> tuple[list[Recording], list[str]]:
    """The recordings that have a path, and why each other file or track but the `roster` was left out."""
    sources, other_kinds = (
        ({FRAME: data}, []) if isinstance(data, pd.DataFrame) else files_in(Path(data).expanduser(), SUFFIXES)
    )
    recordings = []
    left_out = []
    for name, source in sources.items():
        try:
            found = _read(source, name, wanted, confidence)
        except NoTable as error:
            if not isinstance(source, Path) or source.resolve() != roster:
                left_out.append(str(error))
            continue
        for each in found:
            if each.track.seen.sum() >= 2:
                recordings.append(each)
            else:
                whose = f" for {each.track.name}" if len(found) > 1 else ""
                rating = f" of confidence={confidence:g} or more" if each.track.rated else ""
                left_out.append(f"{name} has fewer than two positions{rating}{whose}")
    if not recordings:
        raise SettingError(left_out[0] if left_out else f"{data} has no file but the table of groups")
    if other_kinds:
        left_out.append(f"files that end in none of {', '.join(SUFFIXES)}: {', '.join(other_kinds)}")
    return recordings, left_out


def _read(source: Path | pd.DataFrame, name: str, wanted: Wanted, confidence: float) -> list[Recording]:
    if isinstance(source, Path) and source.suffix.lower() == ".npz" and source.stat().st_size:
        return [_read_archive(source, name, wanted)]
    sheet = read_sheet(source, wanted.required, ("time", "x", "y"), wanted.heads_poses)
    start = list(itertools.islice(sheet.rows, 20))
    if start and not any(sum(map(_is_value, row)) >= 2 for _, row in start):
        raise NoTable(f"{sheet.name} has no numbers below the line that speaks of time, x and y")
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
