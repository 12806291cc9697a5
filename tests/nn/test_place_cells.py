import numpy as np
import pytest
import torch
from arena_reference import LAYOUTS, SERPENTINE, arena, lattice_distances, shortest_paths
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path
from scipy.spatial import KDTree

from dopatorch.core import Box, populate, select
from dopatorch.core.part import learner_tensors
from dopatorch.nn import PlaceCells
from dopatorch.spaces.floor import Floor, Geometry


def grown(space, seeds=(0,), **settings):
    cells = PlaceCells(**settings)
    cells.build(space)
    return populate(cells, seeds)


def rates(cells, points):
    """Of the first learner, (points, cells)."""
    copies = select(cells, [0] * len(points))
    return copies.dense(copies.expected(torch.as_tensor(points).float()))[:, : cells.cells].numpy()


def on_floor(name, points):
    if name == "open_field":
        return np.hypot(*(points - 75).T) <= 75
    outline = arena(name).observations.corners
    in_block = ((points > 40) & (points < 90)).all(1) & (name == "block")
    return Path([*outline, outline[0]], closed=True).contains_points(points) & ~in_block


def spots(name, count):
    floor = arena(name).observations
    points = np.random.default_rng(0).uniform(floor.low, floor.high, (count, 2))
    return points[on_floor(name, points)]


@given(st.integers(1, 900), st.floats(1, 30), st.floats(0, 5), st.floats(0, 0.9), st.integers(0, 99))
def test_rates_follow_the_formula(count, sigma, amplitude, spread, seed):
    cells = grown(
        arena("arena").observations, [seed], cells=count, sigma=sigma, amplitude=amplitude, spread=spread
    )
    points, centres, widths = spots("arena", 40), cells.centres[0].numpy(), cells.widths[0].numpy()
    expected = np.minimum(1, amplitude * np.exp(-((points[:, None] - centres) ** 2).sum(2) / widths**2))
    np.testing.assert_allclose(rates(cells, points), expected, atol=1e-4, rtol=1e-3)
    assert (abs(widths / sigma - 1) <= spread + 1e-6).all()


def test_cells_spike_as_often_as_their_rates_say():
    cells = grown(arena("arena").observations)
    many = select(cells, [0] * 4000)
    many.firing.seed(torch.arange(4000), "firing")
    spikes = many.dense(many(torch.tensor([[60.0, 80.0]]).expand(4000, 2)))[:, :500]
    assert set(spikes.unique().tolist()) == {0, 1}
    np.testing.assert_allclose(
        spikes.mean(0), rates(cells, [(60, 80)])[0], atol=0.032
    )  # four standard errors


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("arena", 500),
        ("arena", 2003),
        ("arena", 5000),
        ("open_field", 500),
        ("detour", 500),
        ("t_maze", 4000),
    ],
)
def test_looking_only_nearby_changes_no_rate(name, count):
    floor, points = arena(name).observations, spots(name, 400)
    near, every = (grown(floor, cells=count, spread=0.1, sigma=5.5, exhaustive=x) for x in (False, True))
    assert near.width
    assert not every.width
    # The same cells, in another order. Widths are dealt out afterwards, so they are copied across.
    mine, theirs = (np.lexsort(cells.centres[0].numpy().T) for cells in (near, every))
    assert torch.equal(near.centres[0, mine], every.centres[0, theirs])
    every.fields[0, 0, 2, theirs] = near.widths[0, mine] ** -2
    np.testing.assert_allclose(rates(near, points)[:, mine], rates(every, points)[:, theirs], atol=1e-5)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize(("layout", "widest_gap"), [("random", 2.6), ("even", 1.5)])
def test_centres_lie_on_the_floor_and_cover_it(name, layout, widest_gap):
    floor, points = arena(name).observations, spots(name, 5000)
    area = np.prod(np.subtract(floor.high, floor.low)) * len(points) / 5000
    for centres in grown(floor, range(3), layout=layout).centres.numpy():
        assert len(np.unique(centres, axis=0)) == 500
        assert on_floor(name, centres).all()
        assert KDTree(centres).query(points)[0].max() < widest_gap * np.sqrt(area / 500)


