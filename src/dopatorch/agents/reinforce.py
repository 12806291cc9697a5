"""Policy gradients from whole returns: REINFORCE, and the natural policy gradient."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from dopatorch.agents.actor_critic import ActorAndCritic
from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.policy_gradient import preference_score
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
from dopatorch.errors import SettingError
from dopatorch.learning import Batches, Learnt, LimitedStep, Rollout, StepWeight
from dopatorch.nn import Approximator, Encoding, Features, Fisher, Linear, Metric, Network, Policy, Schedule


class Step(NamedTuple):
    """What is remembered of a step until its batch ends."""

    code: Encoding
    score: Tensor
    """∂ ln π(a|s)/∂ the actor's outputs."""
    weight: Tensor
    """γᵗ, or 1, as a share of the batch."""
    gain: Tensor
    """The reward, until the end of the episode turns it into the return G."""


class Reinforce(ActorAndCritic):
    """After each episode, θ += α·Σ_t γᵗ·(G_t − b(s_t))·ψ_t, where G_t is the return from step t on.

    The baseline b follows b += α_v·(G_t − b)·∇b after each use, and stands in for the rest of the return
    where a time limit cuts an episode short.

    Args:
        features: one-hot by default.
        policy: Gibbs by default. It must be differentiable.
        value: the baseline b, linear in the features by default.
        actor: the policy's preferences, linear in the features by default.
        alpha: the actor's rate.
        alpha_v: the baseline's.
        gamma: the discount γ.
        baseline: without one, b = 0.
        batch: the number of episodes over which each update is averaged.
        discount_updates: the weight γᵗ, which the gradient of the discounted return from the start requires.
        schedule: anneals both rates.
    """

    rate_names = ("alpha", "alpha_v")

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
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, value, actor, gamma, schedule)
        self.alpha = hyper(alpha)
        self.alpha_v = hyper(alpha_v)
        self.baseline = baseline
        self.batches = Batches(batch)
        self.step_weight = StepWeight(self.gamma, discount_updates)

    def build(self, task: Task) -> None:
        super().build(task)
        if isinstance(self.actor, Network) and self.actor.noisy:
            raise SettingError(
                f"{type(self).__name__} takes its gradients when the actor's noise has gone; "
                "call the module's eval(), or use agent=a2c or gradient_actor_critic"
            )
        self.learnt_value = Learnt(self.value, self.alpha_v, self.schedule)
        self.learnt_actor = Learnt(self.actor, self.alpha, self.schedule)
        blank = Step(
            self.features.blank(), torch.zeros(1, self.policy.inputs), torch.zeros(1), torch.zeros(1)
        )
        self.memory = Rollout[Step](blank, int(self.batches.size) * task.max_steps)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        yield from scope.misses("batch", int(self.batches.size) - 1)
        if not self.baseline:
            yield "alpha_v value", "baseline=true"

    def state_value(self, situation: Situation) -> Tensor:
        return self._baseline(situation.code)

    def _baseline(self, code: Encoding) -> Tensor:
        return self.value.at(code) if self.baseline else torch.zeros_like(self.gamma)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        score = preference_score(self.policy, self.actor, here, transition.action)
        weight = self.step_weight.value / self.batches.size
        self.memory.append(Step(here.code, score, weight, transition.reward))
        self.step_weight.advance()
        return {"value": self._baseline(here.code)}

    def end_episode(self, episode: Episode) -> Signals:
        last_value = self._baseline(self.here.get().code)
        self.memory.sum_returns(self.memory.items.gain, episode, self.gamma, last_value)
        self.ascend()
        self.memory.clear(self.batches.ending)
        return {}

    def credit(self, take: Callable[[Gradient], object]) -> None:
        """Hand each step's share of the gradient to `take`, and teach the baseline."""

        def visit(step: Step, real: Tensor) -> None:
            advantage = torch.where(real, step.gain - self._baseline(step.code), 0)
            take(self.actor.gradient(step.code, step.score).times(step.weight * advantage))
            if self.baseline:
                self.learnt_value.reinforce(self.value.eligibility(step.code), advantage, where=real)

        self.memory.for_each(visit, self.batches.ending)

    def gradient(self) -> Tensor:
        """Returns the batch's estimate of ∇J, (learners, weights), or 0 where the batch goes on."""
        total = torch.zeros_like(self.actor.weight).flatten(1)
        self.credit(lambda part: part.add_to(total))
        return total

    def ascend(self) -> None:
        """Move the actor, where a batch ends."""
        # A linear actor's ψ does not depend on θ, and SGD's steps add up, so they need no sum over the table.
        if isinstance(self.actor, Linear) and self.actor.optimiser.is_plain:
            self.credit(self.learnt_actor.reinforce)
        else:
            self.learnt_actor.reinforce(Gradient.dense(self.gradient()), where=self.batches.ending)


class NaturalPolicyGradient(Reinforce):
    """θ += α·G⁻¹·∇J, with REINFORCE's estimate of ∇J (Kakade 2001).

    Args:
        features: one-hot by default.
        policy: Gibbs by default. It must be differentiable.
        value: the baseline, linear in the features by default.
        actor: the policy's preferences, linear in the features by default.
        metric: G, by default the Fisher matrix of the same batch.
        alpha: the actor's rate.
        alpha_v: the baseline's.
        gamma: the discount γ.
        baseline: without one, it is 0.
        batch: the number of episodes over which each update is averaged.
        max_step: the greatest length of a change in θ, if there is to be one.
        discount_updates: the weight γᵗ, which the gradient of the discounted return from the start requires.
        schedule: anneals both rates.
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
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(
            features, policy, value, actor, alpha, alpha_v, gamma, baseline, batch, discount_updates, schedule
        )
        self.metric = metric or Fisher()
        self.max_step = hyper(max_step or torch.inf)

    def build(self, task: Task) -> None:
        super().build(task)
        limited = LimitedStep(self.max_step, self.actor.optimiser)
        self.learnt_actor = Learnt(self.actor, self.alpha, self.schedule, optimiser=limited)
        self.metric.build(self.actor.weight.numel())
        self.w = state(torch.zeros(self.metric.size))

    def scores(self, take: Callable[[Gradient, Tensor], object]) -> None:
        """Hand the score and the weight of each step in the batch to `take`."""

        def visit(step: Step, real: Tensor) -> None:
            take(self.actor.gradient(step.code, step.score), step.weight * real)

        self.memory.for_each(visit, self.batches.ending)

    def ascend(self) -> None:
        theta = self.actor.weight.flatten(1)
        self.batches.renew(self.w, lambda: self.metric.direction(self.gradient(), theta, self.scores))
        self.learnt_actor.reinforce(Gradient.dense(self.w), where=self.batches.ending)

    def ascent_time(self, episodes: int) -> float:
        """Returns the time for which one learner follows dθ/dt = G⁻¹·∇J, or 0 if its mean path differs."""
        steady = self.schedule.kind == "constant" and self.actor.optimiser.is_plain
        if steady and self.step_weight.discounted and self.gamma < 1 and self.max_step == torch.inf:
            return float(self.alpha) * (episodes // int(self.batches.size))
        return 0.0
