"""Double DQN with a convolutional network, in an empty room that it sees as an image, at −1 a step."""

import copy

import numpy as np
import torch
from torch import nn

from peers.interpreted import Learner
from peers.tasks.grids import ACTIONS, ROOM, images

IMAGES = torch.tensor(images(ROOM))


class Network(nn.Sequential):
    """dopatorch trains this very module."""

    def __init__(self, filters: int) -> None:
        shape = IMAGES.shape[1:]
        torso = [nn.Unflatten(-1, shape), nn.Conv2d(3, filters, 3, padding=1), nn.ReLU(), nn.Flatten(-3)]
        super().__init__(*torso, nn.Linear(filters * shape[1:].numel(), ACTIONS))


def build(filters: int, capacity: int, batch: int, refresh: int) -> Learner:
    seen = IMAGES.flatten(1)

    def learner(hyper: list[float], episodes: int, max_steps: int) -> list[tuple[int, float, bool]]:
        alpha, gamma, epsilon = hyper
        value = Network(filters)
        target = copy.deepcopy(value)
        optimiser = torch.optim.Adam(value.parameters(), alpha, fused=True)
        pictures = torch.zeros(2, capacity, seen.shape[1])
        memory = *pictures, torch.zeros(capacity, 1).long(), *torch.zeros(2, capacity, 1)

        def learn(count: int, *newest: object) -> None:
            if count % refresh == 0:
                target.load_state_dict(value.state_dict())
            for table, item in zip(memory, newest):
                table[count % capacity] = item
            places = torch.randint(min(count + 1, capacity), (batch,))
            places[0] = count % capacity
            x, next_x, action, reward, terminated = (table[places] for table in memory)
            with torch.no_grad():
                next_value = target(next_x).gather(1, value(next_x).argmax(1, keepdim=True))
                aim = reward + gamma * next_value * (1 - terminated)
            optimiser.zero_grad()
            (nn.functional.mse_loss(value(x).gather(1, action), aim) / 2).backward()
            optimiser.step()

        def choose(state: int) -> int:
            if np.random.random() < epsilon:
                return np.random.randint(ACTIONS)
            with torch.no_grad():
                return int(value(seen[state]).argmax())

        rows = []
        count = 0
        for _ in range(episodes):
            state = ROOM.start
            steps = 0
            while state != ROOM.goal and steps < max_steps:
                action = choose(state)
                following = int(ROOM.next_state[state, action])
                learn(count, seen[state], seen[following], action, -1.0, following == ROOM.goal)
                state = following
                steps += 1
                count += 1
            rows.append((steps, -steps, state == ROOM.goal))
        return rows

    return learner
