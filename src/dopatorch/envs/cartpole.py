"""The cart and pole."""

import math

import torch
from torch import Tensor

from dopatorch.core import Box, Discrete, Observation, Stream, state
from dopatorch.envs.base import Env, Outcome

GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = 1.0 + POLE_MASS
HALF_LENGTH = 0.5
FORCE = 10.0
TIME_STEP = 0.02
TRACK_END = 2.4
FALLEN = math.radians(12)
START_SPREAD = 0.05


class CartPole(Env):
    """A pole balances on a cart, at +1 a step (Barto, Sutton & Anderson 1983).

    It observes the cart's position and velocity, and the pole's angle and angular velocity. The actions push
    left and right. From the same state, each step is that of Gymnasium's `CartPole-v1`.
    """

    max_steps = 500

    def __init__(self) -> None:
        super().__init__()
        high = (2 * TRACK_END, math.inf, 2 * FALLEN, math.inf)
        self.observations = Box(tuple(-x for x in high), high)
        self.actions = Discrete(2)
        self.state = state(torch.zeros(4))
        self.random = Stream()

    def reset(self) -> Observation:
        self.state.copy_(START_SPREAD * (2 * self.random.uniform(4) - 1))
        return Observation(self.state.clone())

    def step(self, action: Tensor) -> Outcome:
        _, velocity, angle, spin = self.state.unbind(1)
        cos = angle.cos()
        sin = angle.sin()
        force = FORCE * (2 * action - 1)
        thrust = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos * cos / TOTAL_MASS)
        spin_up = (GRAVITY * sin - cos * thrust) / inertia
        speed_up = thrust - POLE_MASS * HALF_LENGTH * spin_up * cos / TOTAL_MASS
        self.state += TIME_STEP * torch.stack([velocity, speed_up, spin, spin_up], 1)
        ended = (self.state[:, 0].abs() > TRACK_END) | (self.state[:, 2].abs() > FALLEN)
        return Outcome(Observation(self.state.clone()), torch.ones_like(cos), ended)
