"""A network of one's own, written for one learner, as the Q-function."""

import torch
from torch import nn


class Duelling(nn.Module):
    """Q(s, a) = V(s) + A(s, a) − the mean of A(s, ·)."""

    def __init__(self, inputs, outputs, hidden=16):
        super().__init__()
        self.body = nn.Linear(inputs, hidden)
        self.value = nn.Linear(hidden, 1)
        self.advantage = nn.Linear(hidden, outputs)

    def forward(self, x):
        h = torch.tanh(self.body(x))
        advantage = self.advantage(h)
        return self.value(h) + advantage - advantage.mean(-1, keepdim=True)


if __name__ == "__main__":
    import dopatorch
    from dopatorch.agents import Sarsa
    from dopatorch.envs.maze import Maze

    results = dopatorch.train(Sarsa(value=Duelling, alpha=0.02), Maze(), seeds=10, episodes=200)
    print(results.summary["engine"], results.table("steps")[:, -20:].mean())
