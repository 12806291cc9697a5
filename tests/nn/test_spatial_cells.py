"""Grid, boundary-vector and head-direction cells, against closed forms and plain loops."""

import math

import numpy as np
import pytest
import torch
from scipy import special
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import ActorCritic, Sarsa
from dopatorch.analysis.gridness import vector_length
from dopatorch.core import populate
from dopatorch.envs import Arena, Cliff, Foraging, Lattice
from dopatorch.errors import SettingError
from dopatorch.nn import BoundaryCells, GridCells, HeadDirectionCells, MixedCells, PlaceCells
from dopatorch.spaces.rays import Rays

BOX = Foraging()
ELL = Foraging(
    outline=[(0, 0), (100, 0), (100, 60), (60, 70), (55, 100), (0, 100)], walls=[[(20, 20), (45, 35)]]
)
POOL = Foraging(outline={"centre": (40, 60), "radius": 50}, walls=[[(20, 30), (30, 80), (60, 85)]])


def built(cells, arena=BOX, seeds=(0,)):
    cells = cells.replace()
    cells.build(arena.observations)
    return populate(cells, seeds)


def rates_at(cells, points):
    """(points, cells), for one learner who visits them in turn."""
    return np.array(
        [cells(torch.tensor([point], dtype=torch.float32))[0] for point in np.asarray(points).tolist()]
    )


def test_a_shifted_grid_cell_is_1_on_its_lattice_and_a_ninth_half_way():
    cell = built(GridCells(1, spacings=[30], orientations=[0], shape="shifted"))
    points = cell.centres[0, :, 0].numpy() + [(0, 0), (30, 0), (15, 0), (15, 15 * math.sqrt(3))]
    assert rates_at(cell, points)[:, 0] == pytest.approx([1, 1, 1 / 9, 1], abs=1e-5)


