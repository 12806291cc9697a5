"""Recorded tracks drive an agent, which gives its value and δ at the animal's own time stamps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from dopatorch.agents import Agent
from dopatorch.agents.prediction import TD
from dopatorch.animals.settings import settings_of
from dopatorch.animals.tracking.measure import SECTOR, Escape
from dopatorch.animals.tracking.settings import ReplaySettings
from dopatorch.animals.tracking.track import Track, by_subject
from dopatorch.core import Box, Discrete
from dopatorch.envs import Playback, Recorded
from dopatorch.envs.arena import COMPASS
from dopatorch.errors import SettingError
from dopatorch.nn import Linear, PlaceCells
from dopatorch.training.results import Results
from dopatorch.training.source import Trained
from dopatorch.training.train import finished_run

SUBJECTS_AT_ONCE = 64  # each is a grid point, which is built with the playback of them all


def playback_of(subjects: Sequence[Sequence[Track]], escape: Escape, box: Box) -> Playback:
    """A track is an episode, which ends at its escape. The action is the nearest compass direction."""
    pieces = [[_steps(track, escape) for track in tracks] for tracks in subjects]
    steps = pd.concat([piece for own in pieces for piece in own], ignore_index=True)
    return Playback(
        box,
        steps[["x", "y"]],
        steps.reward,
        Discrete(len(COMPASS), torch.tensor(COMPASS)),
        steps.action,
        terminated=steps.escapes,
        truncated=steps.ends,
        lengths=[sum(map(len, own)) for own in pieces],
        last_observation=steps[["next_x", "next_y"]][steps.ends],
    )


def _steps(track: Track, escape: Escape) -> pd.DataFrame:
    """Row k describes the step from sample k."""
    arrival = escape.arrival(track)
    count = len(track.time) if arrival is None else max(arrival, 1) + 1
    position = track.position[:count]
    dx, dy = np.diff(position, axis=0).T
    ends = np.arange(1, count) == count - 1
    escapes = ends & (arrival is not None)
    return pd.DataFrame(
        np.hstack([position[:-1], position[1:]]), columns=["x", "y", "next_x", "next_y"]
    ).assign(
        action=np.rint(np.arctan2(dy, dx) / SECTOR).astype(np.int64) % len(COMPASS),
        reward=escapes.astype(float) if track.reward is None else track.reward[1:count],
        escapes=escapes,
        ends=ends,
    )


class _MeanWeight(Linear):
    """Learns along φ and not φ/Σφ, so that a rate means the same for any number of cells."""

    eligibility = Linear.active


def place_cell_learner(interval: float, **settings: Any) -> TD:
    """TD(λ) on place cells, for tracks sampled every `interval` seconds. It takes any of `ReplaySettings`."""
    own = settings_of(ReplaySettings, settings)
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
        playback = playback_of([[tracks[k] for k in own] for own in some], escape, box)
        grid = {"env.subject": range(len(some))}
        run = finished_run(agent, Recorded(playback), grid=grid, **settings)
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
