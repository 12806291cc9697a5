"""Natural actor-critics that solve for the natural gradient by least squares (after Peters & Schaal)."""

import torch
from torch import Tensor

from dopatorch.agents.actor_critic import ActorAndCritic
from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.policy_gradient import blank_score, weight_score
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
    weights,
)
from dopatorch.errors import SettingError
from dopatorch.learning import Batches, Learnt, LimitedStep, StepWeight, Trace
from dopatorch.nn import Approximator, Features, Policy, Schedule
from dopatorch.nn.metrics import MOST_HELD
from dopatorch.rules.natural import entries, natural_gradient, outer


def _joined(first: Gradient, second: Gradient) -> Gradient:
    return Gradient(torch.cat([first.rows, second.rows], 1), torch.cat([first.values, second.values], 1))


class LeastSquaresNac(ActorAndCritic):
    """Gathers the equations A·[v; w] = b. After each batch of episodes it solves them, and θ += α_θ·w.

    The critic is V = vᵀφ, and w is the natural gradient. A rule defines `update`, which calls `gather`.
    Its arguments are those of `NacLSTD`.
    """

    rate_names = ("alpha_theta",)

    def __init__(
        self,
        features: Features | None,
        policy: Policy | None,
        actor: Approximator | None,
        alpha_theta: float,
        gamma: float,
        batch: int,
        retain: float,
        damping: float,
        max_step: float | None,
        schedule: Schedule | None,
    ) -> None:
        super().__init__(features, policy, None, actor, gamma, schedule)
        self.alpha_theta = hyper(alpha_theta)
        self.batches = Batches(batch)
        self.retain = hyper(retain)
        self.damping = hyper(damping)
        self.max_step = hyper(max_step or torch.inf)

    def build(self, task: Task) -> None:
        super().build(task)
        self.size = self.features.size + self.actor.weight.numel()
        if self.size > MOST_HELD:
            raise SettingError(
                f"{type(self).__name__} takes up to {MOST_HELD:,} weights, and critic and actor have "
                f"{self.size:,}; use agent=nac_td or agent=natural_gradient"
            )
        # Transposed, so that a step adds to whole rows. An overflow shows in the solution.
        self.a_transposed = weights(torch.zeros(self.size, self.size), finite=False)
        self.b = weights(torch.zeros(self.size))
        self.solution = weights(torch.zeros(self.size))
        limited = LimitedStep(self.max_step, self.actor.optimiser)
        self.learnt_actor = Learnt(self.actor, self.alpha_theta, self.schedule, optimiser=limited)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        yield from scope.misses("batch", int(self.batches.size) - 1)

    @property
    def v(self) -> Tensor:
        """The critic's part of the latest solution, (learners, features)."""
        return self.solution[:, : self.features.size]

    @property
    def w(self) -> Tensor:
        """The natural gradient, by the latest solution; (learners, the actor's weights)."""
        return self.solution[:, self.features.size :]

    def phi(self, situation: Situation) -> Gradient:
        """Returns [φ(s); 0]."""
        return entries(self.value.eligibility(situation.code))

    def psi(self, here: Situation, action: Tensor) -> Gradient:
        """Returns [0; ψ]."""
        return entries(weight_score(self.policy, self.actor, here, action), self.features.size)

    def gather(self, z: Gradient, x: Gradient, target: Tensor) -> None:
        """A += z·xᵀ and b += z·target."""
        outer(x, z, self.size).add_to(self.a_transposed)
        z.times(target).add_to(self.b)

    def _solve(self) -> Tensor:
        # Were v drawn toward 0 too, w would be fitted to the part of the return that v then misses.
        prior = torch.cat([self.v, torch.zeros_like(self.w)], 1)
        unexplained = self.b - (prior[:, None] @ self.a_transposed)[:, 0]
        solution = prior + natural_gradient(self.a_transposed.mT, unexplained, self.damping)
        kept = torch.where(self.batches.ending, self.retain, 1)
        self.a_transposed.mul_(kept[:, None, None])
        self.b.mul_(kept[:, None])
        return solution

    def end_episode(self, episode: Episode) -> Signals:
        self.batches.renew(self.solution, self._solve)
        self.value.weight.copy_(self.v.view_as(self.value.weight))
        self.learnt_actor.reinforce(Gradient.dense(self.w), where=self.batches.ending)
        return {}


