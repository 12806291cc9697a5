"""One neuron that learns from correlations in time, with no reward and no error signal."""

from collections.abc import Callable

import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Box,
    Episode,
    Gradient,
    NonNegative,
    Observation,
    Real,
    Task,
    Transition,
    hyper,
    state,
    weights,
)
from dopatorch.errors import SettingError
from dopatorch.learning import Learnt
from dopatorch.nn import Schedule
from dopatorch.nn.filters import BandPass, Filter
from dopatorch.rules import hebbian


class Correlator(Agent):
    """Acts with v = Σ_j w_j·u_j, where u_j is the filtered input x_j.

    An observation is the reflex input x₀, then the predictive inputs x₁…, and last a relevance signal, which
    only ISO3 reads. The reflex's weight is fixed.

    Args:
        mu: the learning rate μ.
        reflex: w₀.
        initial: the other weights' first value.
        filter: a band-pass by default.
        midpoint: the differential rules take u in the middle of a step, and not at its end.
        total_derivative: ISO and ISO3 take v′ = v_t − v_{t−1}, which counts the change of the weights too.
        schedule: anneals μ.
    """

    rate_names = ("mu",)

    def __init__(
        self,
        mu: NonNegative = 0.001,
        reflex: Real = 1.0,
        initial: Real = 0.0,
        filter: Filter | None = None,
        midpoint: bool = True,
        total_derivative: bool = False,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__()
        self.mu = hyper(mu)
        self.reflex = hyper(reflex)
        self.initial = hyper(initial)
        self.filter = filter or BandPass()
        self.midpoint = midpoint
        self.total_derivative = total_derivative
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        inputs = task.observations.dimensions if isinstance(task.observations, Box) else 0
        if inputs < 3 or not isinstance(task.actions, Box) or task.actions.dimensions != 1:
            raise SettingError(
                f"{type(self).__name__} needs reflex, predictive and relevance inputs and one continuous "
                "action, as in env=pairing and env=reflex"
            )
        self.filter.build(inputs - 1)
        self.weight = weights(self.initial.expand(inputs - 2))
        self.learnt_weight = Learnt(self.weight, self.mu, self.schedule)
        self.u = state(torch.zeros(inputs - 1))
        self.v = state([0.0])

    @property
    def w(self) -> Tensor:
        """All weights, the reflex's first; (learners, inputs)."""
        return torch.cat([self.reflex[:, None], self.weight], 1)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if not isinstance(self, ISO):
            yield "total_derivative", "agent=iso or agent=iso3"
        if not isinstance(self, ISO3):
            yield "env.relevance", "agent=iso3"
        if isinstance(self, Hebb):
            yield "midpoint", "a differential rule, such as agent=iso"

    def correlation(self, before: Tensor, u: Tensor, relevance: Tensor) -> Tensor:
        """Returns Δw/μ, (learners, inputs). `self.v` is still the step's first output."""
        raise NotImplementedError

    def window(self, interval: Tensor) -> Tensor | None:
        """Returns one learner's Δw₁/μ from a pairing at each interval, or None if it has no closed form."""
        closed_form = WINDOWS.get(type(self).correlation)
        h = self.filter
        if closed_form is None or not isinstance(h, BandPass):
            return None
        return self.reflex * closed_form(interval, float(h.a), float(h.b), float(h.sigma))

    def begin_episode(self, observation: Observation) -> None:
        self.filter.clear()
        self.u.copy_(self.filter(observation.state[:, :-1]))
        self.v.copy_(hebbian.output(self.w, self.u))

    def act(self) -> Tensor:
        return self.v.clone()

    def learn(self, transition: Transition) -> Signals:
        x = transition.observation.state
        before = self.u.clone()
        self.u.copy_(self.filter(x[:, :-1]))
        change = self.correlation(before, self.u, x[:, -1:])
        self.v.copy_(hebbian.output(self.w, self.u))
        self.learnt_weight.reinforce(Gradient.dense(change[:, 1:]))
        return {"u": before}

    def end_episode(self, episode: Episode) -> Signals:
        return {f"w_{j + 1}": w for j, w in enumerate(self.weight.unbind(1))}


class Hebb(Correlator):
    """Hebb's rule: Δw = μ·u·v."""

    def correlation(self, before: Tensor, u: Tensor, relevance: Tensor) -> Tensor:
        return hebbian.hebb(self.w, u)


class ISO(Correlator):
    """Isotropic sequence-order learning: Δw = μ·u·v′."""

    def correlation(self, before: Tensor, u: Tensor, relevance: Tensor) -> Tensor:
        if self.total_derivative:
            return hebbian.differential(before, u, hebbian.output(self.w, u) - self.v, self.midpoint)
        return hebbian.iso(self.w, before, u, self.midpoint)


class ICO(Correlator):
    """Input correlation learning (Porr & Wörgötter 2006): Δw = μ·u·u₀′."""

    def correlation(self, before: Tensor, u: Tensor, relevance: Tensor) -> Tensor:
        return hebbian.ico(before, u, self.midpoint)


class ISO3(ISO):
    """Three-factor ISO: Δw = μ·u·v′·M, where M is the rectified derivative of the filtered relevance signal.

    Args:
        mu: the learning rate μ.
        reflex: w₀.
        initial: the other weights' first value.
        filter: that of the inputs, a band-pass by default.
        midpoint: take u in the middle of a step, and not at its end.
        total_derivative: take v′ = v_t − v_{t−1}, which counts the change of the weights too.
        gate: the relevance signal's filter. By default a pulse opens the gate for the step that follows it.
        schedule: anneals μ.
    """

    def __init__(
        self,
        mu: NonNegative = 0.001,
        reflex: Real = 1.0,
        initial: Real = 0.0,
        filter: Filter | None = None,
        midpoint: bool = True,
        total_derivative: bool = False,
        gate: Filter | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(mu, reflex, initial, filter, midpoint, total_derivative, schedule)
        self.gate = gate or BandPass(1.0, 1.1, 0.035)
        self.gate.build(1)
        self.relevance = state([0.0])

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.gate.clear()
        self.relevance.copy_(self.gate(observation.state[:, -1:]))

    def correlation(self, before: Tensor, u: Tensor, relevance: Tensor) -> Tensor:
        earlier = self.relevance.clone()
        self.relevance.copy_(self.gate(relevance))
        return hebbian.relevance_gate(earlier, self.relevance) * super().correlation(before, u, relevance)


WINDOWS: dict[Callable, Callable] = {
    Hebb.correlation: hebbian.hebb_window,
    ISO.correlation: hebbian.stdp_window,
    ICO.correlation: hebbian.stdp_window,
}
"""The closed form of each rule that has one."""
