import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch

import dopatorch
from dopatorch.agents import Sarsa
from dopatorch.core import populate
from dopatorch.envs import CartPole, ImageMaze, Maze
from dopatorch.nn import Gibbs, Raw


@pytest.fixture
def doubles():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_cartpole_follows_gymnasiums_to_the_end_of_each_episode(doubles):
    theirs = gymnasium.make("CartPole-v1")
    ours = populate(CartPole(), [0])
    assert ours.observations.high == pytest.approx(theirs.observation_space.high)
    assert ours.max_steps == theirs.spec.max_episode_steps
    random = np.random.default_rng(0)
    left_the_track = []
    for episode in range(20):
        theirs.reset(seed=episode)
        theirs.unwrapped.state = state = ours.reset().state[0].numpy()
        for _ in range(500):
            balancing = state[2] + state[3] > 0.15  # which leans, and so drifts off the track
            action = int(balancing if episode % 2 else random.integers(2))
            _, reward, terminated, _, _ = theirs.step(action)
            outcome = ours.step(torch.tensor([action]))
            state = outcome.observation.state[0].numpy()
            assert state == pytest.approx(theirs.unwrapped.state, abs=1e-7)
            assert (outcome.reward.item(), outcome.terminated.item()) == (reward, terminated)
            if terminated:
                left_the_track.append(abs(state[0]) > 2.4)
                break
    assert set(left_the_track) == {False, True}


def test_cartpole_starts_uniformly_near_rest():
    starts = populate(CartPole(), range(2000)).reset().state
    assert 0.0499 < starts.abs().max() < 0.05
    assert starts.T.cov() == pytest.approx(np.eye(4) * 0.1**2 / 12, abs=1e-4)


def test_an_image_shows_the_agent_the_walls_and_the_goal():
    maze = populate(ImageMaze(text=["S.#", "..G"], bumps="illegal"), [0, 1])
    assert maze.reset().legal.tolist() == [[False, True, True, False]] * 2
    images = torch.nn.Unflatten(-1, maze.shape)(maze.step(torch.tensor([1, 2])).observation.state)
    assert images[0].tolist() == [[[0, 1, 0], [0, 0, 0]], [[0, 0, 1], [0, 0, 0]], [[0, 0, 0], [0, 0, 1]]]
    assert images[1, 0].tolist() == [[0, 0, 0], [1, 0, 0]]


def test_an_image_maze_moves_and_pays_as_the_maze_does():
    settings = {"text": ["S.#", "..G"], "veer": 0.3, "goal_reward": 5.0}
    seen, plain = (
        dopatorch.train(Sarsa(features, Gibbs(), alpha=0.0), env, seeds=3, episodes=3, engine="eager")
        for features, env in ((Raw(), ImageMaze(**settings)), (None, Maze(**settings)))
    )
    pd.testing.assert_frame_equal(seen.episodes, plain.episodes)


@pytest.mark.slow
@pytest.mark.parametrize("env", [CartPole(), ImageMaze(text=["S.#", "..G"])], ids=["cartpole", "image"])
def test_they_fuse(env):
    agent = Sarsa(Raw(), Gibbs(), alpha=0.01)
    settings = {"seeds": 3, "episodes": 4, "dtype": "float64"}
    fused, eager = (dopatorch.train(agent, env, engine=x, **settings) for x in ("fused", "eager"))
    pd.testing.assert_frame_equal(fused.episodes, eager.episodes)
