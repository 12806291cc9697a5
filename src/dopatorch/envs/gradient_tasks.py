"""Small tasks on which policy gradients can be worked out exactly."""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dopatorch.core import Box, Count, NonNegative, Observation, Positive, Stream, hyper, state
from dopatorch.core.tensors import one_hot
from dopatorch.envs.base import Env, Outcome
from dopatorch.envs.mdp import FiniteMDP, deterministic_model


class Corridor(FiniteMDP):
    """The short corridor (Sutton & Barto 2018, example 13.1): three states and then the goal, at −1 a step.

    Action 0 is left and action 1 is right, but the middle state reverses them.

    Args:
        aliased: all states look the same. The best policy then goes right with the probability 2 − √2.
    """

    episodes = 1000

    def __init__(self, aliased: bool = True) -> None:
        states = np.arange(4)
        super().__init__(
            deterministic_model(
                successors=np.array([[0, 1], [2, 0], [1, 3], [3, 3]]),
                rewards=np.full((4, 2), -1.0),
                terminal=states == 3,
                start=(states == 0).astype(float),
                percepts=np.zeros(4, int) if aliased else None,
            )
        )


class TwoState(FiniteMDP):
    """Two states, i = 0 and j = 1 (after Kakade 2001). Action 0 switches, and pays nothing.

    Action 1 stays, and pays 1 in i and 2 in j. Each episode reports how often each action was taken.

    Args:
        continuing: only the first episode starts in i.
    """

    COUNTS = ("switches_i", "stays_i", "switches_j", "stays_j")

    def __init__(self, continuing: bool = True) -> None:
        super().__init__(
            deterministic_model(
                successors=np.array([[1, 0], [0, 1]]),
                rewards=np.array([[0.0, 1.0], [0.0, 2.0]]),
                terminal=np.zeros(2, bool),
                start=np.array([1.0, 0.0]),
            )
        )
        self.continuing = continuing
        self.counts = state([0, 0, 0, 0])

    def on_episode(self, episode: Tensor) -> None:
        self.counts.zero_()

    def step(self, action: Tensor) -> Outcome:
        self.counts += one_hot(2 * self.state + action, 4)
        return super().step(action)

    def end_episode(self) -> dict[str, Tensor]:
        return dict(zip(self.COUNTS, self.counts.unbind(1)))


class Parity(FiniteMDP):
    """One choice per episode, which pays 1 if it is the parity of some random bits. With two, this is XOR.

    A state's coordinates are its bits, as ±1, and then a constant 1. No linear policy of them can solve it.
    """

    max_steps = 1
    single_step = True
    episodes = 5000

    def __init__(self, bits: Annotated[Count, Field(le=16)] = 2) -> None:
        end = 2**bits
        states = np.arange(end + 1)
        pattern = (states[:, None] >> np.arange(bits)) & 1
        super().__init__(
            deterministic_model(
                successors=np.full((end + 1, 2), end),
                rewards=np.eye(2)[pattern.sum(1) % 2],
                terminal=states == end,
                start=(states < end) / end,
                coordinates=np.column_stack([2 * pattern - 1, np.ones(end + 1)]),
            )
        )


class Reach(Env):
    """A hand on a line is brought to a target at 0. The action is its move, x′ = x + a, up to 2 either way.

    A step pays −x′² − effort·a². The hand starts anywhere from −1 to 1, and cannot pass ±`limit`.
    """

    max_steps = 10
    episodes = 1000

    def __init__(self, effort: NonNegative = 1.0, limit: Annotated[Positive, Field(ge=1)] = 2.0) -> None:
        super().__init__()
        self.observations = Box((-limit,), (limit,))
        self.actions = Box((-2.0,), (2.0,))
        self.effort = hyper(effort)
        self.limit = hyper(limit)
        self.position = state(0.0)
        self.random = Stream()

    def best_gain(self, gamma: float) -> float:
        """Returns k of the first learner's optimal policy a = −k·x, on an endless line and without end."""
        effort = float(self.effort[0])
        # With V = −P·x² and m = 1 + γP, the Riccati equation is m = 1 + γ·effort·m / (effort + m).
        half = (1 - (1 - gamma) * effort) / 2
        m = half + math.sqrt(half**2 + effort)
        return m / (effort + m)

    def reset(self) -> Observation:
        self.position.copy_(2 * self.random.uniform() - 1)
        return Observation(self.position[:, None].clone())

    def step(self, action: Tensor) -> Outcome:
        signals = {"position": self.position.clone()}
        move = action[:, 0].clamp(-2, 2)
        self.position.copy_((self.position + move).minimum(self.limit).maximum(-self.limit))
        reward = -self.position.square() - self.effort * move.square()
        terminated = torch.zeros_like(reward, dtype=torch.bool)
        return Outcome(Observation(self.position[:, None].clone()), reward, terminated, signals=signals)
