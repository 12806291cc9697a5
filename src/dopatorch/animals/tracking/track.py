"""Tracks, and the order in which they were swum."""

import dataclasses
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

GAP = 1.5  # sampling intervals between two positions
LEAST_JUMP = 2.0  # cm; at a high frame rate, jitter would otherwise count as speed
LONGEST_STRAY = 1.0  # seconds between a jump away and the jump back

Disc = tuple[float, float, float]
"""x, y and radius, in cm."""
Label = float | str | None


@dataclass(frozen=True, eq=False)
class Track:
    """One animal's path in one trial."""

    file: str
    time: np.ndarray
    """Every time stamp, in seconds and rising."""
    seen: np.ndarray
    """Which of them have a position."""
    position: np.ndarray
    """(time stamps, 2), in `unit`. Where it is missing, it is interpolated between its neighbours."""
    subject: str | None = None
    day: Label = None
    trial: Label = None
    reward: np.ndarray | None = None
    """At each time stamp, if the file gives it."""
    untimed: int = 0
    """Rows that were left out for having no time stamp."""
    group: str | None = None
    jumps: int = 0
    """Moves that were faster than an animal can be."""
    part: str | None = None
    """The body part that was followed, where the file has poses."""
    rated: bool = False
    """Whether the file gives the confidence of each position."""
    slot: bool = False
    """Whether `subject` is a tracker's name for an animal, which holds only within one video."""
    unit: str | None = "cm"
    """Of the positions: `cm`, `pool units`, or None where they are all NaN for want of one."""
    probe: bool = False
    """Whether the platform had been taken away."""

    @property
    def duration(self) -> float:
        """The seconds from the first time stamp to the last."""
        return float(self.time[-1] - self.time[0])

    @cached_property
    def interval(self) -> float:
        """The median seconds between time stamps."""
        return float(np.median(np.diff(self.time)))

    @cached_property
    def gaps(self) -> np.ndarray:
        """The seconds between the positions on either side of each gap."""
        waits = np.diff(self.time[self.seen])
        return waits[waits > GAP * self.interval]

    @property
    def name(self) -> str:
        """The subject or the file, with the day and the trial."""
        labels = (("day", self.day), ("trial", self.trial))
        when = [f"{key} {spelt(label)}" for key, label in labels if label is not None]
        return ", ".join([self.subject or self.file, *when])

    def until(self, last: int) -> "Track":
        """The track up to and including this time stamp."""
        kept = slice(last + 1)
        return dataclasses.replace(
            self,
            time=self.time[kept],
            seen=self.seen[kept],
            position=self.position[kept],
            reward=None if self.reward is None else self.reward[kept],
        )

    def bridged(self, seen: np.ndarray) -> "Track":
        """The track with only these positions, and straight lines between them."""
        if not seen.any():
            return dataclasses.replace(self, seen=seen)
        position = interpolate(self.time, self.time[seen], self.position[seen])
        return dataclasses.replace(self, seen=seen, position=position)

    def without_jumps(self, max_speed: float) -> "Track":
        """Counts the impossible moves. Positions between a jump away and a jump back become missing."""

        def impossible(start: np.ndarray, end: np.ndarray) -> np.ndarray:
            distance = np.hypot(*(self.position[end] - self.position[start]).T)
            return distance > np.maximum(max_speed * (self.time[end] - self.time[start]), LEAST_JUMP)

        found = np.flatnonzero(self.seen)
        jumps = np.flatnonzero(impossible(found[:-1], found[1:]))
        seen = self.seen.copy()
        for away, back in zip(jumps, jumps[1:]):
            before = found[away]
            after = found[back + 1]
            brief = self.time[found[back]] - self.time[before] <= LONGEST_STRAY
            if seen[before] and brief and not impossible(before, after):
                seen[before + 1 : after] = False
        return dataclasses.replace(self.bridged(seen), jumps=len(jumps))


def spelt(label: Label) -> str | None:
    """A day or a trial as text."""
    return label if label is None or isinstance(label, str) else f"{label:.15g}"


def interpolate(at: np.ndarray, time: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Positions at other times. Before the first and after the last, the animal stays where it was seen."""
    return np.stack([np.interp(at, time, coordinate) for coordinate in position.T], 1)


def _ranks(labels: Sequence[Label]) -> dict[Label, float]:
    """Numbers and ISO dates tell their own order, and other labels keep that of the files. None is last."""
    known = list(dict.fromkeys(label for label in labels if label is not None))
    numbers: dict[Label, float] = {label: label for label in known if not isinstance(label, str)}
    if len(numbers) < len(known):
        if all(re.match(r"(19|20)\d\d-?[01]\d-?[0-3]\d(?!\d)", str(label)) for label in known):
            known.sort(key=str)
        numbers = {label: rank for rank, label in enumerate(known, 1)}
    return numbers | {None: math.inf}


def _occasions(tracks: Sequence[Track]) -> list[tuple[float, float]]:
    """Each track's day and trial, as numbers that sort in the order of training."""
    days = defaultdict(list)
    trials = defaultdict(list)
    for track in tracks:
        days[track.subject].append(track.day)
        trials[track.subject, track.day].append(track.trial)
    day_ranks = {subject: _ranks(own) for subject, own in days.items()}
    trial_ranks = {day: _ranks(own) for day, own in trials.items()}
    return [(day_ranks[x.subject][x.day], trial_ranks[x.subject, x.day][x.trial]) for x in tracks]


def by_subject(tracks: Sequence[Track]) -> list[list[int]]:
    """Each subject's tracks, by day and trial. A track that names no subject stands alone."""
    groups = defaultdict(list)
    for k, track in enumerate(tracks):
        groups[k if track.subject is None else track.subject].append(k)
    when = _occasions(tracks)
    return [sorted(group, key=when.__getitem__) for group in groups.values()]


def repeated(tracks: Sequence[Track]) -> list[Track]:
    """The tracks whose order is unknown, because their subject has another with the same day and trial."""
    counts = Counter((track.subject, track.day, track.trial) for track in tracks)
    return [track for track in tracks if track.subject and counts[track.subject, track.day, track.trial] > 1]


def training_order(tracks: Sequence[Track]) -> list[int] | None:
    """How many trials into training each track is, from 1, or None if the files do not say."""
    training = [track for track in tracks if not track.probe]  # a probe without a label comes last
    if repeated(tracks) or any(track.day is None and track.trial is None for track in training or tracks):
        return None
    when = _occasions(tracks)
    ranks = {occasion: rank for rank, occasion in enumerate(sorted(set(when)), 1)}
    numbered = not any(isinstance(label, str) for track in tracks for label in (track.day, track.trial))
    shared_schedule = numbered and len(ranks) < len(tracks)  # in which a lost trial leaves a hole
    if shared_schedule or any(track.subject is None for track in tracks):
        return [ranks[occasion] for occasion in when]
    own = {k: rank for group in by_subject(tracks) for rank, k in enumerate(group, 1)}
    return [own[k] for k in range(len(tracks))]
