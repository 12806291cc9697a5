import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dopatorch.training.history import History, widened

COHORTS = [{"count": 3, "flag": True, "size": 2}, {"size": 0.5}, {"count": 0, "size": 1}]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_column_that_a_cohort_lacks_is_missing_there_and_none_is_rounded(order):
    history = History(3, 1)
    for k in order:
        row = {"learner": k, "episode": 0, "steps": 7} | COHORTS[k]
        history.add_episodes({name: np.array([value]) for name, value in row.items()})
    expected = {"steps": [7, 7, 7], "count": [3, np.nan, 0], "flag": [1, np.nan, np.nan], "size": [2, 0.5, 1]}
    np.testing.assert_equal({name: table[:, 0] for name, table in history.tables.items()}, expected)
    assert widened("steps", history.tables["steps"]).dtype == np.int64


def episode(learner, number, steps, total):
    row = {"learner": learner, "episode": number, "steps": steps, "return": total}
    return {name: np.array([value]) for name, value in row.items()}


STEPS = st.integers(0, 2**15) | st.integers(0, 2**62)


@given(st.lists(st.tuples(STEPS, st.floats(width=32) | st.floats()), min_size=1, max_size=5))
def test_compact_tables_lose_no_bit(values):
    history = History(1, len(values))
    for number, each in enumerate(values):
        history.add_episodes(episode(0, number, *each))
    for name, expected in zip(("steps", "return"), zip(*values)):
        assert widened(name, history.tables[name]).tobytes() == np.array(expected).tobytes()


def test_rows_survive_a_table_that_another_thread_widens_while_they_are_entered(monkeypatch):
    history = History(2, 1)
    fit = history._fit

    def interrupted(columns):
        tables = fit(columns)
        monkeypatch.undo()
        history.add_episodes(episode(1, 0, 70_000, 0.1))
        return tables

    monkeypatch.setattr(history, "_fit", interrupted)
    history.add_episodes(episode(0, 0, 3, -3.0))
    np.testing.assert_equal(history.tables, {"steps": [[3], [70_000]], "return": [[-3.0], [0.1]]})


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([1, 2, 2, 4])), max_size=6))
def test_rows_reach_their_places_however_the_learners_take_turns(turns):
    learners = np.array([learner for learner, count in turns for _ in range(count)], int)
    episodes = np.array([3 + (learners[:k] == learner).sum() for k, learner in enumerate(learners)], int)
    steps = 1 + np.arange(len(learners))
    expected = np.zeros((4, 27), int)
    for learner, episode, value in zip(learners, episodes, steps):
        expected[learner, episode] = value
    history = History(4, 27)
    history.add_episodes({"learner": learners, "episode": episodes, "steps": steps})
    np.testing.assert_equal(history.tables["steps"], expected)
