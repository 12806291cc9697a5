"""Continuous arenas. Lengths are in cm."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Discrete,
    Fraction,
    Index,
    NonNegative,
    Observation,
    Part,
    Point,
    Positive,
    Real,
    Stream,
    hyper,
    shared,
    state,
)
from dopatorch.core.tensors import pick
from dopatorch.envs.base import Env, Outcome
from dopatorch.envs.layout import Circle, Goal, Move, Polygon, Wall, lay_out
from dopatorch.errors import BadValue

COMPASS = [(round(math.cos(k * math.pi / 4), 15), round(math.sin(k * math.pi / 4), 15)) for k in range(8)]
SQUARE = (150.0, 150.0)
HIDDEN_GOAL = Goal(centre=(75.0, 127.5), size=(15.0, 15.0))


class Arena(Env):
    """A floor with walls and hidden goals. A step that ends in a goal is rewarded and ends the trial.

    The eight actions are compass directions, anticlockwise from east. A direction is legal if the longest
    step meets no wall; where none is, all are. A step that would meet a wall goes nowhere.

    Args:
        size: of a rectangle with a corner at the origin, for an arena without an `outline`.
        outline: a polygon's corners, or a circle's `centre` and `radius`.
        walls: inner walls, each a list of points that are joined in turn.
        start: a point, or several from which each trial draws one.
        goals: each with the fields of a `Goal`. Where they overlap, the first one counts.
        step_length: the range from which each step's length is drawn.
        reward: of the goals that name none.
    """

    masks_actions = True
    max_steps = 300

    def __init__(
        self,
        size: tuple[Positive, Positive] = SQUARE,
        outline: Circle | Polygon | None = None,
        walls: Sequence[Wall] = (),
        start: Point | Annotated[Sequence[Point], Field(min_length=1)] = (75.0, 15.0),
        goals: Sequence[Goal] = (HIDDEN_GOAL,),
        step_length: tuple[NonNegative, Positive] = (4.5, 7.5),
        reward: Real = 1.0,
    ) -> None:
        super().__init__()
        if outline and size != SQUARE:
            raise BadValue("size", " is for a rectangle, and this arena has an outline")
        if step_length[0] > step_length[1]:
            raise BadValue("step_length", f"={step_length} must be in rising order")
        starts: list = [start] if isinstance(start[0], float) else list(start)
        rectangle = [(0.0, 0.0), (size[0], 0.0), size, (0.0, size[1])]
        self.geometry = lay_out(outline or rectangle, walls, starts, goals)
        self.observations = self.geometry.floor
        self.actions = Discrete(8, torch.tensor(COMPASS))
        self.starts = shared(starts)
        self.compass = shared(torch.tensor(COMPASS).T)
        self.shortest, self.longest = map(hyper, step_length)
        self.position = state(starts[0])
        self.random = Stream()
        for point in starts:
            if not self._free_directions(torch.tensor([point])).any():
                raise BadValue(
                    "start", f" has the point {point}, with no room for a step of {step_length[1]:g}"
                )
        self.goals = Goals(goals, reward) if goals else None

    def idle_settings(self, scope: Scope) -> Idle:
        if self.settings.get("outline"):
            yield "size", "outline=null"
        if all(goal.reward is not None for goal in self.settings.get("goals", ())):
            yield "reward", "a goal that names no reward of its own"
        if self.goals:
            yield from scope.misses("moves goals", int(self.goals.stages[-1]))

    def _free_directions(self, position: Tensor) -> Tensor:
        here = position[..., None]
        return self.geometry.allows(here, here + self.longest[:, None, None] * self.compass)

    def observe(self) -> Observation:
        """Returns the positions (learners, 2) and the legal directions (learners, 8)."""
        if not self.masks_actions:
            return Observation(self.position.clone())
        free = self._free_directions(self.position)
        return Observation(self.position.clone(), free | ~free.any(1, keepdim=True))

    def reset(self) -> Observation:
        drawn = self.random.integers(len(self.starts)) if len(self.starts) > 1 else 0
        self.position.copy_(self.starts[drawn])
        return self.observe()

    def advance(self, direction: Tensor) -> Tensor:
        """Take a step along a unit vector, unless a wall is in the way. Returns who moved, (learners, 1)."""
        length = self.shortest + (self.longest - self.shortest) * self.random.uniform()
        target = self.position + length[:, None] * direction
        moves = self.geometry.allows(self.position[..., None], target[..., None])
        self.position.copy_(torch.where(moves, target, self.position))
        return moves

    def step(self, action: Tensor) -> Outcome:
        x, y = self.position.clone().unbind(1)
        self.advance(self.compass.T[action])
        nothing = torch.zeros_like(self.shortest)
        reward, arrived = self.goals(self.position) if self.goals else (nothing, nothing.bool())
        signals = {"x": x, "y": y, "next_x": self.position[:, 0], "next_y": self.position[:, 1]}
        return Outcome(self.observe(), reward, arrived, signals=signals)


class Goals(Part):
    """Where an arena's goals are in the present episode, and what they pay."""

    def __init__(self, goals: Sequence[Goal], reward: Real) -> None:
        super().__init__()
        stages = sorted({0, *(move.episode for goal in goals for move in goal.moves)})
        self.stages = shared(stages)  # the episodes in which any goal moves
        self.places = shared([[goal.at(episode) for goal in goals] for episode in stages])
        self.centres = state(self.places[0], finite=False)
        self.halves = shared(torch.tensor([goal.size or (0.0, 0.0) for goal in goals]) / 2)
        self.radii = shared([goal.radius or 0.0 for goal in goals])
        self.rewards = state([reward if goal.reward is None else goal.reward for goal in goals], finite=False)

    def on_episode(self, episode: Tensor) -> None:
        stage = (episode[:, None] >= self.stages).sum(1) - 1
        self.centres.copy_(self.places[stage])

    def holding(self, position: Tensor) -> Tensor:
        """Which goals each learner is in, (learners, goals)."""
        outside = ((position[:, None] - self.centres).abs() - self.halves).clamp(min=0)
        return (outside**2).sum(2) <= self.radii**2

    def forward(self, position: Tensor) -> tuple[Tensor, Tensor]:
        """The reward at each learner's position, and whether it is in a goal."""
        within = self.holding(position)
        arrived = within.any(1)
        return arrived * pick(self.rewards, within.int().argmax(1)), arrived


