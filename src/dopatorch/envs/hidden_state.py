"""Tasks whose state must be inferred from what has happened, and so call for a memory."""

import torch
from torch import Tensor

from dopatorch.core import Box, Count, Discrete, Fraction, Observation, Stream, hyper, shared, state
from dopatorch.envs.base import Env, Outcome
from dopatorch.envs.design import delay_chances

EARLIEST = 6
LATEST = 14
"""The steps from a cue to its reward."""


def starkweather_chances() -> Tensor:
    """Returns the probability of each delay from 0 to `LATEST`: a Gaussian about 10 steps, cut short."""
    return torch.tensor([0.0] * EARLIEST + [*delay_chances([10], jitter=4, sd=2.5).values()])


class VariableDelay(Env):
    """A cue, and 6 to 14 steps later perhaps a reward (after Starkweather et al. 2017). A step is 0.2 s.

    The observation says only whether the cue and the reward are on. Waiting for the next cue begins at the
    reward, or else 14 steps after the cue. The task never ends.

    Args:
        probability: that a cue is followed by a reward.
        onset: the probability of a cue in each step of waiting.
    """

    observations = Box((0.0, 0.0), (1.0, 1.0))
    actions = Discrete(1)
    max_steps = 200
    continuing = True

    def __init__(self, probability: Fraction = 0.9, onset: Fraction = 1 / 65) -> None:
        super().__init__()
        self.probability = hyper(probability)
        self.onset = hyper(onset)
        self.cumulative = shared(starkweather_chances().cumsum(0)[:-1])
        self.left = state(0)  # the steps until waiting resumes
        self.pays = state(False)
        self.random = Stream()

    def reset(self) -> Observation:
        self.left.zero_()
        return Observation(self.onset.new_zeros(len(self.onset), 2))

    def step(self, action: Tensor) -> Outcome:
        for_cue, for_reward, for_delay = self.random.uniform(3).unbind(1)
        cue = (self.left == 0) & (for_cue < self.onset)
        reward = (self.left == 1) & self.pays
        self.pays.copy_(torch.where(cue, for_reward < self.probability, self.pays))
        delay = torch.where(self.pays, (self.cumulative < for_delay[:, None]).sum(1), LATEST)
        self.left.copy_(torch.where(cue, delay, (self.left - 1).clamp(min=0)))
        seen = torch.stack([cue, reward], 1).to(self.onset.dtype)
        return Outcome(Observation(seen), seen[:, 1], torch.zeros_like(cue), signals={"cue": cue})


class BanditSessions(Env):
    """Each episode is a session at a new bandit (after Wang et al. 2018). Only the time is observed.

    One of two arms pays 1 with a probability p that is drawn uniformly for each session, and the other with
    1 − p. Each episode's row has its expected `regret`, and the share of pulls that were `optimal`.

    Args:
        pulls: in a session.
    """

    observations = Box((0.0,), (1.0,))
    actions = Discrete(2)

    def __init__(self, pulls: Count = 30) -> None:
        super().__init__()
        self.max_steps = pulls
        self.first = state(0.5)  # the probability that the first arm pays
        self.t = state(0.0)
        self.mistakes = state(0.0)
        self.random = Stream()

    def reset(self) -> Observation:
        self.first.copy_(self.random.uniform())
        self.t.zero_()
        self.mistakes.zero_()
        return Observation(self.t[:, None].clone())

    def step(self, action: Tensor) -> Outcome:
        chance = torch.where(action == 0, self.first, 1 - self.first)
        reward = (self.random.uniform() < chance).to(chance.dtype)
        self.t += 1
        self.mistakes += chance < 0.5
        time = Observation(self.t[:, None] / self.max_steps)
        return Outcome(time, reward, self.t >= self.max_steps, signals={"optimal": chance >= 0.5})

    def end_episode(self) -> dict[str, Tensor]:
        return {"optimal": 1 - self.mistakes / self.t, "regret": self.mistakes * (2 * self.first - 1).abs()}
