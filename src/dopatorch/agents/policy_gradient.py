"""What policy-gradient agents have in common, and the actor-critic that follows the gradient."""

from torch import Tensor

from dopatorch.agents.actor_critic import ActorAndCritic, ActorCritic
from dopatorch.agents.base import Signals, Situation
from dopatorch.core import Fraction, Gradient, NonNegative, Transition
from dopatorch.nn import Approximator, Features, Policy
from dopatorch.nn.discount import StepWeight
from dopatorch.rules.score import score


def preference_score(policy: Policy, actor: Approximator, here: Situation, action: Tensor) -> Tensor:
    """∂ ln π(a|s)/∂ the actor's outputs."""
    return score(lambda outputs: policy.log_probability(outputs, action, here.legal), actor(here.code))


def weight_score(policy: Policy, actor: Approximator, here: Situation, action: Tensor) -> Gradient:
    """ψ = ∂ ln π(a|s)/∂θ."""
    return actor.gradient(here.code, preference_score(policy, actor, here, action))


class GradientFollower(ActorAndCritic):
    """The base of the rules that weight step t by γᵗ, or by 1 without `discount_updates`."""

    def __init__(
        self,
        features: Features | None,
        policy: Policy | None,
        value: Approximator | None,
        actor: Approximator | None,
        gamma: float,
        discount_updates: bool,
    ) -> None:
        super().__init__(features, policy, value, actor, gamma)
        self.step_weight = StepWeight(gamma, discount_updates)


class GradientActorCritic(ActorCritic):
    """The critic learns V by TD(λ) at the rate α. The actor follows θ += β·δ·e, with e ← γλ·e + ψ.

    Args:
        discount_updates: weight ψ by γᵗ, as the gradient of the discounted return from the start requires.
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
        discount_updates: bool = False,
    ) -> None:
        super().__init__(features, policy, value, actor, alpha, beta, gamma, lam)
        self.step_weight = StepWeight(gamma, discount_updates)

    def actor_eligibility(self, here: Situation, action: Tensor) -> Gradient:
        direction = preference_score(self.policy, self.actor, here, action)
        return self.actor.gradient(here.code, self.step_weight.value[:, None] * direction)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        signals = super().update(here, transition, there)
        self.step_weight.advance()
        return signals
