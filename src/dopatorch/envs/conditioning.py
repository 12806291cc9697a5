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
from dopatorch.core.tensors import pick, pick_row
from dopatorch.envs.base import Env, Outcome
from dopatorch.envs.design import Cue, Interval, Phase, Reward, Trial, delay_chances
from dopatorch.envs.notation import read_design, refuse
from dopatorch.envs.timetable import LONGEST_WAIT, NEVER, Delays, Intervals, RunningOrder, column
from dopatorch.errors import BadValue
from dopatorch.spaces.stimuli import Lasting, Moment, Stimuli, lasting

MOST_STEPS = 100_000
BELL = 8  # standard deviations to each side, beyond which a spread reward pays nothing
REST = Phase(trials=(Trial(),), repeat=True)
"""What follows a design that has ended: empty trials of one step."""
Event = tuple[int, int, int]
"""An onset, its jitter and a duration."""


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
        iti: the mean steps from a trial's last event to the next trial, which is equally likely at each.
            Time then runs on without a break, and an episode is a trial with the interval after it.
        background: the probability of a reward in each step of that interval.
        context: the name of a stimulus that is always on.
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
        iti: Interval | None = None,
        background: Fraction = 0.0,
        context: str | None = None,
    ) -> None:
        super().__init__()
        plan = read_design(design).within(context)
        if not plan.cues:
            refuse("its start", "it has no cue")
        if both := plan.contexts & {name for trial in plan.trials for name in trial.cues}:
            refuse("its start", f"{min(both)} is both a cue and a context")
        self.observations = Stimuli.named(plan.cues, steps, bool(plan.contexts))
        self.max_steps = steps
        self.trials = state(sum(trial.count for trial in plan.trials))
        self.has_probes = any(trial.probe for trial in plan.trials)
        phases = plan.phases if plan.phases[-1].repeat else (*plan.phases, REST)
        self.order = RunningOrder(phases)
        self.random = Stream()

        times, odds, sizes = [], [], []
        earliness = []
        labels: list[tuple[int, ...]] = []  # phase, trial type, probe, length
        for number, phase in enumerate(phases):
            for trial in phase.trials:
                reward = trial.reward
                events = {f"cue {name}": self._cue(trial.cues.get(name)) for name in plan.cues}
                late = jitter if reward.jitter is None else reward.jitter
                dues = reward.at or (cue_at + interval,)
                if phase is not REST:
                    place = f"phase {number + 1}, trial {trial}"
                    for at in dues:
                        _require_within(events | {"the reward": (at, late, 0)}, steps, place)
                due, early = _timing(reward, dues, late)
                times.append([*events.values(), due])
                earliness.append(early)
                odds.append(float(probability if reward.p is None else reward.p))
                sizes.append([float(x) for x in reward.size or [size]])
                labels.append((-1, -1, 0, 1) if phase is REST else (number, len(labels), trial.probe, steps))
        choices = [len(each) for each in sizes]
        self.times, self.odds, self.choices, self.labels = map(column, (times, odds, choices, labels))
        self.sizes = column([each + [0.0] * (max(choices) - len(each)) for each in sizes])
        self.spread = hyper(spread) if spread else None
        self.wait, self.most_extra_steps = _overrun(times[: len(plan.trials)], spread, steps)
        self.delays = Delays(earliness) if any(trial.reward.is_uneven for trial in plan.trials) else None
        self.intervals = self._intervals(phases)
        around = [[x.context == name for name in plan.cues] for phase in phases for x in phase.trials]
        self.contexts = column(around) if plan.contexts else None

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
        if plan.contexts:
            self.context = state([False] * len(plan.cues))

    def _intervals(self, phases: tuple[Phase, ...]) -> Intervals | None:
        """Returns what runs between the trials, and makes the task a continuing one, if there is an `iti`."""
        rewards = [trial.reward for phase in phases for trial in phase.trials]
        iti = self.settings["iti"]
        if iti is None:
            if any(x.iti or x.background for x in rewards):
                raise BadValue("iti", " must be set if a trial of the design has an iti or a background")
            return None
        if self.spread is not None:
            raise BadValue("spread", " needs trials that each start afresh, so iti=null")
        means = [float(x.iti or iti) for x in rewards]
        backgrounds = [self._background(x) for x in rewards]
        self.continuing = True
        longest = self.max_steps + int(self.times[..., 2].max()) + LONGEST_WAIT * max(means)
        self.max_steps = 2 ** math.ceil(math.log2(longest))  # so that similar designs share a program
        return Intervals(means, backgrounds, self.times.shape[2])

    def _background(self, reward: Reward) -> float:
        return float(self.settings["background"] if reward.background is None else reward.background)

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
        if all(reward.size is not None for reward in [*paid, *filter(self._background, rewards)]):
            yield "size", "a reward whose size the design leaves open"
        if not paid:
            yield "spread", "a trial with a reward"
        if not self.intervals:
            yield "background", "intervals between the trials; set iti"
        if all(reward.background is not None for reward in rewards):
            yield "background", "a trial whose background the design leaves open"
        if all(trial.context for trial in trials):
            yield "context", "a trial whose context the design leaves open"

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
        if self.intervals:
            return 0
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
        cued = (waiting | moment.cues_on).any(1)
        if self.spread is None:
            return cued
        return cued | ((self.reward != 0) & (1 - moment.countdown < BELL * self.spread))

    def reset(self) -> Observation:
        if self.intervals:  # the whole session begins
            self.order.done.zero_()
            self.intervals.ages.fill_(-1)
        self._begin_trial()
        return self.observe()

    def _begin_trial(self) -> None:
        kind = self.order()
        at, jitter, duration = pick_row(self.times, kind).unbind(2)
        delays = (self.random.uniform(at.shape[1]).double() * (2 * jitter + 1)).long()
        onsets = at - jitter + delays
        if self.delays:
            onsets[:, -1] -= self.delays(kind)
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
        if self.contexts is not None:
            self.context.copy_(pick_row(self.contexts, kind))
        if self.intervals:
            outcome = torch.where(self.reward != 0, self.due, (at + jitter)[:, -1])
            cues = torch.where(onsets == NEVER, 0, onsets + duration).amax(1)
            length = self.intervals.begin(kind, outcome.maximum(cues), size)
            self.length.copy_(torch.where(self.phase < 0, 1, length))
        if self.spread is not None:  # so that the whole of it is paid, although none comes before the trial
            lags = torch.arange(-self.most_extra_steps, self.most_extra_steps, device=kind.device)[None]
            self.reward /= (self._bell(lags) * (lags >= -self.due[:, None])).sum(1)
        self.t.fill_(-1)

    def _bell(self, lag: Tensor) -> Tensor:
        z = lag / self.spread[:, None]  # type: ignore[index]
        return torch.where(z.abs() < BELL, torch.exp(-(z**2) / 2), 0)

    def observe(self) -> Observation:
        """Returns the present `Moment`, packed into one tensor."""
        t = self.t[:, None]
        ages = (t - self.onsets).clamp(min=-1)
        present = (ages[:, :-1] >= 0) & (t < self.offsets)
        if self.contexts is not None:
            present = present | self.context
        if self.intervals:
            ages = self.intervals.ages
        return Observation(Moment(ages, present.long(), self.due - self.t).state())

    def step(self, action: Tensor) -> Outcome:
        self.t += 1
        lag = self.t - self.due
        reward = self.reward * (lag == 0 if self.spread is None else self._bell(lag[:, None])[:, 0])
        if self.intervals:
            reward = reward + self.intervals(self.t, self.onsets)
        over = self.t + 1 >= self.length
        return Outcome(self.observe(), reward, torch.zeros_like(over), truncated=over, signals=self._labels())

    def probing(self) -> Tensor | None:
        return self.probe if self.has_probes else None

    def _labels(self) -> dict[str, Tensor]:
        return {"phase": self.phase, "trial_type": self.trial_type, "probe": self.probe}

    def end_episode(self) -> dict[str, Tensor]:
        first = self.onsets[:, :-1].amin(1)
        row = self._labels() | {"cue_at": torch.where(first == NEVER, -1, first), "reward_at": self.due}
        if self.intervals:
            row = {name: x.clone() for name, x in row.items()} | {"rewarded": self.reward != 0}
            self._begin_trial()
        return row


def _timing(reward: Reward, dues: tuple[int, ...], jitter: int) -> tuple[Event, dict[int, float]]:
    """Returns a reward's event, and the probability of each number of steps by which it comes earlier."""
    if not reward.is_uneven:
        return (dues[0], jitter, 0), {0: 1.0}
    chances = delay_chances(dues, reward.odds, jitter, reward.sd)
    latest = max(chances)
    return (latest, 0, 0), {latest - step: chance for step, chance in chances.items()}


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
