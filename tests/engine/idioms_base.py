"""A tiny task and a tiny rule for idioms to extend, and the marks that say what should become of each."""

import torch

from dopatorch.agents import Agent
from dopatorch.core import Discrete, Observation, hyper, state
from dopatorch.envs import Env, Outcome

LATE = 30  # steps: far more than a look at the first few would see, and fewer than any run takes


def mark(outcome):
    def record(idiom):
        idiom.outcome = outcome
        return idiom

    return record


fused = mark("fused")
mixed = mark("mixed")
eager = mark("eager")
alone = mark("alone")  # right for one learner, refused in a crowd
unsweepable = mark("unsweepable")  # right for any seeds, refused in a grid
refused = mark("refused")


class Toy(Env):
    """Episodes last 2 + k steps, so the points of a grid fall out of step. Idioms define `make` and `pay`."""

    max_steps = 10

    def __init__(self, k: float = 1.0):
        super().__init__()
        self.observations = Discrete(11)
        self.actions = Discrete(2)
        self.length = hyper(2 + k)
        self.h = hyper(k)
        self.t = state(0)  # steps in this episode
        self.age = state(0)  # steps in all
        self.make(k)

    def make(self, k):
        pass

    def begin(self):
        pass

    def pay(self):
        return self.t * self.h

    def reset(self):
        self.t.zero_()
        self.begin()
        return Observation(self.t.clone())

    def step(self, action):
        self.t += 1
        self.age += 1
        reward = self.pay() + action * 0.25
        return Outcome(Observation(self.t.clone()), reward, self.t >= self.length)


class Rule(Agent):
    """Alternates its actions and reports the sum of its updates. Idioms define `make` and `update`."""

    def __init__(self, k: float = 1.0):
        super().__init__()
        self.k = k
        self.h = hyper(k)

    def build(self, task):
        self.age = state(0)
        self.total = state(0.0)
        self.make(self.k)

    def make(self, k):
        pass

    def update(self, transition):
        return transition.reward

    def begin_episode(self, observation):
        self.total.zero_()

    def act(self):
        return self.age % 2

    def learn(self, transition):
        self.age += 1
        with torch.no_grad():
            self.total += self.update(transition)
        return {}

    def end_episode(self, episode):
        return {"total": self.total.clone()}
