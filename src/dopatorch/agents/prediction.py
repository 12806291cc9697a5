"""Prediction: following a fixed policy, and learning its state values V by temporal differences."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.agents.requirements import require_preference_per_action
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Discrete,
    Fraction,
    Gradient,
    NonNegative,
    Observation,
    Task,
    Transition,
    hyper,
    shared,
    state,
)
from dopatorch.core.tensors import pick, share
from dopatorch.errors import BadValue
from dopatorch.nn import Approximator, Code, Features, Gibbs, Linear, OneHot, Policy, Schedule
from dopatorch.nn.traces import DenseTrace, TraceKind, make_trace
from dopatorch.nn.visits import Visits
from dopatorch.rules.td import td_error

Odds = Sequence[NonNegative] | Sequence[Sequence[NonNegative]] | np.ndarray
NEVER = -1e4  # ln 0, kept finite so that every policy can take it


def _odds_table(name: str, odds: Odds, task: Task, actions: int) -> Tensor:
    """(1, actions), or a row for each state."""
    states = [(task.observations.size, actions)] if isinstance(task.observations, Discrete) else []
    shapes = [(actions,), *states]
    if len({np.shape(row) for row in odds}) > 1 or np.shape(odds) not in shapes:
        raise BadValue(name, f" must have the shape {' or '.join(map(str, shapes))} on this task")
    table = np.asarray(odds, float).reshape(-1, actions)
    if not np.isfinite(table).all() or (table < 0).any() or not table.any():
        raise BadValue(name, " must be finite, never negative, and not all 0")
    return torch.tensor(np.where(table.any(1, keepdims=True), table, 1.0).tolist())


def _row(table: Tensor, place: Tensor) -> Tensor:
    return table.expand(len(place), -1) if len(table) == 1 else table[place]


class Predictor(PolicyAgent):
    """Its preferences are ln `odds` and never change, so the Gibbs policy acts in proportion to the odds."""

    def __init__(
        self,
        features: Features | None,
        policy: Policy | None,
        value: Approximator | None,
        alpha: float,
        gamma: float,
        odds: Odds | None,
        schedule: Schedule | None,
        visit_power: float,
    ) -> None:
        super().__init__(features or OneHot(), policy or Gibbs())
        self.value, self.schedule = value or Linear(), schedule or Schedule()
        self.alpha, self.gamma, self.odds, self.visit_power = hyper(alpha), hyper(gamma), odds, visit_power

    def build(self, task: Task) -> None:
        super().build(task)
        require_preference_per_action(self, task)
        self.value.build(self.features, 1)
        odds = [1.0] * self.policy.inputs if self.odds is None else self.odds
        self.log_odds = shared(
            _odds_table("agent.odds", odds, task, self.policy.inputs).log().clamp(min=NEVER)
        )
        self.visits = Visits(self.visit_power, self.value.weight) if self.visit_power else None
        self.finite, self.place = isinstance(task.observations, Discrete), state(0)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        yield from self.schedule.idle_with("alpha", self.alpha)
        if not self.policy.remembers and (self.log_odds == self.log_odds[:, :1]).all():
            yield "policy", "agent.odds that differ between the actions"

    def preferences(self, code: Code) -> Tensor:
        return _row(self.log_odds, self.place)

    def behaviour(self, place: Tensor, legal: Tensor | None) -> Tensor:
        """The policy that is followed, at these states of a finite task."""
        return self.policy.probabilities(_row(self.log_odds, place), legal)

    def evaluated_policy(self, place: Tensor, legal: Tensor | None) -> Tensor:
        """The policy whose values are learnt."""
        return self.behaviour(place, legal)

    def state_value(self, situation: Situation) -> Tensor:
        return self.value.at(situation.code)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self._arrive(observation)

    def learn(self, transition: Transition) -> Signals:
        signals = super().learn(transition)
        self._arrive(transition.observation)
        return signals

    def _arrive(self, observation: Observation) -> None:
        if self.finite:
            self.place.copy_(observation.state)

    def _error(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value, later = self.value.at(here.code), self.value.at(there.code)
        return {
            "value": value,
            "delta": td_error(value, transition.reward, self.gamma, later, transition.terminated),
        }

    def _move(self, visit: Gradient, eligibility: Gradient, error: Tensor) -> None:
        alpha = self.schedule(self.alpha)
        change = eligibility.times(alpha * error)
        self.value.learn(self.visits(visit, change) if self.visits else change, alpha)


class TD(Predictor):
    """TD(λ): e ← ρ·(γλ·e + ∇V), and θ += α·δ·e.

    Args:
        odds: of the actions, in all states or with a row for each. By default they are equal.
        target: the odds of another policy to evaluate, off-policy, with ρ = target(a|s) / behaviour(a|s).
        schedule: anneals α.
        visit_power: p. Each weight learns at the rate α/nᵖ, where n counts its visits.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        alpha: NonNegative = 0.1,
        gamma: Fraction = 0.95,
        lam: Fraction = 0.0,
        trace: TraceKind = "accumulating",
        odds: Odds | None = None,
        target: Odds | None = None,
        schedule: Schedule | None = None,
        visit_power: Fraction = 0.0,
    ) -> None:
        super().__init__(features, policy, value, alpha, gamma, odds, schedule, visit_power)
        self.lam, self.trace_kind, self.target = hyper(lam), trace, target

    def build(self, task: Task) -> None:
        super().build(task)
        decay, replacing = float(self.gamma * self.lam), self.trace_kind == "replacing"
        if replacing and decay:
            self.features.require_binary("trace=replacing")
        self.target_odds = None if self.target is None else shared(self._covered(self.target, task))
        self.trace = (
            DenseTrace(decay, replacing, self.value.weight.numel())  # ρ can keep an old visit from fading
            if decay and self.target is not None
            else make_trace(
                decay, self.value.eligibility(self.features.blank()), self.value.weight, self.trace_kind
            )
        )

    def _covered(self, target: Odds, task: Task) -> Tensor:
        if self.policy.remembers:
            raise BadValue(
                "agent.target", f" needs a policy with no memory, and {type(self.policy).__name__} has one"
            )
        odds = _odds_table("agent.target", target, task, self.policy.inputs)
        for place, action in (
            ((odds > 0) & (self.policy.probabilities(self.log_odds) == 0)).nonzero().tolist()
        ):
            raise BadValue(
                "agent.target", f" takes action {action} in state {place}, and the behaviour never does"
            )
        return odds

    def evaluated_policy(self, place: Tensor, legal: Tensor | None) -> Tensor:
        if self.target_odds is None:
            return super().evaluated_policy(place, legal)
        odds = _row(self.target_odds, place)
        if legal is not None:
            odds = torch.where((odds * legal).sum(1, keepdim=True) > 0, odds, 1) * legal
        return odds / odds.sum(1, keepdim=True)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.trace.clear()

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        signals, visit = self._error(here, transition, there), self.value.eligibility(here.code)
        if self.target_odds is not None:
            ratios = share(self.evaluated_policy(self.place, here.legal), self.probabilities())
            visit = visit.times(rho := pick(ratios, transition.action))
            if isinstance(self.trace, DenseTrace):
                self.trace.values *= rho[:, None]
        self._move(visit, self.trace(visit), signals["delta"])
        return signals
