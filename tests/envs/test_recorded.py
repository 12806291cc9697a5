import numpy as np
import pytest
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import TD, QLearning, Sarsa
from dopatorch.core import Box, Discrete
from dopatorch.envs import Playback, Recorded
from dopatorch.errors import SettingError
from dopatorch.nn import Raw

ALL = {"record": {"seeds": "all"}, "dtype": "float64", "seeds": 1}


def choices(steps=60, **changes):
    random = np.random.default_rng(0)
    action = random.integers(3, size=steps)
    columns = {
        "observations": Discrete(4),
        "observation": random.integers(4, size=steps),
        "reward": random.normal(size=steps),
        "actions": Discrete(3),
        "action": action,
        "legal": (random.random((steps, 3)) < 0.5) | (action[:, None] == np.arange(3)),
        "terminated": (random.random(steps) < 0.3) | np.isin(np.arange(steps), [19, steps - 1]),
        "lengths": [20, 0, steps - 20],
    }
    return Playback(**columns | changes)


@pytest.mark.parametrize("kind", [QLearning, Sarsa])
def test_each_subject_learns_from_its_own_steps_as_a_scalar_loop_does(kind):
    own = choices()
    results = dopatorch.train(
        kind(alpha=0.5, gamma=0.9), Recorded(own), grid={"env.subject": [0, 1, 2]}, **ALL
    )
    trace = results.trace.query("row >= 0").sort_values("row")
    assert trace.learner.tolist() == [0] * 20 + [2] * 40
    deltas = []
    for rows in (range(20), range(20, 60)):
        q = np.zeros((4, 3))
        for t in rows:
            later = 0
            if not own.terminated[t]:
                there = q[own.observation[t + 1]]
                later = there[own.action[t + 1]] if kind is Sarsa else there[own.legal[t + 1]].max()
            deltas.append(own.reward[t] + 0.9 * later - q[own.observation[t], own.action[t]])
            q[own.observation[t], own.action[t]] += 0.5 * deltas[-1]
    np.testing.assert_allclose(trace.delta, deltas, atol=1e-12)


def test_a_stream_of_vectors_is_one_episode_that_ends_in_its_last_observation():
    random = np.random.default_rng(0)
    x, reward = random.random((3001, 2)), random.random(3000)
    own = Playback(Box((0, 0), (1, 1)), x[:-1], reward, last_observation=x[-1:])
    results = dopatorch.train(TD(Raw(), alpha=0.1, gamma=0.8), Recorded(own), **ALL)
    assert results.episodes[["steps", "terminated"]].to_numpy().tolist() == [[3000, False]]
    w, deltas = np.zeros(2), []
    for t in range(3000):
        deltas.append(reward[t] + 0.8 * w @ x[t + 1] - w @ x[t])
        w += 0.1 * deltas[-1] * x[t]
    np.testing.assert_allclose(results.trace.delta, deltas, atol=1e-10)


def test_it_fuses():
    assert_fused_equals_eager(Sarsa(lam=0.5), Recorded(choices(), subject=2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": np.full(60, np.nan)}, "reward should be a finite number"),
        ({"observation": np.full(60, 4)}, "observation should be 60 whole numbers from 0 to 3"),
        ({"observation": np.full(60, 0.5)}, "observation should be 60 whole numbers"),
        ({"observations": Box((0,), (1,))}, r"observation should be finite numbers of shape \(60, 1\)"),
        ({"action": np.zeros(59)}, "action should be 60"),
        ({"legal": np.zeros((60, 3))}, "the action of step 0 is not among its legal ones"),
        ({"legal": np.ones((60, 2))}, "legal should have"),
        ({"lengths": [20, 20]}, "lengths should add up to the 60 steps"),
        ({"last_observation": [0]}, "last_observation should be"),
    ],
)
def test_a_playback_that_cannot_be_right_is_refused(changes, message):
    with pytest.raises(SettingError, match=message):
        choices(**changes)


def test_a_subject_must_be_in_the_playback():
    with pytest.raises(SettingError, match="the playback has 3"):
        Recorded(choices(), subject=3)
