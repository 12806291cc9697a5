import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import assert_fused_equals_eager
from torch import nn

import dopatorch
from dopatorch.agents.replay import DQN, Experience
from dopatorch.analysis.exact import value_iteration
from dopatorch.core import Box, Discrete, Observation, Task, Transition, populate
from dopatorch.core.population import precision
from dopatorch.envs.maze import Maze
from dopatorch.learning import ReplayBuffer
from dopatorch.nn import EpsilonGreedy, Schedule
from dopatorch.nn.network import MLP
from dopatorch.nn.raw import Raw


@pytest.mark.parametrize(("optimiser", "double"), [("sgd", False), ("adam", True)])
def test_it_equals_a_plain_torch_loop_on_the_same_batches(optimiser, double):
    with precision(torch.float64):
        agent = DQN(Raw(), None, MLP([5], optimiser=optimiser), 0.05, 0.9, None, 7, 4, 2, 3, double)
        agent.build(Task(Box((0.0, 0.0), (1.0, 1.0)), Discrete(3), 100, masks_actions=True))
        agent = populate(agent, [0, 1])
        online, batches = agent.value.export(1), []
        target = agent.value.export(1)
        agent.memory.register_forward_hook(lambda _, __, past: batches.append([x[1] for x in past]))
        descent = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimiser](online.parameters(), 0.05)
        random = np.random.default_rng(0)

        def observation():
            legal = torch.tensor([[True, *(random.random(2) < 0.5).tolist()]] * 2)
            return Observation(torch.from_numpy(random.normal(size=(2, 2))), legal)

        agent.begin_episode(observation())
        for step in range(20):
            reward, ended = torch.from_numpy(random.normal(size=2)), torch.tensor([step % 5 == 4] * 2)
            agent.learn(Transition(agent.act(), reward, observation(), ended))
            x, action, reward, next_x, legal, ended = batches[-1]
            if step % 3 == 0:
                target.load_state_dict(online.state_dict())
            best = (online if double else target)(next_x).masked_fill(~legal, -torch.inf).argmax(1)
            goal = reward + 0.9 * ~ended * target(next_x)[range(4), best].detach()
            if step >= 2:
                descent.zero_grad()
                (nn.functional.mse_loss(online(x)[range(4), action], goal) / 2).backward()
                descent.step()
            torch.testing.assert_close(agent.value.export(1).state_dict(), online.state_dict())


@given(st.integers(1, 6), st.integers(1, 15))
def test_memory_returns_the_newest_and_draws_evenly_from_the_latest(capacity, count):
    memory = populate(ReplayBuffer(Experience(*torch.zeros(6)), capacity), [0])
    for t in range(count):
        past = memory(Experience(*(t + 100 * torch.arange(6.0)[:, None])), 3001)
    assert past.features[0, 0] == count - 1
    assert torch.equal(past.reward, past.features + 200)
    seen, times = past.features[0, 1:].unique(return_counts=True)
    assert seen.tolist() == list(range(max(0, count - capacity), count))
    assert times.numpy() / 3000 == pytest.approx(1 / len(seen), abs=0.04)


def test_it_finds_the_optimal_action_values_off_policy():
    maze = Maze(text=["S..", ".#G"], bumps="illegal")
    agent = DQN(policy=EpsilonGreedy(1.0), value=MLP([16], optimiser="adam"), alpha=0.01, gamma=0.9, batch=8)
    results = dopatorch.train(
        agent.replace(schedule=Schedule("linear", 0, 400)), maze, episodes=400, engine="fused"
    )
    learnt = results.learner(0).agent.value.export()(torch.eye(6)).detach().numpy()
    used = maze.model.used
    assert learnt[used] == pytest.approx(value_iteration(maze.model, 0.9).action_values[used], abs=0.01)


def test_fused_equals_eager():
    agent = DQN(value=MLP([4], optimiser="adam"), alpha=0.05, capacity=5, batch=3, warmup=2, refresh=4)
    assert_fused_equals_eager(agent, Maze(text=["S.", ".G"], bumps="illegal"))
