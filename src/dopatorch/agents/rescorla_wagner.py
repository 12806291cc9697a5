"""Models that learn once per trial, from which cues came and how much reward."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.agents.base import Signals
from dopatorch.agents.pavlovian import Pavlovian
from dopatorch.core import (
    Episode,
    Fraction,
    Gradient,
    NonNegative,
    Observation,
    Task,
    Transition,
    hyper,
    state,
    weights,
)
from dopatorch.learning import Learnt
from dopatorch.nn import Recorder, Schedule
from dopatorch.rules.conditioning import adapted_error, expectile_error
from dopatorch.spaces.stimuli import Moment, stimuli_of


class RescorlaWagner(Pavlovian):
    """w += α·(r − w·x)·x at the end of a trial, where x is 1 for each cue that came, and the context.

    The model has no time. In the trace, v sums the cues so far, and δ shows when the reward is due.
    Background rewards teach it nothing.

    Args:
        alpha: the learning rate α.
        recorder: sums up each trial.
        schedule: anneals α.
    """

    rate_names: ClassVar[tuple[str, ...]] = ("alpha",)
    channels = 1

    def __init__(
        self, alpha: NonNegative = 0.1, recorder: Recorder | None = None, schedule: Schedule | None = None
    ) -> None:
        super().__init__(recorder)
        self.alpha = hyper(alpha)
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        cues = len(stimuli_of(task.observations, self).cues)
        self.weight = weights(torch.zeros(self.channels, cues))
        self.learnt_weight = Learnt(self.weight, self.alpha, self.schedule)
        self.seen = state(torch.zeros(cues))
        self.reward = state(0.0)

    def expectations(self) -> Tensor:
        """Returns w·x, (learners, channels)."""
        return (self.weight * self.seen[:, None]).sum(2)

    def output(self, delta: Tensor) -> Tensor:
        """Returns what the cells signal for an error, (learners,)."""
        return delta

    def update(self, delta: Tensor) -> None:
        """Learn from the trial's errors, (learners, channels)."""
        self.learnt_weight.reinforce(Gradient.dense(delta[..., None] * self.seen[:, None]))

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self._forget_trial()

    def _forget_trial(self) -> None:
        self.seen.zero_()
        self.reward.zero_()

    def predict(self, transition: Transition) -> tuple[Tensor, Tensor]:
        moment = Moment.of(transition.observation.state)
        self.seen.masked_fill_(moment.held_ages[:, :-1] == 0, 1)
        in_background = (moment.ages[:, -1] == 0) & (moment.countdown != 0)
        self.reward += torch.where(in_background, 0, transition.reward)
        value = self.expectations().mean(1)
        return value, self.output(transition.reward - value * (moment.countdown == 0))

    def end_episode(self, episode: Episode) -> Signals:
        expected = self.expectations()
        delta = self.reward[:, None] - expected
        signals = {"prediction": expected.mean(1), "delta_reward": self.output(delta.mean(1))}
        self.update(delta)
        # v never falls, so the response would climb for as long as the trial happens to last.
        drive = expected.mean(1) - self.recorder.threshold
        plateau = torch.where(drive > 0, drive / (1 - self.recorder.decay), 0)
        signals["response"] = self.recorder.peak_response.maximum(plateau)
        self._forget_trial()
        return super().end_episode(episode) | signals


class DistributionalTD(RescorlaWagner):
    """Channel i learns at the rate α·τ_i from good news and α·(1 − τ_i) from bad (after Dabney et al. 2020).

    Its V_i, the cell's reversal point, approaches the reward's τ_i-expectile. v and δ are their means.

    Args:
        alpha: the learning rate α.
        taus: τ, one for each channel.
        recorder: sums up each trial.
        schedule: anneals α.
    """

    def __init__(
        self,
        alpha: NonNegative = 0.02,
        taus: Annotated[Sequence[Fraction], Field(min_length=1)] = (0.1, 0.25, 0.5, 0.75, 0.9),
        recorder: Recorder | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(alpha, recorder, schedule)
        self.channels = len(taus)
        self.taus = state([float(tau) for tau in taus])

    def update(self, delta: Tensor) -> None:
        super().update(expectile_error(delta, self.taus))

    def end_episode(self, episode: Episode) -> Signals:
        reversal = self.expectations()
        return super().end_episode(episode) | {"reversal": reversal}


class AdaptiveGain(RescorlaWagner):
    """The cells signal δ / √s, where each cue's s follows δ².

    A compound has the mean s of its cues. V learns from the raw δ.

    Args:
        alpha: the learning rate α.
        adaptation: the rate at which s follows δ².
        variance: the first value of s.
        recorder: sums up each trial.
        schedule: anneals α.
    """

    def __init__(
        self,
        alpha: NonNegative = 0.01,
        adaptation: Fraction = 0.01,
        variance: NonNegative = 1.0,
        recorder: Recorder | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(alpha, recorder, schedule)
        self.adaptation = hyper(adaptation)
        self.prior = hyper(variance)

    def build(self, task: Task) -> None:
        super().build(task)
        self.variance = weights(self.prior.expand(self.seen.shape[1]))

    def output(self, delta: Tensor) -> Tensor:
        cues = self.seen.sum(1)
        variance = torch.where(cues > 0, (self.variance * self.seen).sum(1) / cues, self.prior)
        return adapted_error(delta, variance)

    def update(self, delta: Tensor) -> None:
        super().update(delta)
        self.variance += self.adaptation[:, None] * (delta**2 - self.variance) * self.seen
