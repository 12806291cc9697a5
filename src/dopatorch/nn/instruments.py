"""The experimenter's instruments: one records a trial, and one drives dopamine cells with light."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Discrete, Fraction, Index, Part, Real, Task, Transition, hyper, state
from dopatorch.errors import BadValue
from dopatorch.rules.conditioning import conditioned_response
from dopatorch.spaces.stimuli import Moment, Stimuli, stimuli_of

READINGS = ("delta_cue", "delta_between", "delta_reward", "prediction", "peak_value")


class Recorder(Part):
    """Turns v into a conditioned response, and sums up each trial. What a trial lacks is NaN.

    `delta_cue` is δ at the first cue's onset, `delta_reward` δ when the reward is due, and `delta_between`
    the largest δ between the two. `prediction` is v one step before the reward is due, `peak_value` the
    largest v while a cue is on, and `response` the peak of the conditioned response
    CR_t = decay·CR_{t−1} + max(0, v_{t−1} − threshold).

    Args:
        threshold: the v above which there is a response.
        decay: the share of the response that outlasts a step.
    """

    def __init__(self, threshold: Real = 0.25, decay: Fraction = 0.9) -> None:
        super().__init__()
        self.threshold = hyper(threshold)
        self.decay = hyper(decay)
        self.response = state(0.0)
        self.peak_response = state(0.0)
        self.last_value = state(0.0)
        self.delta_cue: Tensor
        for name in READINGS:
            setattr(self, name, state(torch.nan, finite=False))

    def begin_episode(self) -> None:
        """Forget the last trial."""
        for each in (self.response, self.peak_response, self.last_value):
            each.zero_()
        for name in READINGS:
            getattr(self, name).fill_(torch.nan)

    def _note(self, name: str, when: Tensor, x: Tensor) -> None:
        held = getattr(self, name)
        held.copy_(torch.where(when & ~(held >= x), x, held))  # the largest, where NaN is none yet

    def forward(self, moment: Moment, value: Tensor, delta: Tensor) -> dict[str, Tensor]:
        """Returns the step's `value`, `delta` and `response`, each (learners,)."""
        uncued = self.delta_cue.isnan()  # the ages cannot tell, since they can run on from an earlier trial
        self._note("delta_cue", uncued & (moment.cue_ages == 0).any(1), delta)
        self._note("delta_between", ~uncued & (moment.countdown > 0), delta)
        self._note("delta_reward", moment.countdown == 0, delta)
        self._note("prediction", moment.countdown == 1, value)
        self._note("peak_value", moment.cues_on.any(1), value)
        response = conditioned_response(self.response, self.last_value, self.decay, self.threshold)
        self.response.copy_(torch.where(response < 1e-18, 0, response))  # subnormal numbers are slow
        self.peak_response.copy_(self.peak_response.maximum(self.response))
        self.last_value.copy_(value)
        return {"value": value, "delta": delta, "response": self.response}

    def readings(self) -> dict[str, Tensor]:
        """Returns the trial's columns for `episodes.parquet`, each (learners,), and forgets the trial."""
        row = {name: getattr(self, name).clone() for name in READINGS}
        row["response"] = self.peak_response.clone()
        self.begin_episode()  # which a continuing task does not call again
        return row


class Laser(Part):
    """Optogenetics. At each chosen event, dopamine becomes (1 − silencing)·DA + stimulation.

    Args:
        at: the event. `omission` is a reward that is due and does not come. `state` is arriving in one.
        which: the action's or the state's number. In conditioning it is a cue's name, and spares the trials
            in which that cue has not come on.
        stimulation: in units of reward. Below 0 it imposes a pause.
        silencing: the share of the natural signal that is lost.
        first: the first episode with light, from 0.
        last: the last one.
    """

    def __init__(
        self,
        at: Literal["never", "cue", "reward", "omission", "action", "state"] = "never",
        which: Index | str | None = None,
        stimulation: Real = 0.0,
        silencing: Fraction = 0.0,
        first: Index = 0,
        last: Index | None = None,
    ) -> None:
        super().__init__()
        if last is not None and last < first:
            raise BadValue("last", f"={last} is before first={first}")
        self.at = at
        self.which = which
        self.stimulation = hyper(stimulation)
        self.silencing = hyper(silencing)
        self.first = state(first)
        self.last = state(2**62 if last is None else last)
        self.armed = state(False)
        self.cued = state(False)

    def build(self, task: Task) -> None:
        """Check that the task has the chosen event."""
        self.cues = slice(None)
        self.pavlovian = isinstance(task.observations, Stimuli)
        if self.at in ("action", "state"):
            space = task.actions if self.at == "action" else task.observations
            size = space.size if isinstance(space, Discrete) else 0
            if not (isinstance(self.which, int) and self.which < size):
                self._refuse(f"the task has {size} numbered {self.at}s, counted from 0")
        elif self.at in ("cue", "omission") or self.which is not None:
            names = stimuli_of(task.observations, self).cues
            if self.which in names:
                place = names.index(self.which)
                self.cues = slice(place, place + 1)
            elif self.which is not None:
                self._refuse(f"the design's cues are {', '.join(names)}")

    def idle_settings(self, scope: Scope) -> Idle:
        if self.at == "never":
            yield (
                "which stimulation silencing first last",
                "laser.at=reward or another event; never leaves the light off",
            )
        if self.stimulation == 0 and self.silencing == 0:
            yield "at which first last", "laser.stimulation or laser.silencing"
        yield from scope.misses("first", int(self.first))
        yield from scope.misses("last", int(self.last))

    def _refuse(self, reason: str) -> None:
        raise BadValue("laser.which", f"={self.which} is not valid for at={self.at}: {reason}")

    def on_episode(self, episode: Tensor) -> None:
        self.armed.copy_((self.first <= episode) & (episode <= self.last))
        self.cued.zero_()

    def _event(self, transition: Transition) -> Tensor:
        if self.at in ("action", "state"):
            number = transition.action if self.at == "action" else transition.observation.state
            return number == int(self.which or 0)
        if not self.pavlovian:
            return transition.reward > 0
        moment = Moment.of(transition.observation.state)
        ages = moment.cue_ages[:, self.cues]
        rewarded = moment.ages[:, -1] == 0
        onset = (ages == 0).any(1)
        if self.at == "cue":
            return onset
        cued = self.cued.copy_(onset | (self.cued & (ages >= 0).any(1)))
        if self.at == "omission":
            return (moment.countdown == 0) & ~rewarded & cued
        return rewarded if self.which is None else rewarded & cued

    def forward(self, dopamine: Tensor, transition: Transition) -> Tensor:
        """Returns the dopamine signal under the light, (learners,)."""
        if self.at == "never":
            return dopamine
        lit = self.armed & self._event(transition)
        return torch.where(lit, (1 - self.silencing) * dopamine + self.stimulation, dopamine)
