"""Q-learning on the cliff walk (Sutton & Barto, example 6.6), given as tables."""

import numpy as np

HYPERPARAMETERS = (0.5, 1.0, 0.1)  # alpha, gamma, epsilon
MAX_STEPS = 1000

ROWS, COLUMNS = 4, 12
STATES, ACTIONS = ROWS * COLUMNS, 4
START, GOAL = STATES - COLUMNS, STATES - 1

_row, _column = np.divmod(np.arange(STATES)[:, None], COLUMNS)
_down, _right = np.array([[-1, 0, 1, 0], [0, 1, 0, -1]])
_entered = (_row + _down).clip(0, ROWS - 1) * COLUMNS + (_column + _right).clip(0, COLUMNS - 1)
_fell = (_entered > START) & (_entered < GOAL)

# Each is (state, action). Unsigned indices spare both peers the wrap-around of negative ones.
NEXT_STATE = np.where(_fell, START, _entered).astype(np.uint32)
REWARD = np.where(_fell, -100, -1).astype(np.float32)
TERMINAL = _entered == GOAL
