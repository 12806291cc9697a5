import functools
import math
from pathlib import Path

import choice_reference as reference
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dopatorch
from dopatorch.agents import Hybrid
from dopatorch.animals.fitting.choices import read_choices
from dopatorch.animals.fitting.fit import fit
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.sessions import Sessions
from dopatorch.animals.fitting.simulated import likely_payoffs, simulate
from dopatorch.animals.fitting.stays import stays_by_trial
from dopatorch.errors import SettingError
from dopatorch.experiments.animals.models import models

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data are not beside this checkout")
POINT = np.array([[0.5, 4, 0.3, 3, 0.7, 0.6, 0.2]])
WIDE = {"choice": ["c", "b"], "state": "s"}


def shipped(name):
    return models(name, {}, {})[0]


def random_trials(count=80, subjects=1):
    random = np.random.default_rng(0)
    c, b, reward = random.integers(2, size=(3, count * subjects))
    s = np.where(random.random(len(c)) < 0.7, c, 1 - c)
    return pd.DataFrame(
        {"subject": np.arange(subjects).repeat(count), "c": c, "s": s, "b": b, "reward": reward}
    )


def rows_of(trials):
    return trials[["c", "s", "b", "reward"]].to_numpy().tolist()


@functools.cache
def likelihood(name):
    return Sessions(shipped(name), read_choices(random_trials(), WIDE), engine="fused")


@pytest.mark.parametrize(
    "name", ["hybrid", "ts_par4", *(pytest.param(f"ts_par{n}", marks=pytest.mark.slow) for n in (6, 7))]
)
@given(shares=st.lists(st.floats(0, 1), min_size=7, max_size=7))
def test_the_likelihood_is_that_of_a_scalar_loop(name, shares):
    model = likelihood(name).learners.model
    values = model.scaled(np.array([shares[: len(model.free)]]))
    p = {"lam": 1.0} | dict(zip(model.free, values[0]))
    for key in {"alpha", "beta"} & p.keys():
        p[f"{key}1"] = p[f"{key}2"] = p.pop(key)
    expected = reference.hybrid_nll(rows_of(random_trials()), **p, recomputes=name != "hybrid")
    assert likelihood(name).nll(np.array([0]), values) == pytest.approx(expected, rel=1e-11)


def as_hbayesdm(x):
    columns = {"level1_choice": x.c + 1, "level2_choice": 2 * x.s + x.b + 1, "reward": x.reward}
    return pd.DataFrame({"subjID": 1, "trial": 3 * x.index, **columns}), {}


def as_feher(x):
    trials = pd.DataFrame(
        {"choice1": x.c + 1, "final_state": x.s + 1, "choice2": x.b + 1, "reward": x.reward}
    )
    trials.loc[5.5] = -1
    trials.loc[9.5] = [1, 2, -1, -1]
    return trials.sort_index().reset_index(drop=True), {}


def in_words(x):
    second = np.array(["cat", "dog", "fox", "owl"])[2 * x.s + x.b]
    return x.assign(c=x.c.map({0: "Left", 1: "right"}), s=x.s.map({0: "blue", 1: "pink"}), b=second), WIDE


def crossed(x):
    return x.assign(s=1 - x.s), WIDE


def a_row_for_each_step(x):
    first = x.assign(step=1, place="start", choice=x.c, reward=np.nan)
    second = x.assign(step=2, place=x.s.map({0: "a", 1: "b"}), choice=x.b)
    return pd.concat([second, first]).rename_axis("trial"), {"state": "place"}


def steps_in_order(x):
    trials, columns = a_row_for_each_step(x)
    return trials.sort_values(["trial", "step"]).drop(columns="step"), columns


@pytest.mark.parametrize(
    "layout", [as_hbayesdm, as_feher, in_words, crossed, a_row_for_each_step, steps_in_order]
)
def test_every_layout_gives_the_same_likelihood(layout):
    choices = read_choices(*layout(random_trials()))
    found = Sessions(shipped("hybrid"), choices, engine="eager").nll(np.array([0]), POINT)
    assert found == pytest.approx(reference.hybrid_nll(rows_of(random_trials()), *POINT[0]), rel=1e-11)


