"""SARSA over stochastic place cells in a square arena (after Tamosiunaite et al. 2008). Lengths are in cm."""

import numpy as np

HYPERPARAMETERS = (0.7, 0.7, 0.2, 2.5, 6.0)  # alpha, gamma, epsilon, the fields' amplitude and sigma
MAX_STEPS = 300

SIDE = np.float32(150)
START_X, START_Y = np.float32(75), np.float32(15)
GOAL_X, GOAL_Y, GOAL_HALF_SIDE = np.float32(75), np.float32(127.5), np.float32(7.5)
MIN_STRIDE, MAX_STRIDE = np.float32(4.5), np.float32(7.5)

ACTIONS = 8
NORTH = 0
_compass = np.arange(ACTIONS)
DX = np.sin(_compass * np.pi / 4).round(12).astype(np.float32)
DY = np.cos(_compass * np.pi / 4).round(12).astype(np.float32)

# (heading, action): how a rat that knows nothing of a place prefers to run straight on.
_by_turn = np.array([0.5, 0.156, 0.063, 0.031, 0, 0.031, 0.063, 0.156], np.float32)
STRAIGHTENING = _by_turn[(_compass - _compass[:, None]) % ACTIONS]
