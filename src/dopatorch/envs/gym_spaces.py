"""Translates the values of Gymnasium's spaces into numbers and flat vectors, and back."""

import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from dopatorch.core import Box, Discrete
from dopatorch.errors import SettingError

log = logging.getLogger(__name__)
UNBOUNDED = 1e30  # some environments write the largest float for infinity
SHORT = 32  # Python checks a vector of up to this length sooner than NumPy does
MOST_COMBINATIONS = 2**24
COMPOUND = (spaces.Dict, spaces.Tuple, spaces.MultiDiscrete, spaces.MultiBinary)
MISFIT = (ValueError, TypeError, LookupError, OverflowError)
"""What reading a value raises if that is not of the space."""


def _subspaces(space: Any) -> list[spaces.Space]:
    if isinstance(space, spaces.Dict):
        return list(space.values())
    if isinstance(space, spaces.MultiBinary):
        return [spaces.Discrete(2)] * math.prod(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        return [spaces.Discrete(n, start=start) for n, start in zip(space.nvec.flat, space.start.flat)]
    return list(space)


def _split(space: spaces.Space, value: Any) -> Sequence[Any]:
    """Returns the values of the subspaces."""
    if isinstance(space, spaces.Tuple):
        return value
    if isinstance(space, spaces.Dict):
        if len(value) != len(space.spaces):
            raise ValueError
        return [value[key] for key in space.spaces]
    return np.ravel(value).tolist()


def _joined(space: Any, values: Sequence[Any]) -> Any:
    """Returns the value that has these in its subspaces."""
    if isinstance(space, spaces.Tuple):
        return tuple(values)
    if isinstance(space, spaces.Dict):
        return dict(zip(space.spaces, values))
    return np.array(values, space.dtype).reshape(space.shape)


def _leaves(space: spaces.Space) -> list[spaces.Space]:
    if isinstance(space, COMPOUND):
        return [leaf for each in _subspaces(space) for leaf in _leaves(each)]
    return [space]


def _flags(mask: Any, size: int) -> np.ndarray:
    flags = np.array(mask, bool)
    if flags.shape != (size,):
        raise ValueError
    return flags


class Number:
    """Counts a `Discrete` space from 0."""

    def __init__(self, space: Any) -> None:
        self.start = int(space.start)
        self.size = int(space.n)
        self.ours = Discrete(self.size)

    def read(self, value: Any) -> int:
        """Returns our value for theirs."""
        if type(value) is not int:
            item = np.asarray(value).item()
            value = int(item)
            if value != item:
                raise ValueError
        number = value - self.start
        if not 0 <= number < self.size:
            raise ValueError
        return number

    def write(self, number: int) -> int:
        """Returns their value for ours."""
        return number + self.start

    def legal(self, mask: Any) -> np.ndarray:
        """Returns a flag for each number."""
        return _flags(mask, self.size)


class Combination:
    """Numbers the combinations of finite subspaces, of which the last changes fastest."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.parts = [_numbered(each) for each in _subspaces(space)]
        self.size: int = math.prod(part.size for part in self.parts)
        self.ours = Discrete(self.size)

    def read(self, value: Any) -> int:
        """Returns our value for theirs."""
        number = 0
        for part, each in zip(self.parts, _split(self.space, value), strict=True):
            number = number * part.size + part.read(each)
        return number

    def write(self, number: int) -> Any:
        """Returns their value for ours."""
        values = []
        for part in reversed(self.parts):
            number, digit = divmod(number, part.size)
            values.append(part.write(digit))
        return _joined(self.space, values[::-1])

    def legal(self, mask: Any) -> np.ndarray:
        """Returns a flag for each number, from as many flags or from a mask for each subspace."""
        if not isinstance(mask, tuple | Mapping):
            return _flags(mask, self.size)
        masks = _split(self.space, mask) if isinstance(mask, Mapping) else mask
        return functools.reduce(np.kron, [part.legal(x) for part, x in zip(self.parts, masks, strict=True)])


def _numbered(space: spaces.Space) -> Number | Combination:
    return Number(space) if isinstance(space, spaces.Discrete) else Combination(space)


class Vector:
    """Flattens a `Box`."""

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        self.low = space.low.ravel().astype(float)
        self.high = space.high.ravel().astype(float)
        self.size = self.low.size
        self.ours = Box(_corner(self.low), _corner(self.high))
        self.bounds = list(zip(self.low.tolist(), self.high.tolist())) if self.size <= SHORT else None
        self.warned = False

    def read(self, value: Any) -> np.ndarray:
        """Returns our value for theirs."""
        row = np.array(value, float).ravel()
        if len(row) != self.size:
            raise ValueError
        if not self._contains(row):
            self._note_outlier(row)
        return row

    def _contains(self, row: np.ndarray) -> bool:
        if self.bounds is None:
            return bool(((self.low <= row) & (row <= self.high)).all())
        for x, (low, high) in zip(row.tolist(), self.bounds):  # noqa: SIM110 (twice as quick as all())
            if not low <= x <= high:
                return False
        return True

    def _note_outlier(self, row: np.ndarray) -> None:
        """Many environments stray a little beyond their bounds, which Gymnasium too only warns of."""
        if np.isnan(row).any():
            raise ValueError
        if not self.warned and not np.allclose(row.clip(self.low, self.high), row):
            self.warned = True
            log.warning(
                "The observation %s lies outside its space, %s, where tables, tiles and bases end",
                row,
                self.space,
            )

    def write(self, row: np.ndarray) -> np.ndarray:
        """Returns their nearest value to ours."""
        space = self.space
        if space.dtype.kind != "f":
            row = np.rint(row)
        return row.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)


def _corner(bounds: np.ndarray) -> tuple[float, ...]:
    return tuple(np.where(abs(bounds) < UNBOUNDED, bounds, np.copysign(np.inf, bounds)).tolist())


class Indicator:
    """Shows a `Discrete` space as a vector."""

    def __init__(self, space: spaces.Space) -> None:
        self.number = Number(space)
        self.size = self.number.size
        self.ours = Box((0.0,) * self.size, (1.0,) * self.size)

    def read(self, value: Any) -> np.ndarray:
        """Returns our value for theirs."""
        return np.eye(1, self.size, self.number.read(value))[0]


class Concatenation:
    """Puts the vectors of some subspaces end to end."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.parts = [_flattened(each) for each in _subspaces(space)]
        self.size: int = sum(part.size for part in self.parts)
        low = [x for part in self.parts for x in part.ours.low]
        high = [x for part in self.parts for x in part.ours.high]
        self.ours = Box(tuple(low), tuple(high))

    def read(self, value: Any) -> np.ndarray:
        """Returns our value for theirs."""
        values = _split(self.space, value)
        return np.concatenate([part.read(each) for part, each in zip(self.parts, values, strict=True)])

    def write(self, row: np.ndarray) -> Any:
        """Returns their nearest value to ours."""
        pieces = np.split(row, np.cumsum([part.size for part in self.parts]))
        return _joined(self.space, [part.write(piece) for part, piece in zip(self.parts, pieces)])


def _flattened(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Box):
        return Vector(space)
    if isinstance(space, spaces.MultiBinary):
        return Vector(spaces.Box(0, 1, space.shape))
    return Indicator(space) if isinstance(space, spaces.Discrete) else Concatenation(space)


def _combinations(space: spaces.Space, role: str) -> float:
    """Returns the number of a space's values, or inf if it holds a box."""
    sizes = []
    for leaf in _leaves(space):
        if not isinstance(leaf, spaces.Discrete | spaces.Box):
            raise SettingError(
                f"this environment's {role} hold a {type(leaf).__name__} space, which is neither discrete "
                "nor a box; give as its id a function that wraps it, and turns that space into numbers"
            )
        sizes.append(float(leaf.n) if isinstance(leaf, spaces.Discrete) else math.inf)
    return math.prod(sizes)


def observation_coding(space: spaces.Space) -> Any:
    """Returns what `read`s observations: as a number if they are few enough, and otherwise as a vector."""
    if _combinations(space, "observations") <= MOST_COMBINATIONS or isinstance(space, spaces.Discrete):
        return _numbered(space)
    return _flattened(space)


def action_coding(space: spaces.Space) -> Any:
    """Returns what `write`s actions, which are either all discrete or all boxes."""
    if _combinations(space, "actions") <= MOST_COMBINATIONS:
        return _numbered(space)
    if all(isinstance(leaf, spaces.Box) for leaf in _leaves(space)):
        return _flattened(space)
    raise SettingError(
        f"this environment's actions are {space}, and a policy needs either boxes alone or at most "
        f"{MOST_COMBINATIONS:,} choices; give as its id a function that puts an ActionWrapper around it"
    )