def test_a_counterbalanced_mapping_is_found_for_each_subject_and_stated():
    trials = random_trials(subjects=3)
    choices = read_choices(trials.assign(s=trials.s ^ (trials.subject == 1)), WIDE)
    assert choices.trials.common[::2].tolist() == (trials.c == trials.s).tolist()
    assert "the other way round in 1 sessions" in " ".join(choices.notes)
    assert not read_choices(trials.assign(s=1 - trials.s)[:5], WIDE).trials.crossed.any()


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        ({"c": [0, 1, 9, 0] * 20}, WIDE, "two codes of c in each state.*missed=CODE"),
        ({"s": [0, 1, 2, 0] * 20}, WIDE, "two codes of s"),
        ({"s": [0, 1, "", 0] * 20}, WIDE, "line 4: s is '', but the trial has both choices"),
        ({"reward": [0, 1, "", 0] * 20}, WIDE, "line 4: reward is ''"),
        ({"trial": [1, 2, 2, 3] * 20}, WIDE, "line 4: trial is '2' for the second time"),
        ({}, {"choice": ["c", "b"]}, "without columns.state"),
        ({}, {"choice": ["c", "b", "s"]}, "takes one column, or the two"),
    ],
)
def test_a_table_that_is_no_two_step_task_is_refused(change, columns, message):
    with pytest.raises(SettingError, match=message):
        read_choices(random_trials().assign(**change), columns)


def test_the_hybrid_refuses_a_bandit():
    with pytest.raises(SettingError, match="needs the two-step task"):
        fit(shipped("hybrid"), read_choices(dopatorch.datasets.CHOICES))


@pytest.mark.parametrize("known", [True, False])
def test_simulated_subjects_meet_the_real_task(known):
    trials = random_trials(200, subjects=20)
    trials["s"] ^= trials.subject % 2
    trials["reward"] = ((trials.s == 0) & (trials.b == 1)).astype(int)
    odds = dict(zip("wxyz", [0, 1, 0, 0]))
    real = read_choices(trials.assign(**odds), WIDE | {"schedule": list(odds) if known else None})
    values = np.tile([0.5, 9, 0.5, 9, 1, 1, 0], (20, 1))
    rows = simulate(shipped("hybrid"), real, values, likely_payoffs(real)).trials
    first, second = rows[~rows.ends], rows[rows.ends]
    assert second.reward.tolist() == ((second.state == "0") & (second.choice == 1)).tolist()
    usual = (first.choice ^ first.subject % 2).astype(str).to_numpy()
    assert second.common.tolist() == first.common.tolist() == (second.state.astype(str) == usual).tolist()
    assert second.common.mean() == pytest.approx(0.7, abs=0.025)
    assert (first.choice == first.subject % 2).mean() > 0.9


@pytest.mark.slow
def test_the_weight_of_planning_is_recovered():
    real = read_choices(random_trials(1000, subjects=30), WIDE)
    truth = np.tile([0.5, 6, 0.5, 4, 0.7, 0, 0.2], (30, 1))
    truth[:, 5] = np.linspace(0, 1, 30)
    simulated = simulate(shipped("hybrid"), real, truth, likely_payoffs(real))
    assert np.corrcoef(fit(shipped("hybrid"), simulated, 5).table.w, truth[:, 5])[0, 1] > 0.9


@needs_data
@pytest.mark.parametrize(
    ("settings", "hbayesdm", "daw"),
    [
        ((0.5, 4.0, 0.3, 3.0, 0.7), 224.289608, 224.671648),
        ((0.5, 4.0, 0.3, 3.0, 1.0), 224.671648, 226.758777),
        ((0.5, 4.0, 0.5, 4.0, 1.0), 211.878881, 215.200317),
        ((0.5, 0.0, 0.3, 0.0, 0.7), 396 * math.log(2), 396 * math.log(2)),
    ],
)
def test_the_likelihood_of_hbayesdms_first_subject(settings, hbayesdm, daw):
    choices = read_choices(DATA / "hbayesdm/ts_exampleData.txt")
    for form, expected in (("hbayesdm", hbayesdm), ("daw", daw)):
        agent = Hybrid(*settings, w=0.6, perseveration=0.2 if settings[1] else 0.0, form=form)
        found = Sessions(Model("fixed", agent, {}), choices).nll(np.array([0]), np.empty((1, 0)))
        assert found == pytest.approx(expected, abs=1e-5)


@needs_data
def test_the_stay_probabilities_of_real_people():
    choices = read_choices(DATA / "two_step_feher2020")
    assert len(choices.subjects) == 24
    np.testing.assert_allclose(stays_by_trial(choices, 0.5).mean(), [0.812, 0.491, 0.469, 0.826], atol=5e-4)
