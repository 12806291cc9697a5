"""Q-learning on the cliff walk (Sutton & Barto, example 6.6), given as tables."""

import numpy as np

from peers.tasks import grids

HYPERPARAMETERS = (0.5, 1.0, 0.1)  # alpha, gamma, epsilon
MAX_STEPS = 1000

START, GOAL, _entered, _ = grids.grid([*["." * 12] * 3, "S..........G"])
STATES, ACTIONS = _entered.shape
_fell = (_entered > START) & (_entered < GOAL)

# Each is (state, action).
NEXT_STATE = np.where(_fell, START, _entered).astype(np.uint32)
REWARD = np.where(_fell, -100, -1).astype(np.float32)
TERMINAL = _entered == GOAL
