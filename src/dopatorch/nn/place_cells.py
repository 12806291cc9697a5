"""Hippocampal place cells."""

import math
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Fraction, NonNegative, Positive, Space, Stream, hyper, state
from dopatorch.core.population import in_slices
from dopatorch.core.tensors import at_once
from dopatorch.errors import SettingError
from dopatorch.nn.features import Encoding, Sparse, Spatial
from dopatorch.nn.neighbourhood import BLOCK, Neighbourhood
from dopatorch.spaces.floor import Floor, Geometry

FAR = 60  # exp(−60) is as good as silence, and spares the processor subnormal numbers
AT_ONCE = 2**16  # cells that are placed together, which then fit in the cache
QUIET = 1e-6  # the rate that a cell which is left out should have at most
AUDIBLE = 1e-3  # and the rate that it may have at most


class PlaceCells(Spatial):
    """Cell i fires with probability min(1, A·exp(−d_i²/σ_i²)), where d_i is the distance to its centre.

    Args:
        cells: how many there are.
        sigma: the fields' width σ, in the task's units. Their standard deviation is σ/√2.
        amplitude: A.
        spread: each σ_i is uniform in σ·[1 − spread, 1 + spread].
        output: `spikes` draws 0 or 1 for each cell; `rates` gives the probabilities.
        layout: `random` centres are uniform. `even` ones leave no gaps. Both differ between learners.
        around_walls: in an arena, d_i is the length of the shortest path. Otherwise fields ignore walls.
        exhaustive: compute every cell's rate at every step, even where most are too far away to fire.
    """

    def __init__(
        self,
        cells: Annotated[Count, Field(le=10**6)] = 500,
        sigma: Positive = 6.0,
        amplitude: NonNegative = 2.5,
        spread: Annotated[Fraction, Field(lt=1)] = 0.0,
        output: Literal["spikes", "rates"] = "spikes",
        layout: Literal["random", "even"] = "random",
        around_walls: bool = True,
        exhaustive: bool = False,
    ) -> None:
        super().__init__()
        self.cells = cells
        self.spiking = output == "spikes"
        self.even = layout == "even"
        self.around_walls = around_walls
        self.exhaustive = exhaustive
        self.sigma = hyper(sigma)
        self.amplitude = hyper(amplitude)
        self.spread = hyper(spread)
        self.graded = not self.spiking
        self.placement = Stream()
        self.firing = Stream()

    def _reach(self, rate: float) -> Tensor:
        """The distance at which the widest field has fallen to this rate."""
        return self.sigma * (1 + self.spread) * (self.amplitude / rate).log().clamp(min=0).sqrt()

    def build(self, space: Space) -> None:
        super().build(space)
        self.geometry = Geometry(space) if isinstance(space, Floor) else None
        self.share = self.geometry.share() if self.geometry else 1.0
        if not self.exhaustive:
            self.width = Neighbourhood.width_for(self.box, self.share, self.cells, float(self._reach(QUIET)))
        self.near = Neighbourhood(self.box, self.width) if self.width else None
        self.block = BLOCK if self.width else self.cells
        blocks = math.ceil(self.cells / self.block)
        self.size = blocks * self.block  # the cells that fill the last block are mute
        # For each block of cells: their centres' coordinates, then 1/σ_i².
        self.fields = state(torch.zeros(blocks, self.box.dimensions + 1, self.block), finite=False)
        walls = self.geometry if self.around_walls else None
        bends = len(walls.routes) if walls and walls.walled else 0
        self.sights = state(torch.zeros(blocks, bends, self.block), finite=False) if bends else None

    def idle_settings(self, scope: Scope) -> Idle:
        if not (self.geometry and self.geometry.walled):
            yield "around_walls", "an arena in which walls hide one place from another"

    def initialise(self) -> None:
        for some in in_slices(self, max(1, at_once(AT_ONCE, self.fields) // self.cells)):
            some._place()

    def initialises_anywhere(self) -> bool:
        return self.sights is None

    def _place(self) -> None:
        centres = self._in_box(self._lattice() if self.even else self._scatter())
        deviations = self.spread[:, None] * (2 * self.placement.uniform(self.cells) - 1)
        widths = self.sigma[:, None] * (1 + deviations)
        sharpness = (1 / widths**2).clamp(1e-30, 1e30)
        if self.geometry and not self.geometry.fills_box():
            centres = self._on_floor(centres, self.geometry)
        if self.near:
            centres = self.near.arrange(centres)
            filled = pad(centres, (0, self.size - self.cells), "replicate")
            left_out = self.near.index(filled.unflatten(2, (-1, BLOCK)))
            if (left_out < self._reach(AUDIBLE)).any():
                raise SettingError(
                    "some place fields are too crowded to look only nearby; set features.exhaustive=true"
                )
        self.fields.copy_(self._in_blocks(torch.cat([centres, sharpness[:, None]], 1)))
        if self.geometry and self.sights is not None:
            self.sights.copy_(self._in_blocks(self.geometry.sights(centres)))

    def _in_blocks(self, rows: Tensor) -> Tensor:
        """(learners, rows, cells) as (learners, blocks, rows, block)."""
        padded = pad(rows, (0, self.size - self.cells), value=torch.inf)
        return padded.unflatten(2, (-1, self.block)).transpose(1, 2)

    def _in_box(self, unit: Tensor) -> Tensor:
        return self.low[:, None] + self.extent[:, None] * unit.to(self.low.dtype)

    def _scatter(self) -> Tensor:
        return self.placement.uniform(self.box.dimensions, math.ceil(self.cells / self.share))

    def _lattice(self) -> Tensor:
        """A Fibonacci lattice is even for any number of cells, and in a box of any proportions."""
        # On a smaller floor it aims a little short: a random extra cell does no harm, and a dropped one does.
        short = math.sqrt(self.cells - 1) if self.share < 1 else 0
        count = math.ceil((self.cells - short) / self.share)
        dimensions = self.box.dimensions
        primes = [p for p in range(2, 60 * dimensions) if p != 5 and all(p % k for k in range(2, p))]
        steps = np.array([1 / count, *((np.sqrt([5, *primes]) + 1) / 2)])[:dimensions]
        lattice = torch.from_numpy(steps[:, None] * np.arange(count)).to(self.low.device)
        return (lattice + self.placement.uniform(dimensions, 1)).frac()

    def _on_floor(self, candidates: Tensor, geometry: Geometry) -> Tensor:
        """The first candidates that lie on the floor, and random ones after them if they are too few."""
        inside = geometry.contains(candidates.mT)
        if inside[:, : self.cells].all():
            return candidates[:, :, : self.cells]
        counter = self.placement.counter.clone()
        while inside.sum(1).min() < self.cells:
            more = self._in_box(self._scatter())
            candidates = torch.cat([candidates, more], 2)
            inside = torch.cat([inside, geometry.contains(more.mT)], 1)
        self.placement.counter.copy_(counter)  # how often it was drawn from depends on the other learners
        first = inside & (inside.cumsum(1) <= self.cells)
        return candidates.mT[first].unflatten(0, (-1, self.cells)).mT

    @property
    def centres(self) -> Tensor:
        """The fields' centres, (learners, cells, dimensions)."""
        return self.fields[:, :, :-1].transpose(2, 3).flatten(1, 2)[:, : self.cells]

    @property
    def widths(self) -> Tensor:
        """The fields' widths σ_i, (learners, cells)."""
        return self.fields[:, :, -1].flatten(1)[:, : self.cells].rsqrt()

    def _code(self, state: Tensor, spiking: bool) -> Encoding:
        point = self.point(state)
        near = self.near(point) if self.near else None

        def nearby(x: Tensor) -> Tensor:
            return x if near is None else x.gather(1, near[..., None, None].expand(-1, -1, *x.shape[2:]))

        fields = nearby(self.fields)
        if self.geometry and self.sights is not None:
            centres = fields[:, :, :-1].transpose(1, 2).flatten(2)
            sights = nearby(self.sights).transpose(1, 2).flatten(2)
            distances = self.geometry.distance(point[..., None], centres, sights)
            squared = distances.unflatten(1, (-1, self.block)) ** 2
        else:
            squared = ((fields[:, :, :-1] - point[:, None, :, None]) ** 2).sum(2)
        exponent = (-squared * fields[:, :, -1]).clamp(-FAR, 0)
        rate = self.amplitude[:, None, None] * exponent.exp()
        if spiking:
            activity = (self.firing.uniform(*rate.shape[1:]) < rate).to(rate.dtype)
        else:
            activity = rate.clamp(max=1)
        return activity.flatten(1) if near is None else Sparse(near, activity.flatten(1))

    def expected(self, state: Tensor) -> Encoding:
        return self._code(state, spiking=False)

    def forward(self, state: Tensor) -> Encoding:
        return self._code(state, self.spiking)
