"""The expected results of the rat and the cliff, from independent simulations, and the rules behind them."""

import functools

import numpy as np
import pytest
import torch
from pytest import approx

import dopatorch
from dopatorch.agents import QLearning, Sarsa
from dopatorch.core import Episode, Observation, Task, Transition, populate
from dopatorch.envs import Arena, Cliff
from dopatorch.nn import Linear, PlaceCells, Straightening

STRAIGHT = "policy.mixing=0.45"


@functools.cache
def rats(*overrides):
    results = dopatorch.experiment("rat", "engine=fused", "record.seeds=0", *overrides)
    learners = results.learners
    return {
        "early": results.table("steps")[:, 20:40].mean(),
        "time": learners.learning_time.median(),
        "final": learners.final_steps.median(),
        "divergent": 100 * learners.divergent.mean(),
    }


def near(value):
    """For figures that the reference gives without a tolerance."""
    return approx(value, rel=0.15)


@pytest.mark.parametrize(
    ("overrides", "early", "time", "final", "divergent"),
    [
        ((), approx(38, abs=8), approx(28, abs=5), approx(27, abs=3), 0),
        (("features=table",), approx(224, abs=15), approx(159, abs=20), approx(40, abs=5), 0),
        (("features=table", "features.side=15"), near(100), near(62), near(43), 0),
        ((STRAIGHT,), near(45), near(29), approx(102, abs=12), approx(57, abs=20)),
        ((STRAIGHT, "features=table"), near(224), near(160), near(42), 0),
        ((STRAIGHT, "agent.decay=0.9995"), near(47), near(30), approx(50, abs=8), 0),
        ((STRAIGHT, "agent.path_limit=200"), near(168), near(62), approx(63, abs=8), 0),
        (("features.cells=100",), near(188), np.inf, near(134), near(76)),
        (
            ("policy.epsilon=0", "features.sigma=12", "seeds=300"),
            near(70),
            near(20),
            approx(28, abs=12),  # over 300 runs, this median has a standard error of 6
            approx(5, abs=4),
        ),
    ],
    ids=str,
)
def test_the_rat_table(overrides, early, time, final, divergent):
    assert rats(*overrides) == {"early": early, "time": time, "final": final, "divergent": divergent}


def test_place_fields_learn_about_five_times_sooner_than_the_table():
    assert 4.5 < rats("features=table")["time"] / rats()["time"] < 7


def test_the_semi_gradient_is_another_rule():
    assert rats("agent.update=semi_gradient")["final"] == approx(25.1, abs=1.5)  # from a scalar simulation


def test_the_rats_weights_stay_between_0_and_1():
    results = dopatorch.experiment("rat", "seeds=10", STRAIGHT)
    weights = results.run.cohorts[0].agent.value.weight
    assert weights.min() >= 0
    assert 0.9 < weights.max() <= 1


@pytest.mark.parametrize(("agent", "expected"), [("sarsa", -27.5), ("q_learning", -49.8)])
def test_the_cliff(agent, expected):
    results = dopatorch.experiment("cliff", f"agent={agent}", "engine=fused")
    assert results.table("return")[:, 100:].mean() == approx(expected, abs=2)
    successors, lengths = Cliff().model.successors[..., 0], []
    for table in results.run.cohorts[0].agent.value.table.numpy():
        state, steps = 36, 0
        while state != 47 and steps < 100:
            state, steps = successors[state, table[state].argmax()], steps + 1
        lengths.append(steps)
    if agent == "q_learning":
        assert set(lengths) == {13}
    else:
        assert np.median(lengths) == 17
        assert lengths.count(100) == approx(11, abs=9)  # three standard errors


@pytest.mark.parametrize("kind", [Sarsa, QLearning])
def test_tabular_updates_against_a_scalar_loop(kind):
    options = {"episodes": 30, "max_steps": 40, "dtype": "float64", "record": {"seeds": 1}}
    results = dopatorch.train(kind(alpha=0.4, gamma=0.9), Cliff(), **options)
    q, rows = np.zeros((48, 4)), list(results.trace.itertuples())
    for row, following in zip(rows, [*rows[1:], None]):
        if row.next_state == 47:
            future = 0
        elif kind is QLearning:
            future = q[row.next_state].max()  # at the time limit too
        elif following and following.episode == row.episode:
            future = q[row.next_state, following.action]
        else:  # at the time limit SARSA bootstraps from an action that it never takes
            future = (row.delta + row.value - row.reward) / 0.9
            assert np.isclose(future, q[row.next_state]).any()
        assert row.value == approx(q[row.state, row.action])
        assert row.delta == approx(row.reward + 0.9 * future - q[row.state, row.action])
        q[row.state, row.action] += 0.4 * row.delta
    assert not results.episodes.terminated.all()
    assert results.learner(0).agent.value.table[0].numpy() == approx(q)


def placed_rat(**settings):
    env = Arena()
    agent = Sarsa(
        PlaceCells(), Straightening(), Linear(0.25, True), 0.7, 0.7, update="toward_target", **settings
    )
    agent.build(Task(env.observations, env.actions, 300, True))
    return populate(agent, [0])


def at(x, y):
    return Observation(torch.tensor([[x, y]]), torch.ones(1, 8, dtype=torch.bool))


def rewarded(agent):
    agent.begin_episode(at(70.0, 70.0))
    spikes = agent.features.dense(agent.here.get().code)[0].clone()
    agent.learn(Transition(torch.tensor([3]), torch.ones(1), at(75.0, 75.0), torch.tensor([True])))
    return spikes


def test_only_cells_that_spiked_move_toward_the_target():
    spikes = rewarded(agent := placed_rat())
    expected = torch.full((len(spikes), 8), 0.25)
    expected[:, 3] += 0.7 * (1 - 0.25) * spikes
    assert spikes.any()
    torch.testing.assert_close(agent.value.table[0], expected)


@pytest.mark.parametrize(
    ("steps", "found", "kept", "limit"),
    [(100, True, True, 110), (201, True, False, 205), (9, False, False, 205)],
)
def test_the_path_limit(steps, found, kept, limit):
    rewarded(agent := placed_rat(path_limit=200))
    agent.end_episode(Episode(torch.tensor([steps]), torch.tensor([found])))
    assert bool((agent.value.weight != 0.25).any()) == kept
    assert agent.path_limit.limit.item() == limit
