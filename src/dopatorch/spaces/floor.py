"""The floor of an arena: where an animal can go, and how far it is around the walls.

Points are columns here: (learners, 2, points). Either end of a line may be a single point.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dopatorch.checks import Point
from dopatorch.core.part import Part, shared
from dopatorch.core.spaces import Box
from dopatorch.core.tensors import at_once

Segment = tuple[Point, Point]

MARGIN = 1e-4  # half a wall's thickness, as a share of the arena: far above rounding, and it seals the joints
AT_ONCE = 2**20  # pairs of a line and a wall, outside a step


@dataclass(frozen=True)
class Floor(Box):
    """The part of a box that can be reached from `entrance`."""

    corners: tuple[Point, ...] | None
    """Of the outline, anticlockwise. None is the circle that fills the box."""
    walls: tuple[Segment, ...]
    entrance: Point

    @property
    def edges(self) -> list[Segment]:
        """The outline's sides. A circle has none."""
        return list(itertools.pairwise((*self.corners, self.corners[0]))) if self.corners else []

    @property
    def margin(self) -> float:
        """Half a wall's thickness."""
        return MARGIN * max(max(-a, b, b - a) for a, b in zip(self.low, self.high))

    def lattice(self, across: int) -> np.ndarray:
        """The middles of squares that tile the box, (y, x, 2)."""
        sides = np.subtract(self.high, self.low)
        counts = np.maximum(1, np.round(across * sides / sides.max()))
        lines = (low + (np.arange(n) + 0.5) * side / n for low, side, n in zip(self.low, sides, counts))
        return np.stack(np.meshgrid(*lines), -1)


