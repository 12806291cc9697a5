"""The actor-critic, in which one TD error trains both the prediction and the choice."""

from torch import Tensor

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.core import Fraction, NonNegative, Task, Transition, hyper
from dopatorch.learning import Learnt, Trace, TraceKind
from dopatorch.nn import Approximator, Encoding, Features, Gibbs, Linear, OneHot, Policy, Schedule
from dopatorch.nn.network_features import join_if_tied
from dopatorch.rules.td import td_error


class ActorAndCritic(PolicyAgent):
    """The base of agents with a policy's preferences, `actor`, and a state-value function, `value`.

    Its arguments are those of `ActorCritic`.
    """

    def __init__(
        self,
        features: Features | None,
        policy: Policy | None,
        value: Approximator | None,
        actor: Approximator | None,
        gamma: float,
        schedule: Schedule | None,
    ) -> None:
        super().__init__(features or OneHot(), policy or Gibbs())
        self.value = value or Linear()
        self.actor = actor or Linear()
        self.gamma = hyper(gamma)
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        super().build(task)
        self.value.build(self.features, 1)
        self.actor.build(self.actor_inputs(), self.policy.inputs)
        if self.trains_features:
            join_if_tied(self.value, self.actor)

    def actor_inputs(self) -> Features:
        """Returns the features that the actor sees."""
        return self.features

    def preferences(self, code: Encoding) -> Tensor:
        return self.actor(code)

    def state_value(self, situation: Situation) -> Tensor:
        return self.value.at(situation.code)

    def critique(self, here: Situation, transition: Transition, there: Situation) -> tuple[Tensor, Tensor]:
        """Returns V(s) and δ = r + γ·V(s′) − V(s), each (learners,)."""
        value = self.value.at(here.code)
        next_value = self.value.at(there.code)
        return value, td_error(value, transition.reward, self.gamma, next_value, transition.terminated)


class ActorCritic(ActorAndCritic):
    """The critic learns V by TD(λ) at the rate α. The actor adds β·δ to its preference for what it did.

    Args:
        features: one-hot by default.
        policy: Gibbs by default.
        value: the critic's V, linear in the features by default.
        actor: the preferences p(s, a), linear in the features by default.
        alpha: the critic's rate α.
        beta: the actor's rate β.
        gamma: the discount γ.
        lam: λ. Both traces fade by γλ at each step.
        trace: whether a visit adds to the traces, or replaces them.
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
        trace: TraceKind = "accumulating",
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, value, actor, gamma, schedule)
        self.alpha = hyper(alpha)
        self.beta = hyper(beta)
        self.lam = hyper(lam)
        self.trace_kind = trace

    def build(self, task: Task) -> None:
        super().build(task)
        self.require_preference_per_action(task)
        seen = Trace.of(self.value, self.features, self.gamma, self.lam, self.trace_kind)
        done = Trace.of(self.actor, self.features, self.gamma, self.lam, self.trace_kind)
        self.learnt_value = Learnt(self.value, self.alpha, self.schedule, seen)
        self.learnt_actor = Learnt(self.actor, self.beta, self.schedule, done)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value, delta = self.critique(here, transition, there)
        done = self.actor.eligibility(here.code, transition.action)  # before the critic moves a shared layer
        self.learnt_value.reinforce(self.value.eligibility(here.code), delta)
        self.learnt_actor.reinforce(done, delta)
        return {"value": value, "delta": delta}
