"""The models' side of the comparison: the rat with the animals' gait, and the water-maze actor-critic."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import yaml

from dopatorch.agents import Sarsa
from dopatorch.animals.tracking.measure import Escape, Gait
from dopatorch.animals.tracking.track import Disc, Track
from dopatorch.envs import Arena
from dopatorch.envs.layout import Circle
from dopatorch.nn import Straightening
from dopatorch.training.source import Trained
from dopatorch.training.train import finished_run

ROUND = 1.28  # half sides of their box; tracks that keep this near to its middle leave its corners (√2) empty


class Estimate(NamedTuple):
    """The rat model's settings that give it the animals' gait."""

    step_length: tuple[float, float]
    """The uniform range with the steps' mean and, as far as lengths stay positive, their variance."""
    turns: list[float]
    """The probability of each turn from 0° to 180°, to one side."""

    @classmethod
    def of(cls, gait: Gait) -> "Estimate":
        """The estimate from measured steps and turns, to four digits."""
        middle = float(gait.steps.mean())
        half = min(middle, math.sqrt(3) * float(gait.steps.std()))
        to_one_side = gait.turn_shares() / (1, 2, 2, 2, 1)
        low, high, *turns = (float(f"{x:.4g}") for x in (middle - half, middle + half, *to_one_side))
        return cls((low, high), turns)

    def config(self, unit: str) -> str:
        """A config file that gives `experiment=rat` this gait, whose steps are in `unit`."""
        settings = {"env": {"step_length": list(self.step_length)}, "policy": {"turns": self.turns}}
        return f"# @package _global_\n# Steps are in {unit}.\n" + yaml.safe_dump(
            settings, default_flow_style=None
        )


def enclosure(tracks: Sequence[Track], pool: Disc | None, estimate: Estimate) -> Arena:
    """An arena with no goal: the pool, or else the circle or rectangle that the tracks fill."""
    points = np.concatenate([track.position for track in tracks])
    low, high = np.quantile(points, [0.001, 0.999], axis=0)  # a few stray positions do not widen it
    middle = (low + high) / 2
    half = np.maximum((high - low) / 2, 2 * estimate.step_length[1])
    reach = np.quantile(np.hypot(*((points - middle) / half).T), 0.998)
    if not pool and half.max() < 1.15 * half.min() and reach < ROUND:
        pool = float(middle[0]), float(middle[1]), float(half.mean())
    outline: Any = (middle + half * [(-1, -1), (1, -1), (1, 1), (-1, 1)]).tolist()
    if pool:
        middle = np.array(pool[:2])
        half = np.full(2, pool[2])
        outline = Circle(centre=pool[:2], radius=pool[2])
    offsets = (np.array([track.position[0] for track in tracks[:100]]) - middle) / half
    starts = middle + half * offsets / np.maximum(1, np.hypot(*offsets.T) / 0.9)[:, None]
    return Arena(outline=outline, start=starts.tolist(), goals=(), step_length=estimate.step_length)


def generate(arena: Arena, estimate: Estimate, steps: int, **settings: Any) -> list[np.ndarray]:
    """Paths (steps + 1, 2) of rats that have learnt nothing, and draw every turn from the estimate."""
    rat = Sarsa(policy=Straightening(epsilon=0.0, turns=estimate.turns), alpha=0.0)
    run = finished_run(rat, arena, episodes=1, max_steps=steps, record={"seeds": "all"}, **settings)
    return [
        np.concatenate([own[["x", "y"]][:1], own[["next_x", "next_y"]]], dtype=float)
        for _, own in Trained(run).trace.groupby("learner")
    ]


def maze_overrides(arena: Arena, escape: Escape, table: pd.DataFrame, longest: float) -> list[str]:
    """The settings that give `experiment=water_maze` the animals' speed, probes and, if known, pool."""
    overrides = [f"env.speed={table.speed.mean():.4g}", f"env.time_limit={escape.time_limit or longest:.6g}"]
    if probes := [str(order - 1) for order, own in table.groupby("order").probe if own.all()]:
        overrides.append(f"env.probes=[{','.join(probes)}]")
    floor = arena.geometry.floor
    if escape.platform and floor.corners is None:
        overrides += [
            "env.centre=[{:.6g},{:.6g}]".format(*np.mean([floor.low, floor.high], 0)),
            f"env.radius={(floor.high[0] - floor.low[0]) / 2:.6g}",
            "env.platform=[{:.6g},{:.6g}]".format(*escape.platform),
            f"env.platform_radius={escape.platform[2]:.6g}",
        ]
    return overrides
