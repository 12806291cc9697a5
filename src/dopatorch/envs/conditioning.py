"""Classical conditioning: cues and rewards come as the design says, whatever the animal does."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Count,
    Discrete,
    Fraction,
    Index,
    NonNegative,
    Observation,
    Part,
    Real,
    Stream,
    hyper,
    state,
)
from dopatorch.core.tensors import one_hot, pick, pick_row
from dopatorch.envs.base import Env, Outcome
from dopatorch.envs.design import Cue, Phase, Trial
from dopatorch.envs.notation import read_design, refuse
from dopatorch.spaces.stimuli import Lasting, Moment, Stimuli, lasting

NEVER = 2**40
MOST_STEPS = 100_000
BELL = 8  # standard deviations to each side, beyond which a spread reward pays nothing
REST = Phase(trials=(Trial(),), repeat=True)
"""What follows a design that has ended: empty trials of one step."""
Event = tuple[int, int, int]
"""An onset, its jitter and a duration."""


def _column(values: Any) -> Tensor:
    """Returns a state with a row per trial type, padded so that similar designs share a program."""
    table = torch.as_tensor(values)
    return state(torch.cat([table, table.new_zeros(-len(table) % 4, *table.shape[1:])]))


class RunningOrder(Part):
    """Says which type of trial comes next."""

    def __init__(self, phases: tuple[Phase, ...]) -> None:
        super().__init__()
        rows = []
        block = 0  # the trials of one block are mixed
        for phase in phases:
            for k, trial in enumerate(phase.trials):
                if k == 0 or phase.order == "blocked":
                    block += 1
                rows.append((trial.count, block, phase.order == "shuffled", phase.repeat))
        self.counts, self.blocks, self.shuffled, self.repeats = (_column(list(x)) for x in zip(*rows))
        self.done = state(torch.zeros_like(self.counts[0]))
        self.random = Stream()

    def forward(self) -> Tensor:
        """Returns each learner's next type of trial, (learners,), and counts it as done."""
        all_done = (self.done == self.counts).all(1, keepdim=True)
        self.done.masked_fill_(all_done & self.repeats, 0)
        waiting = torch.where(self.done < self.counts, self.blocks, NEVER)
        now = waiting == waiting.amin(1, keepdim=True)
        drawn = self.random.choice(((self.counts - self.done) * now).double())
        furthest_behind = torch.where(now, (self.done + 1).double() / self.counts, torch.inf).argmin(1)
        kind = torch.where(pick(self.shuffled, drawn), drawn, furthest_behind)
        self.done += one_hot(kind, self.done.shape[1])
        return kind


