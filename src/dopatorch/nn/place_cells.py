"""Hippocampal place cells."""

import math
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from dopatorch.core import Count, Fraction, NonNegative, Positive, Space, Stream, hyper, state
from dopatorch.errors import SettingError
from dopatorch.nn.features import Code, Sparse, Spatial
from dopatorch.nn.neighbourhood import BLOCK, Neighbourhood

FAR = 60  # exp(−60) is as good as silence, and spares the processor subnormal numbers
QUIET, AUDIBLE = (
    1e-6,
    1e-3,
)  # the rate that a cell which is left out should have at most, and may have at most


class PlaceCells(Spatial):
    """Cell i fires with probability min(1, A·exp(−d_i²/σ_i²)), where d_i is the distance to its centre.

    Args:
        sigma: the fields' width σ, in the task's units. Their standard deviation is σ/√2.
        amplitude: A.
        spread: each σ_i is uniform in σ·[1 − spread, 1 + spread].
        output: `spikes` draws 0 or 1 for each cell; `rates` gives the probabilities.
        layout: `random` centres are uniform. `even` ones leave no gaps. Both differ between learners.
        exhaustive: compute every cell's rate at every step, even where most are too far away to fire.
    """

    def __init__(
        self,
        cells: Count = 500,
        sigma: Positive = 6.0,
        amplitude: NonNegative = 2.5,
        spread: Annotated[Fraction, Field(lt=1)] = 0.0,
        output: Literal["spikes", "rates"] = "spikes",
        layout: Literal["random", "even"] = "random",
        exhaustive: bool = False,
    ) -> None:
        super().__init__()
        self.cells, self.spiking, self.even, self.exhaustive = (
            cells,
            output == "spikes",
            layout == "even",
            exhaustive,
        )
        self.sigma, self.amplitude, self.spread = hyper(sigma), hyper(amplitude), hyper(spread)
        self.placement, self.firing = Stream(), Stream()

    def _reach(self, rate: float) -> Tensor:
        """The distance at which the widest field has fallen to this rate."""
        return self.sigma * (1 + self.spread) * (self.amplitude / rate).log().clamp(min=0).sqrt()

    def build(self, space: Space) -> None:
        super().build(space)
        if not self.exhaustive:
            self.width = Neighbourhood.width_for(self.box, self.cells, float(self._reach(QUIET)))
        self.near = Neighbourhood(self.box, self.width) if self.width else None
        self.block = BLOCK if self.width else self.cells
        self.size = (
            math.ceil(self.cells / self.block) * self.block
        )  # the cells that fill the last block are mute
        # For each block of cells: their centres' coordinates, then 1/σ_i².
        self.fields = state(
            torch.zeros(self.size // self.block, self.box.dimensions + 1, self.block), finite=False
        )

    def initialise(self) -> None:
        centres = self.low[:, None] + self.extent[:, None] * self._unit_centres()
        widths = self.sigma[:, None] * (
            1 + self.spread[:, None] * (2 * self.placement.uniform(self.cells) - 1)
        )
        sharpness, filling = (1 / widths**2).clamp(1e-30, 1e30), (0, self.size - self.cells)
        if self.near:
            centres = self.near.arrange(centres)
            left_out = self.near.index(pad(centres, filling, "replicate").unflatten(2, (-1, BLOCK)))
            if (left_out < self._reach(AUDIBLE)).any():
                raise SettingError(
                    "some place fields are too crowded to look only nearby; set features.exhaustive=true"
                )
        fields = pad(torch.cat([centres, sharpness[:, None]], 1), filling, value=torch.inf)
        self.fields.copy_(fields.unflatten(2, (-1, self.block)).transpose(1, 2))

    def _unit_centres(self) -> Tensor:
        dimensions = self.box.dimensions
        if not self.even:
            return self.placement.uniform(dimensions, self.cells)
        # A Fibonacci lattice is even for any number of cells, and in a box of any proportions.
        primes = [p for p in range(2, 60 * dimensions) if p != 5 and all(p % k for k in range(2, p))]
        steps = np.array([1 / self.cells, *((np.sqrt([5, *primes]) + 1) / 2)])[:dimensions]
        lattice = torch.from_numpy(steps[:, None] * np.arange(self.cells))
        return (lattice + self.placement.uniform(dimensions, 1)).frac()

    @property
    def centres(self) -> Tensor:
        """(learners, cells, dimensions)"""
        return self.fields[:, :, :-1].transpose(2, 3).flatten(1, 2)[:, : self.cells]

    @property
    def widths(self) -> Tensor:
        """σ_i, (learners, cells)"""
        return self.fields[:, :, -1].flatten(1)[:, : self.cells].rsqrt()

    def _code(self, state: Tensor, spiking: bool) -> Code:
        point, fields = self.point(state), self.fields
        if self.near:
            near = self.near(point)
            fields = fields.gather(1, near[..., None, None].expand(-1, -1, *fields.shape[2:]))
        exponent = ((fields[:, :, :-1] - point[:, None, :, None]) ** 2).sum(2) * fields[:, :, -1]
        activity = (self.amplitude[:, None, None] * torch.exp(-exponent.clamp(max=FAR))).clamp(max=1)
        if spiking:
            activity = (self.firing.uniform(*activity.shape[1:]) < activity).to(activity.dtype)
        return Sparse(near, activity.flatten(1)) if self.near else activity.flatten(1)

    def expected(self, state: Tensor) -> Code:
        return self._code(state, spiking=False)

    def forward(self, state: Tensor) -> Code:
        return self._code(state, self.spiking)
