"""A track's latency, length and speed, and the steps, turns and straight segments that it is made of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from dopatorch.animals.tracking.track import GAP, Disc, Track, interpolate, spelt, training_order
from dopatorch.animals.tracking.zones import Zones

TURNS = (0, 45, 90, 135, 180)
SECTOR = math.pi / 4
EARLY = 1.0  # seconds before the time limit; a track that ends sooner was stopped
STAY = 3.0  # seconds
OVERHANG = 5.0  # cm; the middle of an animal that sits on the platform may be this far beyond its edge


@dataclass(frozen=True)
class Escape:
    """A trial's success: the animal stays on the platform for `stay` seconds, or its track ends there.

    Where the platform is unknown, it is a track that stops before the time limit. A probe has no escape,
    and no limit.
    """

    platform: Disc | None = None
    time_limit: float | None = None
    stay: float = STAY

    @property
    def known(self) -> bool:
        """Whether an escape can be told from a failure."""
        return bool(self.platform or self.time_limit)

    def at_platform(self, track: Track, margin: float = 0.0) -> np.ndarray:
        """Which time stamps have a position on the platform, or within `margin` of its edge."""
        if self.platform is None:
            return np.zeros_like(track.seen)
        return track.seen & (np.hypot(*(track.position - self.platform[:2]).T) <= self.platform[2] + margin)

    def visits(self, track: Track) -> list[np.ndarray]:
        """The numbers of each visit's time stamps on the platform. Leaning over the edge ends no visit."""
        departures = np.cumsum(track.seen & ~self.at_platform(track, OVERHANG))
        there = np.flatnonzero(self.at_platform(track))
        return np.split(there, np.flatnonzero(np.diff(departures[there])) + 1) if len(there) else []

    def stopped_early(self, track: Track) -> bool:
        """Whether the track ends before the time limit, both by its length and by its own clock."""
        if self.time_limit is None:
            return False
        slack = max(EARLY, GAP * track.interval)
        return bool(
            track.duration < self.time_limit - slack and abs(track.time[-1] - self.time_limit) > slack
        )

    def arrival(self, track: Track) -> int | None:
        """The number of the time stamp at which the animal escaped."""
        if track.probe:
            return None
        if self.platform is None:
            return len(track.time) - 1 if self.stopped_early(track) else None
        near = self.at_platform(track, OVERHANG)
        last_away = np.flatnonzero(track.seen & ~near).max(initial=-1)
        last_seen = int(np.flatnonzero(track.seen)[-1])
        for visit in self.visits(track):
            stays = round(track.time[visit[-1]] - track.time[visit[0]], 9) >= self.stay
            if stays or visit[0] > last_away:
                return int(visit[0])
        return last_seen if near[last_seen] and self.stopped_early(track) else None

    def search(self, track: Track) -> Track:
        """The track up to the escape or the time limit, whichever comes first."""
        if track.probe:
            return track
        elapsed = (track.time - track.time[0]).round(9)
        last = int(np.searchsorted(elapsed, self.time_limit or math.inf, "right")) - 1
        arrival = self.arrival(track)
        return track.until(last if arrival is None else min(last, arrival))


class Gait(NamedTuple):
    """The steps, turns and straight segments of a path."""

    steps: np.ndarray
    """Their lengths in cm."""
    turns: np.ndarray
    """From each step to the next, in radians within ±π."""
    segments: np.ndarray
    """The lengths of the runs of steps that keep within 22.5° of their first one's direction."""

    @classmethod
    def pooled(cls, gaits: Sequence["Gait"]) -> "Gait":
        """Those of several paths together."""
        return cls(*(np.concatenate([np.zeros(0), *(each[k] for each in gaits)]) for k in range(3)))

    @classmethod
    def of_moves(cls, moves: np.ndarray, least: float = 0.0) -> "Gait":
        """From unbroken displacements (steps, 2). Those no longer than `least` are rests, and are skipped."""
        moves = moves[np.hypot(*moves.T) > least]
        steps = np.hypot(*moves.T)
        headings = np.arctan2(moves[:, 1], moves[:, 0])
        segments: list[float] = []
        course = math.nan
        for step, heading in zip(steps.tolist(), headings.tolist()):
            if math.cos(heading - course) >= math.cos(SECTOR / 2):
                segments[-1] += step
            else:
                segments.append(step)
                course = heading
        return cls(steps, (np.diff(headings) + math.pi) % math.tau - math.pi, np.array(segments))

    def turn_shares(self) -> np.ndarray:
        """The share of turns that are nearest to each of `TURNS`, left and right together."""
        counts = np.bincount(np.rint(np.abs(self.turns) / SECTOR).astype(int), minlength=len(TURNS))
        return counts / len(self.turns) if len(self.turns) else np.full(len(TURNS), np.nan)


