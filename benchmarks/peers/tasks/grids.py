"""Gridworlds, given as tables. The actions are up, right, down and left."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

ACTIONS = 4


class Grid(NamedTuple):
    start: int
    goal: int
    next_state: (
        np.ndarray
    )  # (state, action). Unsigned indices spare the peers the wrap-around of negative ones.
    coordinates: np.ndarray  # (state, 2): x, and y upward


def grid(rows: list[str]) -> Grid:
    height, width, cells = len(rows), len(rows[0]), "".join(rows)
    row, column = np.divmod(np.arange(len(cells))[:, None], width)
    down, right = np.array([[-1, 0, 1, 0], [0, 1, 0, -1]])
    entered = (row + down).clip(0, height - 1) * width + (column + right).clip(0, width - 1)
    entered = np.where(np.array(list(cells))[entered] == "#", row * width + column, entered)
    coordinates = np.hstack([column, height - 1 - row]).astype(np.float32)
    return Grid(cells.index("S"), cells.index("G"), entered.astype(np.uint32), coordinates)


ROOM = grid(["S.....", *["......"] * 4, ".....G"])
# The goal is near the start, so that even a short run has a learning curve to compare.
FIELD = grid(Path(__file__).with_name("maze.txt").read_text().split())
DYNA = grid([".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."])
_FOUR_ROOMS = """
S....#.....
.....#.....
...........
.....#.....
.....#.....
#.####.....
.....###.##
.....#.....
.....#.....
...........
.....#....G
"""
FOUR_ROOMS = grid(_FOUR_ROOMS.split())


def images(room: Grid) -> np.ndarray:
    """What each state of a square room looks like, (state, 3, side, side): the agent, the walls, the goal."""
    count = len(room.next_state)
    seen = np.zeros((count, 3, count), np.float32)
    seen[:, 0] = np.eye(count)
    seen[:, 2, room.goal] = 1
    return seen.reshape(count, 3, math.isqrt(count), -1)
