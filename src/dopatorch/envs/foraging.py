"""Smooth random motion through an arena. Lengths are in cm, and times in seconds."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Discrete,
    NonNegative,
    Observation,
    Part,
    Point,
    Positive,
    Real,
    Stream,
    hyper,
    state,
)
from dopatorch.envs.arena import SQUARE, Arena
from dopatorch.envs.base import Outcome
from dopatorch.envs.layout import Circle, Goal, Polygon, Wall
from dopatorch.spaces.rays import Rays

BOX = (100.0, 100.0)


class OrnsteinUhlenbeck(Part):
    """Noise that has a standard deviation σ, and forgets in a time τ: z ← a·z + σ·√(1 − a²)·N(0, 1)."""

    def __init__(self, sigma: float, tau: float, size: int) -> None:
        super().__init__()
        self.sigma = hyper(sigma)
        self.tau = hyper(tau)
        self.z = state(torch.zeros(size))
        self.random = Stream()

    def _noise(self) -> Tensor:
        return self.sigma[:, None] * self.random.normal(self.z.shape[1])

    def restart(self) -> None:
        """Draw z afresh from its stationary distribution."""
        self.z.copy_(self._noise())

    def forward(self, time_step: Tensor) -> Tensor:
        """Returns z one step later, (learners, size)."""
        a = torch.exp(-time_step / self.tau)[:, None]
        return self.z.copy_(a * self.z + (1 - a**2).sqrt() * self._noise())


def _turned(heading: Tensor, angle: Tensor) -> Tensor:
    """Unit vectors (learners, 2), turned anticlockwise by angles (learners, 1)."""
    left = torch.stack([-heading[:, 1], heading[:, 0]], 1)
    turned = heading * angle.cos() + left * angle.sin()
    return turned / (turned**2).sum(1, keepdim=True).sqrt()


class Foraging(Arena):
    """An animal that roams by itself, so that the agent has one action and only watches.

    The rate of turning is an Ornstein-Uhlenbeck process, and the speed is the norm of two more. A step turns
    and then advances. A wall mirrors the rest of the step, and the heading. Where that would meet a second
    wall, the animal turns about on the spot.

    Args:
        size: as for an `Arena`, like `outline`, `walls`, `start`, `goals` and `reward`.
        speed: the commonest speed, in cm/s. The mean is √(π/2) times as much.
        speed_time: the time in which it is forgotten.
        turning: the standard deviation of the rate of turning, in degrees per second.
        turning_time: the time in which that is forgotten.
        time_step: in seconds, like `duration`, which is an episode's.
    """

    masks_actions = False
    episodes = 1

    def __init__(
        self,
        size: tuple[Positive, Positive] = BOX,
        outline: Circle | Polygon | None = None,
        walls: Sequence[Wall] = (),
        start: Point | Annotated[Sequence[Point], Field(min_length=1)] = (50.0, 50.0),
        goals: Sequence[Goal] = (),
        reward: Real = 1.0,
        speed: Positive = 8.0,
        speed_time: Positive = 0.7,
        turning: NonNegative = 120.0,
        turning_time: Positive = 0.08,
        time_step: Positive = 0.05,
        duration: Positive = 600.0,
    ) -> None:
        stride = speed * math.sqrt(math.pi / 2) * time_step
        size = SQUARE if outline and size == BOX else size
        super().__init__(size, outline, walls, start, goals, (stride, stride), reward)
        self.actions = Discrete(1, torch.zeros(1, 2))
        self.max_steps = max(1, round(duration / time_step))
        self.time_step = hyper(time_step)
        self.pace = OrnsteinUhlenbeck(speed, speed_time, 2)
        self.spin = OrnsteinUhlenbeck(math.radians(turning), turning_time, 1)
        self.heading = state((1.0, 0.0))
        self.rays = Rays(self.geometry.floor)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if scope.max_steps != self.max_steps:
            yield "duration", "max_steps=null"
        if not self.settings.get("turning", True):
            yield "turning_time", "turning above 0"

    def reset(self) -> Observation:
        self.pace.restart()
        self.spin.restart()
        angle = 2 * math.pi * self.random.uniform()
        self.heading.copy_(torch.stack([angle.cos(), angle.sin()], 1))
        return super().reset()

    def advance(self, direction: Tensor) -> Tensor:
        """Roam for one step, whatever the `direction`. Returns who moved, (learners, 1)."""
        dt = self.time_step[:, None]
        heading = _turned(self.heading, self.spin(self.time_step) * dt)
        length = self.pace(self.time_step).norm(dim=1, keepdim=True) * dt
        room, normal = self.rays.hit(self.position, heading)
        mirrored = heading - 2 * (heading * normal).sum(1, keepdim=True) * normal
        before = length.minimum(room)
        target = self.position + before * heading + (length - before) * mirrored
        moves = self.geometry.allows(self.position[..., None], target[..., None])
        self.position.copy_(torch.where(moves, target, self.position))
        self.heading.copy_(torch.where(moves, torch.where(room < length, mirrored, heading), -heading))
        return moves

    def step(self, action: Tensor) -> Outcome:
        outcome = super().step(action)
        motion = {"speed": self.pace.z.norm(dim=1), "turning": self.spin.z[:, 0] * math.degrees(1)}
        return outcome._replace(signals={**outcome.signals, **motion})