def test_grid_cells_follow_their_formula_in_each_module():
    cells = built(GridCells(6))
    points = np.random.default_rng(0).uniform(0, 100, (20, 2))
    for k, found in enumerate(rates_at(cells, points).T):
        spacing = (30, 50, 80)[k // 2]
        angles = np.radians(float(cells.orientations[0, k // 2]) + np.array([30, 90, 150]))
        projections = (points - cells.centres[0, :, k].numpy()) @ [np.cos(angles), np.sin(angles)]
        g = np.cos(4 * math.pi / (math.sqrt(3) * spacing) * projections).sum(1)
        assert found == pytest.approx(np.maximum(0, g / 3), abs=1e-5)


def test_a_modules_phases_cover_its_lattice_evenly():
    cells = built(GridCells(20_000, spacings=[40], shape="shifted"))
    assert rates_at(cells, [(0, 0), (13, 7), (20, 11)]).mean(1) == pytest.approx(1 / 3, abs=0.006)


def test_a_learners_grid_depends_on_its_seed_alone():
    many = built(GridCells(7), seeds=range(40))
    alone = built(GridCells(7), seeds=[23])
    assert torch.equal(many.waves[23], alone.waves[0])
    assert torch.equal(many.centres[23], alone.centres[0])
    assert many.orientations.unique().numel() == 120


def test_a_boundary_cell_that_faces_east_peaks_20_cm_from_that_wall():
    cell = built(BoundaryCells(distances=[20], bearings=1))
    found = rates_at(cell, [(x, 50) for x in (90, 80, 70, 50)])[:, 0]
    assert found == pytest.approx([0.5991, 0.9968, 0.5463, 0.0062], abs=1e-4)


def first_wall(floor, point, angle):
    """By one linear solve for each wall, and the roots of a quadratic for a circle."""
    ray = np.array([math.cos(angle), math.sin(angle)])
    hits = []
    for a, b in np.array([*floor.edges, *floor.walls]):
        distance, share = np.linalg.solve(np.column_stack([ray, a - b]), a - point)
        hits += [distance] if distance > 0 and 0 <= share <= 1 else []
    if not floor.corners:
        offset = point - np.mean([floor.low, floor.high], 0)
        hits.append(np.roots([1, 2 * offset @ ray, offset @ offset - 50**2]).max())
    return min(hits)


@pytest.mark.parametrize("arena", [ELL, POOL])
def test_boundary_cells_equal_a_loop_over_rays_and_walls(arena):
    cells = built(BoundaryCells([5, 30], bearings=3, sigma=6, widening=0.1, width=0.3, rays=45), arena)
    points = np.random.default_rng(1).uniform(0, 100, (12, 2))
    points = points[arena.geometry.contains(torch.from_numpy(points))]
    angles = np.linspace(0, 2 * math.pi, 45, endpoint=False) + 1e-9  # none is parallel to a wall
    assert len(points) > 5
    for point, found in zip(points, rates_at(cells, points)):
        rho = np.array([first_wall(arena.observations, point, angle) for angle in angles])
        expected = [
            np.average(
                np.exp(-((rho - d) ** 2) / (2 * (6 + 0.1 * d) ** 2)),
                weights=np.exp((np.cos(angles - bearing) - 1) / 0.3**2),
            )
            for d in (5, 30)
            for bearing in np.radians([0, 120, 240])
        ]
        assert found == pytest.approx(expected, abs=1e-4)


def test_no_ray_slips_through_a_corner_or_past_the_wall_that_one_stands_on():
    root = math.sqrt(0.5)
    directions = torch.tensor([[[root, -root, -1.0, 1.0], [root, -root, 0.0, 0.0]]])
    found = Rays(BOX.observations)(torch.tensor([[50.0, 50.0], [0.0, 50.0]]), directions)
    assert found.numpy() == pytest.approx(np.array([[50 / root, 50 / root, 50, 50], [50 / root, 0, 0, 100]]))


def test_a_head_direction_cell_has_von_mises_mean_vector():
    cells = built(HeadDirectionCells(4, kappa=4))
    angles = np.radians(np.arange(360))
    path = np.cumsum([(0, 0), *zip(np.cos(angles), np.sin(angles))], 0)
    curves = rates_at(cells, path)[1:].T
    assert curves.argmax(1).tolist() == [0, 90, 180, 270]
    assert special.i1(4) / special.i0(4) == pytest.approx(0.8635, abs=1e-4)
    assert vector_length(curves) == pytest.approx(0.8635, abs=1e-4)


def test_the_heading_outlasts_a_rest_but_not_an_episode():
    cells = built(HeadDirectionCells(4, kappa=1))
    north = np.exp([-1, 0, -1, -2])
    assert rates_at(cells, [(5, 5), (5, 6), (5, 6)]) == pytest.approx(np.array([0 * north, north, north]))
    cells.begin_episode()
    assert not rates_at(cells, [(50, 50)]).any()


def test_mixed_cells_are_their_kinds_side_by_side():
    place = PlaceCells(output="rates")
    mixed = built(MixedCells(place, GridCells(5), BoundaryCells([10], 2), HeadDirectionCells(4, kappa=1)))
    point = torch.tensor([[31.0, 40.0]])
    found = rates_at(mixed, [(30, 40), (31, 40)])[1]
    squared = ((mixed.place.centres[0] - point) ** 2).sum(1)
    assert found[:500] == pytest.approx((2.5 * torch.exp(-squared / 36)).clamp(max=1).numpy(), abs=1e-4)
    others = [mixed.grid(point)[0], mixed.boundary(point)[0], np.exp([0, -1, -2, -1])]
    assert found[-11:] == pytest.approx(np.concatenate(others))
    assert len(found) == mixed.size
    assert mixed.remembers
    assert not mixed.replace(head=None).remembers


def test_they_fuse():
    cells = MixedCells(
        PlaceCells(8, 30), GridCells(5), BoundaryCells([10], 2, rays=40), HeadDirectionCells(3)
    )
    assert_fused_equals_eager(Sarsa(cells, alpha=0.01), Arena(walls=[[(0, 30), (90, 30)]]), steps=16)


@pytest.mark.slow
def test_a_grid_of_settings_gives_what_each_point_gives_alone():
    cells = MixedCells(grid=GridCells(6), boundary=BoundaryCells([10], 4), head=HeadDirectionCells())
    grid = {
        "agent.features.grid.spacings": [[30, 50], [90, 200]],
        "agent.features.boundary.width": [0.2, 0.6],
    }
    run = {"seeds": 2, "episodes": 20, "engine": "fused"}
    together = dopatorch.train(ActorCritic(cells), Arena(), grid=grid, **run)
    last = cells.replace(**{"grid.spacings": [90, 200], "boundary.width": 0.6})
    alone = dopatorch.train(ActorCritic(last), Arena(), **run)
    weight = alone.learner(1).agent.value.weight
    assert torch.equal(together.learner(7).agent.value.weight, weight)
    assert not torch.equal(together.learner(5).agent.value.weight, weight)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GridCells(2), "too few for 3 spacings"),
        (lambda: GridCells(orientations=[0]), "each of the 3 spacings"),
        (lambda: BoundaryCells(rays=8), "less than the angle between"),
        (lambda: built(BoundaryCells(), Cliff()), "walls of an arena"),
        (lambda: built(GridCells(), Lattice(dimensions=3)), "states in a plane"),
        (lambda: built(MixedCells()), "at least one of"),
    ],
)
def test_what_makes_no_sense_is_refused(make, message):
    with pytest.raises(SettingError, match=message):
        make()


@pytest.mark.slow
def test_the_rat_learns_only_on_cells_that_tell_places_apart():
    learners = dopatorch.experiment("rat_cells", "seeds=20").learners
    steps = learners.groupby("condition").final_steps.median()
    assert (steps[["Place", "Boundary vector", "Wide grid", "All four"]] < 30).all()
    assert (steps[["Grid", "Head direction"]] > 200).all()
