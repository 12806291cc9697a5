"""A learning rule of one's own: Q-learning that learns more from good news than from bad."""

import torch

from dopatorch.agents import QLearning
from dopatorch.core import Fraction, hyper
from dopatorch.rules.td import td_error


class Optimist(QLearning):
    def __init__(self, features=None, policy=None, gain: Fraction = 0.5, loss: Fraction = 0.2):
        super().__init__(features, policy, gamma=1.0)
        self.gain = hyper(gain)
        self.loss = hyper(loss)

    def update(self, here, transition, there):
        action, reward, _, terminated, *_ = transition
        value = self.value.at(here.code, action)
        delta = td_error(value, reward, self.gamma, self.state_value(there), terminated)
        rate = torch.where(delta > 0, self.gain, self.loss)
        self.value.learn(self.value.eligibility(here.code, action).times(rate * delta))
        return {"value": value, "delta": delta}


if __name__ == "__main__":
    import dopatorch

    results = dopatorch.train(Optimist(), dopatorch.envs.Cliff(), seeds=10, episodes=500)
    print(results.summary["engine"], results.table("steps")[:, -20:].mean())
