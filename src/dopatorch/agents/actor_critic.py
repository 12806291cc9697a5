"""The actor-critic, in which one TD error trains both the prediction and the choice."""

import torch
from torch import Tensor

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.agents.requirements import require_preference_per_action
from dopatorch.core import Fraction, Gradient, NonNegative, Observation, Task, Transition, hyper
from dopatorch.nn import Approximator, Code, Features, Gibbs, Linear, OneHot, Policy
from dopatorch.nn.traces import TraceKind, make_trace
from dopatorch.rules.td import td_error


class ActorAndCritic(PolicyAgent):
    """A policy's preferences and a state-value function, both linear by default, with no rule yet."""

    def __init__(
        self,
        features: Features | None,
        policy: Policy | None,
        value: Approximator | None,
        actor: Approximator | None,
        gamma: float,
    ) -> None:
        super().__init__(features or OneHot(), policy or Gibbs())
        self.value, self.actor, self.gamma = value or Linear(), actor or Linear(), hyper(gamma)

    def build(self, task: Task) -> None:
        super().build(task)
        self.value.build(self.features, 1)
        self.actor.build(self.features, self.policy.inputs)

    def preferences(self, code: Code) -> Tensor:
        return self.actor(code)

    def state_value(self, situation: Situation) -> Tensor:
        return self.value.at(situation.code)


class ActorCritic(ActorAndCritic):
    """The critic learns V by TD(λ) at the rate α. The actor adds β·δ to its preference for what it did.

    Args:
        features: one-hot by default.
        policy: Gibbs by default.
        value: the critic's V, linear in the features by default.
        actor: the preferences p(s, a), linear in the features by default.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        actor: Approximator | None = None,
        alpha: NonNegative = 0.1,
        beta: NonNegative = 0.1,
        gamma: Fraction = 0.95,
        lam: Fraction = 0.0,
        trace: TraceKind = "accumulating",
    ) -> None:
        super().__init__(features, policy, value, actor, gamma)
        self.alpha, self.beta, self.lam, self.trace_kind = hyper(alpha), hyper(beta), hyper(lam), trace

    def build(self, task: Task) -> None:
        super().build(task)
        if self.trace_kind == "replacing" and self.lam > 0:
            self.features.require_binary("trace=replacing")
        if type(self).actor_eligibility is ActorCritic.actor_eligibility:
            require_preference_per_action(self, task)
        blank, decay = self.here.get(), float(self.gamma * self.lam)
        seen, done = self.value.eligibility(blank.code), self.actor_eligibility(blank, torch.tensor([0]))
        self.critic_trace = make_trace(decay, seen, self.value.weight, self.trace_kind)
        self.actor_trace = make_trace(decay, done, self.actor.weight, self.trace_kind)

    def actor_eligibility(self, here: Situation, action: Tensor) -> Gradient:
        return self.actor.eligibility(here.code, action)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.critic_trace.clear()
        self.actor_trace.clear()

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value = self.value.at(here.code)
        delta = td_error(
            value, transition.reward, self.gamma, self.value.at(there.code), transition.terminated
        )
        self.value.learn(
            self.critic_trace(self.value.eligibility(here.code)).times(self.alpha * delta), self.alpha
        )
        self.actor.learn(
            self.actor_trace(self.actor_eligibility(here, transition.action)).times(self.beta * delta),
            self.beta,
        )
        return {"value": value, "delta": delta}
