"""How an arena is described, and the checks that the description makes sense."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dopatorch.core import Count, Point, Positive, Real
from dopatorch.errors import BadValue
from dopatorch.spaces.floor import Floor, Geometry, Segment

MAX_SEGMENTS = 500


def _nested(wall: object) -> object:
    if isinstance(wall, list | tuple) and any(isinstance(each, int | float) for each in wall):
        raise ValueError("each wall is a list of points, so a single one is [[[x, y], [x, y]]]")
    return wall


Polygon = Annotated[Sequence[Point], Field(min_length=3)]
Wall = Annotated[Sequence[Point], Field(min_length=2), BeforeValidator(_nested)]
"""Points that are joined in turn."""


class _Description(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Circle(_Description):
    """A round outline."""

    centre: Point
    radius: Positive


class Move(_Description):
    """From this episode on, counted from 0, the goal's centre is at `to`."""

    episode: Count
    to: Point


class Goal(_Description):
    """A disc with a `radius`, or a rectangle with a `size`. Without a `reward` it pays the arena's."""

    centre: Point
    radius: Positive | None = None
    size: tuple[Positive, Positive] | None = None
    reward: Real | None = None
    moves: tuple[Move, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.radius is None) == (self.size is None):
            raise ValueError("a goal needs either a radius or a size")
        if any(a.episode >= b.episode for a, b in itertools.pairwise(self.moves)):
            raise ValueError("a goal's moves must be in the order of their episodes")
        return self

    def at(self, episode: int) -> Point:
        """Returns the goal's centre in this episode."""
        made = [move for move in self.moves if move.episode <= episode]
        return made[-1].to if made else self.centre

    def spots(self) -> np.ndarray:
        """Offsets from the centre that are spread over the goal, (points, 2)."""
        square = np.mgrid[-1:1:21j, -1:1:21j].reshape(2, -1).T
        return square * self.size / 2 if self.size else square[np.hypot(*square.T) <= 1] * self.radius


def _segments(points: Sequence[Point]) -> list[Segment]:
    return [(a, b) for a, b in itertools.pairwise(points) if a != b]


def _side(a: np.ndarray, b: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Positive where the point is to the left of the line from a to b."""
    along = b - a
    to = point - a
    return along[..., 0] * to[..., 1] - along[..., 1] * to[..., 0]


def _anticlockwise(outline: Sequence[Point]) -> tuple[Point, ...]:
    edges = _segments([*outline, outline[0]])
    a, b = np.reshape(edges, (-1, 2, 2)).transpose(1, 0, 2)
    straddles = _side(a[:, None], b[:, None], a) * _side(a[:, None], b[:, None], b) < 0
    crossings = np.argwhere(straddles & straddles.T)
    if crossings.size:
        i, j = crossings[0]
        raise BadValue("outline", f" crosses itself, at its edges {edges[i]} and {edges[j]}")
    if (area := _side(a, b, np.array(outline[0])).sum()) == 0:
        raise BadValue("outline", " encloses no area")
    corners = tuple(corner for corner, _ in edges)
    return corners if area > 0 else corners[::-1]


def _encloses(floor: Floor, point: Point) -> bool:
    """Whether a polygon winds around the point, or has it on an edge."""
    a, b = np.array(floor.edges).transpose(1, 0, 2) - point
    cross = _side(a, b, np.zeros(2))
    dot = (a * b).sum(1)
    on_edge = ((cross == 0) & (dot <= 0)).any()
    return on_edge or abs(np.arctan2(cross, dot).sum()) > np.pi


def lay_out(
    outline: Circle | Sequence[Point], walls: Sequence[Wall], starts: Sequence[Point], goals: Sequence[Goal]
) -> Geometry:
    """Returns the geometry of an arena. Refuses one in which some start does not lead to some goal."""
    segments = tuple(segment for wall in walls for segment in _segments(wall))
    if (count := len(segments) + (0 if isinstance(outline, Circle) else len(outline))) > MAX_SEGMENTS:
        raise BadValue("walls", f" and the outline have {count:,} segments, and the limit is {MAX_SEGMENTS}")
    if isinstance(outline, Circle):
        corners = None
        extremes = np.add.outer([-outline.radius, outline.radius], outline.centre)
    else:
        corners = _anticlockwise(outline)
        extremes = np.array(outline)
    floor = Floor(
        tuple(extremes.min(0).tolist()), tuple(extremes.max(0).tolist()), corners, segments, starts[0]
    )
    geometry = Geometry(floor)
    for start in starts:
        column = torch.tensor(start)[None, :, None]
        if not geometry.allows(column, column) or (corners and not _encloses(floor, start)):
            raise BadValue("start", f" has the point {start}, which is outside the arena or on a wall")
        if not geometry.contains(torch.tensor(start)):
            raise BadValue("start", f" has the points {starts[0]} and {start}, which walls keep apart")
    for number, goal in enumerate(goals):
        for centre in (goal.centre, *(move.to for move in goal.moves)):
            if not geometry.contains(torch.from_numpy(goal.spots() + centre)).any():
                raise BadValue(
                    f"goals.{number}",
                    f" at {centre} cannot be reached from the start: it is outside the arena or walled off",
                )
    return geometry
