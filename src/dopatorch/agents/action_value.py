"""Agents that learn Q(s, a): SARSA, Q-learning and their relatives."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.agents.base import ChoosesAhead, PolicyAgent, Signals, Situation
from dopatorch.agents.remedies import PathLimit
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
from dopatorch.learning import Learnt, TowardTarget, Trace, TraceKind, VisitCounts, WeightDecay
from dopatorch.nn import Approximator, Encoding, EpsilonGreedy, Features, Linear, OneHot, Policy, Schedule
from dopatorch.rules.choice import best_value, greedy
from dopatorch.rules.td import td_target


class ActionValueAgent(PolicyAgent):
    """Moves Q(s, a) toward r + γ·`next_value`.

    Args:
        features: one-hot by default.
        policy: ε-greedy by default.
        value: Q, linear in the features by default.
        alpha: the learning rate α.
        gamma: the discount γ.
        lam: λ. The trace fades by γλ at each step.
        trace: whether a visit adds to the trace, or replaces it.
        update: `semi_gradient` is θ += α·δ·e. `toward_target` is θ_ia += α·(target − θ_ia)·φ_i, which moves
            each active weight toward the target. They agree on a table.
        schedule: anneals α.
        decay: the factor by which all weights shrink at every step.
        path_limit: the first limit on the length of the trials that are learnt from.
        visit_power: p. Each weight learns at the rate α/nᵖ, where n counts its visits.
    """

    trains_features = True
    rate_names = ("alpha",)
    has_action_values = True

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
        self.value = value or Linear()
        self.alpha = hyper(alpha)
        self.gamma = hyper(gamma)
        self.lam = hyper(lam)
        self.trace_kind = trace
        self.toward_target = update == "toward_target"
        self.schedule = schedule or Schedule()
        self.decay = hyper(decay) if decay < 1 else None
        self.path_limit = PathLimit(path_limit) if path_limit else None
        self.visit_power = hyper(visit_power) if visit_power else None
        is_plain = lam == 0 and isinstance(self.value, Linear) and self.value.optimiser.is_plain
        if self.toward_target and not is_plain:
            raise SettingError(
                "update=toward_target takes neither traces, a network nor another optimiser; "
                "use update=semi_gradient, or lam=0 and a linear value with optimiser=sgd"
            )

    def build(self, task: Task) -> None:
        super().build(task)
        self.require_preference_per_action(task)
        if self.toward_target:
            self.features.require_unsigned("update=toward_target")
        self.value.build(self.features, self.policy.inputs)
        self.trace = Trace.of(self.value, self.features, self.gamma, self.lam, self.trace_kind)
        self.learnt_value = self._learnt(self.value, self.trace)
        if self.path_limit:
            self.path_limit.build(self.value.weight)

    def _learnt(self, q: Approximator, trace: Trace | None) -> Learnt:
        optimiser = TowardTarget() if self.toward_target else q.optimiser
        if self.visit_power is not None:
            optimiser = VisitCounts(self.visit_power, optimiser)
        if self.decay is not None:
            optimiser = WeightDecay(self.decay, optimiser)
        return Learnt(q, self.alpha, self.schedule, trace, optimiser)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if scope.single_step:
            yield "path_limit", "a task whose episodes have more than one step"

    def preferences(self, code: Encoding) -> Tensor:
        return self.value(code)

    def state_value(self, situation: Situation) -> Tensor:
        return best_value(self.preferences(situation.code), situation.legal)

    def next_value(self, transition: Transition, there: Situation) -> Tensor:
        """Returns the value of the next state, as this rule sees it; (learners,)."""
        raise NotImplementedError

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value = self.value.at(here.code, transition.action)
        next_value = self.next_value(transition, there)
        target = td_target(transition.reward, self.gamma, next_value, transition.terminated)
        delta = target - value
        gradient = self._gradient(self.value, here, transition.action)
        self.learnt_value.reinforce(gradient, delta, target=target)
        return {"value": value, "delta": delta}

    def _gradient(self, q: Approximator, here: Situation, action: Tensor) -> Gradient:
        """∇Q, or φ itself for the rule that moves each weight toward the target."""
        if self.toward_target and isinstance(q, Linear):
            return q.active(here.code, action)
        return q.eligibility(here.code, action)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        if self.path_limit:
            self.path_limit.begin_episode(self.value.weight)

    def end_episode(self, episode: Episode) -> Signals:
        if self.path_limit:
            self.path_limit.end_episode(self.value.weight, episode)
        return {}


class Sarsa(ChoosesAhead, ActionValueAgent):
    """SARSA(λ): the next value is Q(s′, a′), for the action a′ that will be taken."""

    def next_value(self, transition: Transition, there: Situation) -> Tensor:
        next_action = self.choose_next(self.preferences(there.code), transition, there)
        return pick(self.value(there.code), next_action)


class ExpectedSarsa(ActionValueAgent):
    """The next value is Σ_a π(a|s′)·Q(s′, a), which is SARSA's without the noise of the draw."""

    def next_value(self, transition: Transition, there: Situation) -> Tensor:
        pi = self.policy.probabilities(self.preferences(there.code), there.legal)
        return (pi * self.value(there.code)).sum(1)


class QLearning(ActionValueAgent):
    """Watkins's Q(λ): the next value is max_a Q(s′, a), and an action that is not greedy cuts the trace."""

    def next_value(self, transition: Transition, there: Situation) -> Tensor:
        return self.state_value(there)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        was_greedy = pick(greedy(self.value(here.code), here.legal), transition.action)
        self.trace.clear(where=~was_greedy)
        return super().update(here, transition, there)


class DoubleQ(ActionValueAgent):
    """Double Q-learning. It acts on the mean of two estimates, `value` and `twin`.

    A coin picks the one that learns. That one chooses the best next action, and the other gives its value.
    """

    trains_features = False

    def build(self, task: Task) -> None:
        if self.lam > 0 or self.path_limit:
            raise SettingError(
                "DoubleQ updates one of two estimates at a time, so it takes neither lam nor path_limit"
            )
        super().build(task)
        self.twin = self.value.replace()
        self.twin.build(self.features, self.policy.inputs)
        self.learnt_value = self._learnt(self.value, None)
        self.learnt_twin = self._learnt(self.twin, None)
        self.random = Stream()

    def preferences(self, code: Encoding) -> Tensor:
        return (self.value(code) + self.twin(code)) / 2

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        heads = self.random.uniform() < 0.5
        action = transition.action
        first = self.value(there.code)
        second = self.twin(there.code)
        chooser = torch.where(heads[:, None], first, second)
        judge = torch.where(heads[:, None], second, first)
        best = self.random.choice(greedy(chooser, there.legal).to(chooser.dtype))
        target = td_target(transition.reward, self.gamma, pick(judge, best), transition.terminated)
        value = torch.where(heads, self.value.at(here.code, action), self.twin.at(here.code, action))
        delta = target - value
        for learnt, learns in ((self.learnt_value, heads), (self.learnt_twin, ~heads)):
            gradient = self._gradient(learnt.function, here, action)
            learnt.reinforce(gradient.times(learns), delta, target=target)
        return {"value": value, "delta": delta}
