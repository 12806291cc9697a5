"""Gridworlds. States are numbered row by row from the top left; actions are up, right, down and left."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dopatorch.core import Real
from dopatorch.envs.mdp import FiniteMDP, Model

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # (row, column)


@dataclass(frozen=True)
class Cell:
    """What a symbol of a map stands for."""

    reward: Real | None = None
    """What a step that ends here pays, in place of the usual reward."""
    terminal: bool = False
    wall: bool = False
    start: bool = False
    restart: bool = False
    """A step that ends here leads back to the first start, and the episode goes on."""


LEGEND = {"#": Cell(wall=True), ".": Cell(), "S": Cell(start=True), "G": Cell(terminal=True)}


def _plane(cells: np.ndarray) -> np.ndarray:
    """(row, column) as (x, y), with y upward."""
    return np.stack([cells[:, 1], -cells[:, 0]], 1)


def grid_model(
    rows: Sequence[str],
    legend: Mapping[str, Cell] = LEGEND,
    step_reward: float = -1.0,
    veer: float = 0.0,
    stall: float = 0.0,
    wind: Sequence[int] | None = None,
) -> Model:
    """The MDP of a map. Walls and edges block a move. A wall is a terminal state, never entered.

    Args:
        veer: the probability that a move goes 90° astray, half of it to each side.
        stall: the probability that it goes nowhere.
        wind: for each column, the rows by which a move from there is blown upward.
    """
    shape, kinds = (len(rows), len(rows[0])), list(legend.values())
    kind = np.array(list(map({symbol: k for k, symbol in enumerate(legend)}.get, "".join(rows))))
    wall, terminal, start, restart = (
        np.array([getattr(each, name) for each in kinds])[kind]
        for name in ("wall", "terminal", "start", "restart")
    )
    reward = np.array([step_reward if each.reward is None else each.reward for each in kinds], float)[kind]
    odds = np.array([max(0.0, 1 - veer - stall), veer / 2, veer / 2, stall])
    shifts = np.stack([MOVES, np.roll(MOVES, 1, 0), np.roll(MOVES, -1, 0), 0 * MOVES], 1)[:, odds > 0]
    cells = np.argwhere(np.ones(shape))
    row, column = np.moveaxis(cells[:, None, None] + shifts, 3, 0)
    if wind is not None:
        row = row - np.array(wind)[cells[:, 1], None, None]
    aimed = np.ravel_multi_index((row, column), shape, mode="clip")
    entered = np.where(wall[aimed], np.arange(len(cells))[:, None, None], aimed)
    return Model(
        successors=np.where(restart[entered], start.argmax(), entered),
        probabilities=np.tile(odds[odds > 0], (*entered.shape[:2], 1)),
        rewards=reward[entered],
        terminal=terminal | wall,
        start=start / start.sum(),
        coordinates=_plane(cells) + (0, shape[0] - 1),
        directions=_plane(MOVES),
    )


class Cliff(FiniteMDP):
    """Cliff walking (Sutton & Barto 2018, example 6.6).

    A 4×12 grid, from the bottom left to the bottom right, at −1 a step. A step into the cells between them
    pays −100 and leads back to the start.
    """

    def __init__(self) -> None:
        rows = [*["." * 12] * 3, "SCCCCCCCCCCG"]
        super().__init__(grid_model(rows, LEGEND | {"C": Cell(reward=-100, restart=True)}))


class Windy(FiniteMDP):
    """The windy gridworld (Sutton & Barto 2018, example 6.5): 7×10, at −1 a step. The best path takes 15."""

    max_steps = 10_000

    def __init__(self) -> None:
        rows = [*["." * 10] * 3, "S......G..", *["." * 10] * 3]
        super().__init__(grid_model(rows, wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0]))


class Gridworld5x5(FiniteMDP):
    """The continuing 5×5 gridworld (Sutton & Barto 2018, example 3.5), usually with γ = 0.9.

    Any action at (0, 1) pays 10 and leads to (4, 1); at (0, 3) it pays 5 and leads to (2, 3). A bump into the
    edge pays −1.
    """

    continuing = True
    max_steps = 100

    def __init__(self) -> None:
        model = grid_model(["SSSSS"] * 5)
        successors, rewards = model.successors, -1.0 * (model.successors == np.arange(25)[:, None, None])
        for origin, end, reward in ((1, 21, 10), (3, 13, 5)):
            successors[origin], rewards[origin] = end, reward
        super().__init__(dataclasses.replace(model, successors=successors, rewards=rewards))


class Gridworld687(FiniteMDP):
    """The 687-Gridworld, usually with γ = 0.9. The goal pays 10, and each step that ends in the water −10.

    A move succeeds with probability 0.8, veers to each side with 0.05, and stalls with 0.1.
    """

    def __init__(self) -> None:
        rows = ["S....", ".....", "..#..", "..#..", "..W.G"]
        legend = LEGEND | {"W": Cell(reward=-10), "G": Cell(reward=10, terminal=True)}
        super().__init__(grid_model(rows, legend, step_reward=0, veer=0.1, stall=0.1))
