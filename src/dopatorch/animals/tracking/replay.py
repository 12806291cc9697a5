"""Recorded tracks drive an agent, which gives its value and δ at the animal's own time stamps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from dopatorch.agents import Agent
from dopatorch.agents.prediction import TD
from dopatorch.animals.fitting.learners import Learners, Steps, following, in_float64
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.settings import settings_of
from dopatorch.animals.tracking.measure import SECTOR, Escape
from dopatorch.animals.tracking.settings import ReplaySettings
from dopatorch.animals.tracking.track import Track, by_subject
from dopatorch.core import Box, Discrete
from dopatorch.engine.choose import EngineName
from dopatorch.envs import Playback, Recorded
from dopatorch.envs.arena import COMPASS
from dopatorch.errors import SettingError
from dopatorch.machine import available_cores
from dopatorch.nn import Linear, PlaceCells
from dopatorch.training.simulation import Simulation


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
    tracks: Sequence[Track],
    agent: Agent,
    escape: Escape | None = None,
    seed: int = 0,
    engine: EngineName = "auto",
    threads: int | None = None,
) -> pd.DataFrame:
    """A row per time stamp. Each subject has one learner, which meets its tracks by day and trial.

    An escape ends the episode and pays 1, unless the track has rewards of its own. δ is given at the time
    stamp at which it becomes known: δ_t = r_t + γ·V(s_t) − V(s_t−1).
    """
    positions = np.concatenate([track.position for track in tracks])
    box = Box(tuple(positions.min(0).tolist()), tuple(positions.max(0).tolist()))
    subjects = by_subject(tracks)
    escape = escape or Escape()
    playback = playback_of([[tracks[k] for k in own] for own in subjects], escape, box)
    with in_float64():
        task = Recorded(playback)
    count = len(subjects)
    learners = Learners(
        Simulation, Model("replay", agent, {}), task, count, engine, threads or available_cores()
    )
    sink = Steps()
    settings = following(playback.first_episodes, np.arange(count))
    longest = max(sum(len(tracks[k].time) for k in own) for own in subjects)
    totals = learners.run(np.zeros((count, 0)), settings, np.full(count, seed), longest, sink=sink)
    rows = sink.rows()
    trace = pd.DataFrame({name: rows[name] for name in ("learner", "episode", "reward", "value", "delta")})
    if np.isnan(totals).any():
        learner = np.isnan(totals).argmax()
        name = tracks[subjects[learner][trace.episode[trace.learner == learner].max()]].name
        raise SettingError(f"the learner overflowed in the replay of {name}; lower its learning rate")
    lived = {
        subjects[learner][episode]: steps
        for (learner, episode), steps in trace.groupby(["learner", "episode"])
    }
    gamma = agent.settings["gamma"]
    frames = [_stamped(k, track, lived[k], escape, gamma) for k, track in enumerate(tracks)]
    return pd.concat(frames, ignore_index=True)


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
