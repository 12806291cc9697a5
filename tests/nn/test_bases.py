"""Feature maps against their formulas, one feature at a time."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dopatorch.core import Box, Discrete
from dopatorch.core.population import precision
from dopatorch.errors import SettingError
from dopatorch.nn import OneHot
from dopatorch.nn.bases import Coarse, Fourier, Lookup, RadialBasis, Tiles

BOX = Box((-1.0, 0.0), (3.0, 0.5))
units = st.tuples(*[st.integers(0, 1024).map(lambda k: k / 1024)] * 2)


def code(features, unit, box=BOX):
    with precision(torch.float64):
        features = features.replace()
        features.build(box)
        point = [low + u * (high - low) for u, low, high in zip(unit, box.low, box.high)]
        return features.dense(features(torch.tensor([point])))[0].numpy()


@given(units, units)
def test_two_points_share_the_tiles_that_hold_both(a, b):
    def tiles(point):
        return {(k, int(8 * point[0] + k / 8), int(8 * point[1] + 3 * k % 8 / 8)) for k in range(8)}

    near = [(15 * x + y) / 16 for x, y in zip(a, b)]
    assert code(Tiles(), a).sum() == 8
    assert code(Tiles(), a) @ code(Tiles(), near) == len(tiles(a) & tiles(near))


@given(units)
def test_fourier_features(unit):
    vectors = list(itertools.product(range(3), repeat=2))
    waves = np.array([math.cos(math.pi * (i * unit[0] + j * unit[1])) for i, j in vectors])
    assert code(Fourier(2), unit) == pytest.approx(waves, abs=1e-12)
    slowing = [math.hypot(*each) or 1 for each in vectors]
    assert code(Fourier(2, scaled=True), unit) ** 2 == pytest.approx(waves**2 / slowing, abs=1e-12)


@given(units)
def test_radial_basis_features(unit):
    centres = list(itertools.product([0, 0.5, 1], repeat=2))
    assert code(RadialBasis(3), unit) == pytest.approx(
        [math.exp(-8 * math.dist(unit, c) ** 2) for c in centres]
    )
    squares = [(4 * (unit[0] - x)) ** 2 + (0.5 * (unit[1] - y)) ** 2 for x, y in centres]
    assert code(RadialBasis(3, 2.0), unit) == pytest.approx(np.exp(-np.array(squares) / 8))


def test_the_17_discs():
    centres = [*itertools.product([0, 3, 6, 9], repeat=2), (4.5, 4.5)]
    for cell in itertools.product(range(10), repeat=2):
        discs = code(Coarse(4, 2.5, [[4.5, 4.5]]), np.array(cell) / 9, Box((0.0, 0.0), (9.0, 9.0)))
        assert discs.tolist() == [math.dist(cell, centre) <= 2.5 for centre in centres]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=5), st.integers(1, 4))
def test_default_discs_leave_no_gap(unit, per_side):
    assert code(
        Coarse(per_side), unit, Box((0.0,) * len(unit), (1.0, 10.0, 0.1, 5.0, 2.0)[: len(unit)])
    ).any()


@pytest.mark.parametrize("features", [OneHot(), Tiles(), Fourier(), Coarse(), RadialBasis()])
def test_a_flat_box_works_and_too_many_dimensions_are_refused(features):
    assert np.isfinite(code(features, (0.5, 0), Box((0.0, 2.0), (1.0, 2.0)))).all()
    with pytest.raises(SettingError, match="the limit is 50,000,000"):
        features.replace().build(Box((0.0,) * 30, (1.0,) * 30))


def test_a_lookup_must_fit_the_task():
    with pytest.raises(SettingError, match="2 rows, and this task has 3 states"):
        Lookup([[1], [0]]).build(Discrete(3))
    with pytest.raises(SettingError, match="same number of features"):
        Lookup([[1], [0, 1]])
