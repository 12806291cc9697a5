"""How a stimulus is represented in time. Each is timed from the stimulus's onset, never from the trial's."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Fraction, Positive, Real, Space, hyper, shared
from dopatorch.nn.features import Features, Sparse
from dopatorch.rules.conditioning import microstimuli
from dopatorch.spaces.stimuli import Lasting, Moment, stimuli_of

FADED = 1e-3  # the height of a memory that no longer keeps a trial going


class SerialCompound(Features, Lasting):
    """Unit k of a cue is 1 exactly k steps after its onset.

    Args:
        length: the number of units for each cue. By default they last a trial.
    """

    def __init__(self, length: Count | None = None) -> None:
        super().__init__()
        self.length = length

    def build(self, space: Space) -> None:
        stimuli = stimuli_of(space, self)
        self.units = min(self.length or stimuli.steps, stimuli.steps)
        self.has_context = stimuli.has_context
        self.width = len(stimuli.cues)
        self.size = self.width * self.units
        self.fills_trial = self.units == stimuli.steps

    def idle_settings(self, scope: Scope) -> Idle:
        if self.fills_trial:
            yield "length", f"to be less than the {self.units} steps of a trial"

    def overhang(self, steps: int, spare: int) -> int:
        return max(0, min(self.length or steps, steps) - spare)

    def lasts(self, moment: Moment, value: Tensor) -> Tensor:
        # No unit serves two times, so where nothing is expected, the later ones cannot matter.
        active = ((moment.cue_ages >= 0) & (moment.cue_ages < self.units)).any(1)
        return active & (value != 0)

    def forward(self, state: Tensor) -> Sparse:
        moment = Moment.of(state)
        ages = moment.held_ages[:, :-1] if self.has_context else moment.cue_ages
        unit = ages.clamp(0, self.units - 1)
        first = torch.arange(ages.shape[1], device=state.device) * self.units
        return Sparse(first + unit, (unit == ages).to(torch.get_default_dtype()))


class Presence(Features):
    """One unit per cue, which is active for as long as the cue is on.

    Args:
        salience: its activity then.
    """

    graded = True

    def __init__(self, salience: Real = 0.2) -> None:
        super().__init__()
        self.salience = hyper(salience)

    def build(self, space: Space) -> None:
        self.size = len(stimuli_of(space, self).cues)

    def forward(self, state: Tensor) -> Tensor:
        return self.salience[:, None] * Moment.of(state).present


class Microstimuli(Features, Lasting):
    """Each stimulus, the reward included, leaves a memory that fades.

    Units read its height through Gaussians, so later units are weaker and wider.

    Args:
        count: the number of units for each stimulus.
        sigma: the Gaussians' width.
        decay: the share of the memory that outlasts a step.
    """

    graded = True

    def __init__(
        self,
        count: Annotated[Count, Field(le=1000)] = 50,
        sigma: Positive = 0.08,
        decay: Annotated[Fraction, Field(le=0.9999)] = 0.985,
    ) -> None:
        super().__init__()
        self.count = count
        self.sigma = sigma
        self.decay = decay
        self.span = math.ceil(math.log(FADED, decay)) if decay else 1  # the steps that a memory takes to fade

    def build(self, space: Space) -> None:
        stimuli = stimuli_of(space, self)
        self.has_context = stimuli.has_context
        self.size = (len(stimuli.cues) + 1) * self.count
        courses = self._units(torch.arange(stimuli.steps, dtype=torch.float64))
        self.courses = shared(torch.cat([torch.zeros(1, self.count), courses]))

    def _units(self, ages: Tensor) -> Tensor:
        """(ages, count)"""
        units = microstimuli(ages, self.count, self.sigma, self.decay).to(torch.get_default_dtype())
        return torch.where(units < math.cbrt(torch.finfo().tiny), 0, units)  # subnormal products are slow

    def overhang(self, steps: int, spare: int) -> int:
        return max(0, self.span - spare)

    def lasts(self, moment: Moment, value: Tensor) -> Tensor:
        return ((moment.ages >= 0) & (moment.ages < self.span)).any(1)

    def forward(self, state: Tensor) -> Tensor:
        moment = Moment.of(state)
        ages = moment.held_ages if self.has_context else moment.ages
        steps = len(self.courses) - 1
        units = self.courses[(ages + 1).clamp(max=steps)]
        if self.span >= steps:  # the memory outlasts the table
            later = self._units(ages.flatten().to(units.dtype)).view_as(units)
            units = torch.where(ages[..., None] < steps, units, later)
        return units.flatten(1)
