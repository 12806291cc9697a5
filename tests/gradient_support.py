"""Tasks and oracles for the tests of policy gradients. The oracles use nothing from the package."""

import numpy as np
import torch

import dopatorch
from dopatorch.envs.arrays import ArrayMDP
from dopatorch.nn.restrained import Restrained


def train(agent, env, **settings):
    return dopatorch.train(agent, env, **{"engine": "fused", "threads": 1} | settings)


def experiment(name, *overrides):
    return dopatorch.experiment(name, "engine=fused", "threads=1", *overrides)


def population(results):
    (cohort,) = results.run.cohorts
    return cohort.agent


def frozen(first):
    return Restrained(np.asarray(first, float).tolist(), frozen=True)


def logit(p):
    return np.log(np.divide(p, np.subtract(1, p)))


def softmax(theta):
    odds = np.exp(theta)
    return odds / odds.sum(-1, keepdims=True)


def finite_differences(function, theta, step=1e-5):
    shifts = step * np.eye(theta.size).reshape(-1, *theta.shape)
    return np.array([(function(theta + shift) - function(theta - shift)) / (2 * step) for shift in shifts])


def proposals(function, episodes):
    """A frozen function's change per episode, (learners, weights)."""
    return function.proposed.flatten(1).double().numpy() / episodes


def standard_errors_off(samples, truth):
    """How far the mean of (learners, n) samples is from the truth, in the worst of n directions."""
    return np.max(np.abs(samples.mean(0) - truth) / (samples.std(0, ddof=1) / np.sqrt(len(samples))))


class RandomMDP:
    """Random dynamics, rewards and softmax preferences. Episodes start in state 0."""

    def __init__(self, seed, states=3, actions=3, gamma=0.7):
        random = np.random.default_rng(seed)
        self.transitions = random.dirichlet(np.full(states, 0.5), (states, actions))
        self.rewards, self.theta = (
            random.normal(size=(states, actions)),
            random.normal(0, 0.5, (states, actions)),
        )
        self.gamma, self.env = gamma, ArrayMDP(self.transitions, self.rewards)

    def chain(self, theta):
        return np.einsum("sa,sat->st", softmax(theta), self.transitions)

    def visits(self, theta):
        return np.linalg.inv(np.eye(len(theta)) - self.gamma * self.chain(theta))

    def values(self, theta):
        return self.visits(theta) @ (softmax(theta) * self.rewards).sum(1)

    def average_reward(self, theta):
        return np.linalg.matrix_power(self.chain(theta), 2**12)[0] @ (softmax(theta) * self.rewards).sum(1)

    def gradient(self):
        return finite_differences(lambda theta: self.values(theta)[0], self.theta)

    def fisher(self):
        blocks = [
            d * (np.diag(p) - np.outer(p, p)) for d, p in zip(self.visits(self.theta)[0], softmax(self.theta))
        ]
        return torch.block_diag(*map(torch.as_tensor, blocks)).numpy()

    def natural(self):
        return np.linalg.pinv(self.fisher(), 1e-10) @ self.gradient()