class WaterMaze(Arena):
    """The Morris water maze (after Foster, Morris & Dayan 2000): a round pool with a hidden platform.

    The rat starts near the edge, at one of the four compass points, facing inward. It swims at a constant
    speed, and turns by heading ← momentum·heading + (1 − momentum)·action, normalised. Where a step would
    leave the pool, it turns about instead. `episodes.parquet` gets its `latency` in seconds.

    Args:
        centre: of the pool, in cm, like `radius`.
        platform: its centre, in cm, like `platform_radius`.
        moves: of the platform, each with its `episode` and the point that it goes `to`.
        speed: in cm/s.
        momentum: the old heading's share in the new one.
        time_step: in seconds, like `time_limit`.
        probes: the episodes, counted from 0, without a platform. They have no latency, and teach nothing.
    """

    masks_actions = False
    episodes = 40

    def __init__(
        self,
        centre: Point = (0.0, 0.0),
        radius: Positive = 100.0,
        platform: Point = (35.0, 35.0),
        platform_radius: Positive = 5.0,
        moves: Sequence[Move] = (),
        speed: Positive = 30.0,
        momentum: Fraction = 0.75,
        time_step: Positive = 0.1,
        time_limit: Positive = 120.0,
        probes: Sequence[Index] = (),
    ) -> None:
        if math.dist(platform, centre) >= radius:
            raise BadValue("platform", f"={platform} is outside a pool of radius {radius:g} around {centre}")
        super().__init__(
            outline=Circle(centre=centre, radius=radius),
            start=[(centre[0] + 0.95 * radius * x, centre[1] + 0.95 * radius * y) for x, y in COMPASS[::2]],
            goals=[Goal(centre=platform, radius=platform_radius, moves=tuple(moves))],
            step_length=(speed * time_step, speed * time_step),
        )
        self.max_steps = max(1, round(time_limit / time_step))
        self.momentum = hyper(momentum)
        self.time_step = hyper(time_step)
        self.heading = state((1.0, 0.0))
        self.steps = state(0)
        self.probes = state(list(probes)) if probes else None
        self.is_probe = state(False) if probes else None

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if scope.max_steps != self.max_steps:
            yield "time_limit", "max_steps=null"
        yield from scope.misses("probes", max(self.settings.get("probes", ()), default=None))

    def on_episode(self, episode: Tensor) -> None:
        if self.goals and self.probes is not None and self.is_probe is not None:
            self.is_probe.copy_((episode[:, None] == self.probes).any(1))
            self.goals.centres.masked_fill_(self.is_probe[:, None, None], torch.inf)

    def probing(self) -> Tensor | None:
        return self.is_probe

    def _face(self, direction: Tensor) -> None:
        """Turn to a direction of any length. One of length 0 leaves the heading as it is."""
        length = (direction**2).sum(1, keepdim=True).sqrt()
        self.heading.copy_(torch.where(length > 1e-6, direction / length, self.heading))

    def reset(self) -> Observation:
        observation = super().reset()
        self._face(self.geometry.middle.T - self.position)
        self.steps.zero_()
        return observation

    def advance(self, direction: Tensor) -> Tensor:
        self._face(direction.lerp(self.heading, self.momentum[:, None]))
        moves = super().advance(self.heading)
        self.heading.copy_(torch.where(moves, self.heading, -self.heading))
        self.steps += 1
        return moves

    def end_episode(self) -> dict[str, Tensor]:
        latency = self.steps * self.time_step
        return {
            "latency": latency if self.is_probe is None else latency.masked_fill(self.is_probe, torch.nan)
        }