@pytest.mark.parametrize("layout", ["random", "even"])
def test_a_learners_cells_do_not_depend_on_the_population(layout):
    floor = arena("star").observations
    together, alone = (grown(floor, seeds, cells=5, layout=layout) for seeds in (range(40), [7]))
    torch.testing.assert_close(learner_tensors(select(together, [7])), learner_tensors(alone), rtol=0, atol=0)


def test_cells_fill_a_box_of_any_dimension():
    cells = grown(Box((0.0, -1.0, 5.0), (1.0, 1.0, 9.0)), layout="even")
    np.testing.assert_allclose(cells.centres[0].mean(0), (0.5, 0, 7), atol=0.03)


def path_lengths(side, walls, source, points):
    geometry = Geometry(
        Floor((0, 0), (side, side), ((0, 0), (side, 0), (side, side), (0, side)), walls, source)
    )
    points = torch.tensor(points).float().T[None]
    return geometry.distance(torch.tensor(source)[None, :, None], points, geometry.sights(points))[0].numpy()


def test_the_way_through_a_serpentine_is_a_taut_string():
    string = np.array([(10, 10), (75, 20), (25, 40), (75, 60), (25, 80), (90, 90)])
    found = path_lengths(100, tuple(map(tuple, SERPENTINE)), (10.0, 10.0), [(90, 90)])
    assert found == pytest.approx(np.hypot(*np.diff(string, axis=0).T).sum(), rel=1e-3)


@settings(max_examples=15)
@given(st.integers(1, 14), st.integers(0, 999))
def test_distances_are_the_shortest_paths_around_any_walls(count, seed):
    random = np.random.default_rng(seed)
    ends = random.uniform(0, 60, (count, 1, 2)) + random.uniform(-20, 20, (count, 2, 2))
    walls, points = tuple((tuple(a), tuple(b)) for a, b in ends.tolist()), random.uniform(0, 60, (15, 2))
    expected = shortest_paths(60, walls, (30.0, 30.0), points.tolist())
    np.testing.assert_allclose(path_lengths(60, walls, (30.0, 30.0), points), expected, rtol=2e-3)


corner = st.tuples(*[st.integers(0, 6).map(lambda k: 10.0 * k)] * 2)
upright = st.builds(lambda a, b, k: (a, (a[0], b[1]) if k else (b[0], a[1])), corner, corner, st.booleans())


@settings(max_examples=12)
@given(st.lists(upright.filter(lambda wall: wall[0] != wall[1]), min_size=4, max_size=14))
def test_joined_walls_shut_off_what_they_do_on_a_lattice(walls):
    points, expected = lattice_distances(60, walls, (24, 33))
    found = path_lengths(60, tuple(walls), (24.5, 33.5), points)
    assert (np.isfinite(found) == np.isfinite(expected)).all()
    found, expected = found[np.isfinite(found)], expected[np.isfinite(found)]
    assert (found <= expected + 0.1).all()  # no path on the lattice is shorter


def test_fields_reach_around_walls_and_not_through_them():
    floor = arena("serpentine").observations
    around, through = (
        grown(floor, cells=60, sigma=60.0, amplitude=1.0, around_walls=x) for x in (True, False)
    )
    centres = around.centres[0].numpy()
    expected = shortest_paths(100, floor.walls, (70.5, 25.5), centres.tolist())
    found, straight = (60 * np.sqrt(-np.log(rates(x, [(70.5, 25.5)])[0])) for x in (around, through))
    np.testing.assert_allclose(found, expected, rtol=2e-3)
    np.testing.assert_allclose(straight, np.hypot(*(centres - (70.5, 25.5)).T), rtol=1e-3)
    assert (found > 2 * straight).any()
