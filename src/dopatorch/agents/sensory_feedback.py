"""Dopamine that ramps, because feedback keeps correcting an uncertain sense of time or place."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.agents.pavlovian import Pavlovian
from dopatorch.core import Count, Fraction, NonNegative, Observation, Positive, Task, Transition, hyper, state
from dopatorch.learning import Learnt
from dopatorch.nn import BlurredCompound, Linear, Recorder, Schedule
from dopatorch.rules.td import td_error
from dopatorch.spaces.stimuli import stimuli_of


class SensoryFeedback(Pavlovian):
    """TD that foresees a state through a wide Gaussian K_l, which feedback then narrows to K_s:

        v = w·K_s(τ);   δ = r + γ·w·K_l(τ + 1) − v;   w += α·(δ − c·v)·K_s(τ)

    τ counts the steps for which a cue has been on. Blurring a convex value inflates it by the share
    c = exp((ln γ)²·(l² − s²)/2) − 1, so δ settles at c·v, and ramps (after Mikhael et al. 2022).

    Args:
        alpha: the learning rate α.
        gamma: the discount γ.
        before: l, the standard deviation of τ before feedback, in steps.
        after: s, that after it.
        corrected: if false, c = 0.
        length: the number of units for each cue. By default they last a trial.
        recorder: sums up each trial.
        schedule: anneals α.
    """

    rate_names = ("alpha",)

    def __init__(
        self,
        alpha: NonNegative = 0.1,
        gamma: Annotated[Fraction, Field(gt=0)] = 0.9,
        before: Positive = 3.0,
        after: Positive = 0.1,
        corrected: bool = True,
        length: Count | None = None,
        recorder: Recorder | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(recorder)
        self.alpha = hyper(alpha)
        self.gamma = hyper(gamma)
        self.wide = BlurredCompound(before, length)
        self.narrow = BlurredCompound(after, length)
        self.corrected = hyper(corrected)
        self.value = Linear()
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        stimuli = stimuli_of(task.observations, self)
        self.wide.build(stimuli)
        self.narrow.build(stimuli)
        self.value.build(self.narrow, 1)
        self.learnt_value = Learnt(self.value, self.alpha, self.schedule)
        self.last_code = state(torch.zeros(self.narrow.size))

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.last_code.copy_(self.narrow(observation.state))

    def predict(self, transition: Transition) -> tuple[Tensor, Tensor]:
        last_value = self.value.at(self.last_code)
        foreseen = self.value.at(self.wide(transition.observation.state))
        delta = td_error(last_value, transition.reward, self.gamma, foreseen, transition.terminated)
        narrowing = self.wide.sigma**2 - self.narrow.sigma**2
        inflation = self.corrected * torch.expm1(self.gamma.log() ** 2 * narrowing / 2)
        self.learnt_value.reinforce(self.value.eligibility(self.last_code), delta - inflation * last_value)
        self.last_code.copy_(self.narrow(transition.observation.state))
        return self.value.at(self.last_code), delta