def gait(track: Track, step_time: float, resting: float) -> Gait:
    """The track cut into steps of `step_time` seconds. No step spans a gap, or is slower than `resting`."""
    time = track.time[track.seen]
    position = track.position[track.seen]
    if len(time) < 2:
        return Gait.pooled([])
    breaks = np.flatnonzero(np.diff(time) > GAP * max(step_time, track.interval)) + 1
    pieces = []
    for times, places in zip(np.split(time, breaks), np.split(position, breaks)):
        ticks = times[0] + step_time * np.arange(int((times[-1] - times[0]) / step_time + 1e-6) + 1)
        pieces.append(Gait.of_moves(np.diff(interpolate(ticks, times, places), axis=0), resting * step_time))
    return Gait.pooled(pieces)


def mean(values: np.ndarray) -> float:
    """The mean, or NaN if there are no values."""
    return float(values.mean()) if len(values) else math.nan


def _length(track: Track) -> float:
    return float(np.hypot(*np.diff(track.position, axis=0).T).sum())


def _outcome(track: Track, search: Track, escape: Escape) -> dict[str, object]:
    """The latency, whether the animal escaped, and its visits to the platform before that."""
    if escape.platform and not track.unit:
        return {"latency": math.nan, "reached": None, "crossings": None, "first_entry": math.nan}
    arrival = escape.arrival(track)
    reached = arrival == len(search.time) - 1  # one that is led to the platform afterwards has failed
    if track.probe:
        latency = math.nan
    elif reached or escape.time_limit is None:
        latency = search.duration
    else:
        latency = math.nan if escape.stopped_early(track) else escape.time_limit
    entries = [visit[0] for visit in escape.visits(search)]
    crossings = sum(entry != arrival for entry in entries)
    return {
        "latency": latency,
        "reached": reached if escape.known and not track.probe else None,
        "crossings": crossings if escape.platform else None,
        "first_entry": track.time[entries[0]] - track.time[0] if entries else math.nan,
    }


def _row(track: Track, gait: Gait, escape: Escape, zones: Zones) -> dict[str, object]:
    search = escape.search(track)
    watched = search.time[search.seen]
    return {
        **{key: getattr(track, key) for key in ("file", "subject", "group", "day", "trial", "probe")},
        "duration": track.duration,
        **_outcome(track, search, escape),
        **zones.measures(search),
        "unit": track.unit,
        "path_length": _length(search),
        "total_path_length": _length(track),
        "speed": _length(search) / np.ptp(watched) if len(watched) > 1 else math.nan,
        "samples": len(track.time) + track.untimed,
        "missing": (~track.seen).sum() + track.untimed,
        "jumps": track.jumps if track.unit else None,
        "gaps": len(track.gaps),
        "longest_gap": track.gaps.max(initial=0),
        "mean_segment": mean(gait.segments),
        "segments": gait.segments,
        **{f"turn_{angle}": share for angle, share in zip(TURNS, gait.turn_shares())},
    }


def track_table(
    tracks: Sequence[Track], gaits: Sequence[Gait], escape: Escape, zones: Zones | None = None
) -> pd.DataFrame:
    """A row per track. Days and trials are numbers if all of them are, and otherwise text."""
    table = pd.DataFrame([_row(track, own, escape, zones or Zones()) for track, own in zip(tracks, gaits)])
    table.insert(5, "order", training_order(tracks))
    for column in ("day", "trial"):
        labels = [getattr(track, column) for track in tracks]
        if any(isinstance(label, str) for label in labels):
            table[column] = pd.array([spelt(label) for label in labels], "string")
        else:
            table[column] = np.array(labels, float)
    types = dict.fromkeys(["subject", "group", "unit"], "string") | {"reached": "boolean"}
    types |= dict.fromkeys(["order", "crossings", "jumps"], "Int64")
    return table.astype(types).rename_axis("track").reset_index()
