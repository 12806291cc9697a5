"""Recorded tracks drive an agent, which gives its value and δ at the animal's own time stamps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dopatorch.agents import Agent
from dopatorch.agents.prediction import TD
from dopatorch.animals.tracking.measure import SECTOR, Escape
from dopatorch.animals.tracking.settings import ReplaySettings
from dopatorch.animals.tracking.track import Track, by_subject
from dopatorch.checks import validate
from dopatorch.core import Box, Discrete, Index, Observation, shared, state
from dopatorch.envs import Env, Outcome
from dopatorch.envs.arena import COMPASS
from dopatorch.errors import SettingError
from dopatorch.nn import Linear, PlaceCells
from dopatorch.training.results import Results
from dopatorch.training.source import Trained
from dopatorch.training.train import finished_run

SUBJECTS_AT_ONCE = 64  # each is a grid point, which is built with the tape of them all


class Tape:
    """Some subjects' tracks end to end, each up to its escape. Row k describes the step from sample k."""

    def __init__(self, subjects: Sequence[Sequence[Track]], escape: Escape, box: Box) -> None:
        pieces = [self._steps(track, escape) for tracks in subjects for track in tracks]
        self.box = box
        self.rows = pd.concat(pieces, ignore_index=True)
        self.beginnings = np.cumsum([0, *map(len, pieces)])[:-1]
        self.first_tracks = np.cumsum([0, *map(len, subjects)])
        self.longest = max(map(len, pieces))

    @staticmethod
    def _steps(track: Track, escape: Escape) -> pd.DataFrame:
        arrival = escape.arrival(track)
        count = len(track.time) if arrival is None else max(arrival, 1) + 1
        position = track.position[:count]
        number = np.arange(count)
        dx, dy = np.diff(position, axis=0, append=position[-1:]).T
        terminal = (number == count - 2) & (arrival is not None)
        return pd.DataFrame(
            {
                "x": position[:, 0],
                "y": position[:, 1],
                "action": np.rint(np.arctan2(dy, dx) / SECTOR).astype(np.int64) % len(COMPASS),
                "reward": terminal.astype(float)
                if track.reward is None
                else np.append(track.reward[1:count], 0),
                "terminal": terminal,
                "last": number >= count - 2,
            }
        )


class Replay(Env):
    """Moves as one subject did, a track per episode. The action is the nearest compass direction.

    Episodes beyond the subject's last track are one idle step each, so that subjects can run side by side.
    """

    def __init__(self, tape: Tape, subject: Index = 0) -> None:
        super().__init__()
        self.observations = tape.box
        self.actions = Discrete(len(COMPASS), torch.tensor(COMPASS))
        self.max_steps = tape.longest
        real = torch.get_default_dtype()
        self.positions = shared(torch.tensor(tape.rows[["x", "y"]].to_numpy(), dtype=real))
        self.rewards = shared(torch.tensor(tape.rows.reward.to_numpy(), dtype=real))
        self.moves = shared(tape.rows["action"].to_numpy(copy=True))
        self.terminal = shared(tape.rows["terminal"].to_numpy(copy=True))
        self.last = shared(tape.rows["last"].to_numpy(copy=True))
        self.beginnings = shared(np.append(tape.beginnings, len(tape.rows) - 2))
        self.first_track, self.end_track = map(state, tape.first_tracks[subject : subject + 2].tolist())
        self.row = state(0)

    def on_episode(self, episode: Tensor) -> None:
        track = self.first_track + episode
        self.row.copy_(self.beginnings[torch.where(track < self.end_track, track, len(self.beginnings) - 1)])

    def reset(self) -> Observation:
        return Observation(self.positions[self.row])

    def recorded_action(self) -> Tensor:
        return self.moves[self.row]

    def step(self, action: Tensor) -> Outcome:
        row = self.row.clone()
        self.row += 1
        return Outcome(self.reset(), self.rewards[row], self.terminal[row], self.last[row])


class _MeanWeight(Linear):
    """Learns along φ and not φ/Σφ, so that a rate means the same for any number of cells."""

    eligibility = Linear.active


def place_cell_learner(interval: float, **settings: Any) -> TD:
    """TD(λ) on place cells, for tracks sampled every `interval` seconds. It takes any of `ReplaySettings`."""
    own = ReplaySettings(**validate(ReplaySettings, **settings))
    return TD(
        PlaceCells(own.cells, own.sigma, amplitude=1.0, output="rates", layout="even"),
        value=_MeanWeight(normalise=True),
        alpha=own.rate * interval,
        gamma=math.exp(-interval / own.horizon),
        lam=math.exp(-interval / own.trace) if own.trace else 0.0,
    )


def replay(
    tracks: Sequence[Track], agent: Agent, escape: Escape | None = None, **settings: Any
) -> pd.DataFrame:
    """A row per time stamp. Each subject has one learner, which meets its tracks by day and trial.

    An escape ends the episode and pays 1, unless the track has rewards of its own. δ is given at the time
    stamp at which it becomes known: δ_t = r_t + γ·V(s_t) − V(s_t−1). `settings` are those of `train`.
    """
    positions = np.concatenate([track.position for track in tracks])
    box = Box(tuple(positions.min(0).tolist()), tuple(positions.max(0).tolist()))
    subjects = by_subject(tracks)
    escape = escape or Escape()
    frames = {}
    gamma = agent.settings["gamma"]
    settings = {"dtype": "float64", **settings, "record": {"seeds": "all"}, "seeds": 1}
    for first in range(0, len(subjects), SUBJECTS_AT_ONCE):
        some = subjects[first : first + SUBJECTS_AT_ONCE]
        tape = Tape([[tracks[k] for k in own] for own in some], escape, box)
        grid = {"env.subject": range(len(some))}
        run = finished_run(agent, Replay(tape), episodes=max(map(len, some)), grid=grid, **settings)
        results = Results(Trained(run))
        if results.overflowed.any():
            learner = results.overflowed.argmax()
            name = tracks[some[learner][results.completed[learner] - 1]].name
            raise SettingError(f"the learner overflowed in the replay of {name}; lower its learning rate")
        for (learner, episode), steps in results.trace.groupby(["learner", "episode"]):
            if episode < len(some[learner]):
                number = some[learner][episode]
                frames[number] = _stamped(number, tracks[number], steps, escape, gamma)
    return pd.concat([frames[k] for k in range(len(tracks))], ignore_index=True)


def _stamped(number: int, track: Track, steps: pd.DataFrame, escape: Escape, gamma: float) -> pd.DataFrame:
    """The rows of one track. From an escape on, the episode is over, and the value is 0."""

    def column(name: str, delay: int) -> np.ndarray:
        return np.pad(steps[name].to_numpy(float), (delay, len(track.time)))[: len(track.time)]

    value = column("value", 0)
    escaped = escape.arrival(track) is not None
    if not escaped:  # no step leaves the last position, but its value is part of the last δ
        last = steps.iloc[-1]
        value[-1] = (last.delta - last.reward + last.value) / gamma if gamma else np.nan
    return pd.DataFrame(
        {
            "track": number,
            "file": track.file,
            "time": track.time,
            "x": track.position[:, 0],
            "y": track.position[:, 1],
            "interpolated": ~track.seen,
            "escaped": escaped & (np.arange(len(track.time)) >= len(steps)),
            "reward": column("reward", 1),
            "value": value,
            "delta": column("delta", 1),
        }
    )
