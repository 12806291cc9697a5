"""One animal's path in one trial."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

GAP = 1.5  # sampling intervals between two positions


@dataclass(frozen=True, eq=False)
class Track:
    file: str
    time: np.ndarray
    """Every time stamp, in seconds and rising."""
    seen: np.ndarray
    """Which of them have a position."""
    position: np.ndarray
    """(time stamps, 2), in cm. Where it is missing, it is interpolated between its neighbours."""
    subject: str | None = None
    day: float | None = None
    trial: float | None = None
    reward: np.ndarray | None = None
    """At each time stamp, if the file gives it."""
    untimed: int = 0
    """Rows that were left out for having no time stamp."""

    @property
    def duration(self) -> float:
        return float(self.time[-1] - self.time[0])

    @cached_property
    def interval(self) -> float:
        return float(np.median(np.diff(self.time)))

    @property
    def gaps(self) -> np.ndarray:
        """The seconds between the positions on either side of each gap."""
        waits = np.diff(self.time[self.seen])
        return waits[waits > GAP * self.interval]

    @property
    def name(self) -> str:
        numbers = [f"{key} {x:g}" for key, x in (("day", self.day), ("trial", self.trial)) if x is not None]
        return ", ".join([self.subject or self.file, *numbers])


def interpolate(at: np.ndarray, time: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Positions at other times. Before the first and after the last, the animal stays where it was seen."""
    return np.stack([np.interp(at, time, coordinate) for coordinate in position.T], 1)


def _when(track: Track) -> tuple[float, float]:
    return track.day or 0, track.trial or 0


def by_subject(tracks: Sequence[Track]) -> list[list[int]]:
    """Each subject's tracks, by day and trial. A track that names no subject stands alone."""
    groups = defaultdict(list)
    for k, track in enumerate(tracks):
        groups[k if track.subject is None else track.subject].append(k)
    return [sorted(group, key=lambda k: _when(tracks[k])) for group in groups.values()]


def repeated(tracks: Sequence[Track]) -> list[Track]:
    """The tracks whose order is unknown, because their subject has another with the same day and trial."""
    counts = Counter((track.subject, _when(track)) for track in tracks)
    return [track for track in tracks if track.subject and counts[track.subject, _when(track)] > 1]


def training_order(tracks: Sequence[Track]) -> list[int] | None:
    """How many trials into training each track is, from 1, or None if the files do not say."""
    if repeated(tracks) or any(track.day is None and track.trial is None for track in tracks):
        return None
    ranks = {when: rank for rank, when in enumerate(sorted(set(map(_when, tracks))), 1)}
    if len(ranks) < len(tracks) or any(track.subject is None for track in tracks):
        return [
            ranks[_when(track)] for track in tracks
        ]  # a shared schedule, in which a lost trial leaves a hole
    own = {k: rank for group in by_subject(tracks) for rank, k in enumerate(group, 1)}
    return [own[k] for k in range(len(tracks))]
