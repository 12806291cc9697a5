"""Representations of a time that the animal is not sure of."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Fraction, Positive, Space, hyper, state, weights
from dopatorch.core.tensors import share
from dopatorch.errors import BadValue
from dopatorch.nn.features import Encoder, Features, Sparse
from dopatorch.spaces.stimuli import Moment, stimuli_of


class BeliefState(Encoder):
    """A serial compound that is weighed by the belief b_k that the cue's reward is still to come.

    k steps after a cue, and while no reward has come, its unit k is b_k = P(a reward after k | none by k). A
    last unit holds the belief that nothing is under way, Π(1 − b). A context keeps its unit 0 at 1.

    Args:
        chances: the probability that a cue's reward comes 1, 2, 3, … steps after it. By default these are
            counted from experience, for each cue.
        length: the longest delay that is counted. By default it is a trial's `steps`.
    """

    graded = True

    def __init__(
        self,
        chances: Annotated[Sequence[Fraction], Field(min_length=1)] | None = None,
        length: Count | None = None,
    ) -> None:
        super().__init__()
        if chances is not None and sum(chances) > 1 + 1e-6:
            raise BadValue("chances", f" add up to {sum(chances):g}, which is more than 1")
        self.chances = chances
        self.length = length

    def build(self, space: Space) -> None:
        stimuli = stimuli_of(space, self)
        cues = len(stimuli.cues)
        self.units = len(self.chances) if self.chances else self.length or stimuli.steps
        self.width = cues + 1
        self.size = cues * self.units + 1
        chances = torch.tensor(self.chances or [0.0] * self.units, dtype=torch.float64)
        later = chances.flip(0).cumsum(0).flip(0).to(torch.get_default_dtype())
        never = max(0.0, round(1 - sum(self.chances), 12)) if self.chances else 0.0
        kept = state if self.chances else weights  # chances that are given are not learnt
        self.later = kept(later.repeat(cues, 1))  # how often a reward has come after step k
        self.never = kept(torch.full([cues], float(never)))
        # A weight, so that a wait that began in a probe is not counted, even if it ends after it.
        self.uncounted = kept(torch.zeros(cues, dtype=torch.bool))
        self.waited = state([-1] * cues)  # since each cue, until its outcome is known

    def idle_settings(self, scope: Scope) -> Idle:
        if self.chances:
            yield "length", "chances=null"

    def begin_episode(self) -> None:
        if not self.chances:
            self.never += self.uncounted
            self.uncounted.fill_(False)
        self.waited.fill_(-1)

    def forward(self, state: Tensor) -> Sparse:
        moment = Moment.of(state)
        self._wait(moment.cue_ages == 0, moment.ages[:, -1:] == 0)
        unit = self.waited.clamp(min=0)
        later = self.later.gather(2, unit[..., None])[..., 0]
        belief = share(later, later + self.never) * (self.waited >= 0)
        idle = (1 - belief).prod(1, keepdim=True)
        in_context = (moment.present > 0) & (moment.cue_ages < 0)
        first = torch.arange(unit.shape[1] + 1, device=state.device) * self.units
        indices = first + torch.nn.functional.pad(unit, (0, 1))
        return Sparse(indices, torch.cat([belief + in_context, idle], 1))

    def _wait(self, onsets: Tensor, rewarded: Tensor) -> None:
        """Go on by a step. A wait ends with a reward, after the last unit, or when its cue comes again."""
        waiting = self.waited >= 0
        paid = waiting & rewarded
        given_up = waiting & ~rewarded & (onsets | (self.waited + 1 == self.units))
        goes_on = waiting & ~paid & ~given_up
        if not self.chances:
            passed = torch.arange(self.units, device=onsets.device) <= self.waited[..., None]
            self.later += passed & (self.uncounted & paid)[..., None]
            self.never += self.uncounted & ~paid & ~goes_on
            self.uncounted.copy_(onsets | (self.uncounted & goes_on))
        self.waited.copy_(torch.where(onsets, 0, torch.where(goes_on, self.waited + 1, -1)))


class BlurredCompound(Features):
    """While a cue is on, its units are a Gaussian about the steps since its onset, and add up to 1.

    A context has no time to be unsure of, and keeps its unit 0 at 1.

    Args:
        sigma: the Gaussian's standard deviation, in steps.
        length: the number of units for each cue. By default they last a trial.
    """

    graded = True

    def __init__(self, sigma: Positive = 1.0, length: Count | None = None) -> None:
        super().__init__()
        self.sigma = hyper(sigma)
        self.length = length

    def build(self, space: Space) -> None:
        stimuli = stimuli_of(space, self)
        self.units = self.length or stimuli.steps
        self.size = len(stimuli.cues) * self.units

    def forward(self, state: Tensor) -> Tensor:
        moment = Moment.of(state)
        ages = moment.held_ages[:, :-1, None].clamp(0, self.units - 1)
        z = (torch.arange(self.units, device=state.device) - ages) / self.sigma[:, None, None]
        reach = torch.where(moment.cues_on, 8, 0)[..., None]  # beyond 8, subnormal products are slow
        bell = torch.where(z.abs() <= reach, torch.exp(-(z**2) / 2), 0)
        return (bell * (moment.present / bell.sum(2))[..., None]).flatten(1)
