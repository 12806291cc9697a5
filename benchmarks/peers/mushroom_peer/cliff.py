"""Tabular Q-learning. The task looks up its moves, which is faster than MushroomRL's own `FiniteMDP`."""

import numpy as np
from mushroom_rl.algorithms.value import QLearning
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Discrete

from peers.interpreted import Learner
from peers.tasks.cliff import ACTIONS, NEXT_STATE, REWARD, START, STATES, TERMINAL


class Cliff(Environment):
    def __init__(self, gamma: float, max_steps: int) -> None:
        super().__init__(MDPInfo(Discrete(STATES), Discrete(ACTIONS), gamma, max_steps))
        self.rows: list[tuple[int, float, bool]] = []

    def reset(self, state: None = None) -> np.ndarray:
        self.state = START
        self.rows.append((0, 0.0, False))
        return np.array([START])

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, dict]:
        move = self.state, action[0]
        self.state, reward, terminal = NEXT_STATE.item(move), REWARD.item(move), TERMINAL.item(move)
        steps, total, _ = self.rows[-1]
        self.rows[-1] = steps + 1, total + reward, terminal
        return np.array([self.state]), reward, terminal, {}


def build() -> Learner:
    def learn(hyper: list[float], episodes: int, max_steps: int) -> list[tuple[int, float, bool]]:
        alpha, gamma, epsilon = hyper
        cliff = Cliff(gamma, max_steps)
        agent = QLearning(cliff.info, EpsGreedy(Parameter(epsilon)), Parameter(alpha))
        Core(agent, cliff).learn(n_episodes=episodes, n_steps_per_fit=1, quiet=True)
        return cliff.rows

    return learn
