"""Prediction: following a fixed policy, and learning its state values V by temporal differences."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Discrete,
    Fraction,
    NonNegative,
    Observation,
    Task,
    Transition,
    hyper,
    shared,
    state,
)
from dopatorch.core.part import redefines
from dopatorch.core.tensors import pick, share
from dopatorch.errors import BadValue
from dopatorch.learning import Learnt, Trace, TraceKind, VisitCounts
from dopatorch.nn import Approximator, Encoding, Features, Gibbs, Linear, OneHot, Policy, Schedule
from dopatorch.rules.choice import allowed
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
    """The base of agents that learn V for a fixed policy, whose preferences are ln `odds`.

    Its arguments are those of `TD`.
    """

    trains_features = True
    rate_names: ClassVar[tuple[str, ...]] = ("alpha",)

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
        self.value = value or Linear()
        self.alpha = hyper(alpha)
        self.gamma = hyper(gamma)
        self.odds = odds
        self.schedule = schedule or Schedule()
        self.visit_power = hyper(visit_power) if visit_power else None

    def build(self, task: Task) -> None:
        super().build(task)
        self.require_preference_per_action(task)
        self.value.build(self.features, 1)
        odds = [1.0] * self.policy.inputs if self.odds is None else self.odds
        table = _odds_table("agent.odds", odds, task, self.policy.inputs)
        self.log_odds = shared(table.log().clamp(min=NEVER))
        self.finite = isinstance(task.observations, Discrete)
        self.place = state(0)
        follows_odds = self.follows_preferences and not redefines(self, Predictor, "preferences")
        self.wanders = follows_odds and self.odds is None and type(self.policy) is Gibbs

    def _learnt(self, trace: Trace | None) -> Learnt:
        counting = None if self.visit_power is None else VisitCounts(self.visit_power, self.value.optimiser)
        return Learnt(self.value, self.alpha, self.schedule, trace, counting)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if not self.policy.remembers and (self.log_odds == self.log_odds[:, :1]).all():
            yield "policy", "agent.odds that differ between the actions"

    def preferences(self, code: Encoding) -> Tensor:
        return _row(self.log_odds, self.place)

    def act(self) -> Tensor:
        if not self.wanders:
            return super().act()
        legal = self.here.get().legal
        if legal is None:
            return self.policy.random.integers(self.policy.inputs)  # a softmax would double a step's time
        odds = allowed(self.present_preferences(), legal)
        return self.policy.random.choice(odds / odds.sum(1, keepdim=True))

    def behaviour(self, place: Tensor, legal: Tensor | None) -> Tensor:
        """Returns the policy that is followed at these states of a finite task, (learners, actions)."""
        return self.policy.probabilities(_row(self.log_odds, place), legal)

    def evaluated_policy(self, place: Tensor, legal: Tensor | None) -> Tensor:
        """Returns the policy whose values are learnt, (learners, actions)."""
        return self.behaviour(place, legal)

    def is_plain_td(self) -> bool:
        """Returns whether one learner's rule is θ += α·ρ·δ·∇V, with no trace and a constant α."""
        return False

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

    def _signals(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value = self.state_value(here)
        next_value = self.state_value(there)
        delta = td_error(value, transition.reward, self.gamma, next_value, transition.terminated)
        return {"value": value, "delta": delta}


class TD(Predictor):
    """TD(λ): e ← ρ·(γλ·e + ∇V), and θ += α·δ·e.

    Args:
        features: one-hot by default.
        policy: Gibbs by default, which acts in proportion to the odds.
        value: V, linear in the features by default.
        alpha: the learning rate α.
        gamma: the discount γ.
        lam: λ. The trace fades by γλ at each step.
        trace: whether a visit adds to the trace, or replaces it.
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
        self.lam = hyper(lam)
        self.trace_kind = trace
        self.target = target

    def build(self, task: Task) -> None:
        super().build(task)
        self.target_odds = None if self.target is None else shared(self._covered(self.target, task))
        self.trace = Trace.of(self.value, self.features, self.gamma, self.lam, self.trace_kind)
        self.learnt_value = self._learnt(self.trace)
        if self.target is not None and self.trace.decay > 0:
            self.trace.reserve(1.0)  # ρ can keep an old visit from fading

    def _covered(self, target: Odds, task: Task) -> Tensor:
        if self.policy.remembers:
            raise BadValue(
                "agent.target", f" needs a policy with no memory, and {type(self.policy).__name__} has one"
            )
        odds = _odds_table("agent.target", target, task, self.policy.inputs)
        uncovered = (odds > 0) & (self.policy.probabilities(self.log_odds) == 0)
        if uncovered.any():
            place, action = uncovered.nonzero()[0].tolist()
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

    def is_plain_td(self) -> bool:
        return self.schedule.kind == "constant" and self.learnt_value.optimiser.is_plain and not self.lam

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        signals = self._signals(here, transition, there)
        gradient = self.value.eligibility(here.code)
        if self.target_odds is not None:
            ratios = share(self.evaluated_policy(self.place, here.legal), self.probabilities())
            rho = pick(ratios, transition.action)
            gradient = gradient.times(rho)
            self.trace.scale(rho)
        self.learnt_value.reinforce(gradient, signals["delta"])
        return signals
