"""Coagent networks (Thomas 2011): stochastic units that each learn alone, from one broadcast error."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from dopatorch.agents.actor_critic import ActorAndCritic
from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.policy_gradient import blank_score, weight_score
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
from dopatorch.learning import Learnt, StepWeight, Trace
from dopatorch.nn import Approximator, Encoding, Features, Linear, Policy, Schedule


class Layer(Features):
    """Units that each emit a bit u, with the probability p = sig(θ·x) of being 1.

    The next layer sees [1 − u; u], so that it has a weight for silence too, and needs no bias.

    Args:
        units: how many there are.
        drive: θ·x, or any other function of the layer's input.
    """

    learnt: Learnt

    def __init__(self, units: int, drive: Approximator) -> None:
        super().__init__()
        self.units = units
        self.size = 2 * units
        self.drive = drive
        self.bits = state(torch.zeros(units))
        self.random = Stream()

    def probabilities(self, code: Encoding) -> Tensor:
        """Returns p, (learners, units)."""
        return self.drive(code).sigmoid()

    def fire(self, code: Encoding) -> Tensor:
        """Draw new bits, and return them as the next layer sees them."""
        self.bits.copy_(self.random.uniform(self.units) < self.probabilities(code))
        return self(self.bits)

    def forward(self, state: Tensor) -> Tensor:
        return torch.cat([1 - state, state], 1)

    def score(self, code: Encoding) -> Gradient:
        """Returns ∂ ln π(u|x)/∂θ = (u − p)·x, for the bits that the units last emitted."""
        return self.drive.gradient(code, self.bits - self.probabilities(code))


class Coagents(ActorAndCritic):
    """Layers of stochastic units lie between the features and the actor, which sees only the last of them.

    Every unit follows θ += β·γᵗ·δ·∂ ln π(u|x)/∂θ, from its own input x, its own output u and the critic's
    δ. No gradient passes between units, and yet on average they all follow ∇J.

    Args:
        features: one-hot by default.
        policy: Gibbs by default. It must be differentiable.
        value: the critic's V, which sees the features themselves.
        actor: the policy's preferences, linear in the last layer's bits by default.
        drive: what each hidden layer makes of its input, linear by default.
        hidden: the number of units in each layer.
        alpha: the critic's rate.
        beta: the actor's.
        beta_hidden: that of the hidden units.
        gamma: the discount γ.
        lam: λ. All traces fade by γλ at each step.
        discount_updates: the weight γᵗ, which the gradient of the discounted return from the start requires.
        schedule: anneals all three rates.
    """

    rate_names = ("alpha", "beta", "beta_hidden")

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
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, value, actor, gamma, schedule)
        self.alpha = hyper(alpha)
        self.beta = hyper(beta)
        self.beta_hidden = hyper(beta_hidden)
        self.lam = hyper(lam)
        self.step_weight = StepWeight(self.gamma, discount_updates)
        self.stack = nn.ModuleList(Layer(units, (drive or Linear()).replace()) for units in hidden)

    @property
    def layers(self) -> list[Layer]:
        """From the one that sees the features to the one that the actor sees."""
        return list(self.stack)  # type: ignore[arg-type]

    def actor_inputs(self) -> Features:
        return self.layers[-1]

    def build(self, task: Task) -> None:
        super().build(task)
        seen = Trace.of(self.value, self.features, self.gamma, self.lam)
        self.learnt_value = Learnt(self.value, self.alpha, self.schedule, seen)
        self.learnt_actor = self._learnt(self.actor, self.layers[-1], self.beta)
        for layer, inputs in zip(self.layers, [self.features, *self.layers]):
            layer.drive.build(inputs, layer.units)
            layer.learnt = self._learnt(layer.drive, inputs, self.beta_hidden)

    def _learnt(self, function: Approximator, inputs: Features, rate: Tensor) -> Learnt:
        trace = Trace(self.gamma, self.lam, like=blank_score(function, inputs))
        return Learnt(function, rate, self.schedule, trace)

    def _fire(self) -> None:
        code = self.here.get().code
        for layer in self.layers:
            code = layer.fire(code)

    def preferences(self, code: Encoding) -> Tensor:
        """Returns the actor's, if each hidden unit emits its likelier bit. They are not its whole policy."""
        for layer in self.layers:
            code = layer(layer.probabilities(code).round())
        return self.actor(code)

    def present_preferences(self) -> Tensor:
        """Returns the actor's, given what the hidden units have emitted."""
        last = self.layers[-1]
        return self.actor(last(last.bits))

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self._fire()

    def learn(self, transition: Transition) -> Signals:
        signals = super().learn(transition)
        self._fire()
        return signals

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value, delta = self.critique(here, transition, there)
        self.learnt_value.reinforce(self.value.eligibility(here.code), delta)
        code = here.code
        for layer in self.layers:
            layer.learnt.reinforce(layer.score(code).times(self.step_weight.value), delta)
            code = layer(layer.bits)
        psi = weight_score(self.policy, self.actor, Situation(code, here.legal), transition.action)
        self.learnt_actor.reinforce(psi.times(self.step_weight.value), delta)
        self.step_weight.advance()
        return {"value": value, "delta": delta}
