"""Agents that learn where they will be, ψ, apart from what each place pays, w (Dayan 1993)."""

import torch
from torch import Tensor

from dopatorch.agents.base import ChoosesAhead, Signals, Situation
from dopatorch.agents.prediction import Odds, Predictor
from dopatorch.core import Episode, Fraction, NonNegative, Observation, Task, Transition, hyper, state
from dopatorch.core.tensors import pick
from dopatorch.errors import SettingError
from dopatorch.learning import Learnt
from dopatorch.nn import Encoding, EpsilonGreedy, Features, Linear, OneHot, Policy, Schedule
from dopatorch.nn.successors import Successors
from dopatorch.rules.choice import best_value
from dopatorch.rules.td import successor_error, td_error


class SuccessorTD(Predictor):
    """Learns the successor features of a fixed policy. On a table they are M = (I − γP)⁻¹.

    W += α·(φ(s) + γψ(s′) − ψ(s))·φ(s)ᵀ, and V(s) = w·ψ(s), where w·φ(s) is the reward for leaving s.
    Each episode's row has the `start_value` with which it began.

    Args:
        features: one-hot by default.
        policy: Gibbs by default, which acts in proportion to the odds.
        alpha: the learning rate of ψ.
        alpha_r: that of w.
        gamma: the discount γ.
        odds: of the actions, in all states or with a row for each. By default they are equal.
        schedule: anneals both rates.
    """

    trains_features = False
    rate_names = ("alpha", "alpha_r")

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        alpha: NonNegative = 0.1,
        alpha_r: NonNegative = 0.1,
        gamma: Fraction = 0.95,
        odds: Odds | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, Linear(), alpha, gamma, odds, schedule, visit_power=0.0)
        self.successors = Successors()
        self.alpha_r = hyper(alpha_r)
        self.start_value = state(0.0)
        self.end_value = state(0.0)  # which shows an overflow of ψ early, even if the task is never reset

    def build(self, task: Task) -> None:
        super().build(task)
        self.successors.build(self.features, 1)
        self.learnt_successors = Learnt(self.successors, self.alpha, self.schedule)
        self.learnt_reward = Learnt(self.value, self.alpha_r, self.schedule)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.start_value.copy_(self.state_value(self.here.get()))

    def end_episode(self, episode: Episode) -> Signals:
        self.end_value.copy_(self.state_value(self.here.get()))
        return {"start_value": self.start_value}

    def successor_features(self, situation: Situation) -> Tensor:
        """Returns ψ(s), (learners, features)."""
        return self.successors.at(situation.code)[:, : self.features.size]

    def state_value(self, situation: Situation) -> Tensor:
        return self.successors.worth(self.successors(situation.code), self.value)[:, 0]

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        signals = self._signals(here, transition, there)
        psi = self.successors.at(here.code)
        next_psi = self.successors.at(there.code)
        phi = self.successors.seen(here.code)
        error = successor_error(psi, phi, self.gamma, next_psi, transition.terminated)
        self.learnt_successors.reinforce(self.successors.gradient(here.code, error))
        surprise = transition.reward - self.value.at(here.code)
        self.learnt_reward.reinforce(self.value.eligibility(here.code), surprise)
        return signals


class SrSarsa(ChoosesAhead):
    """SARSA on successor features, which count arrivals: a reward belongs to the state that is entered.

    ψ(s, a) moves toward φ(s′) + γψ(s′, a′), w·φ(s′) moves toward r, and Q(s, a) = w·ψ(s, a).

    Args:
        features: one-hot by default.
        policy: ε-greedy by default.
        alpha: the learning rate of ψ.
        alpha_r: that of w.
        gamma: the discount γ.
        schedule: anneals both rates.
    """

    rate_names = ("alpha", "alpha_r")
    has_action_values = True

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        alpha: NonNegative = 0.1,
        alpha_r: NonNegative = 0.1,
        gamma: Fraction = 0.95,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features or OneHot(), policy or EpsilonGreedy())
        self.successors = Successors()
        self.reward = Linear()
        self.alpha = hyper(alpha)
        self.alpha_r = hyper(alpha_r)
        self.gamma = hyper(gamma)
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        super().build(task)
        if self.features.size == 1:
            raise SettingError(
                "SrSarsa values an action by the state that it leads to, and the features tell no two "
                "states of this task apart; use finer features, or on a bandit agent=sarsa or q_learning"
            )
        self.successors.build(self.features, self.policy.inputs)
        self.error = state(torch.zeros(self.successors.room))  # the latest, which shows an overflow early
        self.reward.build(self.features, 1)
        self.learnt_successors = Learnt(self.successors, self.alpha, self.schedule)
        self.learnt_reward = Learnt(self.reward, self.alpha_r, self.schedule)

    def preferences(self, code: Encoding) -> Tensor:
        return self.successors.worth(self.successors(code), self.reward)

    def state_value(self, situation: Situation) -> Tensor:
        return best_value(self.preferences(situation.code), situation.legal)

    def successor_features(self, situation: Situation) -> Tensor:
        """Returns the mean of ψ(s, a) under the policy, (learners, features)."""
        odds = self.policy.probabilities(self.preferences(situation.code), situation.legal)
        return (odds[..., None] * self.successors(situation.code)).sum(1)[:, : self.features.size]

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        next_values = self.preferences(there.code)
        next_action = self.choose_next(next_values, transition, there)
        value = pick(self.preferences(here.code), transition.action)
        next_value = pick(next_values, next_action)
        delta = td_error(value, transition.reward, self.gamma, next_value, transition.terminated)

        psi = self.successors.at(here.code, transition.action)
        next_psi = self.successors.at(there.code, next_action)
        phi = self.successors.seen(there.code)
        self.error.copy_(successor_error(psi, phi, self.gamma, next_psi, transition.terminated))
        self.learnt_successors.reinforce(self.successors.gradient(here.code, self.error, transition.action))
        surprise = transition.reward - self.reward.at(there.code)
        self.learnt_reward.reinforce(self.reward.eligibility(there.code), surprise)
        return {"value": value, "delta": delta}
