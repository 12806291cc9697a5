"""An MDP from the user's arrays."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from dopatorch.envs.mdp import FiniteMDP, Model
from dopatorch.errors import BadValue, SettingError, Unknown

NAMES = ("transitions", "rewards", "terminal", "start", "legal", "coordinates")


def _numbers(name: str, value: Any, *shapes: tuple[int, ...]) -> np.ndarray:
    """Returns the setting `name` as floats. If any `shapes` are given, it must have one of them."""
    try:
        array = np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise BadValue(name, " must be an array of real numbers, with rows of equal length") from None
    if shapes and array.shape not in shapes:
        raise BadValue(name, f" has shape {array.shape}, and must have {' or '.join(map(str, shapes))}")
    return array


def _states(name: str, value: Any, states: int) -> np.ndarray:
    """Returns a mask (states,), from a mask or from states' numbers."""
    numbers = _numbers(name, value).ravel()
    if np.asarray(value).dtype == bool:
        return _numbers(name, value, (states,)) > 0
    strays = numbers[~np.isin(numbers, np.arange(states))]
    if strays.size:
        raise BadValue(name, f" has {strays[0]:g}, and the states are 0 to {states - 1}")
    if len(set(numbers)) < len(numbers):
        raise BadValue(name, " names a state twice; give states' numbers, or true or false for each state")
    return np.isin(np.arange(states), numbers)


def _legal(value: Any, shape: tuple[int, int]) -> np.ndarray:
    flags = _numbers("legal", value, shape)
    strays = flags[~np.isin(flags, (0, 1))]
    if strays.size:
        raise BadValue("legal", f" has {strays[0]:g}, and must be true or false for each state and action")
    return flags == 1


def checked_coordinates(value: Any, states: int) -> np.ndarray | None:
    """Returns the setting `coordinates` as (states, dimensions), if it is given."""
    if value is None:
        return None
    coordinates = _numbers("coordinates", value)
    if coordinates.ndim != 2 or len(coordinates) != states or not np.isfinite(coordinates).all():
        raise BadValue("coordinates", f" must be finite, with a row for each of the {states} states")
    return coordinates


def array_model(
    transitions: Any,
    rewards: Any,
    terminal: Any = (),
    start: Any = 0,
    legal: Any = None,
    coordinates: Any = None,
) -> Model:
    """Returns the `Model` of dense arrays. `ArrayMDP` describes the arguments."""
    odds = _numbers("transitions", transitions)
    if odds.ndim != 3 or odds.shape[0] != odds.shape[2] or not odds.size:
        raise BadValue("transitions", f" has shape {odds.shape}, and must be (states, actions, states)")
    states, actions, _ = odds.shape
    paid = _numbers("rewards", rewards, (states, actions), odds.shape).reshape(states, actions, -1)
    first = _states("start", start, states) if np.ndim(start) == 0 else _numbers("start", start, (states,))
    outcomes = max(1, (odds != 0).sum(2).max())
    successors = np.argsort(odds == 0, axis=2, kind="stable")[..., :outcomes]  # the possible ones come first
    return Model(
        successors=successors,
        probabilities=np.take_along_axis(odds, successors, 2),
        rewards=np.take_along_axis(np.broadcast_to(paid, odds.shape), successors, 2),
        terminal=_states("terminal", terminal, states),
        start=first.astype(float),
        legal=None if legal is None else _legal(legal, (states, actions)),
        coordinates=checked_coordinates(coordinates, states),
    )


def _read(file: str | Path) -> dict[str, np.ndarray]:
    try:
        with open(file, "rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            arrays = dict(archive)
            # In a damaged index, a comment can swallow the entries after it.
            if any(member.comment for member in zipfile.ZipFile(stream).infolist()):
                raise zipfile.BadZipFile
    except OSError as error:
        raise SettingError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise SettingError(
            f"{file} is damaged, or is not an archive of numeric arrays from numpy.savez"
        ) from None
    if unknown := sorted(arrays.keys() - set(NAMES)):
        raise Unknown(f"array in {file}", unknown[0], NAMES)
    return arrays


class ArrayMDP(FiniteMDP):
    """Any finite MDP.

    Args:
        transitions: Pr(s′ | s, a), as (states, actions, states).
        rewards: (states, actions), or (states, actions, states).
        terminal: the numbers of the terminal states, or a boolean mask. By default there are none.
        start: a state's number, by default 0, or a probability for each state.
        legal: (states, actions), true for the actions that can be taken.
        coordinates: (states, dimensions), for features that need states to lie in space.
        file: a `.npz` archive with any of these, by name. Those given directly take their place.
        continuing: the task is not reset between episodes.
    """

    def __init__(
        self,
        transitions: Any = None,
        rewards: Any = None,
        terminal: Any = None,
        start: Any = None,
        legal: Any = None,
        coordinates: Any = None,
        file: str | Path | None = None,
        continuing: bool = False,
    ) -> None:
        given = zip(NAMES, (transitions, rewards, terminal, start, legal, coordinates))
        arrays = {} if file is None else _read(file)
        arrays |= {name: array for name, array in given if array is not None}
        if missing := [name for name in ("transitions", "rewards") if name not in arrays]:
            raise BadValue(missing[0], " is missing; give it directly, or in an .npz archive as `file`")
        super().__init__(array_model(**arrays))
        if continuing and self.model.terminal.any():
            raise BadValue("continuing", "=true is for a task with no terminal state")
        self.continuing = continuing
