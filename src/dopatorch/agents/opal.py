"""Opponent actors: the direct and the indirect pathway learn from δ with opposite signs."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.core import NonNegative, Real, Task, Transition, hyper
from dopatorch.learning import Learnt
from dopatorch.nn import Encoding, Features, Gibbs, Linear, OneHot, Policy, Schedule


class OpAL(PolicyAgent):
    """For the action that was taken (after Collins & Frank 2014), from V = 0.5 and G = N = 1:

        δ = r − V;   V += α·δ;   G += α_G·G·δ;   N −= α_N·N·δ

    The policy chooses by (1 + ρ)·G − (1 − ρ)·N. Only the immediate reward counts.

    Args:
        features: one-hot by default.
        policy: Gibbs by default.
        alpha: the critic's rate α.
        alpha_go: the direct pathway's rate α_G.
        alpha_no_go: the indirect pathway's rate α_N.
        dopamine: ρ, its level at the time of choice, from −1 to 1.
        schedule: anneals the three rates.
    """

    rate_names = ("alpha", "alpha_go", "alpha_no_go")

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        alpha: NonNegative = 0.1,
        alpha_go: NonNegative = 0.1,
        alpha_no_go: NonNegative = 0.1,
        dopamine: Annotated[Real, Field(ge=-1, le=1)] = 0.0,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features or OneHot(), policy or Gibbs())
        self.value = Linear(0.5)
        self.go = Linear(1.0)
        self.no_go = Linear(1.0)
        self.alpha = hyper(alpha)
        self.alpha_go = hyper(alpha_go)
        self.alpha_no_go = hyper(alpha_no_go)
        self.dopamine = hyper(dopamine)
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        super().build(task)
        self.require_preference_per_action(task)
        for function in (self.value, self.go, self.no_go):
            function.build(self.features, self.policy.inputs)
        self.learnt_value = Learnt(self.value, self.alpha, self.schedule)
        self.learnt_go = Learnt(self.go, self.alpha_go, self.schedule)
        self.learnt_no_go = Learnt(self.no_go, self.alpha_no_go, self.schedule)

    def preferences(self, code: Encoding) -> Tensor:
        level = self.dopamine[:, None]
        return (1 + level) * self.go(code) - (1 - level) * self.no_go(code)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value = self.value.at(here.code, transition.action)
        go = self.go.at(here.code, transition.action)
        no_go = self.no_go.at(here.code, transition.action)
        delta = transition.reward - value
        taken = self.value.eligibility(here.code, transition.action)
        self.learnt_value.reinforce(taken, delta)
        self.learnt_go.reinforce(taken, go * delta)
        self.learnt_no_go.reinforce(taken, -no_go * delta)
        return {"value": value, "delta": delta, "go": go, "no_go": no_go}
