"""How a stimulus is represented in time. Each is timed from the stimulus's onset, never from the trial's."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Fraction, Positive, Real, Space, hyper, shared
from dopatorch.core.stimuli import Moment, stimuli_of
from dopatorch.nn.features import Features, Sparse
from dopatorch.rules.conditioning import microstimuli


class SerialCompound(Features):
    """Unit k of a cue is 1 exactly k steps after its onset. `length` units last a trial by default."""

    def __init__(self, length: Count | None = None) -> None:
        super().__init__()
        self.length = length

    def build(self, space: Space) -> None:
        stimuli = stimuli_of(space, self)
        self.units, self.width = min(self.length or stimuli.steps, stimuli.steps), len(stimuli.cues)
        self.size = self.width * self.units
        self.fills_trial = self.units == stimuli.steps

    def idle_settings(self, scope: Scope) -> Idle:
        if self.fills_trial:
            yield "length", f"to be less than the {self.units} steps of a trial"

    def forward(self, state: Tensor) -> Sparse:
        ages = Moment.of(state).cue_ages
        unit = ages.clamp(0, self.units - 1)
        first = torch.arange(ages.shape[1], device=state.device) * self.units
        return Sparse(first + unit, (unit == ages).to(torch.get_default_dtype()))


class Presence(Features):
    """One unit per cue, at `salience` for as long as the cue is on."""

    graded = True

    def __init__(self, salience: Real = 0.2) -> None:
        super().__init__()
        self.salience = hyper(salience)

    def build(self, space: Space) -> None:
        self.size = len(stimuli_of(space, self).cues)

    def forward(self, state: Tensor) -> Tensor:
        return self.salience[:, None] * Moment.of(state).present


class Microstimuli(Features):
    """Each stimulus, the reward included, leaves a memory that fades by `decay` at each step.

    `count` units read its height through Gaussians of width `sigma`, so later units are weaker and wider.
    """

    graded = True

    def __init__(
        self, count: Annotated[Count, Field(le=1000)] = 50, sigma: Positive = 0.08, decay: Fraction = 0.985
    ) -> None:
        super().__init__()
        self.count, self.sigma, self.decay = count, sigma, decay

    def build(self, space: Space) -> None:
        stimuli = stimuli_of(space, self)
        self.size = (len(stimuli.cues) + 1) * self.count
        ages = torch.arange(stimuli.steps, dtype=torch.float64)
        courses = microstimuli(ages, self.count, self.sigma, self.decay).to(torch.get_default_dtype())
        courses[courses < math.cbrt(torch.finfo().tiny)] = 0  # their products would be subnormal, and slow
        self.courses = shared(torch.cat([torch.zeros(1, self.count), courses]))

    def forward(self, state: Tensor) -> Tensor:
        return self.courses[Moment.of(state).ages + 1].flatten(1)
