"""Annealing."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.core import NonNegative, Part, hyper, state


class Schedule(Part):
    """Moves a hyperparameter from its own value toward `end` as the episodes k go by.

    With x = k / `episodes`, the share of the way that is left is 1 − x for `linear` (and 0 from x = 1),
    exp(−x) for `exponential`, and 1 / (1 + x) for `inverse`. With `episodes` = 0 it starts at `end`.
    """

    def __init__(
        self,
        kind: Literal["constant", "linear", "exponential", "inverse"] = "constant",
        end: NonNegative = 0.0,
        episodes: NonNegative = 100,
    ) -> None:
        super().__init__()
        self.kind, self.end, self.episodes = kind, hyper(end), hyper(episodes)
        self.left = state(1.0)

    def on_episode(self, episode: Tensor) -> None:
        x = torch.where(self.episodes > 0, episode / self.episodes, torch.inf)
        match self.kind:
            case "linear":
                self.left.copy_((1 - x).clamp(min=0))
            case "exponential":
                self.left.copy_(torch.exp(-x))
            case "inverse":
                self.left.copy_(1 / (1 + x))

    def forward(self, start: Tensor) -> Tensor:
        return start if self.kind == "constant" else self.left * start + (1 - self.left) * self.end
