"""Where in the pool a track spends its time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from dopatorch.animals.tracking.track import Disc, Track

QUADRANTS = ("target", "anticlockwise", "opposite", "clockwise")
WALL = 0.2  # of the pool's radius


def dwell(track: Track) -> np.ndarray:
    """Each time stamp's share of the time: half of the interval to either side, or 0 without a position."""
    halves = np.diff(track.time) / 2
    seconds = (np.append(halves, 0) + np.append(0, halves)) * track.seen
    return seconds / seconds.sum() if seconds.any() and track.unit else np.full(len(seconds), math.nan)


def _offsets(track: Track, disc: Disc) -> np.ndarray:
    """From a disc's centre to each position, as x + iy."""
    return track.position @ (1, 1j) - complex(*disc[:2])


@dataclass(frozen=True)
class Zones:
    """The parts of a pool. A measure is left out if it needs a `pool` or a `platform` that is not known.

    Attributes:
        wall: the width of the ring along the wall. None is a fifth of the pool's radius.
        discs: further zones, by name.
    """

    pool: Disc | None = None
    platform: Disc | None = None
    wall: float | None = None
    discs: Mapping[str, Disc] = field(default_factory=dict)

    def measures(self, track: Track) -> dict[str, float]:
        """The share of the time in each zone, and the mean distance to the platform's centre."""
        samples = {}
        if self.pool:
            wall = self.wall or WALL * self.pool[2]
            samples["thigmotaxis"] = abs(_offsets(track, self.pool)) >= self.pool[2] - wall
        if self.pool and self.platform and self.pool[:2] != self.platform[:2]:
            target = complex(*self.platform[:2]) - complex(*self.pool[:2])
            quarters = np.round(np.angle(_offsets(track, self.pool) * target.conjugate()) / (math.pi / 2)) % 4
            samples |= {f"quadrant_{name}": quarters == k for k, name in enumerate(QUADRANTS)}
        if self.platform:
            samples["platform_distance"] = abs(_offsets(track, self.platform))
        samples |= {
            f"zone_{name}": abs(_offsets(track, disc)) <= disc[2] for name, disc in self.discs.items()
        }
        shares = dwell(track)
        # Unrounded, shares that are all 1 would differ, and a test would find that significant.
        return {name: round(float(shares @ values), 12) for name, values in samples.items()}
