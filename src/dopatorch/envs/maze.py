"""Mazes from text maps."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Fraction, Index, Positive, Real
from dopatorch.envs.grids import LEGEND, MOVES, Cell, grid_model
from dopatorch.envs.maps import parse_map, read_map
from dopatorch.envs.mdp import FiniteMDP, Model, reached, time_of_change
from dopatorch.errors import BadValue, SettingError

Symbol = Annotated[str, Field(min_length=1, max_length=1, coerce_numbers_to_str=True)]
Text = str | Sequence[str]
EXAMPLE = ("S..#.....", ".#.#.###.", ".#...#...", ".####..#.", "......##G")
FOUR_ROOMS = """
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


class Maze(FiniteMDP):
    """A gridworld from a map, in which `#` is a wall, `.` floor, `S` a start and `G` a goal.

    Args:
        file: the map. It takes the place of `text`, which is one string or a list of rows.
        legend: further symbols, each with the fields of a `Cell`.
        goal_reward: what the step into a goal pays, if not `step_reward`.
        bumps: a move into a wall is possible and `stay`s in place, or it is `illegal`.
        veer: the probability that a move goes 90° astray, half of it to each side.
        stall: the probability that it goes nowhere.
        senses: the agent observes its `position`, or only which of its four sides have `walls`.
        scent: each step also pays the rise in an odour, scent·exp(−d/`scent_range`), where d is the straight
            distance in cells to the nearest goal.
        change_at: the episode, counted from 0, from which the world is that of `new_goal` (row and column,
            counted from 0 at the top left), `new_file` or `new_text`, and a goal pays `new_goal_reward`.
        continuing: a goal leads back to the first start, and the task never ends.
        change_at_step: in place of `change_at`, the number of steps, over all episodes, before the change.
            It waits while the learner stands where the new map has no floor.
    """

    def __init__(
        self,
        file: str | Path | None = None,
        text: Text = EXAMPLE,
        legend: Mapping[Symbol, Cell] | None = None,
        step_reward: Real = -1.0,
        goal_reward: Real | None = None,
        bumps: Literal["stay", "illegal"] = "stay",
        veer: Fraction = 0.0,
        stall: Fraction = 0.0,
        senses: Literal["position", "walls"] = "position",
        scent: Real = 0.0,
        scent_range: Positive = 5.0,
        change_at: Index | None = None,
        new_goal: tuple[Index, Index] | None = None,
        new_file: str | Path | None = None,
        new_text: Text | None = None,
        continuing: bool = False,
        change_at_step: Count | None = None,
        new_goal_reward: Real | None = None,
    ) -> None:
        if veer + stall > 1 + 1e-9:
            raise BadValue("veer", f"={veer:g} and stall={stall:g} are probabilities that sum to more than 1")
        news = {
            "new_goal": new_goal,
            "new_file": new_file,
            "new_text": new_text,
            "new_goal_reward": new_goal_reward,
        }
        when, unit = time_of_change(change_at, change_at_step, news, continuing)
        symbols = _legend(goal_reward, legend)

        def load(file: str | Path | None, text: Text) -> list[str]:
            return parse_map(text, symbols) if file is None else read_map(file, symbols)

        def model(rows: list[str], source: str, symbols: Mapping[str, Cell]) -> Model:
            if not any(symbols[each].start for each in set("".join(rows))):
                raise SettingError(f"{source} has no start; mark one with S")
            world = _pruned(grid_model(rows, symbols, step_reward, veer, stall), rows, symbols, source)
            blocked = _blocked(rows, symbols)
            world = dataclasses.replace(
                _scented(world, rows, scent, scent_range),
                legal=~blocked | blocked.all(1, keepdims=True) if bumps == "illegal" else None,
                percepts=blocked @ 2 ** np.arange(4) if senses == "walls" else None,
            )
            return _looped(world) if continuing else world

        rows = later = load(file, text)
        first = model(rows, str(file or "the map"), symbols)
        changes = {}
        if when is not None:
            later = load(new_file, rows if new_text is None else new_text)
            if (len(later), len(later[0])) != (len(rows), len(rows[0])):
                name = "new_text" if new_file is None else "new_file"
                raise BadValue(name, f" must be a map of the first one's size, {len(rows)}×{len(rows[0])}")
            later = later if new_goal is None else _with_goal(later, new_goal)
            new_symbols = symbols if new_goal_reward is None else _legend(new_goal_reward, legend)
            changes[when] = model(later, str(new_file or "the new map"), new_symbols)
        super().__init__(first, changes, unit)
        self.continuing = continuing
        self.symbols = "".join(sorted(set("".join([*rows, *later]))))
        self.max_steps = max(self.max_steps, 10 * len(self.model.start))
        floor_cells = int((~self.model.terminal).sum())
        self.episodes = max(self.episodes, min(4 * floor_cells, 50_000))

    def idle_settings(self, scope: Scope) -> Idle:
        given = self.settings.get
        if given("file") is not None:
            yield "text", "file=null"
        if given("new_file") is not None:
            yield "new_text", "new_file=null"
        if given("scent") == 0:
            yield "scent_range", "a scent other than 0"
        if "G" not in self.symbols or "G" in (given("legend") or ()):
            yield "goal_reward new_goal_reward", "a G on the map that the legend does not redefine"
        if not any(symbol in self.symbols for symbol in given("legend") or ()):
            yield "legend", "a map that has one of its symbols"
        yield from super().idle_settings(scope)


