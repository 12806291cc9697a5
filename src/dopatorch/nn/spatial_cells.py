"""Grid, boundary-vector and head-direction cells. Angles are anticlockwise from east."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.core import Count, NonNegative, Part, Positive, Real, Space, Stream, hyper, shared, state
from dopatorch.errors import BadValue, SettingError
from dopatorch.nn.features import Encoder, Features, Spatial
from dopatorch.nn.place_cells import PlaceCells
from dopatorch.spaces.floor import Floor
from dopatorch.spaces.rays import Rays

Cells = Annotated[Count, Field(le=10**6)]
Angles = Annotated[Count, Field(le=3600)]
FAR = 30  # exp(−30) is as good as silence, and a product of two such is not yet subnormal


def around(count: int) -> Tensor:
    """Unit vectors at equal angles, from east on, as columns (2, count)."""
    angles = torch.arange(count, dtype=torch.float64) * (2 * math.pi / count)
    return torch.stack([angles.cos(), angles.sin()]).to(torch.get_default_dtype())


def _unit(degrees: Tensor) -> Tensor:
    """Unit vectors (learners, 2, …) at angles (learners, …)."""
    return torch.stack([degrees.deg2rad().cos(), degrees.deg2rad().sin()], 1)


class Planar(Spatial):
    """Features of a point in a plane, whose values are rates."""

    graded = True

    def build(self, space: Space) -> None:
        super().build(space)
        if self.box.dimensions != 2:
            raise SettingError(
                f"{type(self).__name__} needs states in a plane, and this task's have "
                f"{self.box.dimensions} dimensions"
            )


class GridCells(Planar):
    """Each fires on a hexagonal lattice: g = Σ_j cos(4π/(√3·L)·u_j·(x − x₀)), with u_j at θ + 30°, 90°, 150°.

    Args:
        cells: how many there are. The modules get equal shares, and each cell a random phase x₀.
        spacings: each module's distance L between neighbouring fields.
        orientations: each module's θ, in degrees. By default each learner draws them.
        shape: a `rectified` rate is max(0, g/3), and a `shifted` one is (g + 1.5)/4.5.
    """

    def __init__(
        self,
        cells: Cells = 100,
        spacings: Annotated[Sequence[Positive], Field(min_length=1)] = (30.0, 50.0, 80.0),
        orientations: Sequence[Real] | None = None,
        shape: Literal["rectified", "shifted"] = "rectified",
    ) -> None:
        super().__init__()
        if cells < len(spacings):
            raise BadValue("cells", f"={cells} is too few for {len(spacings)} spacings")
        if orientations is not None and len(orientations) != len(spacings):
            raise BadValue("orientations", f" must have a number for each of the {len(spacings)} spacings")
        self.cells = cells
        self.rectified = shape == "rectified"
        self.drawn = orientations is None
        self.spacings = state(list(spacings))
        self.orientations = state(list(orientations or [0.0] * len(spacings)))
        self.centres = state(torch.zeros(2, cells), finite=False)  # x₀, one of each cell's fields
        self.waves = state(torch.zeros(2, 3, cells), finite=False)  # 4π/(√3·L)·u_j
        self.placement = Stream()

    def build(self, space: Space) -> None:
        super().build(space)
        self.size = self.cells

    def initialise(self) -> None:
        modules = self.spacings.shape[1]
        along, across = self.placement.uniform(2, 1, self.cells).unbind(1)
        if self.drawn:
            self.orientations.copy_(60 * self.placement.uniform(modules))
        module = torch.arange(self.cells) * modules // self.cells
        # In float64, so that the rounding of a learner's lattice does not depend on the others.
        theta = self.orientations[:, module].double()
        spacing = self.spacings[:, None, module].double()
        self.centres.copy_(spacing * (along * _unit(theta) + across * _unit(theta + 60)))
        directions = _unit(theta[:, None] + torch.tensor([30, 90, 150])[:, None])
        self.waves.copy_(4 * math.pi / (math.sqrt(3) * spacing[:, None]) * directions)

    def forward(self, state: Tensor) -> Tensor:
        dx, dy = (self.point(state)[..., None] - self.centres)[:, :, None].unbind(1)
        g = (self.waves[:, 0] * dx + self.waves[:, 1] * dy).cos().sum(1)
        return (g / 3 if self.rectified else (g + 1.5) / 4.5).clamp(min=0)


class BoundaryCells(Planar):
    """Boundary-vector cells. Each fires where a wall lies at its own distance d and bearing φ.

    The rate is Σ_a k_a·exp(−(ρ_a − d)²/2σ²) / Σ_a k_a, where ρ_a is the distance to the first wall at the
    angle a, k_a = exp((cos(a − φ) − 1)/width²), and σ = sigma + widening·d.

    Args:
        distances: the values of d. There is a cell for each at each bearing, in that order.
        bearings: how many values of φ there are, at equal angles.
        sigma: σ at the wall.
        widening: how much σ grows with d.
        width: of the tuning to the bearing, in radians.
        rays: how many angles a there are.
    """

    def __init__(
        self,
        distances: Annotated[Sequence[NonNegative], Field(min_length=1)] = (
            0.0,
            10.0,
            20.0,
            35.0,
            50.0,
            70.0,
        ),
        bearings: Angles = 12,
        sigma: Positive = 8.0,
        widening: NonNegative = 1 / 12,
        width: Positive = 0.2,
        rays: Angles = 360,
    ) -> None:
        super().__init__()
        if width * rays < 2 * math.pi:
            raise BadValue("width", f"={width:g} is less than the angle between two of the {rays} rays")
        self.distances = state(list(distances))
        self.sigma = hyper(sigma)
        self.widening = hyper(widening)
        self.directions = shared(around(rays))
        exponent = (around(bearings).T @ self.directions - 1) / width**2
        k = torch.where(exponent > -FAR, exponent.exp(), 0)
        self.kernel = shared(k / k.sum(1, keepdim=True))

    def build(self, space: Space) -> None:
        if not isinstance(space, Floor):
            raise SettingError("BoundaryCells needs the walls of an arena, and this task is none")
        super().build(space)
        self.size = self.distances.shape[1] * len(self.kernel)
        self.sight = Rays(space)

    def forward(self, state: Tensor) -> Tensor:
        rho = self.sight(state, self.directions[None])
        sigma = self.sigma[:, None] + self.widening[:, None] * self.distances
        exponent = (rho[:, None] - self.distances[..., None]) ** 2 * (0.5 / sigma**2)[..., None]
        tuned = torch.exp(-exponent.clamp(0, FAR))
        return (tuned @ self.kernel.T).flatten(1)


class Heading(Part):
    """The direction of the latest move, as a unit vector. It is (0, 0) until an episode's first move."""

    def __init__(self) -> None:
        super().__init__()
        self.last = state((0.0, 0.0))
        self.direction = state((0.0, 0.0))
        self.placed = state(False)

    def forget(self) -> None:
        """Begin an episode."""
        self.direction.zero_()
        self.placed.fill_(False)

    def forward(self, point: Tensor) -> Tensor:
        """Returns the heading on arriving at these points, (learners, 2)."""
        move = point - self.last
        length = (move**2).sum(1, keepdim=True).sqrt()
        moved = self.placed[:, None] & (length > 0)
        self.direction.copy_(torch.where(moved, move / length, self.direction))
        self.last.copy_(point)
        self.placed.fill_(True)
        return self.direction.clone()


