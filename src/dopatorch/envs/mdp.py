"""Finite Markov decision processes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy
import torch
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Discrete, Index, Observation, Stream, shared, state
from dopatorch.envs.base import Env, Outcome
from dopatorch.errors import BadValue, SettingError

Unit = Literal["episodes", "steps"]


@dataclass(frozen=True)
class Model:
    """An MDP in full. Each state and action has a few outcomes, so that a large maze stays small."""

    successors: np.ndarray
    """(states, actions, outcomes), like `probabilities` and `rewards`."""
    probabilities: np.ndarray
    rewards: np.ndarray
    terminal: np.ndarray
    """(states,), like `start`."""
    start: np.ndarray
    legal: np.ndarray | None = None
    """(states, actions)"""
    coordinates: np.ndarray | None = None
    """(states, dimensions)"""
    directions: np.ndarray | None = None
    """(actions, dimensions)"""
    noise: np.ndarray | None = None
    """(states, actions): the standard deviation of Gaussian noise on the rewards."""
    percepts: np.ndarray | None = None
    """(states,): what the agent observes in each state, if not the state itself."""

    def __post_init__(self) -> None:
        states = len(self.successors)
        shapes = {self.successors.shape, self.probabilities.shape, self.rewards.shape}
        if self.successors.ndim != 3 or len(shapes) > 1:
            raise SettingError(
                "successors, probabilities and rewards must all be (states, actions, outcomes)"
            )
        if not self.terminal.shape == self.start.shape == (states,):
            raise SettingError(f"terminal and start must each have one entry for each of the {states} states")
        used = self.used
        totals = self.probabilities.sum(2)
        problems = {
            "has a successor that is no state": ((self.successors < 0) | (self.successors >= states)).any(2),
            "has a reward that is not finite": ~np.isfinite(self.rewards).all(2),
            "has a negative probability": (self.probabilities < 0).any(2),
            "has probabilities that sum to {total:.7g}, not to 1": used & ~_is_one(totals),
            "is not legal, nor is any other there": (~self.terminal & ~used.any(1))[:, None],
        }
        for problem, places in problems.items():
            if places.any():
                s, a = np.argwhere(places)[0]
                raise SettingError(f"state {s}, action {a} {problem.format(total=totals[s, a])}")
        if (self.start < 0).any() or not _is_one(self.start.sum()) or self.start[self.terminal].any():
            raise SettingError("the start probabilities must sum to 1 over the states that are not terminal")

    @property
    def used(self) -> np.ndarray:
        """(states, actions), true for the legal actions of the states that are not terminal."""
        legal = np.ones(self.successors.shape[:2], bool) if self.legal is None else self.legal
        return legal & ~self.terminal[:, None]

    def chain(self, policy: np.ndarray) -> Any:
        """Pr(s′ | s) under a policy (states, actions), as a sparse matrix. Terminal states lead nowhere."""
        odds = (policy * self.used)[..., None] * self.probabilities
        possible = np.nonzero(odds)
        pairs = (possible[0], self.successors[possible])
        return scipy.sparse.csr_array((odds[possible], pairs), shape=(len(odds), len(odds)))

    @property
    def reachable(self) -> np.ndarray:
        """(states,), true for those that an episode can visit."""
        return reached(self.chain(self.used), self.start > 0)


def _is_one(total: np.ndarray) -> np.ndarray:
    return np.isclose(total, 1, rtol=0, atol=1e-6)


def deterministic_model(successors: np.ndarray, rewards: np.ndarray, **rest: Any) -> Model:
    """Returns the `Model` in which each action has one outcome. Both arrays are (states, actions)."""
    return Model(successors[..., None], np.ones((*successors.shape, 1)), rewards[..., None], **rest)


def reached(graph: Any, sources: np.ndarray) -> np.ndarray:
    """Returns a mask of the nodes to which a sparse graph has a path from a mask of sources."""
    graph = scipy.sparse.csr_matrix(graph)  # which narrows the indices to the width that csgraph takes
    return np.isfinite(scipy.sparse.csgraph.dijkstra(graph, indices=np.flatnonzero(sources), min_only=True))


def _floats(array: np.ndarray | None) -> Tensor | None:
    return None if array is None else torch.as_tensor(array, dtype=torch.get_default_dtype())


def _arrivals(model: Model) -> np.ndarray:
    """Twice each successor, plus 1 if it is terminal, so that one read fetches both."""
    return (2 * model.successors + model.terminal[model.successors]).astype(np.int32)


def time_of_change(
    episode: int | None, step: int | None, news: Mapping[str, Any], continuing: bool
) -> tuple[int | None, Unit]:
    """Checks a task's `change_at` and `change_at_step` against `news`, its settings for what changes."""
    if episode is not None and step is not None:
        raise BadValue("change_at", " and change_at_step both say when the task changes; give only one")
    when = episode if step is None else step
    if (when is None) != all(each is None for each in news.values()):
        raise BadValue(
            "change_at", f" or change_at_step must be given together with one of {', '.join(news)}"
        )
    if continuing and episode is not None:
        raise BadValue(
            "change_at", " needs episodes that start afresh; with continuing=true, use change_at_step"
        )
    return when, "episodes" if step is None else "steps"


