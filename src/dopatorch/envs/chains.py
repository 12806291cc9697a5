"""Small tasks that each make one point (Sutton & Barto 2018), and a lattice of any dimension."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from dopatorch.core import Count, NonNegative, Real, state
from dopatorch.envs.arrays import array_model
from dopatorch.envs.base import Outcome
from dopatorch.envs.maps import MOST_CELLS
from dopatorch.envs.mdp import FiniteMDP, Model, deterministic_model
from dopatorch.errors import SettingError


def _lattice(shape: Sequence[int], start: int, ends: dict[int, float], step_reward: float) -> Model:
    """Action 2k moves down axis k and action 2k + 1 moves up. `ends` has the terminal states' rewards."""
    cells = np.argwhere(np.ones(shape))
    moves = np.kron(np.eye(len(shape), dtype=int), [[-1], [1]])
    aimed = np.moveaxis(cells[:, None] + moves, 2, 0)  # (dimensions, states, actions)
    successors = np.ravel_multi_index(tuple(aimed), shape, mode="clip")
    states = np.arange(len(cells))
    rewards = np.full(len(cells), step_reward)
    rewards[list(ends)] = list(ends.values())
    return deterministic_model(
        successors,
        rewards[successors],
        terminal=np.isin(states, list(ends)),
        start=(states == start).astype(float),
        coordinates=cells,
        directions=moves,
    )


def _require_small(moves: float) -> None:
    if moves > 4 * MOST_CELLS:
        raise SettingError(
            f"this task is too large: the limit is {4 * MOST_CELLS:,} pairs of state and action"
        )


class RandomWalk(FiniteMDP):
    """A row of `states` between two exits, entered in the middle (example 6.2). Action 0 is left.

    Args:
        left: what the left exit pays.
        right: what the right one pays.
    """

    def __init__(self, states: Count = 5, left: Real = 0.0, right: Real = 1.0) -> None:
        _require_small(2 * states)
        exits = {0: left, states + 1: right}
        super().__init__(_lattice([states + 2], start=(states + 1) // 2, ends=exits, step_reward=0.0))
        self.max_steps = max(self.max_steps, 10 * states**2)


class RandomWalk19(RandomWalk):
    """The walk with 19 states, whose exits pay −1 and 1 (example 7.1)."""

    def __init__(self) -> None:
        super().__init__(states=19, left=-1.0)


class Lattice(FiniteMDP):
    """From one corner of a corridor, a square, a cube or a hypercube to the opposite one.

    Args:
        side: the number of states along each of the `dimensions`.
        goal_reward: what the last step pays, in place of `step_reward`.
    """

    max_steps = 10_000

    def __init__(
        self, dimensions: Count = 2, side: Count = 5, step_reward: Real = 0.0, goal_reward: Real = 1.0
    ) -> None:
        if side < 2:
            raise SettingError("a lattice needs a side of 2 or more, for its start and its goal")
        _require_small(2 * dimensions * side ** min(dimensions, 64))
        goal = {side**dimensions - 1: goal_reward}
        super().__init__(_lattice([side] * dimensions, start=0, ends=goal, step_reward=step_reward))


class MaximisationBias(FiniteMDP):
    """In A, right (1) ends the episode and left (0) leads to B, where many noisy arms end it (example 6.7).

    Each episode's row says whether the agent went `left`. The states are A = 0, B = 1 and the end.

    Args:
        arms: the number of actions in B.
        mean: of their Gaussian rewards, whose standard deviation is `noise`.
    """

    episodes = 300

    def __init__(self, arms: Count = 10, mean: Real = -0.1, noise: NonNegative = 1.0) -> None:
        states, actions = np.indices((3, max(arms, 2)))
        in_b = states == 1
        super().__init__(
            deterministic_model(
                successors=np.where((states == 0) & (actions == 0), 1, 2),
                rewards=mean * in_b,
                terminal=np.arange(3) == 2,
                start=np.eye(3)[0],
                legal=actions < np.array([[2], [arms], [1]]),
                noise=noise * in_b,
            )
        )
        self.left = state(False)

    def step(self, action: Tensor) -> Outcome:
        self.left.copy_(self.state == 1)  # only by way of B does an episode end from there
        return super().step(action)

    def end_episode(self) -> dict[str, Tensor]:
        return {"left": self.left}


class Baird(FiniteMDP):
    """Baird's counterexample (section 11.2). Nothing is ever paid, and nothing ends.

    Action 0 leads to any of states 0 to 5, and action 1 to state 6.
    """

    continuing = True
    max_steps = 10

    def __init__(self) -> None:
        ends = np.array([[1 / 6] * 6 + [0], [0] * 6 + [1]])
        transitions = np.tile(ends, (7, 1, 1))  # the same from every state
        super().__init__(array_model(transitions, rewards=np.zeros((7, 2)), start=np.full(7, 1 / 7)))
