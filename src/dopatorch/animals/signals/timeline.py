"""Turns time stamps into the steps of a model, and finds the trials among them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from dopatorch.animals.signals.read import RUN
from dopatorch.animals.signals.settings import SignalSettings
from dopatorch.errors import BadValue, SettingError
from dopatorch.spaces.stimuli import Stimuli

MOST_NUMBERS = 4 * 10**7  # in the observations of all the steps, or in the samples of the signals
MOST_UNITS = 10_000  # steps in a window
SLACK = 0.25  # of a step. Rounding at a half would let a clock's jitter split delays such as 1.5 s in two.
MARGIN = 10.0  # seconds before a session's first event, and after the window of its last
EARLY = 300.0  # a session whose first event comes within so many seconds began at 0
LONGEST_SILENCE = 3600.0  # seconds without an event, beyond which one session is probably two
OUTCOMES = REWARDED, OMITTED, FREE = "Reward after ", "No reward after ", "Other reward"


@dataclass(frozen=True)
class Timeline:
    """All the subjects' sessions, end to end.

    Attributes:
        steps: a row each, with its `subject`, `session`, `time` and `reward`, and whether it `ends` a trial.
        moments: what is sensed at each step, as `Moment.state` holds it.
        samples: a row per time at which signals are wanted, with the `step` that it falls in, its `lag` after
            that step's start, and any recorded `data`.
        marks: a row per cue, reward and omission, with its `subject`, `session`, `time` and `kind`.
        notes: on the delays that were found.
        warnings: about times that are probably not what was meant.
    """

    stimuli: Stimuli
    steps: pd.DataFrame
    moments: np.ndarray
    samples: pd.DataFrame
    marks: pd.DataFrame
    notes: list[str]
    warnings: list[str]

    @property
    def subjects(self) -> pd.Index:
        """In the order of their steps."""
        return pd.Index(self.steps.subject.unique())


class Clock(NamedTuple):
    """The time of each step of a session, and the step of each event."""

    times: np.ndarray
    event_steps: np.ndarray


def clock(events: np.ndarray, start: float, stop: float, step: float) -> Clock:
    """Steps are counted afresh from each event, so that the same delay always has the same number of them.

    An event that comes less than 0.75 steps after another shares its step.
    """
    anchors = [events[0] - step * (np.ceil((events[0] - start) / step) + 1)]
    firsts = [0]
    event_steps = []
    for time in events:
        if count := int((time - anchors[-1]) / step + SLACK):
            anchors.append(time)
            firsts.append(firsts[-1] + count)
        event_steps.append(firsts[-1])
    counts = np.diff(firsts, append=firsts[-1] + int((stop - anchors[-1]) / step) + 1)
    since = np.arange(counts.sum()) - np.repeat(firsts, counts)
    return Clock(np.repeat(anchors, counts) + step * since, np.array(event_steps))


def _sample_times(events: np.ndarray, settings: SignalSettings) -> np.ndarray:
    """Those of a session without a trace."""
    start = 0 if 0 <= events[0] < EARLY else events[0] - MARGIN
    stop = events[-1] + settings.window + MARGIN
    return np.arange(np.floor(start * settings.rate), stop * settings.rate) / settings.rate


def _require_room(events: pd.DataFrame, trace: pd.DataFrame | None, settings: SignalSettings) -> None:
    if not 1 <= settings.window / settings.step <= MOST_UNITS:
        raise BadValue("window", f"={settings.window:g} must hold 1 to {MOST_UNITS:,} steps")
    times = pd.concat([events, trace])[[*RUN, "time"]].groupby(RUN).time
    seconds = (times.max() - times.min() + times.min().clip(0, EARLY) + settings.window).sum()
    width = 2 * (events.event.nunique() + 1)
    if seconds * max(width / settings.step, 4 * settings.rate) > MOST_NUMBERS:
        raise SettingError(
            f"the sessions last {seconds / 3600:,.0f} hours with {events.event.nunique():,} kinds of event, "
            "which is beyond the limit. If the times are in seconds, take fewer subjects at a time, a longer "
            "step or a lower rate"
        )


def _trials(events: pd.DataFrame, units: int, step: float) -> pd.DataFrame:
    """The cues, each with whether it was `paid`, the step at which its trial is `due`, and its `trial`.

    A cue is paid by a reward that comes within the window and before another cue. Otherwise the reward is due
    after the subject's usual delay for that cue. A cue that comes while one is due joins that trial.
    """
    cues = events[events.is_cue].copy()
    onsets = cues.step.to_numpy()
    never = np.iinfo(np.int32).max
    next_reward, next_cue = (
        np.append(steps, never)[np.searchsorted(steps, onsets, "right")]
        for steps in (events.step[events["size"].fillna(0) != 0].to_numpy(), onsets)
    )
    cues["paid"] = (next_reward <= onsets + units) & (next_reward <= next_cue)
    delay = pd.Series(next_reward - onsets, cues.index).where(cues.paid)
    usual = delay.groupby([cues.subject, cues.event]).transform("median")
    cues["lasts"] = np.floor(cues.duration / step + SLACK).clip(lower=1).where(cues.duration > 0)
    usual = usual.fillna(cues.lasts).fillna(delay.groupby(cues.subject).transform("median")).fillna(units)
    due = cues.step + delay.fillna(usual).clip(upper=units).astype(int)
    cues["trial"] = (~(cues.step <= due.shift())).cumsum()
    return cues.assign(due=due.groupby(cues.trial).transform("last"), delay=delay * step)


def _ages(onsets: np.ndarray, session_starts: np.ndarray) -> np.ndarray:
    """The steps since the latest onset within the session, or −1."""
    now = np.arange(len(session_starts))
    latest = np.append(-1, onsets)[np.searchsorted(onsets, now, "right")]
    return np.where(latest >= session_starts, now - latest, -1)


def _moments(cues: pd.DataFrame, rewards: np.ndarray, steps: pd.DataFrame, stimuli: Stimuli) -> np.ndarray:
    now = np.arange(len(steps))
    starts = now - steps.groupby(RUN).cumcount().to_numpy()
    ages = []
    present = []
    for name in stimuli.cues:
        own = cues[cues.event == name]
        age = _ages(own.step.to_numpy(), starts)
        lasts = np.append(0, own.lasts.fillna(own.due - own.step))[np.searchsorted(own.step, now, "right")]
        ages.append(age)
        present.append((age >= 0) & (age < lasts))
    if stimuli.has_context:
        present[-1][:] = True
    due = np.append(-1, cues.due)[np.searchsorted(cues.step, now, "right")]
    return np.column_stack([*ages, _ages(rewards, starts), *present, due - now])


def _marks(events: pd.DataFrame, cues: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    onsets = cues.groupby(["trial", "step"]).agg({"event": " + ".join}).reset_index()
    trials = cues.groupby("trial").agg({"event": " + ".join, "due": "last", "paid": "last"})
    outcomes = np.where(trials.paid, REWARDED, OMITTED) + trials.event
    free = np.setdiff1d(events.step[events["size"].fillna(0) != 0], trials.due[trials.paid])
    kinds = [*onsets.event, *outcomes, *[FREE] * len(free)]
    return steps.loc[[*onsets.step, *trials.due, *free], [*RUN, "time"]].assign(kind=kinds)


def _notes(cues: pd.DataFrame) -> list[str]:
    found = cues.groupby("event").agg(share=("paid", "mean"), delay=("delay", "median"))
    return [
        f"A reward follows {name} in {x.share:.0%} of trials, typically after {x.delay:.3g} s."
        if x.share
        else f"No reward follows {name} within the window and before another cue."
        for name, x in found.iterrows()
    ]


def _warnings(events: pd.DataFrame, cues: pd.DataFrame, settings: SignalSettings) -> list[str]:
    found = []
    if not cues.paid.any():
        found.append(f"No reward follows a cue within window={settings.window:g} s, so no cue is learnt.")
    with_reward = cues.step.isin(events.step[~events.is_cue])
    if with_reward.mean() > 0.1:
        found.append(
            f"{with_reward.mean():.0%} of the cues share a step with a reward, and so cannot predict it. "
            f"If the times are in seconds, take a shorter step than {settings.step:g}."
        )
    silences = events.groupby(RUN).time.diff()
    if silences.max() > LONGEST_SILENCE:
        subject, session = events.loc[silences.idxmax(), RUN]
        found.append(
            f"Subject {subject} has no event for {silences.max() / 3600:.1f} hours of session {session}, and "
            "the models wait through them. If these are several sessions, give each a label of its own."
        )
    return found


def timeline(events: pd.DataFrame, trace: pd.DataFrame | None, settings: SignalSettings) -> Timeline:
    """Lays out what `read_events` and `read_trace` return."""
    _require_room(events, trace, settings)
    recorded = {} if trace is None else dict(list(trace.groupby(RUN)))
    sessions = []
    samples = []
    event_steps = []
    count = 0
    for run, own in events.groupby(RUN, sort=False):
        times = own.time.to_numpy()
        label = dict(zip(RUN, run))
        wanted = (
            recorded[run]
            if run in recorded
            else pd.DataFrame(label | {"time": _sample_times(times, settings)})
        )
        felt = wanted.time.to_numpy() - settings.latency
        stop = max(felt[-1], times[-1] + settings.window + MARGIN)
        steps, places = clock(times, min(felt[0], times[0]), stop, settings.step)
        within = np.searchsorted(steps, felt, "right") - 1
        samples.append(wanted.assign(step=count + within, lag=felt - steps[within]))
        sessions.append(pd.DataFrame(label | {"time": steps}))
        event_steps.append(count + places)
        count += len(steps)
    table = pd.concat(sessions, ignore_index=True)
    events = events.assign(step=np.concatenate(event_steps))
    table["reward"] = np.bincount(events.step, events["size"].fillna(0), count)
    units = round(settings.window / settings.step)
    cues = _trials(events, units, settings.step)
    table["ends"] = np.isin(table.index + 1, cues.groupby("trial").step.first())
    context = [""] if settings.context else []  # which no event can be called
    stimuli = Stimuli.named((*sorted(cues.event.unique()), *context), units, settings.context)
    moments = _moments(cues, np.flatnonzero(table.reward), table, stimuli)
    marks = _marks(events, cues, table)
    wanted = pd.concat(samples, ignore_index=True)
    return Timeline(stimuli, table, moments, wanted, marks, _notes(cues), _warnings(events, cues, settings))
