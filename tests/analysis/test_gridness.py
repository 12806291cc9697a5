"""Rate maps and their scores."""

import math

import numpy as np
import pytest

import dopatorch
from dopatorch.agents import RateMapper
from dopatorch.analysis.gridness import autocorrelogram, grid_spacing, gridness
from dopatorch.envs import Arena
from dopatorch.nn import GridCells, HeadDirectionCells, MixedCells

Y, X = np.mgrid[1:100:2, 1:100:2]  # the middles of 2 cm bins


def hexagons(spacing=30, theta=0):
    k = 4 * math.pi / (math.sqrt(3) * spacing)
    angles = np.radians(theta + np.array([30, 90, 150]))
    return np.maximum(0, sum(np.cos(k * (X * math.cos(a) + Y * math.sin(a))) for a in angles) / 3)


@pytest.mark.parametrize("spacing", [15, None])
@pytest.mark.parametrize(
    ("rates", "score"),
    [
        (hexagons(), 1.50),
        (np.cos(2 * math.pi * X / 30) + np.cos(2 * math.pi * Y / 30), -1.08),
        (np.cos(2 * math.pi * X / 30), 0.10),
    ],
)
def test_the_scores_of_hexagons_squares_and_stripes(rates, score, spacing):
    assert gridness(rates, spacing) == pytest.approx(score, abs=0.05)


def test_a_rectangular_pattern_can_score_high():
    waves = [
        np.cos(math.pi * k * X / 100) * np.cos(math.pi * m * Y / 100) for k, m in [(4, 7), (5, 9), (3, 5)]
    ]
    assert max(map(gridness, waves)) > 0.5


def test_each_shift_is_pearsons_r_over_the_known_bins_that_overlap():
    random = np.random.default_rng(0)
    rates = np.where(random.random((9, 12)) < 0.15, np.nan, 100 + random.random((9, 12)))
    padded = np.pad(rates, ((8, 8), (11, 11)), constant_values=np.nan)
    for (y, x), found in np.ndenumerate(autocorrelogram(rates)):
        shifted = padded[y : y + 9, x : x + 12]
        both = np.isfinite(rates + shifted)
        expected = np.corrcoef(rates[both], shifted[both])[0, 1] if both.sum() >= 20 else math.nan
        assert found == pytest.approx(expected, abs=1e-9, nan_ok=True)


def test_any_lattice_is_recognised_through_noise_and_holes():
    random = np.random.default_rng(0)
    for spacing, theta in random.uniform((20, 0), (60, 60), (10, 2)):
        rates = hexagons(spacing, theta) + random.normal(0, 0.1, X.shape)
        rates[random.random(X.shape) < 0.3] = np.nan
        assert grid_spacing(autocorrelogram(rates)) == pytest.approx(spacing / 2, abs=1.5)
        assert gridness(rates) > 1.2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rates", [0 * X, 0.1 + 0 * X, np.nan * X, np.ones((1, 1)), X])
def test_a_map_without_a_second_peak_has_no_score(rates):
    assert math.isnan(gridness(rates))


def test_maps_are_the_means_of_the_rates_along_the_path():
    cells = MixedCells(grid=GridCells(1, [30]), head=HeadDirectionCells(1))
    arena = Arena(size=(60, 42), walls=[[(30, 0), (30, 20)]], start=(9, 9), goals=())
    results = dopatorch.train(RateMapper(cells, side=6, headings=8), arena, episodes=2, record={"seeds": 1})
    agent = results.learner(0).agent
    steps = results.trace
    offsets = steps[["next_x", "next_y"]].to_numpy() - agent.features.grid.centres[0, :, 0].numpy()
    rates = np.maximum(0, np.cos(offsets @ agent.features.grid.waves[0, :, :, 0].numpy()).mean(1))
    expected = np.full((7, 10), np.nan)
    for (y, x), own in steps.assign(own=rates).groupby([steps.next_y // 6, steps.next_x // 6]).own:
        expected[int(y), int(x)] = own.mean()
    assert agent.rate_maps()[0, 0].numpy() == pytest.approx(expected, abs=1e-5, nan_ok=True)
    tuning = np.exp(4 * (np.cos(np.arange(8) * math.pi / 4) - 1))
    assert agent.heading_curves()[0, 1].numpy() == pytest.approx(tuning, abs=1e-5)


@pytest.mark.slow
def test_foraging_finds_each_kind_of_cell():
    means = dopatorch.experiment("foraging", "seeds=5").learners.groupby("condition").mean(numeric_only=True)
    assert means.gridness["Grid"] == pytest.approx(1.5, abs=0.05)
    assert means.vector_length["Head direction"] == pytest.approx(0.8635, abs=0.005)
    assert (means.gridness.drop("Grid") < 0.3).all()
    assert (means.vector_length.drop("Head direction") < 0.2).all()


@pytest.mark.slow
def test_a_forager_gets_no_empty_figures():
    brief = ("features=grid_cells", "seeds=2", "env.duration=5")
    mapped = dopatorch.experiment("foraging", *brief, "+grid.env.speed=[8,20]").figures()
    assert set(mapped) == {"sensitivity", "rate_maps"}
    learnt = dopatorch.experiment("foraging", *brief, "agent=td", "figures=[navigation.values]").figures()
    panels = [axes for axes in learnt["values"].axes if axes.get_label() != "<colorbar>"]
    assert [axes.get_title() for axes in panels] == ["Value map"]
