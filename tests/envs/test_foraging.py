"""Smooth random motion: its statistics, and what walls do to it."""

import math

import numpy as np
import pytest
import torch
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import TD, RateMapper
from dopatorch.core import populate
from dopatorch.envs import Foraging
from dopatorch.nn import GridCells

POOL = {"outline": {"centre": (0, 0), "radius": 20}, "start": (5, 5)}
ROOMS = {
    "outline": [(0, 0), (40, 0), (40, 15), (25, 20), (35, 40), (0, 30)],
    "walls": [[(15, 0), (15, 18), (8, 22)], [(25, 5), (30, 5), (28, 10), (25, 5)]],
    "start": (5, 5),
}


def trace(env, seeds):
    agent = RateMapper(GridCells(3))
    return dopatorch.train(agent, env, seeds=seeds, record={"seeds": "all"}, engine="fused").trace


def test_speed_turning_and_time_by_the_walls_are_those_of_the_processes():
    steps = trace(Foraging(), 200)
    lengths = np.hypot(steps.next_x - steps.x, steps.next_y - steps.y)
    turning = steps.turning.to_numpy(float).reshape(200, 12_000)
    by_a_wall = (abs(steps[["x", "y"]] - 50) > 40).any(axis=1)
    assert lengths.mean() / 0.05 == pytest.approx(8 * math.sqrt(math.pi / 2), abs=0.1)
    assert lengths.std() / 0.05 == pytest.approx(5.24, abs=0.1)
    assert turning.std() == pytest.approx(120, rel=0.01)
    assert turning[:, 0].std() == pytest.approx(120, rel=0.2)
    assert np.corrcoef(turning[:, 1:].flat, turning[:, :-1].flat)[0, 1] == pytest.approx(0.535, abs=0.01)
    assert by_a_wall.mean() == pytest.approx(0.36, abs=0.01)


def test_a_path_in_a_box_is_a_free_one_folded_at_the_walls():
    steps = trace(Foraging(size=(30, 30), start=(15, 15), duration=20), 1)
    heading = math.atan2(steps.next_y[0] - 15, steps.next_x[0] - 15) - math.radians(steps.turning[0]) * 0.05
    x = y = 15.0
    bounces = 0
    for step in steps.itertuples():
        heading += math.radians(step.turning) * 0.05
        x += step.speed * 0.05 * math.cos(heading)
        y += step.speed * 0.05 * math.sin(heading)
        if not 0 <= x <= 30:
            x, heading, bounces = (-x if x < 0 else 60 - x), math.pi - heading, bounces + 1
        if not 0 <= y <= 30:
            y, heading, bounces = (-y if y < 0 else 60 - y), -heading, bounces + 1
        assert (step.next_x, step.next_y) == pytest.approx((x, y), abs=0.01)
    assert bounces > 3


def test_a_round_wall_mirrors_about_its_radius():
    env = populate(Foraging(**POOL, turning=0, speed_time=1e9, time_step=1), [0])
    env.position[0] = torch.tensor([15.0, 12.0])  # east of it, the wall is at (16, 12)
    env.pace.z[0] = torch.tensor([6.0, 0.0])
    env.step(torch.tensor([0]))
    assert env.heading[0].tolist() == pytest.approx([-0.28, -0.96], abs=1e-4)
    assert env.position[0].tolist() == pytest.approx([16 - 5 * 0.28, 12 - 5 * 0.96], abs=1e-2)


@pytest.mark.parametrize("layout", [POOL, pytest.param(ROOMS, marks=pytest.mark.slow)])
def test_any_floor_is_covered_evenly_and_never_left(layout):
    env = Foraging(**layout)
    steps = trace(env, 20)
    here = torch.tensor(steps[["x", "y"]].to_numpy())
    there = torch.tensor(steps[["next_x", "next_y"]].to_numpy())
    assert env.geometry.contains(there).all()
    assert env.geometry.allows(here.T[None], there.T[None]).all()
    assert (here == there).all(1).float().mean() < 0.005
    lattice = torch.from_numpy(env.observations.lattice(300)).flatten(0, 1)
    floor = lattice[env.geometry.contains(lattice)].numpy()
    box = np.transpose([env.observations.low, env.observations.high])
    time, area = (np.histogram2d(*x.T, 3, box)[0] / len(x) for x in (here.numpy(), floor))
    assert time == pytest.approx(area, abs=0.015)


def test_a_goal_pays_and_ends_the_episode():
    env = Foraging(goals=[{"centre": (70, 50), "radius": 10}], reward=2.0)
    results = dopatorch.train(TD(GridCells(3)), env, seeds=3, episodes=2, record={"seeds": "all"})
    last = results.trace.groupby(["learner", "episode"]).tail(1)
    assert (results.table("return") == 2).all()
    assert (np.hypot(last.next_x - 70, last.next_y - 50) <= 10).all()


def test_it_fuses():
    env = Foraging(**POOL, walls=[[(0, -20), (0, 10)]], time_step=1)
    assert_fused_equals_eager(RateMapper(GridCells(3), side=10), env, steps=16)