def _legend(goal_reward: float | None, further: Mapping[str, Cell] | None) -> dict[str, Cell]:
    return {**LEGEND, "G": Cell(goal_reward, terminal=True), **(further or {})}


def _marks(rows: Sequence[str], symbols: Sequence[str]) -> np.ndarray:
    """(rows, columns), true where the map has one of these symbols."""
    return np.isin(np.array([list(row) for row in rows]), symbols)


def _walls(rows: Sequence[str], legend: Mapping[str, Cell]) -> np.ndarray:
    return _marks(rows, [symbol for symbol, cell in legend.items() if cell.wall])


def _blocked(rows: Sequence[str], legend: Mapping[str, Cell]) -> np.ndarray:
    """(states, actions), true for the moves that meet a wall or the edge."""
    fenced = np.pad(_walls(rows, legend), 1, constant_values=True)
    return np.stack([np.roll(fenced, tuple(-move), (0, 1))[1:-1, 1:-1].ravel() for move in MOVES], 1)


def _pruned(model: Model, rows: Sequence[str], legend: Mapping[str, Cell], source: str) -> Model:
    """Refuses a goal or a start that is cut off. Other cells that no episode visits count as terminal."""
    reachable = model.reachable
    ends = model.terminal & ~_walls(rows, legend).ravel()
    stranded = (model.start > 0) & ends.any() & ~reached(model.chain(model.used).T, ends)
    problems = {
        "no start leads to the goal": _marks(rows, ["G"]).ravel() & ~reachable,
        "no goal can be reached from the start": stranded,
    }
    for problem, places in problems.items():
        if places.any():
            row, column = np.argwhere(places.reshape(len(rows), -1))[0] + 1
            raise SettingError(f"{source}: {problem} in row {row}, column {column} (counted from 1)")
    return dataclasses.replace(model, terminal=model.terminal | ~reachable)


def _scented(model: Model, rows: Sequence[str], scent: float, reach: float) -> Model:
    """Returns the model in which each step also pays the rise in an odour from the goals."""
    if scent == 0:
        return model
    from scipy.ndimage import distance_transform_edt

    if not (goals := _marks(rows, ["G"])).any():
        raise BadValue("scent", " comes from a goal, and the map has no G")
    odour = scent * np.exp(-distance_transform_edt(~goals).ravel() / reach)
    return dataclasses.replace(model, rewards=model.rewards + odour[model.successors] - odour[:, None, None])


def _with_goal(rows: Sequence[str], goal: tuple[int, int]) -> list[str]:
    """Returns the map with its goals replaced by one at (row, column)."""
    cells = [list(each.replace("G", ".")) for each in rows]
    row, column = goal
    if row >= len(cells) or column >= len(cells[0]) or cells[row][column] != ".":
        raise BadValue("new_goal", f"={list(goal)} is not on the floor; it is [row, column], counted from 0")
    cells[row][column] = "G"
    return ["".join(each) for each in cells]


def _looped(model: Model) -> Model:
    """Returns the model in which a step into a terminal state leads to the first start instead."""
    successors = np.where(model.terminal[model.successors], model.start.argmax(), model.successors)
    return dataclasses.replace(model, successors=successors)


class FourRooms(Maze):
    """Four rooms joined by doorways, from the top left corner to the bottom right one, at −1 a step.

    Args:
        veer: the probability that a move goes 90° astray, half of it to each side.
        step_reward: what a step pays.
        goal_reward: what the step into the goal pays, if not `step_reward`.
        change_at: as for `Maze`, like `change_at_step`, `new_goal`, `new_file`, `new_text` and
            `new_goal_reward`.
    """

    def __init__(
        self,
        veer: Fraction = 0.0,
        step_reward: Real = -1.0,
        goal_reward: Real | None = None,
        change_at: Index | None = None,
        new_goal: tuple[Index, Index] | None = None,
        new_file: str | Path | None = None,
        new_text: Text | None = None,
        change_at_step: Count | None = None,
        new_goal_reward: Real | None = None,
    ) -> None:
        super().__init__(
            text=FOUR_ROOMS,
            veer=veer,
            step_reward=step_reward,
            goal_reward=goal_reward,
            change_at=change_at,
            new_goal=new_goal,
            new_file=new_file,
            new_text=new_text,
            change_at_step=change_at_step,
            new_goal_reward=new_goal_reward,
        )
