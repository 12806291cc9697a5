"""Grids of settings."""

import itertools
import math
import re
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.checks import Count, Real, validate
from dopatorch.errors import SettingError, Unknown, within

MAX_POINTS = 1_000_000
SPACED: dict[str, Any] = {"linear": np.linspace, "log": np.geomspace}
SAMPLED = ("uniform", "log_uniform")
RANGE_KEYS = (*SPACED, *SAMPLED, "n", "integer")
Point = dict[str, Any]
ABSENT = math.nan
"""A key's value at a point whose agent or task has no such setting."""


def short_key(key: str) -> str:
    """The usual spelling of a key: `policy.epsilon` for `agent.policy.epsilon`."""
    return re.sub(r"^agent\.(learner\.)*(?=(policy|features)(\.|$))", "", key)


def lies_in(key: str, outer: str) -> bool:
    """Whether a dotted key is `outer`, or names something within it."""
    return f"{key}.".startswith(f"{outer}.")


def is_range(spec: Mapping[str, Any]) -> bool:
    """Whether a mapping is a range, or a part of one. A setting that is named `n` has a list of values."""
    has_count = any(isinstance(spec.get(key), int | float | str) for key in ("n", "integer"))
    return has_count or any(spec.get(kind) is not None for kind in (*SPACED, *SAMPLED))


def axes(grid: Mapping[str, Any] | None, prefix: str = "") -> dict[str, Any]:
    """A nested grid by dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in (grid or {}).items():
        if isinstance(value, Mapping) and not is_range(value):
            flat |= axes(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = value
    return flat


def points(grid: Mapping[str, Any] | None) -> list[Point]:
    """Every combination, the last key changing fastest. Sampled keys are drawn together, as one axis."""
    crossed: list[list[Point]] = []
    sampled: dict[str, list] = {}
    for key, spec in (flat := axes(grid)).items():
        values = _range(key, spec) if isinstance(spec, Mapping) else spec
        if isinstance(spec, Mapping) and spec.keys() & set(SAMPLED):
            sampled[key] = values
        else:
            crossed.append([{key: value} for value in _listed(key, values)])
    if len({len(values) for values in sampled.values()}) > 1:
        raise SettingError(
            f"the sampled grid keys {', '.join(sampled)} are drawn together and need the same n"
        )
    if sampled:
        crossed.append([dict(zip(sampled, values)) for values in zip(*sampled.values())])
    if (count := math.prod(map(len, crossed))) > MAX_POINTS:
        raise SettingError(f"the grid has {count:,} points, and the limit is {MAX_POINTS:,}")
    combinations = (ChainMap(*pieces) for pieces in itertools.product(*crossed))
    return [{key: combination[key] for key in flat} for combination in combinations]


def present(point: Point) -> Point:
    """A point without the keys that do not apply to it."""
    return {key: value for key, value in point.items() if value is not ABSENT}


def applicable(crossed: list[Point], keys_at: Callable[[Point], Collection[str]]) -> list[Point]:
    """The points, with `ABSENT` for keys that their parts lack. Those that are then the same count once."""
    known: dict[tuple, Collection[str]] = {}
    kept: dict[Any, Point] = {}
    for point in crossed:
        options = tuple(id(value) for value in point.values() if not isinstance(value, int | float))
        if options not in known:
            known[options] = keys_at(point)
        fitted = {key: value if key in known[options] else ABSENT for key, value in point.items()}
        is_whole = all(key in known[options] for key in point)
        kept.setdefault(len(kept) if is_whole else tuple(map(id, fitted.values())), fitted)
    valid = set().union(*known.values())
    if unknown := crossed[0].keys() - valid:
        raise Unknown("grid key", min(unknown), valid)
    return list(kept.values())


def _listed(key: str, values: Any) -> list:
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list | tuple | range) or not values:
        raise SettingError(
            f"grid.{key} must be a list such as [0.1,0.3] or a range such as {{log:[0.01,1],n:5}}"
        )
    if len({repr(float(x) if isinstance(x, int) else x) for x in values}) < len(values):
        raise SettingError(f"grid.{key} lists a value twice")
    return list(values)


def _range_settings(
    n: Count,
    linear: tuple[Real, Real] | None = None,
    log: tuple[Real, Real] | None = None,
    uniform: tuple[Real, Real] | None = None,
    log_uniform: tuple[Real, Real] | None = None,
    integer: bool = False,
) -> None:
    """The keys of a range."""


def _range(key: str, spec: Mapping[str, Any]) -> list:
    kinds = [kind for kind in (*SPACED, *SAMPLED) if spec.get(kind) is not None]
    if len(kinds) != 1 or "n" not in spec:
        raise SettingError(f"grid.{key} needs n and one of {', '.join((*SPACED, *SAMPLED))}")
    with within(f"grid.{key}"):
        spec = validate(_range_settings, **spec)
    kind = kinds[0]
    count = spec["n"]
    low, high = spec[kind]
    if count > MAX_POINTS:
        raise SettingError(f"grid.{key} has {count:,} points, and the limit is {MAX_POINTS:,}")
    if "log" in kind and min(low, high) <= 0:
        raise SettingError(f"grid.{key}: both ends of a logarithmic range must be above 0")
    if kind in SPACED:
        values = SPACED[kind](low, high, count)
    else:
        share = np.random.default_rng(list(key.encode())).random(count)  # the same points in every run
        values = low * (high / low) ** share if "log" in kind else low + (high - low) * share
    return [round(x) if spec["integer"] else float(f"{x:.12g}") for x in values.tolist()]


def grid_table(grid: list[Point]) -> pd.DataFrame:
    """A row per grid point. A key whose values are not all numbers has them as text."""
    rows = [{key: x if isinstance(x, int | float) else str(x) for key, x in point.items()} for point in grid]
    table = pd.DataFrame(rows, range(len(grid)))
    return table.astype({key: str for key in table if table[key].dtype == object})


def point_label(point: dict[str, Any]) -> str:
    """A grid point's name, such as "alpha=0.1, epsilon=0.05"."""

    def name(key: str, value: Any) -> str:
        short = key.rpartition(".")[2]
        short = key if sum(other.rpartition(".")[2] == short for other in point) > 1 else short
        if isinstance(value, str) and "." not in key:  # a condition or a group's option speaks for itself
            return value
        return f"{short}={value:.4g}" if isinstance(value, float) else f"{short}={value}"

    return ", ".join(name(key, value) for key, value in point.items() if value == value)  # not NaN
