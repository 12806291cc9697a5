import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from dopatorch.animals.fitting.selection import exceedance, select

SPLIT = [(0, -50)] * 8 + [(-50, 0)] * 2
THREE = [(0, -1, -2)] * 6 + [(-2, 0, -1)] * 3 + [(-1, -2, 0)]


@pytest.mark.parametrize(
    ("evidence", "prior", "counts", "expected"),
    [
        (SPLIT, 1, (9, 3), (0.9673, 0.3259, 0.8150)),
        (SPLIT, 0.5, (8.5, 2.5), (0.9740, 0.3737, 0.7968)),
        ([(0, 0)] * 10, 1, (6, 6), (0.5, 0.7302, 0.5)),
        ([(0, -3)] * 9 + [(-100, 0)], 1, (9.925, 2.075), (0.9932, 0.1338, 0.9272)),
        (THREE, 1, (6.814, 4.522, 1.664), (0.7510, 0.6561, 0.4770)),
    ],
)
def test_selection_gives_the_reference_values(evidence, prior, counts, expected):
    found = select(np.array(evidence, float), prior)
    np.testing.assert_allclose(found.counts, counts, atol=1e-3)
    np.testing.assert_allclose(
        (found.exceedance[0], found.omnibus_risk, found.protected_exceedance[0]), expected, atol=1e-4
    )


@given(st.floats(0.01, 5000), st.floats(0.5, 5000))
def test_the_exceedance_of_two_models_is_a_tail_of_the_beta_distribution(a, b):
    assert exceedance(np.array([a, b]))[0] == pytest.approx(stats.beta.sf(0.5, a, b), abs=1e-4)


@given(arrays(float, (6, 3), elements=st.floats(-30, 0)), arrays(float, (6, 1), elements=st.floats(-1e5, 0)))
def test_only_the_differences_within_a_subject_matter(evidence, offsets):
    plain, shifted = select(evidence), select((evidence + offsets)[::-1, ::-1])
    np.testing.assert_allclose(plain.protected_exceedance, shifted.protected_exceedance[::-1], atol=1e-5)
    assert plain.protected_exceedance.sum() == pytest.approx(1)
    assert plain.counts.sum() == pytest.approx(9)
