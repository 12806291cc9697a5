"""From a user's agent and task to a function that builds one learner at any grid point."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from dopatorch.agents import Agent
from dopatorch.core import Part
from dopatorch.core.contents import reachable
from dopatorch.core.description import Description, describe, whole_description
from dopatorch.core.generators import Generators
from dopatorch.core.origin import is_all_shipped
from dopatorch.core.part import parts, register_loose
from dopatorch.core.population import clone, precision
from dopatorch.envs import Env
from dopatorch.errors import SettingError, Unknown, within
from dopatorch.training.grid import Point, applicable, points, present, short_key
from dopatorch.training.settings import Settings
from dopatorch.training.simulation import Simulation

Recipe = Callable[[Point], Simulation]
"""Builds one learner at a grid point."""
KEPT_TASKS = 16


@dataclass
class GridRecipe:
    """A recipe that knows which keys apply at a point, as that may depend on the point's other values."""

    build: Recipe
    keys_at: Callable[[Point], Collection[str]]

    def __call__(self, point: Point) -> Simulation:
        return self.build(present(point))


def grid_points(build: Recipe, settings: Settings) -> list[Point]:
    """A run's grid points. An agent or a task that lacks a key is run once, not for each of its values."""
    if not settings.grid or not isinstance(build, GridRecipe):
        return points(settings.grid)

    def keys_at(point: Point) -> Collection[str]:
        with precision(getattr(torch, settings.dtype)), torch.no_grad(), Generators(settings.seed).in_use():
            return build.keys_at(point)  # which may make the parts

    return applicable(points(settings.grid), keys_at)


def recipe(agent: Agent, env: Env, max_steps: int | None = None, fresh: bool = False) -> GridRecipe:
    """Grid keys name `agent`, `env` or their settings. `policy` and `features` are short for the agent's.

    `fresh` says that both have just been made, and that nothing else has had them.
    """
    recipes = {(id(agent), id(env)): _recipe(agent, env, max_steps, fresh)}

    def pair(point: Point) -> tuple[Agent, Env]:
        for key, kind in (("agent", Agent), ("env", Env)):
            if key in point and not isinstance(point[key], kind):
                raise SettingError(f"grid.{key} must list {kind.__name__} objects, and not {point[key]!r}")
        return point.get("agent", agent), point.get("env", env)

    def build(point: Point) -> Simulation:
        own_agent, own_env = pair(point)
        key = (id(own_agent), id(own_env))
        if key not in recipes:
            recipes[key] = _recipe(own_agent, own_env, max_steps)
        return recipes[key]({key: value for key, value in point.items() if key not in ("agent", "env")})

    def keys_at(point: Point) -> Collection[str]:
        own_agent, own_env = pair(point)
        return {"agent", "env", "max_steps", *_agent_keys(own_agent, point), *_keys(own_env, "env", point)}

    return GridRecipe(build, keys_at)


def _recipe(agent: Agent, env: Env, max_steps: int | None, fresh: bool = False) -> Recipe:
    _require_apart(agent, env)
    for name, part in (("agent", agent), ("env", env)):
        if not (fresh and is_all_shipped(part)):
            _require_as_made(name, part)
    originals: Any = nn.ModuleList([agent, env])
    # Most grids leave the task alone, and a task can be slow to build.
    latest: dict[Description, Env] = {}

    def build(point: Point) -> Simulation:
        names = _agent_keys(agent, point)
        valid = [*names, *_keys(env, "env", point), "max_steps"]
        if unknown := point.keys() - valid:
            raise Unknown("grid key", min(unknown), valid)
        own = {names[key]: value for key, value in point.items() if key in names}
        if len(own) < len(keys := [key for key in point if key in names]):
            raise SettingError(f"two of the grid keys {', '.join(keys)} name the same setting")
        changes = {key.removeprefix("env."): value for key, value in point.items() if key.startswith("env.")}
        # A user's code may change its arguments, so each learner gets copies of them.
        own_agent, own_env = originals if is_all_shipped(originals) else clone(originals)
        key = describe(changes)
        if key is None or key not in latest or not is_all_shipped(env):
            if len(latest) == KEPT_TASKS:
                latest.clear()
            with within("env"):
                latest[key] = own_env.replace(**changes)
        with within("agent"):
            own_agent = own_agent.replace(**own)
        learner = Simulation(own_agent, latest[key], point.get("max_steps", max_steps))
        register_loose(learner)
        return learner

    return build


def _keys(part: Part, path: str, point: Point) -> list[str]:
    """The dotted keys of a part's settings, once the point's parts have replaced its own."""
    keys = []
    for name, value in part.settings.items():
        key = f"{path}.{name}"
        keys.append(key)
        value = point.get(key, point.get(short_key(key), value))
        if isinstance(value, Part):
            keys += _keys(value, key, point)
    return keys


def _agent_keys(agent: Agent, point: Point) -> dict[str, str]:
    """The agent's setting that each grid key stands for."""
    names = {key: key.removeprefix("agent.") for key in _keys(agent, "agent", point)}
    for name in sorted(names.values(), key=len, reverse=True):  # the outermost part wins
        for group in ("policy", "features"):
            if (place := f".{name}.".find(f".{group}.")) >= 0:
                names[name[place:]] = name
    return names


def _require_apart(agent: Agent, env: Env) -> None:
    """Each learner has an agent and a task of its own, so a reference to the original would go stale."""
    for name, holder, other in (("agent", agent, env), ("task", env, agent)):
        if not is_all_shipped(holder) and any(held is other for _, held in reachable(holder)):
            raise SettingError(
                f"the {name} holds the very {type(other).__name__} that it is trained with, but each learner "
                "gets a new one; pass what it needs through observations, or as plain values"
            )


def _require_as_made(name: str, part: Part) -> None:
    """Learners are made from a part's settings, which would lose any later change to it."""
    now = whole_description(part)
    expected = _remade(part, seed=0)
    if now != expected:
        again = _remade(part, seed=1)
        recorded = {
            f"{path}.{key}".lstrip("."): value
            for path, each in reversed(list(part.named_modules()))
            if each in parts(part)
            for key, value in each.as_made.items()
        }
        expected |= {key: recorded.get(key) for key in expected if expected[key] != again.get(key)}
    changed = [key for key in now | expected if now.get(key, b"") != expected.get(key, b"")]
    if changed:
        raise SettingError(
            f"{name}.{changed[0]} is not what the {name}'s settings make it: it was trained or changed "
            f"afterwards, or a constructor changes its own argument; use {name}.replace(…) for a new one"
        )


def _remade(part: Part, seed: int) -> dict[str, Description]:
    with Generators(seed).in_use():
        return whole_description((part if is_all_shipped(part) else clone(part)).replace())
