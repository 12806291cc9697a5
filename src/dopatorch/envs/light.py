"""A box with no reward, in which one action turns on a light."""

import torch
from torch import Tensor

from dopatorch.agents.base import Agent
from dopatorch.core import (
    Count,
    Discrete,
    Episode,
    Fraction,
    Observation,
    Stream,
    Task,
    Transition,
    hyper,
    state,
)
from dopatorch.envs.base import Env, Outcome


class LightBox(Env):
    """Action 0 gives a flash of light, which is the observation. The session is cut into blocks of ten steps.

    Each block's row has the share of steps with action 0 (`presses`) and with a flash (`lights`).

    Args:
        choices: the number of actions.
        reliability: the probability that action 0 works.
        partner: makes this the yoked control. The light then follows the actions of this other animal, in a
            box of its own, and the learner's do nothing.
    """

    observations = Discrete(2)
    max_steps = 10
    continuing = True

    def __init__(self, choices: Count = 4, reliability: Fraction = 1.0, partner: Agent | None = None) -> None:
        super().__init__()
        self.actions = Discrete(choices)
        self.reliability = hyper(reliability)
        self.random = Stream()
        self.steps = state(0)
        self.presses = state(0)
        self.lights = state(0)
        self.partner = partner.replace() if partner else None
        if self.partner:
            self.partner.build(Task(self.observations, self.actions, self.max_steps))

    def on_episode(self, episode: Tensor) -> None:
        for count in (self.steps, self.presses, self.lights):
            count.zero_()

    def reset(self) -> Observation:
        dark = Observation(torch.zeros_like(self.steps))
        if self.partner:
            self.partner.begin_episode(dark)
        return dark

    def step(self, action: Tensor) -> Outcome:
        cause = self.partner.act() if self.partner else action
        light = ((cause == 0) & (self.random.uniform() < self.reliability)).long()
        reward = torch.zeros_like(self.reliability)
        terminated = torch.zeros_like(light, dtype=torch.bool)
        if self.partner:
            self.partner.learn(Transition(cause, reward, Observation(light), terminated))
        self.steps += 1
        self.presses += action == 0
        self.lights += light
        return Outcome(Observation(light), reward, terminated, signals={"light": light})

    def end_episode(self) -> dict[str, Tensor]:
        if self.partner:
            self.partner.end_episode(Episode(self.steps, torch.zeros_like(self.steps, dtype=torch.bool)))
        return {"presses": self.presses / self.steps, "lights": self.lights / self.steps}
