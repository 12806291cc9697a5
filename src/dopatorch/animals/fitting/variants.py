"""The usual additions to Q-learning and to Gibbs choice in studies of behaviour."""

import torch
from torch import Tensor

from dopatorch.agents import QLearning
from dopatorch.agents.base import Signals, Situation
from dopatorch.core import Fraction, NonNegative, Real, Transition, hyper, state
from dopatorch.core.tensors import one_hot, pick
from dopatorch.nn import Features, Gibbs, Linear, Policy
from dopatorch.rules.choice import gibbs


class FallibleQLearning(QLearning):
    """Q-learning that weighs gains and losses differently, and forgets.

    Args:
        alpha_loss: the rate where δ < 0, if it is not α.
        forgetting: the share of the way back to `initial` that the values of the other actions go.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        alpha: NonNegative = 0.1,
        alpha_loss: NonNegative | None = None,
        forgetting: Fraction = 0.0,
        initial: Real = 0.0,
        gamma: Fraction = 0.95,
    ) -> None:
        super().__init__(features, policy or Gibbs(), Linear(initial), alpha, gamma)
        self.alpha_loss = None if alpha_loss is None else hyper(alpha_loss)
        self.forgetting = hyper(forgetting)
        self.initial = hyper(initial)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        forgotten = self.forgetting[:, None] * (self.initial[:, None] - self.value(here.code))
        signals = super().update(here, transition, there)
        extra_rate = 0 if self.alpha_loss is None else self.alpha_loss - self.alpha
        extra = extra_rate * signals["delta"].clamp(max=0)
        change = torch.where(one_hot(transition.action, self.policy.inputs), extra[:, None], forgotten)
        self.value.learn(self.value.gradient(here.code, change))
        return signals


class HabitualGibbs(Gibbs):
    """π(a) ∝ exp(β·Q_a + bias·[a is the last arm] + perseveration·[a was the previous choice])."""

    def __init__(self, beta: NonNegative = 1.0, bias: Real = 0.0, perseveration: Real = 0.0) -> None:
        super().__init__(beta)
        self.bias = hyper(bias)
        self.perseveration = hyper(perseveration)
        self.previous = state(-1)  # it outlasts an episode, which in a bandit is one trial

    def observe(self, action: Tensor) -> None:
        self.previous.copy_(action)

    def _log_probabilities(self, values: Tensor, legal: Tensor | None) -> Tensor:
        last = one_hot(torch.full_like(self.previous, self.inputs - 1), self.inputs)
        habit = self.bias[:, None] * last + self.perseveration[:, None] * one_hot(self.previous, self.inputs)
        return gibbs(self.beta[:, None] * values + habit, torch.ones_like(self.beta), legal)

    def probabilities(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        return self._log_probabilities(values, legal).exp()

    def log_probability(self, values: Tensor, action: Tensor, legal: Tensor | None = None) -> Tensor:
        return pick(self._log_probabilities(values, legal), action)
