"""An actor-critic that learns from every step of CartPole, with the cart in Python's own numbers."""

import math

import numpy as np
import torch
from torch import nn

from peers.interpreted import Learner
from peers.tasks.cartpole import START_SPREAD, pushed


def build(hidden: int) -> Learner:
    def learner(hyper: list[float], episodes: int, max_steps: int) -> list[tuple[int, float, bool]]:
        alpha, gamma = hyper
        actor = nn.Sequential(nn.Linear(4, hidden), nn.Tanh(), nn.Linear(hidden, 2))
        critic = nn.Sequential(nn.Linear(4, hidden), nn.Tanh(), nn.Linear(hidden, 1))
        optimiser = torch.optim.SGD([*actor.parameters(), *critic.parameters()], alpha, fused=True)
        rows = []
        for _ in range(episodes):
            state = np.random.uniform(-START_SPREAD, START_SPREAD, 4).tolist()
            x = torch.tensor(state)
            steps = 0
            terminated = False
            while not terminated and steps < max_steps:
                logs = actor(x).log_softmax(0)
                action = int(np.random.random() > math.exp(logs[0].item()))
                state, terminated = pushed(state, action, math)
                value = critic(x)[0]
                x = torch.tensor(state)
                with torch.no_grad():
                    delta = 1 + (0 if terminated else gamma * critic(x).item()) - value.item()
                optimiser.zero_grad()
                (-delta * (value + logs[action])).backward()
                optimiser.step()
                steps += 1
            rows.append((steps, float(steps), terminated))
        return rows

    return learner
