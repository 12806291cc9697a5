"""A linear value function that starts from given weights."""

from collections.abc import Sequence

import numpy as np
import torch

from dopatorch.core import Real
from dopatorch.errors import SettingError
from dopatorch.nn.features import Features
from dopatorch.nn.values import Linear, OptimiserSetting

Weights = Sequence[Real] | Sequence[Sequence[Real]]


class Preset(Linear):
    """A linear function that starts from given weights.

    Args:
        first: each feature's weights, as one number or one for each output. A single entry serves for all.
        optimiser: `sgd`, `adam` or an `Optimiser`. It takes the agent's learning rate.
    """

    def __init__(self, first: Weights = (0.0,), optimiser: OptimiserSetting = "sgd") -> None:
        super().__init__(optimiser=optimiser)
        self.first = first

    def build(self, features: Features, outputs: int) -> None:
        if len(self.first) not in (1, features.size):
            raise SettingError(
                f"Preset has {len(self.first)} first weights, and there are {features.size} features"
            )
        if {np.shape(entry) for entry in self.first} not in ({()}, {(outputs,)}):
            raise SettingError(
                f"Preset's first weights must be numbers, or rows of {outputs}, one per output"
            )
        super().build(features, outputs)
        table = torch.tensor(self.first).view(len(self.first), -1).expand(features.size, outputs)
        self.weight.copy_(table.unflatten(0, (self.weight.shape[1], -1)).mT)
