"""Learners start from another run's weights, seed for seed."""

import shutil

import pytest
import torch
from budget_support import COMMAND, MAZE, Branching, assert_same_runs, interrupted, tables

import dopatorch
from dopatorch.agents import DoubleQ, QLearning
from dopatorch.envs import Cliff
from dopatorch.errors import SettingError

MOVED = MAZE.replace(text=["G..", ".#.", "..S"])
GAMMAS = {"agent.gamma": [0.5, 0.9]}


@pytest.fixture(scope="module")
def source():
    return dopatorch.train(QLearning(), MAZE, seeds=3, episodes=9, grid=GAMMAS)


@pytest.mark.parametrize("kind", [QLearning, pytest.param(Branching, marks=pytest.mark.slow)])
def test_each_learner_gets_the_weights_of_its_seed_and_grid_point(kind, source):
    before = tables(source)
    grid = {"agent.gamma": [0.9, 0.5], "policy.epsilon": [0.5, 1.0]}
    still = dopatorch.train(kind(alpha=0.0), MOVED, seed=1, seeds=2, episodes=1, grid=grid, init_from=source)
    assert len(before.flatten(1).unique(dim=0)) == 6
    assert torch.equal(tables(still), before[[4, 5, 4, 5, 1, 2, 1, 2]])
    assert torch.equal(tables(source), before)


def test_a_rerun_starts_from_the_same_weights(source):
    results = dopatorch.train(QLearning(), MOVED, seeds=3, episodes=4, grid=GAMMAS, init_from=source)
    fresh = dopatorch.train(QLearning(), MOVED, seeds=3, episodes=4, grid=GAMMAS)
    assert not results.episodes.equals(fresh.episodes)
    assert len(results.steps(4, [3])) == results.table("steps")[4, 3]


@pytest.mark.slow
def test_a_run_from_python_is_saved_with_all_that_it_started_from(source, command):
    settings = {"seeds": 3, "grid": GAMMAS, "init_from": source, "evaluation": {"every": 2}}
    dopatorch.train(QLearning(), MOVED, total_steps=150, **settings).save("saved")
    longer = dopatorch.train(QLearning(), MOVED, total_steps=300, **settings)
    assert command("resume=saved", "total_steps=300")[0] == 0
    stored = dopatorch.load("saved")
    assert stored.evaluations.equals(longer.evaluations)
    assert torch.equal(tables(stored), tables(longer))
    assert stored.steps(4, [-1]).equals(longer.steps(4, [-1]))


def test_a_resume_needs_the_source_no_more(command):
    assert command(*COMMAND, "episodes=30", "hydra.run.dir=first")[0] == 0
    run = (*COMMAND, "episodes=12", "init_from=first")
    assert command(*run, "hydra.run.dir=whole")[0] == 0
    interrupted(command, 5, *run, "hydra.run.dir=stopped")
    shutil.rmtree("first")
    assert command("resume=stopped")[0] == 0
    assert_same_runs("whole", "stopped")
    stored = dopatorch.load("stopped")
    assert stored.steps(2, [10]).reward.sum() == stored.table("return")[2, 10]
    status, _, errors = command(*run)
    assert (status, "init_from" in errors) == (2, True)


@pytest.mark.parametrize(
    ("agent", "env", "settings", "message"),
    [
        (QLearning(), MOVED, {"seeds": 4}, "seeds 0 to 2"),
        (QLearning(), MOVED, {"grid": None}, "several values of agent.gamma"),
        (QLearning(), MOVED, {"grid": {"agent.gamma": [0.7]}}, "no learners for gamma=0.7"),
        (QLearning(), Cliff(), {}, "has the shape"),
        (DoubleQ(), MOVED, {}, "no agent.twin"),
    ],
)
def test_a_source_that_does_not_match_is_refused(agent, env, settings, message, source):
    with pytest.raises(SettingError, match=message):
        dopatorch.train(agent, env, init_from=source, **{"grid": GAMMAS} | settings)
