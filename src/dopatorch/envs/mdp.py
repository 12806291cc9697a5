"""Finite Markov decision processes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dopatorch.core import Discrete, Observation, Stream, shared, state
from dopatorch.envs.base import Env, Outcome
from dopatorch.errors import SettingError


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

    def __post_init__(self) -> None:
        states = len(self.successors)
        if (
            self.successors.ndim != 3
            or not self.successors.shape == self.probabilities.shape == self.rewards.shape
        ):
            raise SettingError(
                "successors, probabilities and rewards must all be (states, actions, outcomes)"
            )
        if not self.terminal.shape == self.start.shape == (states,):
            raise SettingError(f"terminal and start must each have one entry for each of the {states} states")
        used = ~self.terminal[:, None] & (True if self.legal is None else self.legal)
        problems = {
            "has a successor that is no state": ((self.successors < 0) | (self.successors >= states)).any(2),
            "has a reward that is not finite": ~np.isfinite(self.rewards).all(2),
            "has a negative probability": (self.probabilities < 0).any(2),
            "has probabilities that do not sum to 1": used
            & ~np.isclose(self.probabilities.sum(2), 1, 0, 1e-6),
            "is not legal, nor is any other there": (~self.terminal & ~used.any(1))[:, None],
        }
        for problem, places in problems.items():
            for s, a in np.argwhere(places):
                raise SettingError(f"state {s}, action {a} {problem}")
        if (
            (self.start < 0).any()
            or not np.isclose(self.start.sum(), 1, 0, 1e-6)
            or self.start[self.terminal].any()
        ):
            raise SettingError("the start probabilities must sum to 1 over the states that are not terminal")


def _floats(array: np.ndarray | None) -> Tensor | None:
    return None if array is None else torch.as_tensor(array, dtype=torch.get_default_dtype())


class FiniteMDP(Env):
    """Simulates a `Model`."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        states, actions, self.outcomes = model.successors.shape
        self.observations = Discrete(states, _floats(model.coordinates))
        self.actions = Discrete(actions, _floats(model.directions))
        self.masks_actions = model.legal is not None
        self.successors, self.terminal = shared(model.successors.astype(np.int64)), shared(model.terminal)
        self.probabilities, self.rewards = (
            shared(_floats(model.probabilities)),
            shared(_floats(model.rewards)),
        )
        self.starts, self.start_odds = (
            shared(np.flatnonzero(model.start)),
            shared(_floats(model.start[model.start > 0])),
        )
        self.legal = None if model.legal is None else shared(model.legal | model.terminal[:, None])
        self.state, self.random = state(0), Stream()

    def observe(self) -> Observation:
        return Observation(self.state.clone(), None if self.legal is None else self.legal[self.state])

    def reset(self) -> Observation:
        self.state.copy_(self.starts[self.random.choice(self.start_odds.expand(len(self.state), -1))])
        return self.observe()

    def step(self, action: Tensor) -> Outcome:
        here = self.state.clone()
        outcome = self.random.choice(self.probabilities[here, action]) if self.outcomes > 1 else 0
        self.state.copy_(self.successors[here, action, outcome])
        signals = {"state": here, "next_state": self.state}
        return Outcome(
            self.observe(), self.rewards[here, action, outcome], self.terminal[self.state], None, signals
        )
