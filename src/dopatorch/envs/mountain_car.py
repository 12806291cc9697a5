"""Mountain car."""

import torch
from torch import Tensor

from dopatorch.core import Box, Discrete, Observation, Real, Stream, hyper, state
from dopatorch.envs.base import Env, Outcome
from dopatorch.errors import BadValue

LEFT = -1.2
GOAL = 0.5
TOP_SPEED = 0.07


class MountainCar(Env):
    """A weak car must swing to get out of a valley, at −1 a step (Sutton & Barto 2018, example 10.1).

    It observes its position and velocity. The actions push left, not at all, and right.

    Args:
        start: the range from which the first position is drawn. The car starts at rest.
    """

    max_steps = 5000

    def __init__(self, start: tuple[Real, Real] = (-0.6, -0.4)) -> None:
        super().__init__()
        if not LEFT <= start[0] <= start[1] < GOAL:
            raise BadValue("start", f"={list(start)} must be in rising order, from {LEFT} to below {GOAL}")
        self.observations = Box((LEFT, -TOP_SPEED), (GOAL, TOP_SPEED))
        self.actions = Discrete(3)
        self.leftmost, self.rightmost = map(hyper, start)
        self.position = state(0.0)
        self.velocity = state(0.0)
        self.random = Stream()

    def observe(self) -> Observation:
        """Returns the position and the velocity, (learners, 2)."""
        return Observation(torch.stack([self.position, self.velocity], 1))

    def reset(self) -> Observation:
        self.position.copy_(self.leftmost + (self.rightmost - self.leftmost) * self.random.uniform())
        self.velocity.zero_()
        return self.observe()

    def step(self, action: Tensor) -> Outcome:
        signals = {"position": self.position.clone(), "velocity": self.velocity.clone()}
        push = 0.001 * (action - 1) - 0.0025 * torch.cos(3 * self.position)
        velocity = (self.velocity + push).clamp(-TOP_SPEED, TOP_SPEED)
        self.position.copy_((self.position + velocity).clamp(LEFT, GOAL))
        self.velocity.copy_(torch.where(self.position <= LEFT, 0, velocity))
        return Outcome(self.observe(), torch.full_like(velocity, -1), self.position >= GOAL, signals=signals)
