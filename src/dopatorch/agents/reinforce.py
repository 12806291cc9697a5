"""Policy gradients from whole returns: REINFORCE, and the natural policy gradient."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.policy_gradient import GradientFollower, preference_score
from dopatorch.agents.returns import sum_returns
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Count,
    Episode,
    Fraction,
    Gradient,
    NonNegative,
    Positive,
    Task,
    Transition,
    hyper,
    state,
)
from dopatorch.nn import Approximator, Code, Features, Linear, Policy
from dopatorch.nn.batches import Batches
from dopatorch.nn.memory import Memory
from dopatorch.nn.metrics import Fisher, Metric
from dopatorch.rules.natural import limited_step


class Step(NamedTuple):
    code: Code
    score: Tensor
    """∂ ln π(a|s)/∂ the actor's outputs."""
    weight: Tensor
    """γᵗ, or 1, as a share of the batch."""
    gain: Tensor
    """The reward, until the end of the episode turns it into the return G."""


class Reinforce(GradientFollower):
    """After each episode, θ += α·Σ_t γᵗ·(G_t − b(s_t))·ψ_t, where G_t is the return from step t on.

    The baseline b is `value`. It follows b += α_v·(G_t − b)·∇b after each use, and stands in for the rest
    of the return where a time limit cuts an episode short.

    Args:
        baseline: without one, b = 0.
        batch: the number of episodes over which each update is averaged.
        discount_updates: the weight γᵗ, which the gradient of the discounted return from the start requires.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        actor: Approximator | None = None,
        alpha: NonNegative = 0.01,
        alpha_v: NonNegative = 0.05,
        gamma: Fraction = 0.99,
        baseline: bool = True,
        batch: Count = 1,
        discount_updates: bool = True,
    ) -> None:
        super().__init__(features, policy, value, actor, gamma, discount_updates)
        self.alpha, self.alpha_v, self.baseline = hyper(alpha), hyper(alpha_v), baseline
        self.batches = Batches(batch)

    def build(self, task: Task) -> None:
        super().build(task)
        example = Step(self.features.blank(), torch.zeros(1, self.policy.inputs), *torch.zeros(2, 1))
        self.memory = Memory[Step](example, int(self.batches.size) * task.max_steps)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        yield from scope.misses("batch", int(self.batches.size) - 1)
        if not self.baseline:
            yield "alpha_v value", "baseline=true"

    def state_value(self, situation: Situation) -> Tensor:
        return self._baseline(situation.code)

    def _baseline(self, code: Code) -> Tensor:
        return self.value.at(code) if self.baseline else torch.zeros_like(self.gamma)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        score = preference_score(self.policy, self.actor, here, transition.action)
        weight = self.step_weight.value / self.batches.size
        self.memory.append(Step(here.code, score, weight, transition.reward))
        self.step_weight.advance()
        return {"value": self._baseline(here.code)}

    def end_episode(self, episode: Episode) -> Signals:
        gains, last_value = self.memory.slots.get().gain, self._baseline(self.here.get().code)
        sum_returns(gains, self.memory.count, episode, self.gamma, last_value)
        self.ascend()
        self.memory.clear(self.batches.ending)
        return {}

    def credit(self, take: Callable[[Gradient], object]) -> None:
        """Hand each step's share of the gradient to `take`, and teach the baseline."""

        def visit(step: Step, real: Tensor) -> None:
            advantage = torch.where(real, step.gain - self._baseline(step.code), 0)
            take(self.actor.gradient(step.code, step.score).times(step.weight * advantage))
            if self.baseline:
                change = self.value.eligibility(step.code).times(self.alpha_v * advantage)
                self.value.learn(change, self.alpha_v)

        self.memory.for_each(self.batches.ending, visit)

    def gradient(self) -> Tensor:
        """The batch's estimate of ∇J, (learners, weights), or 0 where the batch goes on."""
        total = torch.zeros_like(self.actor.weight).flatten(1)
        self.credit(lambda part: part.add_to(total))
        return total

    def ascend(self) -> None:
        # A linear actor's ψ does not depend on θ, so it needs no sum of the table's size.
        if isinstance(self.actor, Linear):
            self.credit(lambda part: self.actor.learn(part.times(self.alpha), self.alpha))
        else:
            self.actor.learn(Gradient.dense(self.gradient()).times(self.alpha), self.alpha)


class NaturalPolicyGradient(Reinforce):
    """θ += α·G⁻¹·∇J, with REINFORCE's estimate of ∇J (Kakade 2001).

    Args:
        metric: G, by default the Fisher matrix of the same batch.
        max_step: the greatest length of a change in θ, if there is to be one.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        actor: Approximator | None = None,
        metric: Metric | None = None,
        alpha: NonNegative = 0.1,
        alpha_v: NonNegative = 0.05,
        gamma: Fraction = 0.99,
        baseline: bool = True,
        batch: Count = 5,
        max_step: Positive | None = None,
        discount_updates: bool = True,
    ) -> None:
        super().__init__(
            features, policy, value, actor, alpha, alpha_v, gamma, baseline, batch, discount_updates
        )
        self.metric, self.max_step = metric or Fisher(), hyper(max_step or torch.inf)

    def build(self, task: Task) -> None:
        super().build(task)
        self.metric.build(self.actor.weight.numel())
        self.w = state(torch.zeros(self.metric.size))

    def scores(self, take: Callable[[Gradient, Tensor], object]) -> None:
        """Hand the score and the weight of each step in the batch to `take`."""
        self.memory.for_each(
            self.batches.ending,
            lambda step, real: take(self.actor.gradient(step.code, step.score), step.weight * real),
        )

    def ascend(self) -> None:
        theta = self.actor.weight.flatten(1)
        self.batches.renew(self.w, lambda: self.metric.direction(self.gradient(), theta, self.scores))
        self.actor.learn(limited_step(self.w, self.alpha * self.batches.ending, self.max_step), self.alpha)