class FiniteMDP(Env):
    """Simulates a `Model`.

    Args:
        changes: other models over the same states and actions, by the episode from which each holds.
        unit: with `steps`, they are by the number of steps after which each holds. Such a change waits while
            the learner is in a state that it would make terminal, as a new wall would.
    """

    def __init__(
        self, model: Model, changes: Mapping[Index, Model] | None = None, unit: Unit = "episodes"
    ) -> None:
        super().__init__()
        changes = dict(sorted((changes or {}).items()))
        self.model = model
        self.models = [model, *changes.values()]
        states, actions, self.outcomes = model.successors.shape
        if any(each.successors.shape != model.successors.shape for each in self.models):
            raise SettingError("a changed model must have as many states, actions and outcomes as the first")

        def table(name: str, convert: Any = np.asarray) -> Any:
            """Returns the models' arrays of this name, one below the other, or None if they have none."""
            arrays = [getattr(each, name) for each in self.models]
            if len({array is None for array in arrays}) > 1:
                raise SettingError(f"either all the models of a task have `{name}`, or none has")
            return None if arrays[0] is None else shared(convert(np.concatenate(arrays)))

        self.arrivals = shared(np.concatenate([_arrivals(each) for each in self.models]))
        self.terminal = table("terminal")
        self.probabilities = table("probabilities", _floats)
        self.rewards = table("rewards", _floats)
        self.noise = table("noise", _floats)
        self.percepts = table("percepts", np.int64)
        self.legal = table("legal", lambda legal: legal | self.terminal.numpy()[:, None])
        odds = np.stack([each.start for each in self.models])
        self.starts = shared(np.flatnonzero(odds.any(0)))
        self.start_odds = shared(_floats(odds[:, odds.any(0)]))
        self.masks_actions = self.legal is not None
        self.actions = Discrete(actions, _floats(model.directions))
        self.observations = (
            Discrete(states, _floats(model.coordinates))
            if self.percepts is None
            else Discrete(int(self.percepts.max()) + 1)
        )
        self.change_episodes = state(list(changes)) if changes and unit == "episodes" else None
        self.change_steps = state(list(changes)) if changes and unit == "steps" else None
        self.steps = None if self.change_steps is None else state(0)
        self.stage = state(0) if changes else None  # which of the models holds
        self.state = state(0)
        self.random = Stream()

    @property
    def current_model(self) -> Model:
        """The model that held in the first learner's latest episode."""
        return self.models[0 if self.stage is None else int(self.stage[0])]

    def idle_settings(self, scope: Scope) -> Idle:
        yield from scope.misses("change_at", self.settings.get("change_at"))
        step = self.settings.get("change_at_step")
        most = min(scope.episodes * scope.max_steps, scope.total_steps or np.inf)
        if step is not None and step >= most:
            yield "change_at_step", f"a run of more than {step} steps, and this one has at most {most}"

    def on_episode(self, episode: Tensor) -> None:
        if self.stage is not None and self.change_episodes is not None:
            self.stage.copy_((episode[:, None] >= self.change_episodes).sum(1))

    def _change_by_steps(self, starting: bool = False) -> None:
        if self.stage is None or self.steps is None or self.change_steps is None or not self.follows_clock:
            return
        self.steps += not starting
        due = (self.steps[:, None] >= self.change_steps).sum(1)
        waits = self.terminal[self._row()] | self.terminal[self.state + due * len(self.model.start)]
        self.stage.copy_(due if starting else torch.where(waits, self.stage, due))

    def _row(self) -> Tensor:
        """The state's place in the tables."""
        return self.state.clone() if self.stage is None else self.state + self.stage * len(self.model.start)

    def observe(self) -> Observation:
        """Returns each learner's state, or its percept, and its legal actions."""
        seen = self.state.clone() if self.percepts is None else self.percepts[self._row()]
        return Observation(seen, None if self.legal is None else self.legal[self._row()])

    def reset(self) -> Observation:
        self._change_by_steps(starting=True)
        learners = len(self.state)
        odds = self.start_odds.expand(learners, -1) if self.stage is None else self.start_odds[self.stage]
        self.state.copy_(self.starts[self.random.choice(odds)])
        return self.observe()

    def step(self, action: Tensor) -> Outcome:
        here = self.state.clone()
        row = self._row()
        outcome = self.random.choice(self.probabilities[row, action]) if self.outcomes > 1 else 0
        arrival = self.arrivals[row, action, outcome]
        self.state.copy_(arrival.bitwise_right_shift(1))
        reward = self.rewards[row, action, outcome]
        if self.noise is not None:
            reward = reward + self.noise[row, action] * self.random.normal()
        self._change_by_steps()
        signals = {"state": here, "next_state": self.state}
        return Outcome(self.observe(), reward, (arrival & 1) == 1, signals=signals)

    def end_episode(self) -> dict[str, Tensor]:
        """Learners meet a change by steps in different episodes, so each row says whether it has come."""
        return {} if self.stage is None or self.change_steps is None else {"changed": self.stage > 0}
