import dataclasses
import math

import numpy as np
import pytest
import torch
from support import assert_fused_equals_eager

from dopatorch.agents import Sarsa
from dopatorch.animals.tracking.measure import Escape
from dopatorch.animals.tracking.replay import place_cell_learner, playback_of, replay
from dopatorch.animals.tracking.track import Track
from dopatorch.core import Box, populate
from dopatorch.core.population import precision
from dopatorch.envs import Recorded
from dopatorch.errors import SettingError
from dopatorch.nn import OneHot
from dopatorch.training.simulation import Simulation

ESCAPE, BOX = Escape((80, 80, 10), stay=0), Box((0.0, 0.0), (100.0, 100.0))


def line(start, end, samples, interval=0.2, **labels):
    time, seen = 3 + interval * np.arange(samples), np.arange(samples) != 2
    return Track("file", time, seen, np.linspace(start, end, samples), **labels)


TRACKS = [
    line((0, 100), (100, 0), 9, subject="a", trial=2),  # misses the platform
    line((0, 0), (100, 100), 21, subject="a", trial=1),  # goes on beyond it
    line((50, 0), (80, 80), 12, subject="b", trial=1),
    line((0, 50), (80, 80), 15, subject="a", trial=3),
]


def test_replay_equals_a_plain_td_loop():
    learner = place_cell_learner(0.2, cells=30)
    found = replay(TRACKS, learner, ESCAPE, engine="fused")
    with precision(torch.float64):
        centres = (
            populate(Simulation(learner.replace(), Recorded(playback_of([TRACKS], ESCAPE, BOX))), [0])
            .agent.features.centres[0]
            .numpy()
        )
    alpha, gamma, lam = 0.1, math.exp(-0.04), math.exp(-0.2)
    for numbers in ([1, 0, 3], [2]):
        w = np.zeros(30)
        for number in numbers:
            track, trace = TRACKS[number], np.zeros(30)
            phi = np.exp(-((track.position[:, None] - centres) ** 2).sum(2) / 22.6**2)
            values, deltas = np.zeros((2, len(phi)))
            for t in range(len(phi) - 1):
                values[t], later = (w @ phi[k] / phi[k].sum() for k in (t, t + 1))
                arrives = math.dist(track.position[t + 1], (80, 80)) <= 10
                deltas[t + 1] = (1 if arrives else gamma * later) - values[t]
                trace = gamma * lam * trace + phi[t]
                w = w + alpha * deltas[t + 1] * trace
                if arrives:
                    break
                values[t + 1] = later
            own = found[found.track == number]
            np.testing.assert_array_equal(own.time, track.time)
            np.testing.assert_array_equal(own.interpolated, ~track.seen)
            np.testing.assert_allclose(own[["value", "delta"]].T, [values, deltas], atol=1e-9)
    assert found.groupby("track").reward.sum().tolist() == [0, 1, 1, 1]
    assert found.groupby("track").escaped.sum().tolist() == [0, 6, 2, 2]


def test_value_approaches_the_discounted_reward_at_any_sampling_rate():
    tenth = []
    for interval in (0.2, 0.04):
        samples = round(4 / interval) + 1
        tracks = [line((0, 0), (100, 0), samples, interval, subject="a", trial=k) for k in range(150)]
        found = replay(
            tracks, place_cell_learner(interval, cells=40, sigma=8), Escape(None, 60), engine="fused"
        )
        last = found[found.track == 149][:-1]
        np.testing.assert_allclose(last.value, np.exp(-(7 - interval - last.time) / 5), atol=0.04)
        assert abs(found.delta.iloc[-1]) < 0.1
        tenth.append(found[found.track == 9].value.iloc[samples // 2])
    assert tenth[0] == pytest.approx(tenth[1], rel=0.15)


def test_a_tracks_own_rewards_and_actions_drive_any_agent():
    east = dataclasses.replace(
        line((0, 0), (30, 0), 4, subject="a", trial=1), reward=np.array([0, 0, 2.0, 0])
    )
    tracks = [east, dataclasses.replace(east, trial=2), line((10, 0), (10, 3), 2, subject="a", trial=3)]
    found = replay(tracks, Sarsa(OneHot(side=8), alpha=0.5, gamma=0.5), engine="fused")
    assert found.delta.tolist() == [0, 0, 2, 0, 0, 0.5, 1, 0, 0, 0]  # it is taken to go on northward
    assert found.value.tolist()[4:9] == [0, 1, 0, 0, 0]  # north has no value where east has


def test_an_overflow_is_an_error():
    tracks = [line((0, 0), (80, 80), 300, subject="a", trial=k) for k in range(9)]
    with pytest.raises(SettingError, match="overflowed in the replay of a, trial"):
        replay(tracks, place_cell_learner(0.2, rate=1e9, cells=30), ESCAPE)


def test_replay_fuses():
    assert_fused_equals_eager(
        place_cell_learner(0.2, cells=30), Recorded(playback_of([TRACKS[:2]], ESCAPE, BOX))
    )
