"""The score of a policy, and the actor-critic that follows the gradient."""

import torch
from torch import Tensor

from dopatorch.agents.actor_critic import ActorAndCritic
from dopatorch.agents.base import Signals, Situation
from dopatorch.core import Fraction, Gradient, NonNegative, Task, Transition, hyper
from dopatorch.learning import Learnt, StepWeight, Trace
from dopatorch.nn import Approximator, Features, Policy, Schedule
from dopatorch.rules.score import score


def preference_score(policy: Policy, actor: Approximator, here: Situation, action: Tensor) -> Tensor:
    """Returns ∂ ln π(a|s)/∂ the actor's outputs, (learners, outputs)."""
    return score(lambda outputs: policy.log_probability(outputs, action, here.legal), actor(here.code))


def weight_score(policy: Policy, actor: Approximator, here: Situation, action: Tensor) -> Gradient:
    """Returns ψ = ∂ ln π(a|s)/∂θ."""
    return actor.gradient(here.code, preference_score(policy, actor, here, action))


def blank_score(actor: Approximator, features: Features) -> Gradient:
    """Returns a gradient of one learner that has the shape of ψ."""
    return actor.gradient(features.blank(), torch.zeros(1, actor.outputs))


class GradientActorCritic(ActorAndCritic):
    """The critic learns V by TD(λ) at the rate α. The actor follows θ += β·δ·e, with e ← γλ·e + ψ.

    Args:
        features: one-hot by default.
        policy: Gibbs by default. It must be differentiable.
        value: the critic's V, linear in the features by default.
        actor: the policy's preferences, linear in the features by default.
        alpha: the critic's rate α.
        beta: the actor's rate β.
        gamma: the discount γ.
        lam: λ. Both traces fade by γλ at each step.
        discount_updates: weight ψ by γᵗ, as the gradient of the discounted return from the start requires.
        schedule: anneals α and β.
    """

    trains_features = True
    rate_names = ("alpha", "beta")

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
        discount_updates: bool = False,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, value, actor, gamma, schedule)
        self.alpha = hyper(alpha)
        self.beta = hyper(beta)
        self.lam = hyper(lam)
        self.step_weight = StepWeight(self.gamma, discount_updates)

    def build(self, task: Task) -> None:
        super().build(task)
        seen = Trace.of(self.value, self.features, self.gamma, self.lam)
        done = Trace(self.gamma, self.lam, like=blank_score(self.actor, self.features))
        self.learnt_value = Learnt(self.value, self.alpha, self.schedule, seen)
        self.learnt_actor = Learnt(self.actor, self.beta, self.schedule, done)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value, delta = self.critique(here, transition, there)
        direction = preference_score(self.policy, self.actor, here, transition.action)
        psi = self.actor.gradient(here.code, self.step_weight.value[:, None] * direction)
        self.learnt_value.reinforce(self.value.eligibility(here.code), delta)
        self.learnt_actor.reinforce(psi, delta)
        self.step_weight.advance()
        return {"value": value, "delta": delta}
