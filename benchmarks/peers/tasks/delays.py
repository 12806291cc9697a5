"""A cue, and 6 to 14 steps later perhaps a reward."""

import numpy as np

PROBABILITY = 0.9
ONSET = 1 / 65
LATEST = 14
_DELAYS = np.arange(LATEST + 1)
_ODDS = np.exp(-((_DELAYS - 10) ** 2) / 12.5) * (_DELAYS >= 6)
CUMULATIVE = (_ODDS / _ODDS.sum()).cumsum()[:-1].astype(np.float32)
