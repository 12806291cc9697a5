"""Policies, schedules and random streams."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import dopatorch
from dopatorch.agents import Sarsa
from dopatorch.core import Stream, Task, populate
from dopatorch.core.random import GOLDEN, any_of, mix
from dopatorch.envs import Arena, Cliff
from dopatorch.nn import EpsilonGreedy, Gibbs, Schedule, Straightening

MANY = 20_000


def built(policy, learners=1):
    env = Arena()
    policy.build(Task(env.observations, env.actions, 1, True))
    return populate(policy, range(learners))


def rows(values, count=1):
    return torch.tensor([values]).expand(count, -1)


def test_the_hash_is_splitmix64():
    state, expected = 1234567, []
    for _ in range(5):
        state = z = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        expected.append(z ^ z >> 31)
    assert [x % 2**64 for x in mix(1234567 + torch.arange(1, 6) * GOLDEN).tolist()] == expected


def test_streams_are_uniform_normal_and_unrelated_between_neighbouring_seeds():
    stream = populate(Stream(), range(200))
    uniform = torch.cat([stream.uniform(7) for _ in range(50)], 1).numpy()
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 1e-3
    assert stats.kstest(stream.normal(300).ravel(), "norm").pvalue > 1e-3
    for shift in (0, 1, 2):
        assert (
            abs(np.corrcoef(uniform[:-1, 2:].ravel(), np.roll(uniform, shift, 1)[1:, 2:].ravel())[0, 1])
            < 0.015
        )


@pytest.mark.parametrize("high", [1, 3, 4, 1000, 2**28 + 1])
def test_integers_are_the_uniforms_scaled_and_rounded_down(high):
    one, other = (populate(Stream(), range(200)) for _ in range(2))
    assert one.integers(high, 2, 3).equal((other.uniform(2, 3).double() * high).long())


@pytest.mark.parametrize(
    "policy",
    [EpsilonGreedy(0.0), EpsilonGreedy(0.3), EpsilonGreedy(1.0), Gibbs(0.7), Straightening()],
    ids=repr,
)
@pytest.mark.parametrize("values", [[0.0] * 8, [1.0, 3, 3, -2, 9, 0, 3, 1]], ids=["tied", "mixed"])
def test_samples_follow_the_stated_distribution_and_are_legal(policy, values):
    policy, legal = (
        built(policy.replace(), MANY),
        rows([True, True, True, True, False, False, True, True], MANY),
    )
    expected = policy.probabilities(rows(values, MANY), legal)[0].double().numpy()
    counts = np.bincount(policy.sample(rows(values, MANY), legal), minlength=8)
    assert not counts[expected == 0].any()
    assert not expected[4:6].any()
    possible = expected[expected > 0]
    assert expected.sum() == approx(1)
    assert (
        len(possible) == 1
        or stats.chisquare(counts[expected > 0], MANY * possible / possible.sum()).pvalue > 1e-4
    )


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_one_word_shares_out_every_tie_exactly(size):
    """The words are evenly spaced, in a number that every size of tie divides."""
    words = ((torch.arange(9600) + 0.5).double() / 9600 * 2**32 - 2**31).int()[:, None]
    for tie in filter(any, itertools.product([False, True], repeat=size)):
        counts = any_of(rows(tie, len(words)), words).bincount(minlength=size)
        assert counts.tolist() == [len(words) // sum(tie) * each for each in tie]


@pytest.mark.parametrize("epsilon", [1e-4, 0.5])
def test_among_four_actions_exploring_and_breaking_ties_are_independent(epsilon):
    policy, values = populate(EpsilonGreedy(epsilon), range(MANY)), rows([1.0, 0, 1, 1], MANY)
    counts = sum(policy.sample(values).bincount(minlength=4) for _ in range(100))
    expected = np.array([1, 0, 1, 1]) * (1 - epsilon) / 3 + epsilon / 4
    assert stats.chisquare(counts, expected * 100 * MANY).pvalue > 1e-4


def test_epsilon_greedy_shares_ties_and_explores_the_greedy_action_too():
    policy = built(EpsilonGreedy(0.4))
    assert policy.probabilities(rows([5.0] * 8))[0].tolist() == approx([1 / 8] * 8)
    assert policy.probabilities(rows([1.0, 1] + [0] * 6))[0].tolist() == approx([0.35] * 2 + [0.05] * 6)


@given(st.lists(st.floats(-1e4, 1e4), min_size=8, max_size=8), st.sampled_from([0.0, 1.0, 1e4]))
def test_gibbs_is_a_distribution_at_any_temperature(values, beta):
    p = built(Gibbs(beta)).probabilities(rows(values), rows([False] + [True] * 7))[0]
    assert p.sum().item() == approx(1, abs=1e-5)
    assert p[0] == 0
    assert p[1 + torch.tensor(values[1:]).argmax()] == p.max()


def test_straightening():
    policy = built(Straightening(epsilon=0, mixing=0.45))
    from_north = torch.tensor([0.063, 0.156, 0.5, 0.156, 0.063, 0.031, 0, 0.031])
    torch.testing.assert_close(policy.probabilities(rows([0.0] * 8))[0], from_north)
    policy.observe(torch.tensor([0]))
    torch.testing.assert_close(policy.probabilities(rows([0.0] * 8))[0], from_north.roll(-2))
    # Straight on scores 0.55·Q + 0.225, and a right angle 0.55·(1 − Q) + 0.028: they cross at Q = 0.32.
    assert [policy.sample(rows([q, 0, 1 - q, 0, 0, 0, 0, 0])).item() for q in (0.31, 0.33)] == [2, 0]


@pytest.mark.parametrize("policy", [EpsilonGreedy(), Gibbs(), Straightening()], ids=repr)
def test_nan_values_still_give_an_action_in_range(policy):
    assert 0 <= built(policy).sample(rows([math.nan] * 8)).item() < 8


@pytest.mark.parametrize(
    ("kind", "left"),
    [
        ("constant", [1, 1, 1]),
        ("linear", [1, 0.5, 0]),
        ("exponential", np.exp([0, -0.5, -2])),
        ("inverse", [1, 2 / 3, 1 / 3]),
    ],
)
def test_schedules(kind, left):
    schedule = populate(Schedule(kind, end=0.1, episodes=10), range(3))
    schedule.on_episode(torch.tensor([0, 5, 20]))
    assert schedule(torch.full((3,), 0.9)).numpy() == approx(0.1 + 0.8 * np.array(left))


@pytest.mark.parametrize(
    "grid",
    [
        {"agent.alpha": [0, 1], "agent.gamma": [0, 1], "agent.lam": [0, 1], "policy.epsilon": [0, 1]},
        {
            "agent.decay": [0, 1],
            "policy.schedule.kind": ["linear", "inverse"],
            "policy.schedule.episodes": [0, 1],
        },
    ],
)
def test_the_ends_of_each_range_work(grid):
    results = dopatorch.train(Sarsa(lam=0.5, trace="replacing"), Cliff(), episodes=3, max_steps=20, grid=grid)
    assert (results.learners.status == "finished").all()
