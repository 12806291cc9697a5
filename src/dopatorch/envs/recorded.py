"""A task that plays back what animals saw and did."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dopatorch.core import Discrete, Index, Observation, Space, shared, state
from dopatorch.envs.base import Env, Outcome
from dopatorch.errors import BadValue, SettingError
from dopatorch.spaces.stimuli import Stimuli

NO_CHOICE = Discrete(1)


class Playback:
    """The recorded steps of some subjects, end to end. Each array has a row for each step.

    Args:
        observations: the space of `observation`.
        observation: what was seen before the step: (steps,) for a `Discrete` space, else (steps, dimensions).
        reward: what followed the step.
        actions: the space of `action`. By default there is nothing to choose.
        action: what was done.
        legal: (steps, actions), true for those that were on offer. None offers all.
        terminated: true where the step reached a terminal state, which ends an episode.
        truncated: true where an episode ends in a state that keeps its value. A subject's last step ends one.
        lengths: the number of steps of each subject. By default there is one subject.
        last_observation: a row for each episode, with what was seen after it. By default nothing changes.
        last_legal: a row for each episode, with the actions on offer after it. By default those before.
    """

    def __init__(
        self,
        observations: Space,
        observation: ArrayLike,
        reward: ArrayLike,
        actions: Space = NO_CHOICE,
        action: ArrayLike | None = None,
        legal: ArrayLike | None = None,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        lengths: Sequence[int] | np.ndarray | None = None,
        last_observation: ArrayLike | None = None,
        last_legal: ArrayLike | None = None,
    ) -> None:
        self.reward = np.asarray(reward, float)
        steps = self.reward.size
        if self.reward.ndim != 1 or not steps or not np.isfinite(self.reward).all():
            raise BadValue("reward", " should be a finite number for each of one or more steps")
        self.observations = observations
        self.actions = actions
        self.observation = _points("observation", observation, observations, steps)
        self.action = _points("action", np.zeros(steps, int) if action is None else action, actions, steps)
        self.legal = None if legal is None else self._offers(np.asarray(legal, bool))
        self.terminated = np.broadcast_to(np.asarray(terminated, bool), steps)
        lengths = np.asarray([steps] if lengths is None else lengths)
        if lengths.sum() != steps or lengths.min() < 0:
            raise BadValue("lengths", f" should add up to the {steps:,} steps")
        is_last = np.isin(np.arange(1, steps + 1), lengths.cumsum())
        self.ends = np.flatnonzero(self.terminated | np.asarray(truncated, bool) | is_last) + 1
        """For each episode, the step after its last."""
        self.first_episodes = np.searchsorted(self.ends, [0, *lengths.cumsum()], "right")
        """For each subject, and then the number of episodes."""
        self.last_observation = None
        if last_observation is not None:
            self.last_observation = _points(
                "last_observation", last_observation, observations, len(self.ends)
            )
        self.last_legal = None if last_legal is None else np.asarray(last_legal, bool)
        shape = None if self.legal is None else (len(self.ends), self.legal.shape[1])
        if self.last_legal is not None and self.last_legal.shape != shape:
            raise BadValue("last_legal", " goes with legal, and should have a row for each episode")

    def _offers(self, legal: np.ndarray) -> np.ndarray:
        if not isinstance(self.actions, Discrete) or legal.shape != (len(self.action), self.actions.size):
            raise BadValue("legal", " should have a row for each step, and a column for each action")
        offered = legal[np.arange(len(legal)), self.action]
        if not offered.all():
            raise SettingError(f"the action of step {offered.argmin()} is not among its legal ones")
        return legal


def _points(name: str, values: ArrayLike, space: Space, count: int) -> np.ndarray:
    points = np.asarray(values)
    if isinstance(space, Discrete):
        if points.shape != (count,) or not np.isin(points, np.arange(space.size)).all():
            raise BadValue(name, f" should be {count:,} whole numbers from 0 to {space.size - 1}")
        return points.astype(np.int64)
    if points.shape != (count, space.dimensions) or not np.isfinite(points).all():
        raise BadValue(name, f" should be finite numbers of shape ({count}, {space.dimensions})")
    return points.astype(np.int64 if isinstance(space, Stimuli) else float)


class Recorded(Env):
    """Leads the agent through one subject's steps: it sees, does and gets what the subject did.

    Where an episode is cut short, a rule that needs the next action is given the last one again.
    The trace's column `row` is the step's place in the playback. So that subjects can run side by side, each
    episode beyond the subject's last is one unrewarded step, whose `row` is −1.

    Args:
        playback: the steps of all the subjects.
        subject: which of them, counted from 0.
    """

    def __init__(self, playback: Playback, subject: Index = 0) -> None:
        super().__init__()
        if subject >= (subjects := len(playback.first_episodes) - 1):
            raise BadValue("subject", f"={subject} is not valid: the playback has {subjects}, counted from 0")
        lengths = np.diff(playback.ends, prepend=0)
        self.observations = playback.observations
        self.actions = playback.actions
        self.masks_actions = playback.legal is not None
        self.max_steps = int(lengths.max())
        self.single_step = self.max_steps == 1 and bool(playback.terminated.all())
        self.episodes = int(np.diff(playback.first_episodes).max())
        self._lay_out(playback, np.append(lengths, 1))
        self.first_episode = state(int(playback.first_episodes[subject]))
        self.stop_episode = state(int(playback.first_episodes[subject + 1]))
        self.place = state(0)

    def _lay_out(self, playback: Playback, lengths: np.ndarray) -> None:
        """Each episode has a place for each step, and one for the state that it ends in. The last is idle."""
        closing = (lengths + 1).cumsum() - 1
        steps = len(playback.reward)
        rows = np.insert(np.append(np.arange(steps), -1), lengths.cumsum(), np.append(playback.ends - 1, -1))
        seen = playback.observation[rows]
        legal = None if playback.legal is None else playback.legal[rows]
        if playback.last_observation is not None:
            seen[closing[:-1]] = playback.last_observation
        done = playback.action[rows]
        if legal is not None and playback.last_legal is not None:
            legal[closing[:-1]] = playback.last_legal | ~playback.last_legal.any(1, keepdims=True)
            done = np.where(legal[np.arange(len(rows)), done], done, legal.argmax(1))
        self.beginnings = shared(closing - lengths)
        self.rows = shared(rows)
        self.seen = _table(seen)
        self.legal = None if legal is None else _table(legal)
        self.done = _table(done)
        self.rewards = _table(np.where(rows < 0, 0.0, playback.reward[rows]))
        self.terminal = _table(playback.terminated[rows])
        self.last = _table(np.isin(rows + 1, [0, *playback.ends]))

    def on_episode(self, episode: Tensor) -> None:
        number = self.first_episode + episode
        idle = len(self.beginnings) - 1
        self.place.copy_(self.beginnings[torch.where(number < self.stop_episode, number, idle)])

    def here(self, table: Tensor | float) -> Tensor:
        """Each learner's entry of a table, at its present place."""
        if isinstance(table, Tensor):
            return table[self.place]
        return torch.full(self.place.shape, table, device=self.place.device)

    def reset(self) -> Observation:
        return Observation(self.here(self.seen), None if self.legal is None else self.here(self.legal))

    def recorded_action(self) -> Tensor | None:
        return self.here(self.done)

    def step(self, action: Tensor) -> Outcome:
        reward = self.here(self.rewards)
        terminated = self.here(self.terminal)
        last = self.here(self.last)
        signals = {"row": self.here(self.rows)}
        self.place += 1
        return Outcome(self.reset(), reward, terminated, last, signals)


def _table(values: np.ndarray) -> Tensor | float:
    """In the run's precision. A number that never changes stays one, which the compiler can fold away."""
    if values.ndim == 1 and (values == values[0]).all():
        return values[0].item()
    table = torch.from_numpy(values)
    return shared(table.to(torch.get_default_dtype()) if table.is_floating_point() else table)
