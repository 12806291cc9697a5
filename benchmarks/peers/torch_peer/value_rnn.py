"""A GRU critic on the task with variable delays, in the usual way: each episode is one call of nn.GRU."""

import numpy as np
import torch
from torch import nn

from peers.interpreted import Learner
from peers.tasks.delays import CUMULATIVE, LATEST, ONSET, PROBABILITY


def build(hidden: int) -> Learner:
    def learn(hyper: list[float], episodes: int, max_steps: int) -> list[tuple[int, float, bool]]:
        alpha, gamma = hyper
        gru = nn.GRU(2, hidden)
        readout = nn.Parameter(torch.zeros(hidden))
        optimiser = torch.optim.Adam([*gru.parameters(), readout], alpha)
        h = torch.zeros(1, hidden)
        seen = [(False, False)]
        left = 0
        pays = False
        rows = []
        for _ in range(episodes):
            seen = seen[-1:]
            for for_cue, for_reward, for_delay in np.random.random((max_steps, 3)).tolist():
                cue = left == 0 and for_cue < ONSET
                seen.append((cue, left == 1 and pays))
                left = max(left - 1, 0)
                if cue:
                    pays = for_reward < PROBABILITY
                    left = int((for_delay > CUMULATIVE).sum()) if pays else LATEST
            x = torch.tensor(seen, dtype=torch.float32)
            states = gru(x, h)[0]
            values = states @ readout
            delta = x[1:, 1] + gamma * values[1:].detach() - values[:-1]
            optimiser.zero_grad()
            (delta.square().sum() / 2).backward()
            optimiser.step()
            h = states[-2:-1].detach()
            rows.append((max_steps, float(x[1:, 1].sum()), False))
        return rows

    return learn