class NacLSTD(LeastSquaresNac):
    """With x = [φ(s); ψ] and y = [φ(s′); 0], each step does z ← γλ·z + x, A += z·(x − γy)ᵀ and b += z·r.

    Args:
        features: one-hot by default.
        policy: Gibbs by default. It must be differentiable.
        actor: the policy's preferences, linear in the features by default. It may be a network.
        alpha_theta: the actor's rate.
        gamma: the discount γ.
        lam: λ. The trace z fades by γλ at each step.
        batch: the number of episodes between two updates.
        retain: the share of A and b that is kept after an update. They describe the policy before it.
        damping: what is added to A's diagonal. It draws w toward 0, and v toward its last value.
        max_step: the greatest length of a change in θ, if there is to be one.
        discount_updates: weight x by γᵗ in z, as the gradient of the discounted return requires.
        schedule: anneals the actor's rate.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        actor: Approximator | None = None,
        alpha_theta: NonNegative = 1.0,
        gamma: Fraction = 0.99,
        lam: Fraction = 0.7,
        batch: Count = 1,
        retain: Fraction = 0.9,
        damping: NonNegative = 1.0,
        max_step: Positive | None = 0.5,
        discount_updates: bool = False,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(
            features, policy, actor, alpha_theta, gamma, batch, retain, damping, max_step, schedule
        )
        self.lam = hyper(lam)
        self.step_weight = StepWeight(self.gamma, discount_updates)

    def build(self, task: Task) -> None:
        super().build(task)
        x = _joined(self.phi(self.here.get()), entries(blank_score(self.actor, self.features)))
        self.trace = Trace(self.gamma, self.lam, like=x)
        self.trace.build(self.b)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        x = _joined(self.phi(here), self.psi(here, transition.action))
        minus_gamma_y = self.phi(there).times(torch.where(transition.terminated, 0, -self.gamma))
        z = self.trace(x.times(self.step_weight.value))
        self.gather(z, _joined(x, minus_gamma_y), transition.reward)
        self.step_weight.advance()
        value, delta = self.critique(here, transition, there)
        return {"value": value, "delta": delta}


class EpisodicNac(LeastSquaresNac):
    """Regresses each episode's Σ_t γᵗ·r_t on [φ(s_0); Σ_t γᵗ·ψ_t]. It needs no critic beyond the start.

    The weight γᵗ is part of the method. An episode that a time limit cuts short counts as it is.

    Args:
        features: one-hot by default.
        policy: Gibbs by default. It must be differentiable.
        actor: the policy's preferences, linear in the features by default. It may be a network.
        alpha_theta: the actor's rate, by default so high that `max_step` mostly sets the pace.
        gamma: the discount γ.
        batch: the number of episodes between two updates.
        retain: the share of A and b that is kept after an update. They describe the policy before it.
        damping: what is added to A's diagonal. It draws w toward 0, and v toward its last value.
        max_step: the greatest length of a change in θ, if there is to be one.
        schedule: anneals the actor's rate.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        actor: Approximator | None = None,
        alpha_theta: NonNegative = 30.0,
        gamma: Fraction = 0.999,
        batch: Count = 10,
        retain: Fraction = 0.3,
        damping: NonNegative = 1.0,
        max_step: Positive | None = 0.25,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(
            features, policy, actor, alpha_theta, gamma, batch, retain, damping, max_step, schedule
        )
        self.step_weight = StepWeight(self.gamma, discounted=True)

    def build(self, task: Task) -> None:
        super().build(task)
        self.regressors = state(torch.zeros(self.size))
        self.gain = state(0.0)
        self.starting = state(True)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        self.phi(here).times(self.starting).add_to(self.regressors)
        self.psi(here, transition.action).times(self.step_weight.value).add_to(self.regressors)
        self.gain += self.step_weight.value * transition.reward
        self.starting.fill_(False)
        self.step_weight.advance()
        return {}

    def end_episode(self, episode: Episode) -> Signals:
        x = Gradient.dense(self.regressors)
        self.gather(x, x, self.gain)
        self.regressors.zero_()
        self.gain.zero_()
        self.starting.fill_(True)
        return super().end_episode(episode)
