"""Gridworlds. States are numbered row by row from the top left; actions are up, right, down and left."""

import numpy as np

from dopatorch.envs.mdp import FiniteMDP, Model

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # (row, column)


def _plane(cells: np.ndarray) -> np.ndarray:
    """(row, column) as (x, y), with y upward."""
    return np.stack([cells[:, 1], -cells[:, 0]], 1)


class Cliff(FiniteMDP):
    """Cliff walking (Sutton & Barto 2018, example 6.6).

    A 4×12 grid, from the bottom left to the bottom right, at −1 a step. A step into the cells between them
    pays −100 and leads back to the start.
    """

    def __init__(self) -> None:
        shape, start, goal = (4, 12), 36, 47
        cells = np.argwhere(np.ones(shape))
        reached = np.ravel_multi_index(tuple(np.moveaxis(cells[:, None] + MOVES, 2, 0)), shape, mode="clip")
        falls = (start < reached) & (reached < goal)
        states = np.arange(len(cells))
        super().__init__(
            Model(
                successors=np.where(falls, start, reached)[..., None],
                probabilities=np.ones((*reached.shape, 1)),
                rewards=np.where(falls, -100.0, -1.0)[..., None],
                terminal=states == goal,
                start=(states == start) * 1.0,
                coordinates=_plane(cells) + (0, shape[0] - 1),
                directions=_plane(MOVES),
            )
        )
