"""Tabular Q-learning."""

import numpy as np

from peers.numba_peer import inline, native
from peers.numba_peer.loop import Learner
from peers.numba_peer.random import uniform
from peers.tasks.cliff import ACTIONS, NEXT_STATE, REWARD, START, STATES, TERMINAL


@native
def init(key: np.uint64) -> np.ndarray:
    return np.zeros((STATES, ACTIONS), np.float32)


@inline
def greedy(q: np.ndarray, state: np.uint32, key: np.uint64, index: int) -> np.uint32:
    """A best action, with ties broken at random."""
    action, best, ties = 0, q[state, 0], 1
    for other in range(1, ACTIONS):
        if q[state, other] > best:
            action, best, ties = other, q[state, other], 1
        elif q[state, other] == best:
            ties += 1
            if uniform(key, index + other) * ties < 1:
                action = other
    return np.uint32(action)


@native
def episode(q: np.ndarray, hyper: np.ndarray, key: np.uint64, max_steps: int) -> tuple[int, np.float32, bool]:
    alpha, gamma, epsilon = hyper[0], hyper[1], hyper[2]
    state, total = np.uint32(START), np.float32(0)
    for step in range(max_steps):
        draws = step * (ACTIONS + 1)
        if uniform(key, draws) < epsilon:
            action = np.uint32(uniform(key, draws + 1) * ACTIONS)
        else:
            action = greedy(q, state, key, draws + 1)
        following, reward, terminal = (
            NEXT_STATE[state, action],
            REWARD[state, action],
            TERMINAL[state, action],
        )
        best = q[following, 0]
        for other in range(1, ACTIONS):
            best = max(best, q[following, other])
        target = reward if terminal else reward + gamma * best
        q[state, action] += alpha * (target - q[state, action])
        total += reward
        if terminal:
            return step + 1, total, True
        state = following
    return max_steps, total, False


def build() -> Learner:
    return Learner(init, episode)
