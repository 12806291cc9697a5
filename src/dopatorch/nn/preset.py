"""A linear value function that starts from given weights."""

from collections.abc import Sequence

import torch

from dopatorch.core import Real
from dopatorch.errors import SettingError
from dopatorch.nn.features import Features
from dopatorch.nn.values import Linear


class Preset(Linear):
    """Each feature's weights start at its entry in `first`."""

    def __init__(self, first: Sequence[Real]) -> None:
        super().__init__()
        self.first = first

    def build(self, features: Features, outputs: int) -> None:
        if len(self.first) != features.size:
            raise SettingError(
                f"Preset has {len(self.first)} first weights, and there are {features.size} features"
            )
        super().build(features, outputs)
        self.weight.copy_(torch.tensor(self.first).view(self.weight.shape[1], 1, -1))
