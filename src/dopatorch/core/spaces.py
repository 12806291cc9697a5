"""What an agent is told about its task."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class Box:
    """Real vectors, (learners, dimensions), between two corners."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def dimensions(self) -> int:
        return len(self.low)


@dataclass(frozen=True)
class Discrete:
    """Integers 0 … size − 1, (learners,)."""

    size: int
    coordinates: Tensor | None = None
    """(size, dimensions): where each state lies, or which way each action points."""


Space = Box | Discrete


@dataclass(frozen=True)
class Task:
    observations: Space
    actions: Space
    max_steps: int
    masks_actions: bool = False
    """Whether observations say which actions are legal."""
    continuing: bool = False
    """Whether it goes on from one episode to the next, with no reset."""


class Observation(NamedTuple):
    state: Tensor
    legal: Tensor | None = None
    """(learners, actions), true for the actions that are allowed. None allows all."""


class Transition(NamedTuple):
    """An action and what came of it."""

    action: Tensor
    reward: Tensor
    observation: Observation
    terminated: Tensor
    next_action: Tensor | None = None
    """Given by recorded behaviour. Otherwise an on-policy agent draws its own."""


class Episode(NamedTuple):
    """How an episode went."""

    steps: Tensor
    terminated: Tensor
