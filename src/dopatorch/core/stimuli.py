"""What an animal senses in a conditioning trial."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from dopatorch.core.spaces import Box, Space
from dopatorch.errors import SettingError


class Moment(NamedTuple):
    """One step of a trial. The stimuli are the cues and, last, the reward."""

    ages: Tensor
    """(learners, stimuli): the steps since each one's onset, or −1 before it."""
    present: Tensor
    """(learners, cues): 1 while a cue is on."""
    countdown: Tensor
    """(learners,): the steps until the reward is due. It is for instruments; no model learns from it."""

    @classmethod
    def of(cls, state: Tensor) -> Self:
        stimuli = state.shape[1] // 2
        return cls(state[:, :stimuli], state[:, stimuli:-1], state[:, -1])

    def state(self) -> Tensor:
        return torch.cat([self.ages, self.present, self.countdown[:, None]], 1)

    @property
    def cue_ages(self) -> Tensor:
        return self.ages[:, :-1]


@dataclass(frozen=True)
class Stimuli(Box):
    """Observations that are a `Moment`, in trials of at most `steps` steps."""

    cues: tuple[str, ...]
    steps: int

    @classmethod
    def named(cls, cues: tuple[str, ...], steps: int) -> Self:
        dimensions = 2 * (len(cues) + 1)
        return cls((-math.inf,) * dimensions, (math.inf,) * dimensions, cues, steps)


def stimuli_of(space: Space, user: object) -> Stimuli:
    if not isinstance(space, Stimuli):
        raise SettingError(f"{type(user).__name__} needs cues and trials, as in env=conditioning")
    return space
