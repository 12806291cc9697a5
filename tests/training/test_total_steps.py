"""A run with a budget of steps is the first so many steps of a longer run."""

import numpy as np
import pandas as pd
import pytest
import torch
from budget_support import COMMAND, MAZE, Branching, assert_same_runs, interrupted, tables
from support import events

import dopatorch
from dopatorch.agents import NeuronalTD, QLearning
from dopatorch.envs import Conditioning, Gymnasium
from dopatorch.errors import SettingError
from dopatorch.studies.curves import learning
from dopatorch.training.series import block_ends, by_steps

ALL = {"seeds": "all"}
CASES = {
    "fused": (QLearning(), MAZE, {}),
    "eager": (QLearning(), MAZE, {"engine": "eager"}),
    "python": pytest.param(Branching(), MAZE, {}, marks=pytest.mark.slow),
    "relay": (QLearning(), Gymnasium("FrozenLake-v1"), {}),
    "trials": pytest.param(NeuronalTD(), Conditioning("A+ ..."), {}, marks=pytest.mark.slow),
}


@pytest.mark.parametrize(("agent", "env", "settings"), CASES.values(), ids=list(CASES))
def test_each_learner_stops_after_exactly_its_steps(agent, env, settings):
    total = 83
    short = dopatorch.train(agent, env, seeds=3, total_steps=total, record=ALL, **settings)
    episodes = int(short.completed.max()) + 1
    long = dopatorch.train(agent, env, seeds=3, episodes=episodes, record=ALL, **settings)
    first_steps = long.trace.groupby("learner").head(total).reset_index(drop=True)
    pd.testing.assert_frame_equal(short.trace, first_steps)
    ended = long.episodes[long.episodes.groupby("learner").steps.cumsum() <= total]
    pd.testing.assert_frame_equal(short.episodes, ended.reset_index(drop=True))
    assert short.run.steps == 3 * total
    assert list(np.isfinite(short.table("return")).sum(1)) == list(ended.groupby("learner").size())


def test_measures_and_reruns_go_by_each_learners_own_episodes():
    results = dopatorch.train(QLearning(), MAZE, seeds=8, total_steps=400)
    assert len(set(results.completed)) > 1
    assert list(results.learners.steps) == [400] * 8
    means = results.episodes.groupby("learner")["return"].mean()
    assert np.allclose(results.learners.mean_return, means)
    results.run.code_changed = True  # so that the rerun goes to the end, and its weights are compared
    for k, last in results.episodes.groupby("learner").last().iterrows():
        steps = results.steps(k, [-1])
        assert (set(steps.episode), len(steps)) == ({last.episode}, last.steps)


def test_a_budget_that_ends_no_episode_gives_no_result():
    results = dopatorch.train(QLearning(), MAZE, seeds=2, total_steps=2, engine="eager")
    assert results.episodes.empty
    assert results.learners.final_return.isna().all()


def test_a_stopped_run_and_a_raised_budget_give_the_same_files(command):
    run = (*COMMAND, "evaluation.every=2", "record.means=[delta]")
    assert command(*run, "total_steps=900", "hydra.run.dir=whole")[0] == 0
    interrupted(command, 9, *run, "total_steps=900", "hydra.run.dir=stopped")
    assert command("resume=stopped")[0] == 0
    assert command(*run, "total_steps=433", "hydra.run.dir=raised")[0] == 0
    assert command("resume=raised", "total_steps=900")[0] == 0
    for other in ("stopped", "raised"):
        assert_same_runs("whole", other, ("episodes", "learners", "trace", "evaluations"))
        assert torch.equal(tables(dopatorch.load("whole")), tables(dopatorch.load(other)))
    curves = [
        [x for x in events(each) if x[1].startswith(("episode", "eval"))] for each in ("whole", "stopped")
    ]
    assert curves[0] == curves[1]
    assert max(step for _, tag, step, _ in curves[0] if tag == "evaluation/return") == 900
    assert "is fewer" in command("resume=whole", "total_steps=800")[2]
    assert command("resume=whole", "episodes=800")[0] == 2
    assert dopatorch.load("whole").summary["steps"] == 2700


@pytest.mark.slow
def test_a_multirun_draws_its_curves_against_steps(command):
    run = (*COMMAND, "total_steps=700", "evaluation.every=2")
    assert command("-m", *run, "agent.alpha=0.1,0.5", "hydra.sweep.dir=sweep")[0] == 0
    assert command(*run, "agent.alpha=0.5", "hydra.run.dir=alone")[0] == 0
    assert_same_runs("alone", "sweep/1", ("episodes", "evaluations"))
    sweep = dopatorch.load("sweep")
    assert set(sweep.evaluations["agent.alpha"]) == {0.1, 0.5}
    (axes,) = sweep.figures()["cliff_best_curves"].axes
    assert (axes.get_xlabel(), axes.lines[0].get_xdata()[-1]) == ("Steps of training", 700)


def test_a_curve_against_steps_ends_with_the_last_finished_episodes():
    results = dopatorch.train(QLearning(), MAZE, seeds=8, total_steps=400)
    curve = learning(results, {"steps": "Steps"}, blocks=400).figure.axes[0].lines[0]
    assert curve.get_xdata()[-1] == 400
    assert curve.get_ydata()[-1] == results.episodes.groupby("learner").steps.last().mean()
    assert np.isnan(curve.get_ydata()).sum() == results.table("steps")[:, 0].max() - 1


@pytest.mark.slow
def test_a_rats_measures_are_those_of_a_run_of_its_own_length():
    rats = dopatorch.experiment("rat", "seeds=3", "total_steps=9000").learners
    for seed, episodes in enumerate(rats.episodes):
        alone = dopatorch.experiment("rat", f"seed={seed}", "seeds=1", f"episodes={episodes}").learners
        names = ["final_steps", "learning_time", "divergent"]
        pd.testing.assert_series_equal(rats.loc[seed, names], alone.loc[0, names], check_names=False)


def test_values_are_averaged_by_the_step_at_which_they_came():
    values = np.array([[1.0, 3.0, 8.0, 5.0], [np.nan, 2.0, 0.0, 0.0]])
    when = np.array([[4, 10, 31, 35], [2, 15, np.inf, np.inf]])
    expected = [[2, 3, 3, 6.5], [np.nan, 2, 2, 2]]
    np.testing.assert_array_equal(by_steps(values, when, block_ends(40, 4)), expected)


def test_a_signal_of_the_steps_is_averaged_over_each_episode():
    results = dopatorch.train(QLearning(), MAZE, seeds=2, episodes=5, record=ALL | {"means": ["delta"]})
    expected = results.trace.groupby(["learner", "episode"]).delta.mean()
    assert np.allclose(results.episodes.delta_mean, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"total_steps": 9, "episodes": 3}, "only one of them"),
        ({"total_steps": 0}, "total_steps=0"),
        ({"total_steps": 9, "record": {"episodes": [-1]}}, "last episode is not known"),
        ({"record": {"means": ["detla"]}}, "did you mean 'delta'"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        dopatorch.train(QLearning(), MAZE, **settings)
