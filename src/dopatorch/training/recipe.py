"""From a user's agent and task to a function that builds one learner at any grid point."""

from collections.abc import Callable
from typing import Any

from torch import nn

from dopatorch.agents import Agent
from dopatorch.core import Part
from dopatorch.core.contents import reachable
from dopatorch.core.description import Description, describe, whole_description
from dopatorch.core.generators import Generators
from dopatorch.core.origin import is_all_shipped
from dopatorch.core.part import parts, register_loose
from dopatorch.core.population import clone
from dopatorch.envs import Env
from dopatorch.errors import SettingError, Unknown, within
from dopatorch.training.grid import Point
from dopatorch.training.simulation import Simulation

Recipe = Callable[[Point], Simulation]
"""Builds one learner at a grid point."""


def recipe(agent: Agent, env: Env, max_steps: int | None = None) -> Recipe:
    """Grid keys name settings of `agent` and `env`. `policy.…` and `features.…` are short for the agent's."""
    _require_apart(agent, env)
    _require_as_made("agent", agent)
    _require_as_made("env", env)
    names = _agent_keys(agent)
    valid = [*names, *(f"env.{name}" for name in env.setting_names()), "max_steps"]
    originals: Any = nn.ModuleList([agent, env])
    latest: dict[Description, Env] = {}  # most grids leave the task alone, and a task can be slow to build

    def build(point: Point) -> Simulation:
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
            latest.clear()
            with within("env"):
                latest[key] = own_env.replace(**changes)
        with within("agent"):
            own_agent = own_agent.replace(**own)
        learner = Simulation(own_agent, latest[key], point.get("max_steps", max_steps))
        register_loose(learner)
        return learner

    return build


def _agent_keys(agent: Agent) -> dict[str, str]:
    """The agent's setting that each grid key stands for."""
    names = {f"agent.{name}": name for name in agent.setting_names()}
    for name in sorted(agent.setting_names(), key=len, reverse=True):  # the outermost part wins
        for group in ("policy", "features"):
            if (place := f".{name}".find(f".{group}.")) >= 0:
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