class Conditioning(Env, Lasting):
    """Runs a design, one trial per episode. The other settings hold wherever the design is silent.

    Args:
        design: a string such as `200 A+; 200 AB+; 1 B?`, or a list of phases.
        steps: the recorded length of a trial. Whatever is still going on then runs its course unrecorded.
        cue_at: the step at which cues come on.
        interval: the steps from `cue_at` to the reward.
        probability: that a `+` trial is rewarded.
        size: of the reward.
        jitter: the reward comes up to this many steps early or late, each equally likely.
        spread: the standard deviation, in steps, of a Gaussian over which the reward is paid out.
    """

    actions = Discrete(1)

    def __init__(
        self,
        design: Any = "500 A+ ...",
        steps: Annotated[Count, Field(le=MOST_STEPS)] = 40,
        cue_at: Index = 10,
        interval: Index = 20,
        probability: Fraction = 1.0,
        size: Real = 1.0,
        jitter: Index = 0,
        spread: Annotated[NonNegative, Field(le=MOST_STEPS / BELL)] = 0.0,
    ) -> None:
        super().__init__()
        plan = read_design(design)
        if not plan.cues:
            refuse("its start", "it has no cue")
        self.observations = Stimuli.named(plan.cues, steps)
        self.max_steps = steps
        self.trials = state(sum(trial.count for trial in plan.trials))
        self.has_probes = any(trial.probe for trial in plan.trials)
        phases = plan.phases if plan.phases[-1].repeat else (*plan.phases, REST)
        self.order = RunningOrder(phases)
        self.random = Stream()

        times, odds, sizes = [], [], []
        labels: list[tuple[int, ...]] = []  # phase, trial type, probe, length
        for number, phase in enumerate(phases):
            for trial in phase.trials:
                reward = trial.reward
                events = {f"cue {name}": self._cue(trial.cues.get(name)) for name in plan.cues}
                due = cue_at + interval if reward.at is None else reward.at
                events["the reward"] = (due, jitter if reward.jitter is None else reward.jitter, 0)
                if phase is not REST:
                    _require_within(events, steps, f"phase {number + 1}, trial {trial}")
                times.append(list(events.values()))
                odds.append(float(probability if reward.p is None else reward.p))
                sizes.append([float(x) for x in reward.size or [size]])
                labels.append((-1, -1, 0, 1) if phase is REST else (number, len(labels), trial.probe, steps))
        choices = [len(each) for each in sizes]
        self.times, self.odds, self.choices, self.labels = map(_column, (times, odds, choices, labels))
        self.sizes = _column([each + [0.0] * (max(choices) - len(each)) for each in sizes])
        self.spread = hyper(spread) if spread else None
        self.wait, self.most_extra_steps = _overrun(times[: len(plan.trials)], spread, steps)

        # The present trial
        self.t = state(0)
        self.due = state(0)
        self.reward = state(0.0)
        self.phase = state(0)
        self.trial_type = state(0)
        self.probe = state(False)
        self.length = state(0)
        self.onsets = state([0] * (len(plan.cues) + 1))  # of the cues and, last, the reward
        self.offsets = state([0] * len(plan.cues))

    def idle_settings(self, scope: Scope) -> Idle:
        trials = read_design(self.settings["design"]).trials
        rewards = [trial.reward for trial in trials]
        paid = [x for x in rewards if (self.settings["probability"] if x.p is None else x.p) > 0]
        if all(reward.at is not None for reward in rewards):
            yield "interval", "a reward whose time the design leaves open"
            if all(cue.at is not None for trial in trials for cue in trial.cues.values()):
                yield "cue_at", "a cue or a reward whose time the design leaves open"
        if all(reward.p is not None for reward in rewards):
            yield "probability", "a + trial whose p the design leaves open"
        if all(reward.jitter is not None for reward in rewards):
            yield "jitter", "a reward whose jitter the design leaves open"
        if all(reward.size is not None for reward in paid):
            yield "size", "a reward whose size the design leaves open"
        if not paid:
            yield "spread", "a trial with a reward"

    @property
    def episodes(self) -> int:  # type: ignore[override]
        """The number of trials in the design."""
        return int(self.trials.max())

    def _cue(self, cue: Cue | None) -> Event:
        """Returns a cue's event. A duration of 0 lasts until the reward is due."""
        if cue is None:
            return NEVER, 0, 0
        return self.settings["cue_at"] if cue.at is None else cue.at, cue.jitter, cue.duration or 0

    def extra_steps(self, agent: Part, limit: int) -> int:
        """The most steps by which this agent's trials can outlast their record."""
        at, jitter, _ = self.times[0].unbind(2)
        latest = int((at + jitter)[at != NEVER].max())
        spare = min(limit, self.max_steps) - 1 - latest
        overhang = max(part.overhang(self.max_steps, spare) for part in (self, *lasting(agent)))
        return overhang + max(0, self.max_steps - limit)

    def needs_extra_step(self, agent: Part, outcome: Outcome, signals: Mapping[str, Tensor]) -> Tensor:
        """True where a stimulus still lasts, unless `max_steps` has cut the trial before its reward."""
        moment = Moment.of(outcome.observation.state)
        value = signals.get("value", torch.ones_like(outcome.reward))
        unfinished = self.lasts(moment, value)
        for part in lasting(agent):
            unfinished = unfinished | part.lasts(moment, value)
        return unfinished & (moment.countdown <= 0)

    def overhang(self, steps: int, spare: int) -> int:
        return self.most_extra_steps

    def lasts(self, moment: Moment, value: Tensor) -> Tensor:
        waiting = (moment.cue_ages >= 0) & (moment.cue_ages < self.wait)
        cued = (waiting | (moment.present > 0)).any(1)
        if self.spread is None:
            return cued
        return cued | ((self.reward != 0) & (1 - moment.countdown < BELL * self.spread))

    def reset(self) -> Observation:
        kind = self.order()
        at, jitter, duration = pick_row(self.times, kind).unbind(2)
        delays = (self.random.uniform(at.shape[1]).double() * (2 * jitter + 1)).long()
        onsets = at - jitter + delays
        chance, choice = self.random.uniform(2).unbind(1)
        size = pick(pick_row(self.sizes, kind), (choice.double() * pick(self.choices, kind)).long())
        self.reward.copy_(torch.where(chance < pick(self.odds, kind), size, 0))
        self.due.copy_(onsets[:, -1])
        self.offsets.copy_(torch.where(duration > 0, onsets + duration, self.due[:, None])[:, :-1])
        self.onsets.copy_(onsets)
        self.onsets[:, -1] = torch.where(self.reward != 0, self.due, NEVER)
        labels = pick_row(self.labels, kind).unbind(1)
        for held, label in zip((self.phase, self.trial_type, self.probe, self.length), labels):
            held.copy_(label)
        if self.spread is not None:  # so that the whole of it is paid, although none comes before the trial
            lags = torch.arange(-self.most_extra_steps, self.most_extra_steps, device=kind.device)[None]
            self.reward /= (self._bell(lags) * (lags >= -self.due[:, None])).sum(1)
        self.t.fill_(-1)
        return self.observe()

    def _bell(self, lag: Tensor) -> Tensor:
        z = lag / self.spread[:, None]  # type: ignore[index]
        return torch.where(z.abs() < BELL, torch.exp(-(z**2) / 2), 0)

    def observe(self) -> Observation:
        """Returns the present `Moment`, packed into one tensor."""
        t = self.t[:, None]
        ages = (t - self.onsets).clamp(min=-1)
        present = (ages[:, :-1] >= 0) & (t < self.offsets)
        return Observation(Moment(ages, present.long(), self.due - self.t).state())

    def step(self, action: Tensor) -> Outcome:
        self.t += 1
        lag = self.t - self.due
        reward = self.reward * (lag == 0 if self.spread is None else self._bell(lag[:, None])[:, 0])
        over = self.t + 1 >= self.length
        return Outcome(self.observe(), reward, torch.zeros_like(over), truncated=over, signals=self._labels())

    def probing(self) -> Tensor | None:
        return self.probe if self.has_probes else None

    def _labels(self) -> dict[str, Tensor]:
        return {"phase": self.phase, "trial_type": self.trial_type, "probe": self.probe}

    def end_episode(self) -> dict[str, Tensor]:
        first = self.onsets[:, :-1].amin(1)
        return self._labels() | {"cue_at": torch.where(first == NEVER, -1, first), "reward_at": self.due}


