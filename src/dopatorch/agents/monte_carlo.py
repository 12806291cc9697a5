"""Prediction from whole returns."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.prediction import Odds, Predictor
from dopatorch.checks import Idle, Scope
from dopatorch.core import Discrete, Episode, Fraction, NonNegative, Task, Transition, state
from dopatorch.core.tensors import pick, put_row
from dopatorch.errors import SettingError
from dopatorch.learning import Rollout
from dopatorch.nn import Approximator, Encoding, Features, Policy, Schedule


class Visit(NamedTuple):
    """What is remembered of a step until its episode ends."""

    code: Encoding
    counted: Tensor
    """Whether it is to be learnt from."""
    gain: Tensor
    """The reward, until the end of the episode turns it into the return G."""


class MonteCarlo(Predictor):
    """When an episode is over, θ += α·(G_t − V(s_t))·∇V for each of its steps in turn.

    The return G of an episode that was cut short includes the value of its last state.

    Args:
        features: one-hot by default.
        policy: Gibbs by default, which acts in proportion to the odds.
        value: V, linear in the features by default.
        alpha: the learning rate α.
        gamma: the discount γ.
        visits: learn from `every` visit to a state, or only from the `first` in each episode.
        odds: of the actions, in all states or with a row for each. By default they are equal.
        schedule: anneals α.
        visit_power: p. Each weight learns at the rate α/nᵖ, where n counts its visits.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        alpha: NonNegative = 0.01,
        gamma: Fraction = 0.95,
        visits: Literal["every", "first"] = "every",
        odds: Odds | None = None,
        schedule: Schedule | None = None,
        visit_power: Fraction = 0.0,
    ) -> None:
        super().__init__(features, policy, value, alpha, gamma, odds, schedule, visit_power)
        self.first_only = visits == "first"

    def build(self, task: Task) -> None:
        super().build(task)
        self.learnt_value = self._learnt(None)
        blank = Visit(self.features.blank(), torch.tensor([True]), torch.zeros(1))
        self.memory = Rollout[Visit](blank, task.max_steps)
        self.number = state(1)
        if self.first_only:
            if not isinstance(task.observations, Discrete):
                raise SettingError(
                    "visits=first needs a finite task, in which a state can be recognised again"
                )
            # The number of the episode that last visited each state, so that nothing needs clearing.
            self.seen = state(torch.zeros(task.observations.size, dtype=torch.int64))

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if scope.single_step:
            yield "visits", "a task whose episodes have more than one step"

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        counted = torch.ones_like(transition.terminated)
        if self.first_only:
            counted = pick(self.seen, self.place) != self.number
            put_row(self.seen, self.place, self.number)
        self.memory.append(Visit(here.code, counted, transition.reward))
        return self._signals(here, transition, there)

    def end_episode(self, episode: Episode) -> Signals:
        last_value = self.state_value(self.here.get())
        self.memory.sum_returns(self.memory.items.gain, episode, self.gamma, last_value)
        self.memory.for_each(self._learn_from)
        self.memory.clear()
        self.number += 1
        return {}

    def _learn_from(self, visit: Visit, real: Tensor) -> None:
        error = visit.gain - self.value.at(visit.code)
        self.learnt_value.reinforce(self.value.eligibility(visit.code), error, where=real & visit.counted)
