"""The natural actor-critic that learns by temporal differences."""

import torch

from dopatorch.agents.actor_critic import ActorAndCritic
from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.policy_gradient import blank_score, preference_score
from dopatorch.core import Fraction, Gradient, NonNegative, Task, Transition, hyper, weights
from dopatorch.learning import Learnt, StepWeight, Trace
from dopatorch.nn import Approximator, Features, Policy, Schedule


class NacTD(ActorAndCritic):
    """Fits the advantage by wᵀψ. The best w is the natural gradient F⁻¹∇J, and the actor follows it.

        δ   = r + γ·V(s′) − V(s)
        e_v ← γλ·e_v + ∇V(s)    v += α_v·δ·e_v
        e_w ← γλ·e_w + ψ        w += α_w·(δ − wᵀψ)·e_w
                                θ += α_θ·w

    The actor must be much slower than w, or it follows an estimate that is out of date.

    Args:
        features: one-hot by default.
        policy: Gibbs by default. It must be differentiable.
        value: the critic's V, linear in the features by default.
        actor: the policy's preferences, linear in the features by default.
        alpha_v: the critic's rate.
        alpha_w: that of the natural gradient's estimate.
        alpha_theta: the actor's.
        gamma: the discount γ.
        lam: λ. Both traces fade by γλ at each step.
        joint: the critic, too, learns from δ − wᵀψ, which has the same mean as δ and less noise.
        discount_updates: weight ψ by γᵗ in e_w, as the gradient of the discounted return requires.
        schedule: anneals all three rates.
    """

    rate_names = ("alpha_v", "alpha_w", "alpha_theta")

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        actor: Approximator | None = None,
        alpha_v: NonNegative = 0.03,
        alpha_w: NonNegative = 0.02,
        alpha_theta: NonNegative = 0.001,
        gamma: Fraction = 0.99,
        lam: Fraction = 0.0,
        joint: bool = False,
        discount_updates: bool = False,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, value, actor, gamma, schedule)
        self.alpha_v = hyper(alpha_v)
        self.alpha_w = hyper(alpha_w)
        self.alpha_theta = hyper(alpha_theta)
        self.lam = hyper(lam)
        self.joint = joint
        self.step_weight = StepWeight(self.gamma, discount_updates)

    def build(self, task: Task) -> None:
        super().build(task)
        self.w = weights(torch.zeros_like(self.actor.weight[0]))
        e_v = Trace.of(self.value, self.features, self.gamma, self.lam)
        e_w = Trace(self.gamma, self.lam, like=blank_score(self.actor, self.features))
        self.learnt_value = Learnt(self.value, self.alpha_v, self.schedule, e_v)
        self.learnt_w = Learnt(self.w, self.alpha_w, self.schedule, e_w)
        self.learnt_actor = Learnt(self.actor, self.alpha_theta, self.schedule)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value, delta = self.critique(here, transition, there)
        score = preference_score(self.policy, self.actor, here, transition.action)
        psi = self.actor.gradient(here.code, score)
        advantage = self.actor.slope(here.code, score, self.w)  # wᵀψ
        residual = delta - advantage
        self.learnt_value.reinforce(self.value.eligibility(here.code), residual if self.joint else delta)
        self.learnt_w.reinforce(psi.times(self.step_weight.value), residual)
        self.learnt_actor.reinforce(Gradient.dense(self.w))
        self.step_weight.advance()
        return {"value": value, "delta": delta, "advantage": advantage}
