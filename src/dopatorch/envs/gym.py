"""Gymnasium's environments as tasks."""

import contextlib
import itertools
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from dopatorch.checks import Idle, Scope
from dopatorch.core import Discrete, Stream
from dopatorch.core.generators import Generators
from dopatorch.envs.external import External, Legal, State
from dopatorch.envs.gym_spaces import MISFIT, action_coding, observation_coding
from dopatorch.errors import SettingError

MASK = "action_mask"
WELL_SEEDED = ("gymnasium.envs.", "gymnasium.wrappers.common")  # they draw only from their own generator
_slots = itertools.count()
_brief = reprlib.Repr()
_brief.maxother = 200


def _layers(env: gymnasium.Env) -> list[gymnasium.Env]:
    """Returns the wrappers from the outside in, and then the environment itself."""
    return [env, *_layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def _time_limit(env: gymnasium.Env) -> int | None:
    limits = [layer._max_episode_steps for layer in _layers(env) if isinstance(layer, TimeLimit)]
    return min(limits, default=None)


def _without_outer_limit(env: gymnasium.Env) -> gymnasium.Env:
    """The run keeps that limit. One within other wrappers stays, since they may depend on it."""
    while type(env) is TimeLimit:
        env = env.env
    return env


def _shows_mask(env: gymnasium.Env) -> bool:
    with Generators(0).in_use():
        return env.reset(seed=0)[1].get(MASK) is not None


class _World:
    """One learner's environment, with its own states of the process's random generators."""

    def __init__(self, task: "Gymnasium", seed: int) -> None:
        generators = Generators(seed)
        with generators.in_use():
            self.env = _without_outer_limit(task.make())
        well_seeded = all(type(layer).__module__.startswith(WELL_SEEDED) for layer in _layers(self.env))
        self.in_use: Any = contextlib.nullcontext if well_seeded else generators.in_use
        self.seed: int | None = seed
        self.observations = task.observation_coding
        self.actions = task.action_coding
        self.follows_mask = task.follows_mask
        self.all_legal = np.ones(self.actions.size, bool) if task.masks_actions else None

    def start(self) -> tuple[State, Legal]:
        seen, info = self.env.reset(seed=self.seed)
        self.seed = None  # only the first episode is seeded
        return self._state(seen), self._legal(info.get(MASK), False)

    def move(self, action: Any) -> tuple[State, Legal, float, bool, bool]:
        seen, reward, terminated, truncated, info = self.env.step(self.actions.write(action))
        legal = self._legal(info[MASK], terminated or truncated) if MASK in info else self.all_legal
        return self._state(seen), legal, float(reward), bool(terminated), bool(truncated)

    def _state(self, seen: Any) -> State:
        try:
            return self.observations.read(seen)
        except MISFIT:
            raise SettingError(
                f"the environment gave the observation {_brief.repr(seen)}, which is not in its "
                f"observation_space, {self.env.observation_space}; correct the one or the other"
            ) from None

    def _legal(self, mask: Any, ended: bool) -> Legal:
        if mask is None or not self.follows_mask:
            return self.all_legal
        if self.all_legal is None:
            raise _bad_mask(mask, "but none at its first reset; env.action_mask=true follows it")
        try:
            legal = self.actions.legal(mask)
        except MISFIT:
            raise _bad_mask(mask, f"which is not a flag for each of {self.actions.size} actions") from None
        if np.count_nonzero(legal):
            return legal
        if ended:
            return self.all_legal
        raise _bad_mask(mask, "which allows no action although the episode goes on")


def _bad_mask(mask: Any, problem: str) -> SettingError:
    shown = _brief.repr(mask)
    return SettingError(f"the environment gave the mask {shown}, {problem}; env.action_mask=false ignores it")


class _Pool(dict[int, _World]):
    """The environments at work, by slot. A copy of a population opens its own."""

    def __init__(self) -> None:
        self.identities: set[int] = set()

    def __deepcopy__(self, memo: dict) -> "_Pool":
        return _Pool()

    def __del__(self) -> None:
        for world in self.values():
            world.env.close()

    def add(self, world: _World) -> int:
        """Returns the slot that the world now has."""
        identity = id(world.env.unwrapped)
        if identity in self.identities:
            raise SettingError(
                "env.id returned the same environment twice, so learners would share it; "
                "make a new one inside the function"
            )
        self.identities.add(identity)
        slot = next(_slots)
        self[slot] = world
        return slot


class Gymnasium(External):
    """One Gymnasium environment per learner, seeded from the learner's seed.

    Several discrete axes are numbered as one. Boxes are flattened, and actions are clipped to them.

    Args:
        id: a registered name, `module:name` to import the module first, or a function that makes one.
        options: keyword arguments for the environment.
        action_mask: whether the agent keeps to the `action_mask` in `info`. By default it does if a reset
            gives one.
    """

    def __init__(
        self,
        id: str | Callable[..., gymnasium.Env] = "CartPole-v1",
        options: Mapping[str, Any] | None = None,
        action_mask: bool | None = None,
    ) -> None:
        super().__init__()
        self.id = id
        self.options = dict(options or {})
        self.follows_mask = action_mask is not False
        with self.make() as example:
            self.observation_coding = observation_coding(example.observation_space)
            self.action_coding = action_coding(example.action_space)
            self.max_steps = _time_limit(example) or self.max_steps
            self.inner_limit = _time_limit(_without_outer_limit(example))
            self.masks_actions = _shows_mask(example) if action_mask is None else action_mask
        self.observations = self.observation_coding.ours
        self.actions = self.action_coding.ours
        if self.masks_actions and not isinstance(self.actions, Discrete):
            raise SettingError("an action_mask needs discrete actions; env.action_mask=false ignores it")
        self.pool = _Pool()
        self.random = Stream()

    @staticmethod
    def imports(id: Any = "", *_: Any, **__: Any) -> str | None:
        """Returns the `id`, if making this environment would import a module."""
        return str(id) if ":" in str(id) else None

    def idle_settings(self, scope: Scope) -> Idle:
        if self.inner_limit and scope.max_steps > self.inner_limit:
            raise SettingError(
                f"max_steps={scope.max_steps} would have no effect: a TimeLimit within the environment's "
                f"wrappers ends each episode after {self.inner_limit} steps, so raise that one"
            )
        if scope.max_steps != self.max_steps and self.options.get("max_episode_steps") == self.max_steps:
            raise SettingError("env.options.max_episode_steps would have no effect: max_steps replaces it")
        if isinstance(self.id, str) and self.options.get("render_mode") not in (None, "human"):
            yield "options", "render_mode=human or none, since a run keeps no frames"

    def make(self) -> gymnasium.Env:
        """Returns a new environment."""
        try:
            env = self.id(**self.options) if callable(self.id) else gymnasium.make(self.id, **self.options)
        except Exception as error:
            if callable(self.id) and not self.options:  # its own traceback tells the user more
                raise
            given = f" with the options {self.options}" if self.options else ""
            reason = " ".join(str(error).split())
            raise SettingError(f"cannot make {self.id!r}{given}: {type(error).__name__}: {reason}") from error
        if not isinstance(env, gymnasium.Env):
            raise SettingError(f"env.id returned a {type(env).__name__}, and must return one gymnasium.Env")
        return env

    def world(self, learner: int) -> _World:
        slot = int(self.slot[learner])
        if slot not in self.pool:
            slot = self.pool.add(_World(self, int(self.random.counter[learner]) % 2**32))
            self.slot[learner] = slot
        return self.pool[slot]
