"""What an animal senses in a conditioning trial."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from dopatorch.core.part import Part, parts
from dopatorch.core.spaces import Box, Space
from dopatorch.errors import SettingError


class Moment(NamedTuple):
    """One step of a trial. The stimuli are the cues and, last, the reward."""

    ages: Tensor
    """(learners, stimuli): the steps since each one's latest onset; −1 before any, and for a context."""
    present: Tensor
    """(learners, cues): 1 while a cue or a context is on."""
    countdown: Tensor
    """(learners,): the steps until the reward is due. It is for instruments; no model learns from it."""

    @classmethod
    def of(cls, state: Tensor) -> Self:
        """Returns the moment that an observation's state holds."""
        stimuli = state.shape[1] // 2
        return cls(state[:, :stimuli], state[:, stimuli:-1], state[:, -1])

    def state(self) -> Tensor:
        """Returns the moment as one tensor, (learners, 2 × stimuli)."""
        return torch.cat([self.ages, self.present, self.countdown[:, None]], 1)

    @property
    def cue_ages(self) -> Tensor:
        """(learners, cues): the ages without the reward's."""
        return self.ages[:, :-1]

    @property
    def cues_on(self) -> Tensor:
        """(learners, cues): true for those that are on, and never for a context."""
        return (self.present > 0) & (self.cue_ages >= 0)

    @property
    def held_ages(self) -> Tensor:
        """(learners, stimuli): the ages, in which a context that is on stays at 0."""
        return self.ages.maximum(nn.functional.pad(self.present, (0, 1)) - 1)


@dataclass(frozen=True)
class Stimuli(Box):
    """Observations that are a `Moment`, in trials of at most `steps` steps."""

    cues: tuple[str, ...]
    steps: int
    has_context: bool = False

    @classmethod
    def named(cls, cues: tuple[str, ...], steps: int, has_context: bool = False) -> Self:
        """Returns the space of trials with these cues."""
        dimensions = 2 * (len(cues) + 1)
        return cls((-math.inf,) * dimensions, (math.inf,) * dimensions, cues, steps, has_context)


class Lasting(Part):
    """A task or a representation in which something can be going on when a trial's steps run out.

    The trial then goes on, unrecorded, until that is over. To cut it would leave values that nothing
    corrects, and what is learnt would depend on the place of the cut.
    """

    def overhang(self, steps: int, spare: int) -> int:
        """The most steps that it can add to trials of `steps`, of which `spare` follow the latest onset."""
        raise NotImplementedError

    def lasts(self, moment: Moment, value: Tensor) -> Tensor:
        """Whether it needs another step, (learners,), where the agent expects `value`."""
        raise NotImplementedError


def lasting(root: nn.Module) -> list[Lasting]:
    """The parts within `root` that can keep a trial going."""
    return [part for part in parts(root) if isinstance(part, Lasting)]


def stimuli_of(space: Space, user: object) -> Stimuli:
    """Returns the space, which must be `Stimuli`. If it is not, the error names `user`'s class."""
    if not isinstance(space, Stimuli):
        raise SettingError(f"{type(user).__name__} needs cues and trials, as in env=conditioning")
    return space
