"""The natural actor-critic that learns by temporal differences."""

import torch

from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.policy_gradient import GradientActorCritic, weight_score
from dopatorch.core import Fraction, Gradient, NonNegative, Task, Transition, hyper, weights
from dopatorch.nn import Approximator, Features, Policy
from dopatorch.rules.td import td_error


class NacTD(GradientActorCritic):
    """Fits the advantage by wᵀψ. The best w is the natural gradient F⁻¹∇J, and the actor follows it.

        δ   = r + γ·V(s′) − V(s)
        e_v ← γλ·e_v + ∇V(s)    v += α_v·δ·e_v
        e_w ← γλ·e_w + ψ        w += α_w·(δ − wᵀψ)·e_w
                                θ += α_θ·w

    The actor must be much slower than w, or it follows an estimate that is out of date.

    Args:
        joint: the critic, too, learns from δ − wᵀψ, which has the same mean as δ and less noise.
        discount_updates: weight ψ by γᵗ in e_w, as the gradient of the discounted return requires.
    """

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
    ) -> None:
        super().__init__(features, policy, value, actor, alpha_v, alpha_theta, gamma, lam, discount_updates)
        self.alpha_w, self.joint = hyper(alpha_w), joint

    def build(self, task: Task) -> None:
        super().build(task)
        self.w = weights(torch.zeros_like(self.actor.weight[0]))

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value, next_value = self.value.at(here.code), self.value.at(there.code)
        delta = td_error(value, transition.reward, self.gamma, next_value, transition.terminated)
        psi = weight_score(self.policy, self.actor, here, transition.action)
        advantage = psi.dot(self.w)
        residual = delta - advantage
        e_v = self.critic_trace(self.value.eligibility(here.code))
        e_w = self.actor_trace(psi.times(self.step_weight.value))
        self.value.learn(e_v.times(self.alpha * (residual if self.joint else delta)), self.alpha)
        e_w.times(self.alpha_w * residual).add_to(self.w)
        self.actor.learn(Gradient.dense(self.w).times(self.beta))
        self.step_weight.advance()
        return {"value": value, "delta": delta, "advantage": advantage}
