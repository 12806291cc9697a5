"""Annealing."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import NonNegative, Part, hyper, state


class Schedule(Part):
    """Moves a hyperparameter from its own value toward `end` as the episodes k go by.

    Args:
        kind: with x = k / `episodes`, the share of the way that is left is 1 − x for `linear` (and 0 from
            x = 1), exp(−x) for `exponential`, and 1 / (1 + x) for `inverse`.
        end: the value that is approached.
        episodes: the time scale. With 0, the hyperparameter starts at `end`.
    """

    def __init__(
        self,
        kind: Literal["constant", "linear", "exponential", "inverse"] = "constant",
        end: NonNegative = -0.0,  # the sign tells the default from an end=0 that was asked for
        episodes: NonNegative = 100,
    ) -> None:
        super().__init__()
        self.kind = kind
        self.end = hyper(end)
        self.episodes = hyper(episodes)
        self.left = state(1.0, finite=False)

    def idle_settings(self, scope: Scope) -> Idle:
        if self.kind == "constant":
            yield "end episodes", "schedule.kind=linear, exponential or inverse"

    def idle_with(self, **starts: Tensor) -> Idle:
        """Yields the idle settings of a part whose `schedule` anneals the settings of these names."""
        if self.kind == "constant":
            return
        if all(self.end == start for start in starts.values()):
            yield (
                "schedule.kind schedule.episodes",
                f"a schedule.end other than {min(starts)}={self.end[0]:g}",
            )
        if self.episodes == 0:
            yield " ".join(starts), "schedule.episodes above 0"

    def on_episode(self, episode: Tensor) -> None:
        if self.kind == "constant":
            return
        x = torch.where(self.episodes > 0, episode / self.episodes, torch.inf)
        match self.kind:
            case "linear":
                self.left.copy_((1 - x).clamp(min=0))
            case "exponential":
                self.left.copy_(torch.exp(-x))
            case "inverse":
                self.left.copy_(1 / (1 + x))

    def stop(self, *starts: Tensor) -> None:
        """Stop here, and write into each hyperparameter its present value."""
        for start in starts:
            start.copy_(self(start))
        self.left.fill_(1)
        self.episodes.fill_(torch.inf)

    def forward(self, start: Tensor) -> Tensor:
        """Returns the present value of a hyperparameter that was `start` at first; (learners,)."""
        return start if self.kind == "constant" else self.left * start + (1 - self.left) * self.end
