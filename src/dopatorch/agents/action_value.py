"""Agents that learn Q(s, a): SARSA, Q-learning and their relatives."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.agents.base import Planner, PolicyAgent, Signals, Situation
from dopatorch.agents.remedies import PathLimit, WeightDecay
from dopatorch.agents.requirements import require_preference_per_action
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Episode,
    Fraction,
    Gradient,
    NonNegative,
    Observation,
    Positive,
    Stream,
    Task,
    Transition,
    hyper,
)
from dopatorch.core.tensors import pick
from dopatorch.errors import SettingError
from dopatorch.nn import Approximator, Code, EpsilonGreedy, Features, Linear, OneHot, Policy, Schedule
from dopatorch.nn.traces import TraceKind, make_trace
from dopatorch.nn.visits import Visits
from dopatorch.rules.choice import best_value, greedy
from dopatorch.rules.td import td_target


class ActionValueAgent(PolicyAgent):
    """Moves Q(s, a) toward r + γ·`next_value`.

    Args:
        features: one-hot by default.
        policy: ε-greedy by default.
        value: Q, linear in the features by default.
        update: `semi_gradient` is θ += α·δ·e. `toward_target` is θ_ia += α·(target − θ_ia)·φ_i, which moves
            each active weight toward the target. They agree on a table.
        schedule: anneals α.
        decay: the factor by which all weights shrink at every step.
        path_limit: the first limit on the length of the trials that are learnt from.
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
        update: Literal["semi_gradient", "toward_target"] = "semi_gradient",
        schedule: Schedule | None = None,
        decay: Fraction = 1.0,
        path_limit: Positive | None = None,
        visit_power: Fraction = 0.0,
    ) -> None:
        super().__init__(features or OneHot(), policy or EpsilonGreedy())
        self.value, self.schedule = value or Linear(), schedule or Schedule()
        self.alpha, self.gamma, self.lam = hyper(alpha), hyper(gamma), hyper(lam)
        self.trace_kind, self.toward_target, self.first_limit = trace, update == "toward_target", path_limit
        self.decay, self.visit_power = WeightDecay(decay) if decay < 1 else None, visit_power
        if self.toward_target and (lam > 0 or not isinstance(self.value, Linear)):
            raise SettingError(
                "update=toward_target takes neither traces nor a network; "
                "use update=semi_gradient, or lam=0 and a linear value"
            )

    def build(self, task: Task) -> None:
        super().build(task)
        require_preference_per_action(self, task)
        if self.toward_target:
            self.features.require_unsigned("update=toward_target")
        if self.trace_kind == "replacing" and self.lam > 0:
            self.features.require_binary("trace=replacing")
        self.value.build(self.features, self.policy.inputs)
        self.visits = Visits(self.visit_power, self.value.weight) if self.visit_power else None
        example = self.value.eligibility(self.features.blank(), torch.tensor([0]))
        self.trace = make_trace(float(self.gamma * self.lam), example, self.value.weight, self.trace_kind)
        self.path_limit = PathLimit(self.first_limit, self.value.weight) if self.first_limit else None

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        yield from self.schedule.idle_with("alpha", self.alpha)
        if scope.single_step:
            yield "path_limit", "a task whose episodes have more than one step"

    def preferences(self, code: Code) -> Tensor:
        return self.value(code)

    def state_value(self, situation: Situation) -> Tensor:
        return best_value(self.preferences(situation.code), situation.legal)

    def next_value(self, transition: Transition, there: Situation) -> Tensor:
        raise NotImplementedError

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value = self.value.at(here.code, transition.action)
        target = td_target(
            transition.reward, self.gamma, self.next_value(transition, there), transition.terminated
        )
        visit = self._visit(self.value, here, transition.action)
        self._move(self.value, self.visits, visit, value, target)
        return {"value": value, "delta": target - value}

    def _visit(self, q: Approximator, here: Situation, action: Tensor) -> Gradient:
        """φ for the rule that moves each weight toward the target, and otherwise ∇Q."""
        if self.toward_target and isinstance(q, Linear):
            return q.active(here.code, action)
        return q.eligibility(here.code, action)

    def _move(
        self, q: Approximator, visits: Visits | None, visit: Gradient, value: Tensor, target: Tensor
    ) -> None:
        eligibility = self.trace(visit)
        current = eligibility.touched(q.weight) if self.toward_target else value[:, None, None]
        alpha = self.schedule(self.alpha)
        change = eligibility.times(alpha[:, None, None] * (target[:, None, None] - current))
        q.learn(visits(visit, change) if visits else change, alpha)
        if self.decay:
            self.decay(q.weight)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.trace.clear()
        if self.path_limit:
            self.path_limit.begin_episode(self.value.weight)

    def end_episode(self, episode: Episode) -> Signals:
        if self.path_limit:
            self.path_limit.end_episode(self.value.weight, episode)
        return {}


class Sarsa(Planner, ActionValueAgent):
    """SARSA(λ): the next value is Q(s′, a′), for the action a′ that will be taken."""

    def next_value(self, transition: Transition, there: Situation) -> Tensor:
        values = self.value(there.code)
        return pick(values, self.plan(values, transition, there))


class ExpectedSarsa(ActionValueAgent):
    """The next value is Σ_a π(a|s′)·Q(s′, a), which is SARSA's without the noise of the draw."""

    def next_value(self, transition: Transition, there: Situation) -> Tensor:
        values = self.value(there.code)
        return (self.policy.probabilities(values, there.legal) * values).sum(1)


class QLearning(ActionValueAgent):
    """Watkins's Q(λ): the next value is max_a Q(s′, a), and an action that is not greedy cuts the trace."""

    def next_value(self, transition: Transition, there: Situation) -> Tensor:
        return self.state_value(there)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        self.trace.clear(where=~pick(greedy(self.value(here.code), here.legal), transition.action))
        return super().update(here, transition, there)


class DoubleQ(ActionValueAgent):
    """Double Q-learning. It acts on the mean of two estimates, `value` and `twin`.

    A coin picks the one that learns. That one chooses the best next action, and the other gives its value.
    """

    def build(self, task: Task) -> None:
        if self.lam > 0 or self.first_limit:
            raise SettingError(
                "DoubleQ updates one of two estimates at a time, so it takes neither lam nor path_limit"
            )
        super().build(task)
        self.twin, self.random = self.value.replace(), Stream()
        self.twin.build(self.features, self.policy.inputs)
        self.twin_visits = Visits(self.visit_power, self.twin.weight) if self.visit_power else None

    def preferences(self, code: Code) -> Tensor:
        return (self.value(code) + self.twin(code)) / 2

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        heads, action = self.random.uniform() < 0.5, transition.action
        first, second = self.value(there.code), self.twin(there.code)
        chooser, judge = (
            torch.where(heads[:, None], first, second),
            torch.where(heads[:, None], second, first),
        )
        best = self.random.choice(greedy(chooser, there.legal).to(chooser.dtype))
        target = td_target(transition.reward, self.gamma, pick(judge, best), transition.terminated)
        value = torch.where(heads, self.value.at(here.code, action), self.twin.at(here.code, action))
        for q, visits, learns in ((self.value, self.visits, heads), (self.twin, self.twin_visits, ~heads)):
            self._move(q, visits, self._visit(q, here, action).times(learns), value, target)
        return {"value": value, "delta": target - value}
