"""What a task offers."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from torch import Tensor

from dopatorch.core import Observation, Part, Space


class Outcome(NamedTuple):
    """What follows an action. Tensors are (learners,)."""

    observation: Observation
    reward: Tensor
    terminated: Tensor
    """Whether the new state is terminal, so that its value is 0."""
    truncated: Tensor | None = None
    """Ends the episode without making the state terminal. `max_steps` does that by itself."""
    signals: Mapping[str, Tensor] = MappingProxyType({})
    """Further columns for `trace.parquet`."""


class Env(Part):
    """One environment per learner. Its methods act on all, without branching on a tensor's value."""

    observations: Space
    actions: Space
    masks_actions: bool = False
    """Whether observations carry a mask of legal actions."""
    max_steps: int = 1000
    """The limit per episode, unless the run sets another."""
    episodes: int = 100
    """How many a run has, unless it sets another number."""
    single_step: bool = False
    """Whether every episode ends after one action."""
    continuing: bool = False
    """A continuing task is reset only once. Its episodes merely cut the record into pieces."""
    follows_clock: bool = True
    """Whether steps count toward its changes. Those of greedy evaluation do not."""

    def reset(self) -> Observation:
        """Begin an episode for every learner, and return its first observation."""
        raise NotImplementedError

    def step(self, action: Tensor) -> Outcome:
        """Take each learner's action, and return what follows.

        Args:
            action: (learners,) for `Discrete` actions, and (learners, dimensions) for a `Box`.
        """
        raise NotImplementedError

    def recorded_action(self) -> Tensor | None:
        """For a task that replays behaviour: the next action, which then takes the place of the agent's."""
        return None

    def probing(self) -> Tensor | None:
        """True for the learners that must not learn from the step just taken."""
        return None

    def extra_steps(self, agent: Part, limit: int) -> int:
        """The most steps by which an episode can outlast its record, where the run's `max_steps` is `limit`.

        The agent learns from such steps, but they are neither counted nor recorded.
        """
        return 0

    def needs_extra_step(self, agent: Part, outcome: Outcome, signals: Mapping[str, Tensor]) -> Tensor:
        """True for the learners whose episode must go on. Only a task with `extra_steps` is asked."""
        raise NotImplementedError

    def end_episode(self) -> dict[str, Tensor]:
        """Returns further columns for `episodes.parquet`, each (learners,)."""
        return {}
