"""Tasks that are Python objects, one for each learner."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dopatorch.core import Observation, state
from dopatorch.envs.base import Env, Outcome


class ArrayOutcome(NamedTuple):
    """An `Outcome` in NumPy's arrays, with a row for each of some learners."""

    states: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class External(Env):
    """A task that defines `start` and `move` in plain Python, in place of `reset` and `step`."""

    eager_only = "the environments are Python objects"

    def __init__(self) -> None:
        super().__init__()
        # The eager engine narrows tensors to some learners, so each one's slot says which object is its own.
        self.slot = state(-1)

    def start(self, learners: Sequence[int]) -> np.ndarray:
        """Begin an episode for the learners at these places in the population, and return their states."""
        raise NotImplementedError

    def move(self, learners: Sequence[int], actions: np.ndarray) -> ArrayOutcome:
        """Take an action for each of the learners at these places, and return what follows."""
        raise NotImplementedError

    def _tensor(self, values: np.ndarray) -> Tensor:
        tensor = torch.as_tensor(values, device=self.slot.device)
        return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor

    def reset(self) -> Observation:
        return Observation(self._tensor(self.start(range(len(self.slot)))))

    def step(self, action: Tensor) -> Outcome:
        outcome = self.move(range(len(action)), action.cpu().numpy())
        states, rewards, terminated, truncated = map(self._tensor, outcome)
        return Outcome(Observation(states), rewards, terminated, truncated)
