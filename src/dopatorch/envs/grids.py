"""Gridworlds. States are numbered row by row from the top left; actions are up, right, down and left."""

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
    """Returns (x, y), with y upward, for each (row, column)."""
    return np.stack([cells[:, 1], -cells[:, 0]], 1)


def grid_model(
    rows: Sequence[str],
    legend: Mapping[str, Cell] = LEGEND,
    step_reward: float = -1.0,
    veer: float = 0.0,
    stall: float = 0.0,
    wind: Sequence[int] | None = None,
) -> Model:
    """Returns the MDP of a map. Walls and edges block a move. A wall is a terminal state, never entered.

    Args:
        veer: the probability that a move goes 90° astray, half of it to each side.
        stall: the probability that it goes nowhere.
        wind: for each column, the rows by which a move from there is blown upward.
    """
    shape = (len(rows), len(rows[0]))
    numbers = {symbol: number for number, symbol in enumerate(legend)}
    kind = np.array([numbers[symbol] for symbol in "".join(rows)])
    flags = [(cell.wall, cell.terminal, cell.start, cell.restart) for cell in legend.values()]
    wall, terminal, start, restart = np.array(flags)[kind].T
    rewards = [step_reward if cell.reward is None else cell.reward for cell in legend.values()]

    # A move has four outcomes: as meant, astray to either side, and nowhere.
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
        rewards=np.array(rewards, float)[kind[entered]],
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
        bumps = model.successors == np.arange(25)[:, None, None]
        model.rewards[:] = -1.0 * bumps
        for origin, end, reward in ((1, 21, 10), (3, 13, 5)):
            model.successors[origin] = end
            model.rewards[origin] = reward
        super().__init__(model)


class Gridworld687(FiniteMDP):
    """The 687-Gridworld, usually with γ = 0.9. The goal pays 10, and each step that ends in the water −10.

    A move succeeds with probability 0.8, veers to each side with 0.05, and stalls with 0.1.
    """

    def __init__(self) -> None:
        rows = ["S....", ".....", "..#..", "..#..", "..W.G"]
        legend = LEGEND | {"W": Cell(reward=-10), "G": Cell(reward=10, terminal=True)}
        super().__init__(grid_model(rows, legend, step_reward=0, veer=0.1, stall=0.1))
