"""How far it is to the first wall in a direction."""

import math

import numpy as np
import torch
from torch import Tensor

from dopatorch.core.part import Part, shared
from dopatorch.spaces.floor import Floor


class Rays(Part):
    """Casts rays from a point of a floor. Its surfaces are the straight walls, and then a round outline."""

    def __init__(self, floor: Floor) -> None:
        super().__init__()
        self.margin = floor.margin
        rows = []
        for start, end in (*floor.edges, *floor.walls):
            length = math.dist(start, end)
            along = np.subtract(end, start) / length
            rows.append([*np.mean([start, end], 0).tolist(), *along.tolist(), length / 2 + self.margin])
        self.walls = shared(torch.tensor(rows).T) if rows else None
        self.inner = shared([False] * len(floor.edges) + [True] * len(floor.walls)) if rows else None
        self.middle = shared([(a + b) / 2 for a, b in zip(floor.low, floor.high)])
        self.radius = None if floor.corners else (floor.high[0] - floor.low[0]) / 2

    def _to_walls(self, walls: Tensor, inner: Tensor, here: Tensor, directions: Tensor) -> Tensor:
        x, y, cos, sin, half = walls[..., None]
        dx = here[:, :1, None] - x
        dy = here[:, 1:, None] - y
        gap = dy * cos - dx * sin  # positive to a wall's left, which is an outline's inside
        approach = directions[:, :1] * sin - directions[:, 1:] * cos
        drift = directions[:, :1] * cos + directions[:, 1:] * sin
        distance = gap / approach
        within = (dx * cos + dy * sin + distance * drift).abs() <= half
        faces = (approach > 0) | inner[:, None]
        ahead = distance > -self.margin / 2  # one may stand on the outline
        return torch.where(within & faces & ahead, distance.clamp(min=0), torch.inf)

    def _to_circle(self, radius: float, here: Tensor, directions: Tensor) -> Tensor:
        offset = (here - self.middle)[..., None]
        outward = (offset * directions).sum(1, keepdim=True)
        room = radius**2 - (offset**2).sum(1, keepdim=True)
        return (outward**2 + room.clamp(min=0)).sqrt() - outward

    def _to_each(self, here: Tensor, directions: Tensor) -> Tensor:
        """The distance to each surface, (learners, surfaces, rays), or inf where a ray misses it."""
        distances = []
        if self.walls is not None and self.inner is not None:
            distances.append(self._to_walls(self.walls, self.inner, here, directions))
        if self.radius is not None:
            distances.append(self._to_circle(self.radius, here, directions))
        return torch.cat(distances, 1)

    def forward(self, here: Tensor, directions: Tensor) -> Tensor:
        """The distances (learners, rays) from (learners, 2) along unit vectors (learners or 1, 2, rays)."""
        return self._to_each(here, directions).amin(1)

    def hit(self, here: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
        """For one ray each: the distance (learners, 1), and a unit normal of the wall there (learners, 2)."""
        distance, surface = self._to_each(here, direction[..., None]).min(1)
        normals = []
        if self.walls is not None:
            normals.append(torch.stack([-self.walls[3], self.walls[2]]).expand(len(here), -1, -1))
        if self.radius is not None:
            normals.append((here + distance * direction - self.middle)[..., None] / self.radius)
        return distance, torch.cat(normals, 2).gather(2, surface[:, None].expand(-1, 2, 1))[..., 0]
