"""Discovering what one's own actions cause, from short-latency dopamine (after Redgrave & Gurney 2006)."""

import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Discrete,
    Episode,
    Fraction,
    NonNegative,
    Observation,
    Task,
    Transition,
    hyper,
    weights,
)
from dopatorch.core.tensors import one_hot, pick
from dopatorch.errors import SettingError
from dopatorch.nn import Gibbs, Policy


class Agency(Agent):
    """Dopamine signals a light ℓ that the action did not predict, and biases the animal to repeat the action:

        DA = ℓ − y_a;   y_a += α·DA;   p ← decay·p;   p_a += β·DA

    Each episode's row has `contingency`: y of action 0, less the mean y of the others.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        alpha: NonNegative = 0.02,
        beta: NonNegative = 0.3,
        decay: Fraction = 0.98,
    ) -> None:
        super().__init__()
        self.policy = policy or Gibbs()
        self.alpha, self.beta, self.decay = hyper(alpha), hyper(beta), hyper(decay)

    def build(self, task: Task) -> None:
        self.policy.build(task)
        if task.observations != Discrete(2) or self.policy.inputs < 2:
            raise SettingError("Agency needs a light to see and at least two actions, as in env=light_box")
        self.expectation, self.preference = (weights(torch.zeros(self.policy.inputs)) for _ in range(2))

    def idle_settings(self, scope: Scope) -> Idle:
        if self.beta == 0:
            yield "decay", "beta above 0"

    def begin_episode(self, observation: Observation) -> None:
        self.policy.begin_episode()

    def probabilities(self) -> Tensor:
        return self.policy.probabilities(self.preference)

    def act(self) -> Tensor:
        return self.policy.sample(self.preference)

    def learn(self, transition: Transition) -> Signals:
        self.policy.observe(transition.action)
        expected = pick(self.expectation, transition.action)
        dopamine = transition.observation.state - expected
        credit = dopamine[:, None] * one_hot(transition.action, self.policy.inputs)
        self.expectation += self.alpha[:, None] * credit
        self.preference.copy_(self.decay[:, None] * self.preference + self.beta[:, None] * credit)
        return {"value": expected, "delta": dopamine}

    def end_episode(self, episode: Episode) -> Signals:
        return {"contingency": self.expectation[:, 0] - self.expectation[:, 1:].mean(1)}
