"""Gymnasium's environments as tasks."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from dopatorch.core import Box, Discrete, Space, Stream
from dopatorch.envs.external import ArrayOutcome, External
from dopatorch.errors import SettingError

UNBOUNDED = 1e30  # some environments write the largest float for infinity
_slots = itertools.count()


class _Pool(dict[int, gymnasium.Env]):
    """The environments at work, by slot. A copy of a population opens its own."""

    def __deepcopy__(self, memo: dict) -> "_Pool":
        return _Pool()

    def __del__(self) -> None:
        for env in self.values():
            env.close()


def _factors(space: spaces.Space) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the first values and the sizes of a space's axes, or None if it is not finite."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.start]), np.array([space.n])
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel(), space.nvec.ravel()
    if isinstance(space, spaces.Tuple) and all(isinstance(each, spaces.Discrete) for each in space):
        return np.array([each.start for each in space]), np.array([each.n for each in space])
    return None


class _Coding:
    """Translates the values of one of Gymnasium's spaces."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.factors = _factors(space)

    def our_space(self, role: str) -> Space:
        if self.factors is not None:
            return Discrete(math.prod(self.factors[1].tolist()))
        if not isinstance(self.space, spaces.Box):
            raise SettingError(
                f"this environment's {role} are a {type(self.space).__name__} space, "
                "and neither discrete nor a box"
            )
        corners = (x.ravel().astype(float) for x in (self.space.low, self.space.high))
        low, high = (np.where(abs(x) < UNBOUNDED, x, np.copysign(np.inf, x)).tolist() for x in corners)
        return Box(tuple(low), tuple(high))

    def to_ours(self, values: Sequence[Any]) -> np.ndarray:
        rows = np.reshape(values, (len(values), -1))
        if self.factors is None:
            return rows.astype(float)
        return np.ravel_multi_index(tuple((rows - self.factors[0]).T), self.factors[1])

    def to_theirs(self, actions: np.ndarray) -> Any:
        space = self.space
        if self.factors is None:
            return actions.reshape(-1, *space.shape).clip(space.low, space.high).astype(space.dtype)
        rows = np.stack(np.unravel_index(actions, self.factors[1]), 1) + self.factors[0]
        if isinstance(space, spaces.MultiDiscrete):
            return rows.reshape(-1, *space.shape)
        return map(tuple, rows.tolist()) if isinstance(space, spaces.Tuple) else rows[:, 0].tolist()


class Gymnasium(External):
    """One Gymnasium environment per learner, seeded from the learner's seed.

    A box is flattened, and actions are clipped to it. Several discrete axes are numbered as one.

    Args:
        id: a registered name, `module:name` to import the module first, or a function that makes one.
        options: keyword arguments for the environment.
    """

    def __init__(
        self, id: str | Callable[..., gymnasium.Env] = "CartPole-v1", options: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.id = id
        self.options = dict(options or {})
        with self._make() as example:
            self.observation_coding = _Coding(example.observation_space)
            self.action_coding = _Coding(example.action_space)
            self.observations = self.observation_coding.our_space("observations")
            self.actions = self.action_coding.our_space("actions")
            self.max_steps = getattr(example.spec, "max_episode_steps", None) or self.max_steps
        self.pool = _Pool()
        self.random = Stream()

    @staticmethod
    def imports(id: Any = "", *_: Any, **__: Any) -> str | None:
        """Returns the `id`, if making this environment would import a module."""
        return str(id) if ":" in str(id) else None

    def _make(self, **registry_options: Any) -> gymnasium.Env:
        if callable(self.id):
            return self.id(**self.options)
        try:
            return gymnasium.make(self.id, **self.options | registry_options)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise SettingError(f"cannot make '{self.id}': {' '.join(str(error).split())}") from None

    def start(self, learners: Sequence[int]) -> np.ndarray:
        states = []
        for k in learners:
            slot = int(self.slot[k])
            seed = None  # only the first episode is seeded
            if slot not in self.pool:
                self.slot[k] = slot = next(_slots)
                self.pool[slot] = self._make(max_episode_steps=-1)  # the run keeps the time limit
                seed = int(self.random.counter[k]) % 2**32
            states.append(self.pool[slot].reset(seed=seed)[0])
        return self.observation_coding.to_ours(states)

    def move(self, learners: Sequence[int], actions: np.ndarray) -> ArrayOutcome:
        slots = self.slot.tolist()
        theirs = self.action_coding.to_theirs(actions)
        rows = [self.pool[slots[k]].step(action) for k, action in zip(learners, theirs)]
        states, rewards, terminated, truncated, _ = zip(*rows)
        return ArrayOutcome(
            self.observation_coding.to_ours(states),
            np.array([float(each) for each in rewards]),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )
