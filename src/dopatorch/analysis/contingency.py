"""How far a cue and a reward go together in time, as ANCCR measures it (Jeong et al. 2022)."""

from typing import NamedTuple

import numpy as np


class Contingency(NamedTuple):
    """A cue's trace gains 1 at each onset, and decays."""

    predecessor: float
    """The trace's mean at rewards, less its mean over time: does the cue come before rewards?"""
    successor: float
    """That times the rate of rewards over the rate of the cue: do rewards follow the cue?"""

    @property
    def net(self) -> float:
        """The mean of the two."""
        return (self.predecessor + self.successor) / 2


def contingency(cues: np.ndarray, rewards: np.ndarray, duration: float, time_constant: float) -> Contingency:
    """Returns that of a cue's onsets and the rewards, which are times from 0 to `duration`.

    It is NaN if either never comes.
    """
    if not len(cues) or not len(rewards):
        return Contingency(np.nan, np.nan)
    onsets = np.sort(cues) / time_constant
    paid = np.asarray(rewards) / time_constant
    log_sums = np.append(-np.inf, np.logaddexp.accumulate(onsets))
    at_rewards = np.exp(log_sums[np.searchsorted(onsets, paid, "right")] - paid)
    end = duration / time_constant
    over_time = -np.expm1(onsets - end).sum() / end
    predecessor = float(at_rewards.mean() - over_time)
    return Contingency(predecessor, predecessor * len(rewards) / len(cues))
