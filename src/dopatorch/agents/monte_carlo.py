"""Prediction from whole returns."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.prediction import Odds, Predictor
from dopatorch.agents.returns import sum_returns
from dopatorch.checks import Idle, Scope
from dopatorch.core import Episode, Fraction, NonNegative, Task, Transition, state
from dopatorch.core.tensors import pick
from dopatorch.errors import SettingError
from dopatorch.nn import Approximator, Code, Features, Policy, Schedule
from dopatorch.nn.memory import Memory


class Visit(NamedTuple):
    code: Code
    counted: Tensor
    gain: Tensor
    """The reward, until the end of the episode turns it into the return G."""


class MonteCarlo(Predictor):
    """When an episode is over, θ += α·(G_t − V(s_t))·∇V for each of its steps in turn.

    The return G of an episode that was cut short includes the value of its last state.

    Args:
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
        if self.first_only and not self.finite:
            raise SettingError("visits=first needs a finite task, in which a state can be recognised again")
        example = Visit(self.features.blank(), torch.tensor([True]), torch.zeros(1))
        self.memory, self.number = Memory[Visit](example, task.max_steps), state(1)
        # The number of the episode that last visited each state, so that nothing needs clearing.
        self.seen = state(torch.zeros(task.observations.size, dtype=torch.int64)) if self.first_only else None  # type: ignore[union-attr]

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if scope.single_step:
            yield "visits", "a task whose episodes have more than one step"

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        counted = torch.ones_like(transition.terminated)
        if self.seen is not None:
            counted = pick(self.seen, self.place) != self.number
            self.seen.scatter_(1, self.place[:, None], self.number[:, None])
        self.memory.append(Visit(here.code, counted, transition.reward))
        return self._error(here, transition, there)

    def end_episode(self, episode: Episode) -> Signals:
        memory, everyone = self.memory, torch.ones_like(episode.terminated)

        def learn(visit: Visit, real: Tensor) -> None:
            counts = real & visit.counted
            eligibility = self.value.eligibility(visit.code).times(counts)
            error = torch.where(counts, visit.gain - self.value.at(visit.code), 0)
            self._move(eligibility, eligibility, error)

        gains = memory.slots.get().gain
        sum_returns(gains, memory.count, episode, self.gamma, self.state_value(self.here.get()))
        memory.for_each(everyone, learn)
        memory.clear(everyone)
        self.number += 1
        return {}
