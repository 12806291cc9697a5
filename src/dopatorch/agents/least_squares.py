"""Natural actor-critics that solve for the natural gradient by least squares (after Peters & Schaal)."""

import torch
from torch import Tensor

from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.policy_gradient import GradientFollower, weight_score
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Count,
    Episode,
    Fraction,
    Gradient,
    NonNegative,
    Observation,
    Positive,
    Task,
    Transition,
    hyper,
    state,
    weights,
)
from dopatorch.errors import SettingError
from dopatorch.nn import Approximator, Features, Policy
from dopatorch.nn.batches import Batches
from dopatorch.nn.metrics import MOST_HELD
from dopatorch.nn.traces import make_trace
from dopatorch.rules.natural import entries, limited_step, natural_gradient, outer
from dopatorch.rules.td import td_error


def _joined(*parts: Gradient) -> Gradient:
    return Gradient(*(torch.cat(each, 1) for each in zip(*parts)))


class LeastSquaresNac(GradientFollower):
    """Gathers the equations A·[v; w] = b. After each batch of episodes it solves them, and θ += α_θ·w.

    The critic is V = vᵀφ, and w is the natural gradient. The actor may be a network.

    Args:
        batch: the number of episodes between two updates.
        retain: the share of A and b that is kept after an update. They describe the policy before it.
        damping: what is added to A's diagonal. It draws w toward 0, and v toward its last value.
        max_step: the greatest length of a change in θ, if there is to be one.
    """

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
        discount_updates: bool,
    ) -> None:
        super().__init__(features, policy, None, actor, gamma, discount_updates)
        self.alpha_theta, self.retain, self.damping = hyper(alpha_theta), hyper(retain), hyper(damping)
        self.batches, self.max_step = Batches(batch), hyper(max_step or torch.inf)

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
        self.b, self.solution = weights(torch.zeros(self.size)), weights(torch.zeros(self.size))

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        yield from scope.misses("batch", int(self.batches.size) - 1)

    @property
    def w(self) -> Tensor:
        return self.solution[:, self.features.size :]

    def phi(self, situation: Situation) -> Gradient:
        """[φ(s); 0]"""
        return entries(self.value.eligibility(situation.code))

    def psi(self, here: Situation, action: Tensor) -> Gradient:
        """[0; ψ]"""
        return entries(weight_score(self.policy, self.actor, here, action), self.features.size)

    def gather(self, z: Gradient, x: Gradient, target: Tensor) -> None:
        """A += z·xᵀ and b += z·target."""
        outer(x, z, self.size).add_to(self.a_transposed)
        z.times(target).add_to(self.b)

    def _solve(self) -> Tensor:
        # Were v drawn toward 0 too, w would be fitted to the part of the return that v then misses.
        prior = torch.cat([self.solution[:, : self.features.size], torch.zeros_like(self.w)], 1)
        unexplained = self.b - (prior[:, None] @ self.a_transposed)[:, 0]
        solution = prior + natural_gradient(self.a_transposed.mT, unexplained, self.damping)
        kept = torch.where(self.batches.ending, self.retain, 1)
        self.a_transposed.mul_(kept[:, None, None])
        self.b.mul_(kept[:, None])
        return solution

    def end_episode(self, episode: Episode) -> Signals:
        self.batches.renew(self.solution, self._solve)
        self.value.weight.copy_(self.solution[:, : self.features.size].view_as(self.value.weight))
        step = limited_step(self.w, self.alpha_theta * self.batches.ending, self.max_step)
        self.actor.learn(step, self.alpha_theta)
        return {}


class NacLSTD(LeastSquaresNac):
    """With x = [φ(s); ψ] and y = [φ(s′); 0], each step does z ← γλ·z + x, A += z·(x − γy)ᵀ and b += z·r.

    Args:
        discount_updates: weight x by γᵗ in z, as the gradient of the discounted return requires.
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
    ) -> None:
        super().__init__(
            features, policy, actor, alpha_theta, gamma, batch, retain, damping, max_step, discount_updates
        )
        self.lam = hyper(lam)

    def build(self, task: Task) -> None:
        super().build(task)
        blank = self.here.get()
        example = _joined(self.phi(blank), self.psi(blank, torch.tensor([0])))
        self.trace = make_trace(float(self.gamma * self.lam), example, self.b)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.trace.clear()

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        x = _joined(self.phi(here), self.psi(here, transition.action))
        minus_y = self.phi(there).times(torch.where(transition.terminated, 0, -self.gamma))
        self.gather(self.trace(x.times(self.step_weight.value)), _joined(x, minus_y), transition.reward)
        self.step_weight.advance()
        value, next_value = self.state_value(here), self.state_value(there)
        delta = td_error(value, transition.reward, self.gamma, next_value, transition.terminated)
        return {"value": value, "delta": delta}


class EpisodicNac(LeastSquaresNac):
    """Regresses each episode's Σ_t γᵗ·r_t on [φ(s_0); Σ_t γᵗ·ψ_t]. It needs no critic beyond the start.

    The weight γᵗ is part of the method. An episode that a time limit cuts short counts as it is.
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
    ) -> None:
        super().__init__(features, policy, actor, alpha_theta, gamma, batch, retain, damping, max_step, True)

    def build(self, task: Task) -> None:
        super().build(task)
        self.regressors, self.gain, self.starting = state(torch.zeros(self.size)), state(0.0), state(True)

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
