"""The rat's arena."""

import math

import torch
from torch import Tensor

from dopatorch.core import (
    Box,
    Discrete,
    NonNegative,
    Observation,
    Point,
    Positive,
    Real,
    Stream,
    hyper,
    shared,
    state,
)
from dopatorch.envs.base import Env, Outcome
from dopatorch.errors import SettingError

COMPASS = [(round(math.cos(k * math.pi / 4), 15), round(math.sin(k * math.pi / 4), 15)) for k in range(8)]


class Arena(Env):
    """A rectangle in cm, with a hidden goal. A step that ends in the goal is rewarded and ends the trial.

    The eight actions are compass directions, anticlockwise from east. A direction is legal if the longest
    step stays inside; an illegal one goes nowhere.

    Args:
        goal: two opposite corners.
        step_length: the range from which each step's length is drawn.
    """

    masks_actions = True
    max_steps = 300

    def __init__(
        self,
        size: tuple[Positive, Positive] = (150.0, 150.0),
        start: Point = (75.0, 15.0),
        goal: tuple[Point, Point] = ((67.5, 120.0), (82.5, 135.0)),
        step_length: tuple[NonNegative, Positive] = (4.5, 7.5),
        reward: Real = 1.0,
    ) -> None:
        super().__init__()
        for name, point in [("start", start), ("goal", goal[0]), ("goal", goal[1])]:
            if not all(0 <= x <= limit for x, limit in zip(point, size)):
                raise SettingError(f"{name} has the point {point}, which is outside an arena of size {size}")
        if not step_length[0] <= step_length[1] <= min(size) / 2:
            raise SettingError(
                f"step_length={step_length} must be in rising order, and at most half the arena"
            )
        self.observations, self.actions = Box((0.0, 0.0), size), Discrete(8, torch.tensor(COMPASS))
        self.size, self.start, self.compass = shared(size), shared(start), shared(torch.tensor(COMPASS).T)
        self.goal = shared(torch.tensor(goal).sort(0).values)
        self.shortest, self.longest, self.reward = hyper(step_length[0]), hyper(step_length[1]), hyper(reward)
        self.position, self.random = state(start), Stream()

    def observe(self) -> Observation:
        reach = self.position[..., None] + self.longest[:, None, None] * self.compass
        return Observation(self.position.clone(), ((reach >= 0) & (reach <= self.size[:, None])).all(1))

    def reset(self) -> Observation:
        self.position.copy_(self.start)
        return self.observe()

    def step(self, action: Tensor) -> Outcome:
        here, legal = self.observe()
        assert legal is not None
        length = self.shortest + (self.longest - self.shortest) * self.random.uniform()
        self.position += (length * legal.gather(1, action[:, None])[:, 0])[:, None] * self.compass.T[action]
        arrived = ((self.position >= self.goal[0]) & (self.position <= self.goal[1])).all(1)
        signals = dict(zip(("x", "y", "next_x", "next_y"), (*here.unbind(1), *self.position.unbind(1))))
        return Outcome(self.observe(), arrived * self.reward, arrived, None, signals)
