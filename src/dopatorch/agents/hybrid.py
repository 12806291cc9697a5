"""Model-based and model-free values, mixed, in the two-step task (after Daw et al. 2011)."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.checks import Idle, Scope
from dopatorch.core import Fraction, NonNegative, Observation, Real, Task, Transition, hyper, state, weights
from dopatorch.core.tensors import one_hot, pick, pick_row
from dopatorch.errors import SettingError
from dopatorch.nn import Gibbs
from dopatorch.rules.td import td_error
from dopatorch.spaces.stages import COMMON, TwoStages


class Hybrid(Agent):
    """SARSA(λ) learns Q₁ and Q₂ of the two stages. The first choice also plans with Q₂:

        MB(c) = p·max Q₂(c, ·) + (1 − p)·max Q₂(1 − c, ·)
        P(c) ∝ exp(β₁·[w·MB(c) + (1 − w)·Q₁(c)] + π·[c was the previous first choice])
        P(b) ∝ exp(β₂·Q₂(s, b))

    Args:
        alpha1: α₁, the rate of Q₁.
        beta1: β₁.
        alpha2: α₂, the rate of Q₂. None is α₁.
        beta2: β₂. None is β₁.
        lam: λ, the share of the second stage's δ that reaches Q₁.
        w: the weight of the model-based values.
        perseveration: π.
        common: p, the probability that the agent believes the usual transition to have.
        form: `hbayesdm` computes that δ again once Q₂ has learnt, which multiplies it by 1 − α₂.
    """

    def __init__(
        self,
        alpha1: Fraction = 0.5,
        beta1: NonNegative = 5.0,
        alpha2: Fraction | None = None,
        beta2: NonNegative | None = None,
        lam: Fraction = 1.0,
        w: Fraction = 0.5,
        perseveration: Real = 0.0,
        common: Fraction = COMMON,
        form: Literal["daw", "hbayesdm"] = "daw",
    ) -> None:
        super().__init__()
        self.alpha1 = hyper(alpha1)
        self.beta1 = hyper(beta1)
        self.alpha2 = hyper(alpha1 if alpha2 is None else alpha2)
        self.beta2 = hyper(beta1 if beta2 is None else beta2)
        self.lam = hyper(lam)
        self.w = hyper(w)
        self.perseveration = hyper(perseveration)
        self.common = hyper(common)
        self.recomputes = form == "hbayesdm"
        self.q = weights(torch.zeros(3, 2))  # Q₁, and Q₂ of each second state
        self.state = state(0)
        self.first_choice = state(-1)
        self.second_choice = state(0)
        self.softmax = Gibbs(1.0)

    def build(self, task: Task) -> None:
        if not isinstance(task.observations, TwoStages):
            raise SettingError(
                "Hybrid needs the two-step task: env=two_step, or a table in which every trial has one first "
                "state, one of two second states, and a choice of two in each"
            )
        self.softmax.build(task)

    def idle_settings(self, scope: Scope) -> Idle:
        if self.w == 0:
            yield "common", "w above 0"
        if self.w == 1:
            yield "lam form", "w below 1"
        if self.lam == 0:
            yield "form", "lam above 0"

    def begin_episode(self, observation: Observation) -> None:
        self.state.copy_(observation.state)

    def _first_log_odds(self) -> Tensor:
        best = self.q[:, 1:].amax(2)
        model_based = torch.lerp(best.flip(1), best, self.common[:, None])
        mixed = torch.lerp(self.q[:, 0], model_based, self.w[:, None])
        return self.beta1[:, None] * mixed + self.perseveration[:, None] * one_hot(self.first_choice, 2)

    def _log_odds(self) -> Tensor:
        second = self.beta2[:, None] * pick_row(self.q, self.state)
        return torch.where(self.state[:, None] == 0, self._first_log_odds(), second)

    def probabilities(self) -> Tensor:
        return self.softmax.probabilities(self._log_odds())

    def log_probability(self, action: Tensor) -> Tensor:
        return self.softmax.log_probability(self._log_odds(), action)

    def act(self) -> Tensor:
        return torch.where(self.state == 0, self.softmax.sample(self._first_log_odds()), self.second_choice)

    def learn(self, transition: Transition) -> Signals:
        is_first = self.state == 0
        there = torch.where(is_first, transition.observation.state, 0)
        next_values = pick_row(self.q, there)
        ahead = transition.next_action
        if ahead is None:  # as in SARSA, the first δ needs the second choice
            ahead = self.softmax.sample(self.beta2[:, None] * next_values)
        self.first_choice.copy_(torch.where(is_first, transition.action, self.first_choice))
        self.second_choice.copy_(ahead)
        value = pick(pick_row(self.q, self.state), transition.action)
        undiscounted = torch.ones_like(value)
        delta = td_error(value, transition.reward, undiscounted, pick(next_values, ahead), ~is_first)
        carried = (1 - self.alpha2) * delta if self.recomputes else delta
        self._add(self.state, transition.action, torch.where(is_first, self.alpha1, self.alpha2) * delta)
        self._add(0, self.first_choice, torch.where(is_first, 0, self.lam * self.alpha1 * carried))
        self.state.copy_(there)
        return {"value": value, "delta": delta}

    def _add(self, state: Tensor | int, action: Tensor, change: Tensor) -> None:
        self.q.view(-1, 6).scatter_add_(1, (2 * state + action)[:, None], change[:, None])