class HeadDirectionCells(Planar, Encoder):
    """Cell i fires at exp(κ·(cos(h − φ_i) − 1)). The heading h is the direction of the latest move.

    All are silent until an episode's first move.

    Args:
        cells: how many there are. Their φ_i lie at equal angles.
        kappa: κ, the sharpness of their tuning.
    """

    def __init__(self, cells: Cells = 12, kappa: NonNegative = 4.0) -> None:
        super().__init__()
        self.preferred = shared(around(cells))
        self.kappa = hyper(kappa)
        self.heading = Heading()

    def build(self, space: Space) -> None:
        super().build(space)
        self.size = self.preferred.shape[1]

    def begin_episode(self) -> None:
        self.heading.forget()

    def forward(self, state: Tensor) -> Tensor:
        heading = self.heading(self.point(state))
        cosine = (heading[..., None] * self.preferred).sum(1)
        rates = torch.exp(self.kappa[:, None] * (cosine - 1))
        return rates * (heading != 0).any(1, keepdim=True)


class MixedCells(Features):
    """Several kinds of cell side by side, in the order of the arguments.

    Args:
        place: None leaves a kind out, as for `grid`, `boundary` and `head`.
    """

    def __init__(
        self,
        place: PlaceCells | None = None,
        grid: GridCells | None = None,
        boundary: BoundaryCells | None = None,
        head: HeadDirectionCells | None = None,
    ) -> None:
        super().__init__()
        self.place = place
        self.grid = grid
        self.boundary = boundary
        self.head = head
        self.graded = any(kind.graded for kind in self.kinds)
        self.remembers = any(kind.remembers for kind in self.kinds)

    @property
    def kinds(self) -> list[Features]:
        """Those that are present."""
        return [kind for kind in (self.place, self.grid, self.boundary, self.head) if kind is not None]

    def build(self, space: Space) -> None:
        if not self.kinds:
            raise SettingError("MixedCells needs at least one of place, grid, boundary and head")
        for kind in self.kinds:
            kind.build(space)
        self.size = sum(kind.size for kind in self.kinds)

    def begin_episode(self) -> None:
        for kind in self.kinds:
            kind.begin_episode()

    def expected(self, state: Tensor) -> Tensor:
        return torch.cat([kind.dense(kind.expected(state)) for kind in self.kinds], 1)

    def forward(self, state: Tensor) -> Tensor:
        return torch.cat([kind.dense(kind(state)) for kind in self.kinds], 1)
