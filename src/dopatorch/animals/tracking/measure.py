"""A track's latency, length and speed, and the steps, turns and straight segments that it is made of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from dopatorch.animals.tracking.track import GAP, Track, interpolate, training_order

TURNS = (0, 45, 90, 135, 180)
SECTOR = math.pi / 4
EARLY = 1.0  # seconds before the time limit; a track that ends sooner has ended in an escape

Disc = tuple[float, float, float]
"""x, y and radius, in cm."""


@dataclass(frozen=True)
class Escape:
    """A trial's success: a position on the platform, or else a track that stops before the time limit."""

    platform: Disc | None = None
    time_limit: float | None = None

    @property
    def known(self) -> bool:
        return bool(self.platform or self.time_limit)

    def on_platform(self, track: Track) -> np.ndarray:
        if self.platform is None:
            return np.zeros_like(track.seen)
        return track.seen & (np.hypot(*(track.position - self.platform[:2]).T) <= self.platform[2])

    def arrival(self, track: Track) -> int | None:
        """The number of the time stamp at which the animal escaped."""
        if (there := self.on_platform(track)).any():
            return int(there.argmax())
        early = self.time_limit and track.duration < self.time_limit - max(EARLY, GAP * track.interval)
        return len(track.time) - 1 if early else None


class Gait(NamedTuple):
    steps: np.ndarray
    """Their lengths in cm."""
    turns: np.ndarray
    """From each step to the next, in radians within ±π."""
    segments: np.ndarray
    """The lengths of the runs of steps that keep within 22.5° of their first one's direction."""

    @classmethod
    def pooled(cls, gaits: Sequence["Gait"]) -> "Gait":
        return cls(*(np.concatenate([np.zeros(0), *(each[k] for each in gaits)]) for k in range(3)))

    @classmethod
    def of_moves(cls, moves: np.ndarray, least: float = 0.0) -> "Gait":
        """From unbroken displacements (steps, 2). Those no longer than `least` are rests, and are skipped."""
        moves = moves[np.hypot(*moves.T) > least]
        steps, headings = np.hypot(*moves.T), np.arctan2(moves[:, 1], moves[:, 0])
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
    time, position = track.time[track.seen], track.position[track.seen]
    breaks = np.flatnonzero(np.diff(time) > GAP * max(step_time, track.interval)) + 1
    pieces = []
    for times, places in zip(np.split(time, breaks), np.split(position, breaks)):
        ticks = times[0] + step_time * np.arange(int((times[-1] - times[0]) / step_time + 1e-6) + 1)
        pieces.append(Gait.of_moves(np.diff(interpolate(ticks, times, places), axis=0), resting * step_time))
    return Gait.pooled(pieces)


def mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan


def _row(track: Track, gait: Gait, escape: Escape) -> dict[str, object]:
    arrival, length = escape.arrival(track), np.hypot(*np.diff(track.position, axis=0).T).sum()
    latency = track.time[-1 if arrival is None else arrival] - track.time[0]
    limit = escape.time_limit or math.inf
    return {
        **{key: getattr(track, key) for key in ("file", "subject", "day", "trial", "duration")},
        "latency": min(latency, limit),  # an animal that is led to the platform afterwards has failed
        "reached": arrival is not None and round(latency, 9) <= limit if escape.known else None,
        "path_length": length,
        "speed": length / np.ptp(track.time[track.seen]),
        "samples": len(track.time) + track.untimed,
        "missing": (~track.seen).sum() + track.untimed,
        "gaps": len(track.gaps),
        "longest_gap": track.gaps.max(initial=0),
        "mean_segment": mean(gait.segments),
        "segments": gait.segments,
        **{f"turn_{angle}": share for angle, share in zip(TURNS, gait.turn_shares())},
    }


def track_table(tracks: Sequence[Track], gaits: Sequence[Gait], escape: Escape) -> pd.DataFrame:
    """A row per track."""
    table = pd.DataFrame([_row(track, own, escape) for track, own in zip(tracks, gaits)])
    table.insert(4, "order", training_order(tracks))
    types = {"subject": "string", "day": float, "trial": float, "order": "Int64", "reached": "boolean"}
    return table.astype(types).rename_axis("track").reset_index()
