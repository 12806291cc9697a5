"""Coagent networks (Thomas 2011): stochastic units that each learn alone, from one broadcast error."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.agents.policy_gradient import GradientFollower, weight_score
from dopatorch.core import (
    Count,
    Fraction,
    Gradient,
    NonNegative,
    Observation,
    Stream,
    Task,
    Transition,
    hyper,
    state,
)
from dopatorch.nn import Approximator, Code, Features, Linear, Policy
from dopatorch.nn.traces import make_trace
from dopatorch.rules.td import td_error


class Layer(Features):
    """Units that each emit a bit u, with the probability p = sig(θ·x) of being 1.

    The next layer sees [1 − u; u], so that it has a weight for silence too, and needs no bias.
    """

    def __init__(self, units: int, drive: Approximator) -> None:
        super().__init__()
        self.units, self.size, self.drive = units, 2 * units, drive
        self.bits, self.random = state(torch.zeros(units)), Stream()

    def connect(self, source: Features, decay: float) -> None:
        self.drive.build(source, self.units)
        self.trace = make_trace(decay, self.score(source.blank()), self.drive.weight)

    def probabilities(self, code: Code) -> Tensor:
        return self.drive(code).sigmoid()

    def fire(self, code: Code) -> Tensor:
        """Draw new bits, and return them as the next layer sees them."""
        return self(self.bits.copy_(self.random.uniform(self.units) < self.probabilities(code)))

    def forward(self, state: Tensor) -> Tensor:
        return torch.cat([1 - state, state], 1)

    def score(self, code: Code) -> Gradient:
        """∂ ln π(u|x)/∂θ = (u − p)·x, for the bits that the units last emitted."""
        return self.drive.gradient(code, self.bits - self.probabilities(code))


class Coagents(GradientFollower):
    """Layers of stochastic units lie between the features and the actor, which sees only the last of them.

    Every unit follows θ += β·γᵗ·δ·∂ ln π(u|x)/∂θ, from its own input x, its own output u and the critic's
    δ. No gradient passes between units, and yet on average they all follow ∇J.

    Args:
        value: the critic's V, which sees the features themselves.
        drive: what each hidden layer makes of its input, linear by default.
        hidden: the number of units in each layer.
        alpha: the critic's rate.
        beta: the actor's.
        beta_hidden: that of the hidden units.
        discount_updates: the weight γᵗ, which the gradient of the discounted return from the start requires.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        actor: Approximator | None = None,
        drive: Approximator | None = None,
        hidden: Annotated[Sequence[Count], Field(min_length=1)] = (8,),
        alpha: NonNegative = 0.1,
        beta: NonNegative = 0.003,
        beta_hidden: NonNegative = 0.3,
        gamma: Fraction = 0.99,
        lam: Fraction = 0.0,
        discount_updates: bool = True,
    ) -> None:
        super().__init__(features, policy, value, actor, gamma, discount_updates)
        self.alpha, self.beta, self.beta_hidden, self.lam = map(hyper, (alpha, beta, beta_hidden, lam))
        self.stack = nn.ModuleList(Layer(units, (drive or Linear()).replace()) for units in hidden)

    @property
    def layers(self) -> list[Layer]:
        return list(self.stack)  # type: ignore[arg-type]

    def build(self, task: Task) -> None:
        PolicyAgent.build(self, task)
        decay, last = float(self.gamma * self.lam), self.layers[-1]
        for layer, source in zip(self.layers, [self.features, *self.layers]):
            layer.connect(source, decay)
        self.value.build(self.features, 1)
        self.actor.build(last, self.policy.inputs)
        seen = self.value.eligibility(self.features.blank())
        done = self.actor.gradient(last.blank(), torch.zeros(1, self.policy.inputs))
        self.critic_trace = make_trace(decay, seen, self.value.weight)
        self.actor_trace = make_trace(decay, done, self.actor.weight)

    def _fire(self) -> None:
        code = self.here.get().code
        for layer in self.layers:
            code = layer.fire(code)

    def _seen_by_actor(self) -> Situation:
        return Situation(self.layers[-1](self.layers[-1].bits), self.here.get().legal)

    def preferences(self, code: Code) -> Tensor:
        """The actor's, if each hidden unit emits its likelier bit. So they are not its whole policy."""
        for layer in self.layers:
            code = layer(layer.probabilities(code).round())
        return self.actor(code)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        for trace in (self.critic_trace, self.actor_trace, *(layer.trace for layer in self.layers)):
            trace.clear()
        self._fire()

    def probabilities(self) -> Tensor:
        """Given what the hidden units have emitted."""
        code, legal = self._seen_by_actor()
        return self.policy.probabilities(self.actor(code), legal)

    def act(self) -> Tensor:
        code, legal = self._seen_by_actor()
        return self.policy.sample(self.actor(code), legal)

    def learn(self, transition: Transition) -> Signals:
        signals = super().learn(transition)
        self._fire()
        return signals

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value, next_value = self.state_value(here), self.state_value(there)
        delta = td_error(value, transition.reward, self.gamma, next_value, transition.terminated)

        def teach(function: Approximator, trace: Gradient, rate: Tensor) -> None:
            function.learn(trace.times(rate * delta), rate)

        teach(self.value, self.critic_trace(self.value.eligibility(here.code)), self.alpha)
        code, weight = here.code, self.step_weight.value
        for layer in self.layers:
            teach(layer.drive, layer.trace(layer.score(code).times(weight)), self.beta_hidden)
            code = layer(layer.bits)
        psi = weight_score(self.policy, self.actor, Situation(code, here.legal), transition.action)
        teach(self.actor, self.actor_trace(psi.times(weight)), self.beta)
        self.step_weight.advance()
        return {"value": value, "delta": delta}
