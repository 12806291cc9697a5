"""Our tasks as Gymnasium environments. Importing this registers `dopatorch/NAME-v0` for each `env=NAME`."""

from typing import Any

import gymnasium
import numpy as np
import torch
import yaml
from gymnasium import spaces

from dopatorch.core import Discrete, Observation, Space, populate
from dopatorch.core.part import parts
from dopatorch.envs import Env, FiniteMDP
from dopatorch.experiments import CONF
from dopatorch.experiments.assemble import instantiate

FLOOR = (255, 255, 255)
WALL = (64, 64, 64)
END = (0, 158, 115)
AGENT = (213, 94, 0)
WIDEST_ACTION = 100.0  # declared for an unbounded one, since libraries of agents need finite bounds
FRAME_SIDE = 384  # pixels, unless the cells are more


def _grid(task: Env) -> np.ndarray | None:
    """Returns a gridworld's states as (rows, columns), and None for any other task."""
    places = task.model.coordinates if isinstance(task, FiniteMDP) else None
    if places is None or places.shape[1] != 2:
        return None
    xs, ys = (np.unique(axis) for axis in places.T)
    if len(xs) * len(ys) != len(places):
        return None
    return np.lexsort((places[:, 0], -places[:, 1])).reshape(len(ys), len(xs))


def _their_space(space: Space, infinity: float = np.inf) -> spaces.Space:
    if isinstance(space, Discrete):
        return spaces.Discrete(space.size)
    low, high = np.nan_to_num([space.low, space.high], posinf=infinity, neginf=-infinity).astype(np.float32)
    return spaces.Box(low, high)


class AsGymnasium(gymnasium.Env):
    """One learner's copy of any task.

    A reset with a seed starts the task afresh, and one without goes on to its next episode. The task's time
    limit truncates. `info` has the task's signals, and an `action_mask` if it masks actions.

    Args:
        render_mode: None, or `rgb_array` for a gridworld. Any other is a `TypeError`, on which libraries
            such as Stable-Baselines3 try again without one.
    """

    def __init__(self, task: Env, render_mode: str | None = None) -> None:
        self.grid = _grid(task)
        modes = [] if self.grid is None else ["rgb_array"]
        if render_mode not in (None, *modes):
            raise TypeError(
                f"{type(task).__name__} takes a render_mode of {[None, *modes]}, not {render_mode!r}"
            )
        self.metadata = {"render_modes": modes, "render_fps": 4}
        self.render_mode = render_mode
        self.template = task
        self.task: Env | None = None
        self.observation_space = _their_space(task.observations)
        self.action_space = _their_space(task.actions, WIDEST_ACTION)

    def _shown(self, observation: Observation, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        state, legal = observation
        if legal is not None:
            info["action_mask"] = legal[0].numpy().astype(np.int8)
        return state[0].numpy().astype(self.observation_space.dtype)[()], info

    @torch.no_grad()
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode, and return its first observation and `info`."""
        super().reset(seed=seed)
        if seed is not None or self.task is None:
            seed = int(self.np_random.integers(2**62)) if seed is None else seed % 2**62
            self.task = populate(self.template, [seed])
            self.episode = 0
        else:
            self.task.end_episode()
            self.episode += 1
        for part in parts(self.task):
            part.on_episode(torch.tensor([self.episode]))
        if self.episode == 0 or not self.task.continuing:
            self.observation = self.task.reset()
        self.t = 0
        return self._shown(self.observation, {})

    @torch.no_grad()
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take an action, and return the observation, the reward, terminated, truncated and `info`."""
        if self.task is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if isinstance(self.action_space, spaces.Box):
            chosen = torch.tensor(
                np.reshape(action, self.action_space.shape), dtype=torch.get_default_dtype()
            )
        elif self.action_space.contains(action):
            chosen = torch.tensor(int(action))
        else:
            raise gymnasium.error.InvalidAction(f"{action!r} is not in {self.action_space}")
        self.observation, reward, terminated, truncated, signals = self.task.step(chosen[None])
        self.t += 1
        info = {name: signal[0].numpy().copy() for name, signal in signals.items()}
        state, info = self._shown(self.observation, info)
        cut = (bool(truncated) or self.t >= self.task.max_steps) and not terminated
        return state, float(reward), bool(terminated), cut, info

    def render(self) -> Any:
        """Returns a frame, (height, width, 3) bytes, or None without a `render_mode`."""
        if self.render_mode is None or self.grid is None:
            return None
        if not isinstance(self.task, FiniteMDP):
            raise gymnasium.error.ResetNeeded("call reset() before render()")
        model = self.task.current_model
        colours = np.full((len(model.terminal), 3), FLOOR, np.uint8)
        colours[model.terminal] = END
        colours[~model.reachable] = WALL
        colours[int(self.task.state)] = AGENT
        scale = max(1, FRAME_SIDE // max(self.grid.shape))
        return colours[self.grid].repeat(scale, 0).repeat(scale, 1)


def make(option: str, render_mode: str | None = None, **settings: Any) -> AsGymnasium:
    """Returns the task that `env=option` names, with some of its settings changed."""
    config = yaml.safe_load((CONF / "env" / f"{option}.yaml").read_bytes())
    return AsGymnasium(instantiate(config | settings), render_mode)


_NOT_ALONE = ("gymnasium", "yoked_box")  # they wrap another environment, and another agent
TASKS = sorted(path.stem for path in CONF.glob("env/*.yaml") if path.stem not in _NOT_ALONE)
for task in TASKS:
    gymnasium.register(f"dopatorch/{task}-v0", "dopatorch.gym:make", kwargs={"option": task})