def _overrun(trials: list[list[Event]], spread: float, steps: int) -> tuple[int, int]:
    """How long after a cue a reward can be due, and the most steps by which a trial can outlast `steps`.

    Both are 0 where nothing outlasts it, and otherwise rounded up, so that similar designs share a program.
    """
    wait = 0
    latest = 0
    end = 0
    for *cues, (due, late, _) in trials:
        for at, jitter, duration in cues:
            if at != NEVER:
                wait = max(wait, due + late - at + jitter)
                latest = max(latest, at + jitter)
                end = max(end, at + jitter + duration)
    wait += math.ceil(BELL * spread)
    if max(end, latest + wait) < steps and not spread:
        return 0, 0
    return 2 ** wait.bit_length(), 2 ** (max(end, latest + 2 * wait) + 1).bit_length()


def _require_within(events: dict[str, Event], steps: int, place: str) -> None:
    for name, (at, jitter, duration) in events.items():
        if at != NEVER and not jitter <= at < steps - jitter:
            when = f"{at} ± {jitter}" if jitter else f"{at}"
            refuse(place, f"{name} is timed for step {when}, and a trial has steps 0 to {steps - 1}")
        if duration > MOST_STEPS:
            refuse(place, f"{name} lasts {duration:,} steps, and the limit is {MOST_STEPS:,}")
