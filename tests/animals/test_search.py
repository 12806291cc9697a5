"""The search finds narrow peaks, and says when it may not have."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dopatorch.agents import QLearning
from dopatorch.animals.fitting.estimates import Separate
from dopatorch.animals.fitting.models import Model, Parameter
from dopatorch.animals.fitting.search import search, values_at
from dopatorch.experiments.animals.models import models

BOUND = st.sampled_from([-50, -5, -0.1, 0, 0.001, 0.3, 0.8, 1, 1.5, 20, 1e4])


@given(st.lists(BOUND, min_size=2, max_size=2, unique=True).map(sorted))
def test_a_scale_rises_from_exactly_one_bound_to_exactly_the_other(bounds):
    model = Model("any", QLearning(), {"x": Parameter("value.initial", tuple(bounds))})
    values = values_at(model, np.linspace(0, 1, 101)[:, None])[:, 0]
    assert [values[0], values[-1]] == bounds
    assert (np.diff(values) > 0).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_peak_at_a_long_horizon_and_a_small_bonus_is_found_beside_a_broad_one(seed):
    (model,) = models("novelty", {"beta": (1, 1), "lam": (0, 0), "alpha": (0.5, 0.5)}, {})

    def nll(_, values):
        gamma, bonus, decay = values.T
        broad = (gamma - 0.3) ** 2 + (bonus + 1.5) ** 2 / 25 + (decay - 0.6) ** 2
        narrow = ((1 - gamma) / 0.02) ** 2 + ((bonus - 0.1) / 0.3) ** 2 + ((decay - 0.995) / 0.02) ** 2
        return np.minimum(broad, np.log1p(narrow) - 2)

    found = Separate(model, nll, 1, None, seed)
    np.testing.assert_allclose(found.values, [[1, 0.1, 0.995]], atol=1e-3)


def egg_box(problems, points):
    """Problem 0 has one well. The others have 8⁴ of different depths."""
    wells = -np.cos(16 * np.pi * points - np.pi).sum(1) + points @ [1, 2.3, 3.7, 5.1]
    return np.where(problems == 0, ((points - 0.3) ** 2).sum(1), wells)


def test_a_peak_that_no_other_start_confirms_is_searched_again_and_has_not_converged():
    searched = []

    def counted(problems, points):
        searched.append(problems)
        return egg_box(problems, points)

    model = Model("any", QLearning(), dict.fromkeys("abcd", Parameter("alpha", (0, 1))))
    found = search(counted, 2, model, restarts=4, seed=0)
    assert found.converged.tolist() == [True, False]
    assert found.reached.tolist() == [4, 1]
    assert 0 not in np.concatenate(searched[len(searched) // 2 :])
    np.testing.assert_allclose(found.value, egg_box(np.arange(2), found.point))
