"""Brings tracks to cm and seconds. A unit is read from the file or the settings, or else asked for."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dopatorch.animals.headings import CM, SECONDS
from dopatorch.animals.tracking.track import Disc, Track
from dopatorch.errors import BadValue, SettingError

POOL_UNITS = "pool units"
USUAL_RADII = (30, 150)  # of a pool in cm; with any other, thresholds in cm would be far out in its units
LIKE_SECONDS = (5e-4, 0.99)  # intervals between time stamps that no counter of frames or milliseconds has


@dataclass(frozen=True)
class Recording:
    """A track in the units of its file. Each unit is a name, so many cm or seconds, or empty."""

    track: Track
    unit: str | float = ""
    time_unit: str | float = ""


def converted(
    recordings: Sequence[Recording],
    unit: str | float | None,
    time_unit: str | float | None,
    pool: Disc | None,
) -> tuple[list[Track], list[str]]:
    """The tracks in cm and seconds, and notes on how that was settled."""
    seconds = _seconds(recordings, _given("time_unit", time_unit, SECONDS))
    if time_unit == "s" and any(each.time_unit == "frames" for each in recordings):
        raise BadValue("time_unit", "=s is not valid for a count of frames: give the seconds per frame")
    lengths, notes = _lengths(recordings, _given("unit", unit, CM), pool)
    tracks = [
        dataclasses.replace(x.track, time=x.track.time * time, position=x.track.position * factor, unit=name)
        for x, time, (factor, name) in zip(recordings, seconds, lengths)
    ]
    return tracks, notes


def common_unit(tracks: Sequence[Track]) -> str:
    """What to call the lengths of these tracks together."""
    return POOL_UNITS if any(track.unit == POOL_UNITS for track in tracks) else "cm"


def _factor(unit: str | float, known: dict[str, float]) -> float | None:
    return known.get(unit) if isinstance(unit, str) else unit


def _given(setting: str, unit: str | float | None, known: dict[str, float]) -> float | None:
    if isinstance(unit, str) and unit not in known:
        raise BadValue(setting, f"={unit} is not valid: give {', '.join(list(known)[:3])} or a number")
    return None if unit is None else _factor(unit, known)


def _seconds(recordings: Sequence[Recording], given: float | None) -> list[float]:
    """The seconds in each recording's unit of time."""
    own = [_factor(each.time_unit, SECONDS) for each in recordings]
    for k, each in enumerate(recordings):
        if not each.time_unit and LIKE_SECONDS[0] < each.track.interval < LIKE_SECONDS[1]:
            own[k] = 1.0
    if None in own:
        if given is None:
            raise _unknown_time(recordings[own.index(None)])
        return [factor or given for factor in own]
    for each, factor in zip(recordings, own):
        if given and each.time_unit and not np.isclose(given, factor or 0, rtol=1e-3, atol=0):
            raise BadValue(
                "time_unit", f" is {given:g} s, but {each.track.file} says {factor:g} s; leave it out"
            )
    return [given or factor or 1.0 for factor in own]


def _unknown_time(recording: Recording) -> SettingError:
    track = recording.track
    if recording.time_unit:
        fault = f"counts time in {recording.time_unit}"
    else:
        fault = f"has time stamps {track.interval:g} apart and gives no unit"
    advice = "give the seconds per frame, as in time_unit=0.04"
    if recording.time_unit != "frames":
        advice += ", or time_unit=ms or time_unit=s for a clock"
    return SettingError(f"{track.file} {fault}; {advice}")


def _lengths(
    recordings: Sequence[Recording], given: float | None, pool: Disc | None
) -> tuple[list[tuple[float, str | None]], list[str]]:
    """For each recording, the factor for its positions and their unit after it; and notes."""
    own = [_factor(each.unit, CM) for each in recordings]
    unknown = [each for each, factor in zip(recordings, own) if factor is None]
    if given is not None and not unknown:
        note = f"Positions are taken in units of {given:g} cm, not in the files' own."
        return [(given, "cm")] * len(own), [] if set(own) == {given} else [note]
    if given is not None or not unknown:
        return [(factor or given or 1.0, "cm") for factor in own], []
    stand_in, note = _without_unit(unknown, pool)
    return [(factor, "cm") if factor else stand_in for factor in own], [note]


def _without_unit(recordings: Sequence[Recording], pool: Disc | None) -> tuple[tuple[float, str | None], str]:
    """The factor and the unit for positions that have none, and a note. They are never taken for cm."""
    request = "give unit=cm, unit=mm, unit=m or the cm per pixel, as in unit=0.25"
    for each in recordings:
        if each.unit:
            raise SettingError(f"{each.track.file} has positions in {each.unit!r}; {request}")
    fault = f"{recordings[0].track.file} gives no unit for its positions"
    if pool is None:
        raise SettingError(f"{fault}; {request}")
    if not _swim_in(pool, [each.track for each in recordings]):
        obstacle = "they do not fit the pool"
    elif not USUAL_RADII[0] <= pool[2] <= USUAL_RADII[1]:
        obstacle = "the pool seems to be given in that same unknown unit, where it should be in cm"
    else:
        return (1.0, POOL_UNITS), (
            f"{fault}. They lie in the pool, so lengths are in {POOL_UNITS}: the unknown unit that pool= "
            "seems to share with them. Settings such as max_speed are taken in it too. "
            f"To settle it, {request}."
        )
    return (np.nan, None), f"{fault}, and {obstacle}, so only times are measured. For the rest, {request}."


def _swim_in(pool: Disc, tracks: Sequence[Track]) -> bool:
    """Whether nearly all positions lie in the pool's square, and reach further than at half scale."""
    points = np.concatenate([track.position[track.seen] for track in tracks])
    reach = np.quantile(np.abs(points - pool[:2]).max(1), 0.95) / pool[2]
    return bool(0.6 < reach < 1.1 and np.ptp(points, axis=0).max() > pool[2] / 2)
