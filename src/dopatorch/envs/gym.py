"""Gymnasium's environments as tasks."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from dopatorch.core import Box, Discrete, Observation, Space, Stream, state
from dopatorch.envs.base import Env, Outcome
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
    """The first values and the sizes of a finite space's axes."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.start]), np.array([space.n])
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel(), space.nvec.ravel()
    if isinstance(space, spaces.Tuple) and all(isinstance(each, spaces.Discrete) for each in space):
        return np.array([each.start for each in space]), np.array([each.n for each in space])
    return None


def _our_space(space: spaces.Space, role: str) -> Space:
    if isinstance(space, spaces.Box):
        corners = (x.ravel().astype(float) for x in (space.low, space.high))
        return Box(
            *(tuple(np.where(abs(x) < UNBOUNDED, x, np.copysign(np.inf, x)).tolist()) for x in corners)
        )
    if (factors := _factors(space)) is None:
        raise SettingError(
            f"this environment's {role} are a {type(space).__name__} space, and neither discrete nor a box"
        )
    return Discrete(math.prod(factors[1].tolist()))


def _ours(value: Any, space: spaces.Space) -> Any:
    if (factors := _factors(space)) is None:
        return np.ravel(value).astype(float)
    return np.ravel_multi_index(np.ravel(value) - factors[0], factors[1])


def _theirs(action: np.ndarray, space: Any) -> Any:
    if (factors := _factors(space)) is None:
        return action.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)
    values = np.unravel_index(action, factors[1]) + factors[0]
    if isinstance(space, spaces.MultiDiscrete):
        return values.reshape(space.shape)
    return tuple(values.tolist()) if isinstance(space, spaces.Tuple) else values.item()


class Gymnasium(Env):
    """One Gymnasium environment per learner, seeded from the learner's seed.

    A box is flattened, and actions are clipped to it. Several discrete axes are numbered as one.

    Args:
        id: a registered name, `module:name` to import the module first, or a function that makes one.
        options: keyword arguments for the environment.
    """

    eager_only = "Gymnasium's environments are Python objects"

    def __init__(
        self, id: str | Callable[..., gymnasium.Env] = "CartPole-v1", options: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.id, self.options = id, dict(options or {})
        with self._make() as example:
            self.observations = _our_space(example.observation_space, "observations")
            self.actions = _our_space(example.action_space, "actions")
            self.max_steps = getattr(example.spec, "max_episode_steps", None) or self.max_steps
        # The eager engine narrows tensors to some learners, so each learner's own slot says which is its.
        self.pool, self.slot, self.random = _Pool(), state(-1), Stream()

    @staticmethod
    def imports(id: Any = "", *_: Any, **__: Any) -> str | None:
        """The module that making this environment would import."""
        return str(id) if ":" in str(id) else None

    def _make(self, **registry_options: Any) -> gymnasium.Env:
        if callable(self.id):
            return self.id(**self.options)
        try:
            return gymnasium.make(self.id, **self.options | registry_options)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise SettingError(f"cannot make '{self.id}': {' '.join(str(error).split())}") from None

    def _tensor(self, values: Any) -> Tensor:
        tensor = torch.as_tensor(np.array(values), device=self.slot.device)
        return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor

    def reset(self) -> Observation:
        states = []
        for k, (slot, key) in enumerate(zip(self.slot.tolist(), self.random.counter.tolist())):
            if new := slot not in self.pool:
                self.slot[k] = slot = next(_slots)
                self.pool[slot] = self._make(max_episode_steps=-1)  # the run keeps the time limit
            env = self.pool[slot]
            states.append(_ours(env.reset(seed=key % 2**32 if new else None)[0], env.observation_space))
        return Observation(self._tensor(states))

    def step(self, action: Tensor) -> Outcome:
        rows = []
        for slot, chosen in zip(self.slot.tolist(), action.cpu().numpy()):
            env = self.pool[slot]
            seen, reward, ended, cut, _ = env.step(_theirs(chosen, env.action_space))
            rows.append((_ours(seen, env.observation_space), float(reward), bool(ended), bool(cut)))
        states, rewards, terminated, truncated = map(self._tensor, zip(*rows))
        return Outcome(Observation(states), rewards, terminated, truncated)
