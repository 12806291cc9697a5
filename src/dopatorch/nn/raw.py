"""Observations as they come, which is what a network usually takes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dopatorch.core import Box, Positive, Real, Space, shared, state
from dopatorch.core.tensors import one_hot
from dopatorch.errors import BadValue
from dopatorch.nn.features import Features


class Raw(Features):
    """φ(s) = (s − centre) / scale. A finite task gives its states' coordinates, or else a one-hot vector.

    Args:
        centre: one number, or one for each dimension.
        scale: likewise.
    """

    graded = True
    signed = True

    def __init__(
        self, centre: Real | Sequence[Real] = 0.0, scale: Positive | Sequence[Positive] = 1.0
    ) -> None:
        super().__init__()
        self.centre = state(torch.tensor(centre).reshape(-1))
        self.scale = state(torch.tensor(scale).reshape(-1))

    def build(self, space: Space) -> None:
        coordinates = None if isinstance(space, Box) else space.coordinates
        self.coordinates = None if coordinates is None else shared(coordinates)
        if isinstance(space, Box):
            self.size = space.dimensions
        else:
            self.size = space.size if coordinates is None else coordinates.shape[1]
        for name in ("centre", "scale"):
            if (count := getattr(self, name).shape[1]) not in (1, self.size):
                raise BadValue(f"features.{name}", f" has {count} numbers, and observations have {self.size}")

    def forward(self, state: Tensor) -> Tensor:
        if self.coordinates is None and not state.is_floating_point():
            state = one_hot(state, self.size).to(self.scale.dtype)
        return ((state if self.coordinates is None else self.coordinates[state]) - self.centre) / self.scale