def misses(walls: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Whether each line from a to b stays clear of all walls, (learners, points).

    A wall is a thin rectangle. A line misses it if their shadows part along the wall, across it, or across
    the line. The end b is also tested by itself, so that rounding never leaves an animal within a wall.
    """
    x, y, cos, sin, length, width = walls[..., None]

    def along_and_across(point: Tensor) -> tuple[Tensor, Tensor]:
        dx, dy = point[:, :1] - x, point[:, 1:] - y
        return dx * cos + dy * sin, dy * cos - dx * sin

    def beyond(p: Tensor, q: Tensor, half: Tensor) -> Tensor:
        return ((p > half) & (q > half)) | ((p < -half) & (q < -half))

    u, v = along_and_across(a)
    end_u, end_v = along_and_across(b)
    du, dv = end_u - u, end_v - v
    passes = (u * dv - v * du).abs() > length * dv.abs() + width * du.abs()
    ends_outside = (end_u.abs() > length) | (end_v.abs() > width)
    return (beyond(u, end_u, length) | beyond(v, end_v, width) | (passes & ends_outside)).all(1)


def _direction(segment: Segment) -> np.ndarray:
    return np.subtract(segment[1], segment[0]) / math.dist(*segment)


class Geometry(Part):
    """Answers questions about a floor, within a step or outside one.

    An edge with the whole floor to one side is a half-plane, which is cheap to test. Any other is a wall.
    A shortest path bends only at the ends of walls, its `bends`, whose distances are worked out in advance.
    """

    def __init__(self, floor: Floor) -> None:
        super().__init__()
        self.floor = floor
        planes = []
        segments = list(floor.walls)
        for edge in floor.edges:
            outward = _direction(edge)[::-1] * (1, -1)
            if (np.array(floor.corners) @ outward).max() <= edge[0] @ outward + floor.margin / 100:
                planes.append([*outward.tolist(), float(edge[0] @ outward)])
            else:
                segments.append(edge)
        self.planes = shared(torch.tensor(planes).T) if planes else None
        self.middle = shared([[(a + b) / 2] for a, b in zip(floor.low, floor.high)])
        self.radius = None if floor.corners else (floor.high[0] - floor.low[0]) / 2
        self.walled = bool(segments)
        if self.walled:
            margin = floor.margin
            walls = [[*np.mean(s, 0), *_direction(s), math.dist(*s) / 2 + margin, margin] for s in segments]
            self.walls = shared(torch.tensor(np.array(walls).T.tolist()))
            corners = _corners(self.walls)
            corners = corners[:, self.allows(corners[None], corners[None])[0]]
            bends, routes = _routes(_rows(self.walls), (floor.entrance, *_rows(corners.T)), corners.dtype)
            self.bends = shared(bends)
            self.routes = shared(routes)

    def allows(self, here: Tensor, there: Tensor) -> Tensor:
        """Whether one can go straight from a point of the floor to another point, (learners, points)."""
        tests = [misses(self.walls, here, there)] if self.walled else []
        if self.planes is not None:
            x, y, limit = self.planes[..., None]
            tests.append((there[:, :1] * x + there[:, 1:] * y <= limit).all(1))
        if self.radius is not None:
            tests.append(((there - self.middle) ** 2).sum(1) <= self.radius**2)
        return functools.reduce(torch.logical_and, tests)

    def straight(self, a: Tensor, b: Tensor) -> Tensor:
        """The length of each line, or inf where a wall is in the way."""
        return torch.where(misses(self.walls, a, b), ((a - b) ** 2).sum(1).sqrt(), torch.inf)

    def distance(self, here: Tensor, there: Tensor, sights: Tensor) -> Tensor:
        """The length of the shortest path from one point each to others, whose `sights` are known."""
        to_bends = (self.straight(here, self.bends[None])[:, None] + self.routes).amin(2)
        return torch.minimum(self.straight(here, there), (to_bends[..., None] + sights).amin(1))

    def sights(self, points: Tensor) -> Tensor:
        """How far the points are from the bends that they see, (learners, bends, points). Not for a step."""
        pieces = points.split(max(1, AT_ONCE // (points.shape[2] * self.walls.shape[1])))
        bends = self.bends.T[:, None, :, None]
        return torch.cat([torch.stack([self.straight(bend, some) for bend in bends], 1) for some in pieces])

    def contains(self, points: Tensor) -> Tensor:
        """Whether points (…, 2) can be reached from the entrance. Not for a step."""
        flat = points.reshape(-1, 2).T.to(self.middle)
        size = at_once(AT_ONCE, flat) // (len(self.floor.edges) + len(self.floor.walls) + 1)
        first, *others = (self.bends if self.walled else self.middle).T
        found = torch.cat([self.allows(first[None, :, None], some[None])[0] for some in flat.split(size, 1)])
        for lookout in others:
            for some in (~found).nonzero()[:, 0].split(size):
                found[some] = self.allows(lookout[None, :, None], flat[None, :, some])[0]
        return found.view(points.shape[:-1])

    def fills_box(self) -> bool:
        """Whether all of its box is floor. Without walls it is convex, so the box's corners tell."""
        corners = self.middle.new_tensor([*itertools.product(*zip(self.floor.low, self.floor.high))])
        return not self.walled and bool(self.contains(corners).all())

    def share(self) -> float:
        """About how much of its box the floor fills."""
        inside = self.contains(torch.from_numpy(self.floor.lattice(64)))
        return max(1, int(inside.sum())) / inside.numel()


def _rows(table: Tensor) -> tuple:
    return tuple(map(tuple, table.tolist()))


def _corners(walls: Tensor) -> Tensor:
    """Points just off the walls' corners, (2, points)."""
    middle, along, (length, width) = walls.split(2)
    across = torch.stack([-along[1], along[0]])
    signs = itertools.product((-1, 1), repeat=2)
    corners = [middle + i * (length + width / 2) * along + j * 1.5 * width * across for i, j in signs]
    return torch.cat(corners, 1).unique(dim=1)


@functools.lru_cache(8)  # a grid builds the same arena many times
def _routes(walls: tuple, places: tuple, dtype: torch.dtype) -> tuple[list, list]:
    """The places that can be reached from the first, as columns, and the distances between them."""
    from scipy.sparse import coo_array, csgraph  # an arena without walls starts sooner without them

    points = torch.tensor(places, dtype=dtype).T
    pairs = torch.triu_indices(len(places), len(places), 1)
    for wall in torch.tensor(walls, dtype=dtype).split(1, 1):
        pairs = pairs[:, misses(wall, points[None, :, pairs[0]], points[None, :, pairs[1]])[0]]
    lengths = (points[:, pairs[0]] - points[:, pairs[1]]).double().norm(dim=0)
    graph = coo_array((lengths.numpy(), tuple(pairs.numpy())), (len(places), len(places)))
    routes = csgraph.dijkstra(graph.tocsr(), directed=False)
    reached = np.isfinite(routes[0])
    return points[:, reached].tolist(), routes[reached][:, reached].tolist()
