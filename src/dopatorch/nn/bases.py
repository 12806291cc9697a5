"""Fixed bases for linear value functions (Sutton & Barto 2018, section 9.5)."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Discrete, Index, Positive, Real, Space, hyper, shared
from dopatorch.errors import BadValue, SettingError
from dopatorch.nn.features import Features, Sparse, Spatial, require_room


def _lattice(count: int, dimensions: int) -> np.ndarray:
    """Every vector of integers below `count`, as (dimensions, vectors)."""
    require_room(count**dimensions * dimensions)
    return np.indices((count,) * dimensions, float).reshape(dimensions, -1)


class Tiles(Spatial):
    """Tile coding: several shifted grids, each with one active tile. Divide α by the number of tilings.

    Args:
        tilings: the number of grids.
        tiles: how many span each dimension. A shifted grid has one more, to cover the edge.
        offsets: tiling k is shifted by k/tilings of a tile, times 1, 3, 5, … along the successive dimensions
            if `asymmetric`, or equally along all if `diagonal`.
    """

    def __init__(
        self, tilings: Count = 8, tiles: Count = 8, offsets: Literal["asymmetric", "diagonal"] = "asymmetric"
    ) -> None:
        super().__init__()
        self.tilings = tilings
        self.tiles = tiles
        self.asymmetric = offsets == "asymmetric"

    def build(self, space: Space) -> None:
        super().build(space)
        axes = np.arange(self.box.dimensions)[:, None]
        tiling = np.arange(self.tilings)
        each = (self.tiles + 1) ** self.box.dimensions
        self.width = self.tilings
        self.size = require_room(self.tilings * each)
        steps = 1 + 2 * axes if self.asymmetric else np.ones_like(axes)
        self.shifts = shared((tiling * steps % self.tilings / self.tilings).tolist())
        self.strides = shared(np.int32((self.tiles + 1) ** axes))
        self.firsts = shared(np.int32(tiling * each))

    def idle_settings(self, scope: Scope) -> Idle:
        if self.tilings < 3 or self.box.dimensions < 2:
            yield "offsets", "three or more tilings, in two or more dimensions"

    def forward(self, state: Tensor) -> Sparse:
        place = self.unit(state)[..., None] * self.tiles + self.shifts
        tile = place.clamp(max=self.tiles).int().clamp(min=0)  # vectors are slow to convert to int64
        indices = (self.firsts + (tile * self.strides).sum(1, dtype=tile.dtype)).long()
        return Sparse(indices, torch.ones_like(indices, dtype=self.shifts.dtype))


class Fourier(Spatial):
    """φ_c = cos(π·c·x), for x scaled to [0, 1] and every vector c of integers from 0 to `order`.

    Args:
        order: the highest integer in c.
        scaled: divide φ_c by √‖c‖, which is the same as learning its weight at the rate α/‖c‖.
    """

    graded = True
    signed = True

    def __init__(self, order: Index = 3, scaled: bool = False) -> None:
        super().__init__()
        self.order = order
        self.scaled = scaled

    def build(self, space: Space) -> None:
        super().build(space)
        c = _lattice(self.order + 1, self.box.dimensions)
        self.size = c.shape[1]
        self.frequencies = shared((math.pi * c).tolist())
        self.gains = shared((np.linalg.norm(c, axis=0).clip(1) ** -0.5).tolist()) if self.scaled else None

    def idle_settings(self, scope: Scope) -> Idle:
        if self.order**2 * self.box.dimensions <= 1:
            yield "scaled", "a higher order"

    def forward(self, state: Tensor) -> Tensor:
        waves = (self.unit(state)[..., None] * self.frequencies).sum(1).cos()
        return waves if self.gains is None else self.gains * waves


class _Fields(Spatial):
    """Fields with `per_side` centres along each dimension, from edge to edge, and some `extra` ones."""

    def __init__(self, per_side: int, scale: float | None, extra: Sequence[Sequence[float]] = ()) -> None:
        super().__init__()
        self.per_side = per_side
        self.extra = extra
        self.in_spacings = scale is None
        self.scale = hyper(scale or 1.0)

    def build(self, space: Space) -> None:
        super().build(space)
        dimensions = self.box.dimensions
        if any(len(centre) != dimensions for centre in self.extra):
            raise BadValue("features.extra", f" must list points with this task's {dimensions} coordinates")
        spacing = np.subtract(self.box.high, self.box.low) / max(1, self.per_side - 1)
        steps = _lattice(self.per_side, dimensions).T + (0.5 if self.per_side == 1 else 0)
        centres = np.concatenate([self.box.low + spacing * steps, np.reshape(self.extra, (-1, dimensions))])
        self.size = len(centres)
        self.centres = shared(centres.T.tolist())
        self.units = shared(np.where(self.in_spacings & (spacing > 0), spacing, 1.0).tolist())

    def squared_distances(self, state: Tensor) -> Tensor:
        """Returns those to each centre, (learners, size), in the task's units or else in spacings."""
        return (((self.point(state)[..., None] - self.centres) / self.units[:, None]) ** 2).sum(1)


class Coarse(_Fields):
    """Coarse coding: a feature is 1 within a disc around its centre, and 0 outside.

    Args:
        per_side: centres along each dimension, from edge to edge.
        radius: in the task's units. By default it is 0.6·√dimensions spacings, which leaves no gap.
        extra: further centres.
    """

    def __init__(
        self, per_side: Count = 4, radius: Positive | None = None, extra: Sequence[Sequence[Real]] = ()
    ) -> None:
        super().__init__(per_side, radius, extra)

    def forward(self, state: Tensor) -> Tensor:
        radius = self.scale * (0.6 * math.sqrt(self.box.dimensions) if self.in_spacings else 1)
        return (self.squared_distances(state) <= radius[:, None] ** 2).to(radius.dtype)


class RadialBasis(_Fields):
    """φ_i = exp(−d_i²/2σ²), where d_i is the distance to centre i.

    Args:
        per_side: centres along each dimension, from edge to edge.
        sigma: σ, in the task's units. By default it is half the spacing along each dimension.
    """

    graded = True

    def __init__(self, per_side: Count = 8, sigma: Positive | None = None) -> None:
        super().__init__(per_side, sigma)

    def forward(self, state: Tensor) -> Tensor:
        sigma = self.scale * (0.5 if self.in_spacings else 1)
        exponent = self.squared_distances(state) / (2 * sigma[:, None] ** 2)
        return torch.exp(-exponent.clamp(0, 60))  # as good as 0, without the slow subnormal numbers


class Lookup(Features):
    """Any features of a finite task.

    Args:
        rows: the features of each state.
    """

    def __init__(self, rows: Annotated[Sequence[Sequence[Real]] | np.ndarray, Field(min_length=1)]) -> None:
        super().__init__()
        if len({np.shape(row) for row in rows}) > 1 or np.ndim(rows) != 2 or not np.size(rows):
            raise BadValue("rows", " must all have the same number of features, and at least one")
        self.rows = shared(np.asarray(rows, float).tolist())
        self.size = self.rows.shape[1]
        self.signed = bool((self.rows < 0).any())
        self.graded = not np.isin(rows, (0, 1)).all()
        if not self.rows.isfinite().all():
            raise BadValue("rows", " must be finite")

    def build(self, space: Space) -> None:
        if not isinstance(space, Discrete):
            raise SettingError("Lookup needs a finite task, and this one's states are continuous")
        if space.size != len(self.rows):
            raise SettingError(f"Lookup has {len(self.rows)} rows, and this task has {space.size} states")

    def forward(self, state: Tensor) -> Tensor:
        return self.rows[state]
