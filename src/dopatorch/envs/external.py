"""Tasks that are Python objects, one for each learner."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from dopatorch.core import Observation, state
from dopatorch.envs.base import Env, Outcome

State = int | np.ndarray
Legal = np.ndarray | None


class World(Protocol):
    """One learner's environment, in plain Python. Its legal actions are None unless the task masks them."""

    def in_use(self) -> AbstractContextManager:
        """Returns the context in which `start` and `move` are called, any number of times."""

    def start(self) -> tuple[State, Legal]:
        """Begin an episode, and return its first state and the legal actions."""

    def move(self, action: Any) -> tuple[State, Legal, float, bool, bool]:
        """Take an action, and return the state, the legal actions, the reward, terminated and truncated."""


class External(Env):
    """A task that gives each learner a `World`, in place of defining `reset` and `step`."""

    eager_only = "the environments are Python objects"

    def __init__(self) -> None:
        super().__init__()
        # The eager engine narrows tensors to some learners, so each one's slot says which object is its own.
        self.slot = state(-1)

    def world(self, learner: int) -> World:
        """Returns the world of the learner at this place in the population."""
        raise NotImplementedError

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        tensor = torch.as_tensor(np.array(values), device=self.slot.device)
        return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor

    def _observation(self, states: Sequence[State], legal: Sequence[Legal]) -> Observation:
        return Observation(self._tensor(states), self._tensor(legal) if self.masks_actions else None)

    def reset(self) -> Observation:
        rows = []
        for world in map(self.world, range(len(self.slot))):
            with world.in_use():
                rows.append(world.start())
        return self._observation(*zip(*rows))

    def step(self, action: Tensor) -> Outcome:
        rows = []
        for learner, choice in enumerate(by_learner(action.cpu())):
            world = self.world(learner)
            with world.in_use():
                rows.append(world.move(choice))
        states, legal, rewards, terminated, truncated = zip(*rows)
        return Outcome(
            self._observation(states, legal),
            self._tensor(rewards),
            self._tensor(terminated),
            self._tensor(truncated),
        )


def by_learner(tensor: Tensor) -> Any:
    """Returns a tensor's memory, to be indexed by learner. Single values are Python's own, which is quick."""
    return tensor.numpy().data if tensor.ndim == 1 else tensor.numpy()
