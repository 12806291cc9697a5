"""Discovering what one's own actions cause, from short-latency dopamine (after Redgrave & Gurney 2006)."""

import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Discrete,
    Episode,
    Fraction,
    Gradient,
    NonNegative,
    Observation,
    Task,
    Transition,
    hyper,
    weights,
)
from dopatorch.core.tensors import one_hot, pick
from dopatorch.errors import SettingError
from dopatorch.learning import Learnt
from dopatorch.nn import Gibbs, Policy, Schedule


class Agency(Agent):
    """Dopamine signals a light ℓ that the action did not predict, and biases the animal to repeat the action:

        DA = ℓ − y_a;   y_a += α·DA;   p ← decay·p;   p_a += β·DA

    Each episode's row has `contingency`: y of action 0, less the mean y of the others.

    Args:
        policy: Gibbs by default.
        alpha: the rate α at which the light comes to be expected.
        beta: β, dopamine's push to repeat an action.
        decay: the share of the preferences that outlasts a step.
        schedule: anneals α and β.
    """

    rate_names = ("alpha", "beta")

    def __init__(
        self,
        policy: Policy | None = None,
        alpha: NonNegative = 0.02,
        beta: NonNegative = 0.3,
        decay: Fraction = 0.98,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__()
        self.policy = policy or Gibbs()
        self.alpha = hyper(alpha)
        self.beta = hyper(beta)
        self.decay = hyper(decay)
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        self.policy.build(task)
        if task.observations != Discrete(2) or self.policy.inputs < 2:
            raise SettingError("Agency needs a light to see and at least two actions, as in env=light_box")
        self.expectation = weights(torch.zeros(self.policy.inputs))
        self.preference = weights(torch.zeros(self.policy.inputs))
        self.learnt_expectation = Learnt(self.expectation, self.alpha, self.schedule)
        self.learnt_preference = Learnt(self.preference, self.beta, self.schedule)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if self.beta == 0 and self.schedule.end == 0:
            yield "decay", "beta above 0"

    def begin_episode(self, observation: Observation) -> None:
        self.policy.begin_episode()

    def probabilities(self) -> Tensor:
        return self.policy.probabilities(self.preference)

    def log_probability(self, action: Tensor) -> Tensor:
        return self.policy.log_probability(self.preference, action)

    def act(self) -> Tensor:
        return self.policy.sample(self.preference)

    def learn(self, transition: Transition) -> Signals:
        self.policy.observe(transition.action)
        expected = pick(self.expectation, transition.action)
        dopamine = transition.observation.state - expected
        done = Gradient.dense(one_hot(transition.action, self.policy.inputs).to(dopamine.dtype))
        self.learnt_expectation.reinforce(done, dopamine)
        self.preference *= self.decay[:, None]
        self.learnt_preference.reinforce(done, dopamine)
        return {"value": expected, "delta": dopamine}

    def end_episode(self, episode: Episode) -> Signals:
        return {"contingency": self.expectation[:, 0] - self.expectation[:, 1:].mean(1)}
