"""The solvers against published tables, closed forms and brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dopatorch.analysis import exact
from dopatorch.envs.arrays import array_model
from dopatorch.envs.chains import Baird, Lattice, RandomWalk, RandomWalk19
from dopatorch.envs.grids import Cliff, Gridworld5x5, Gridworld687, Windy
from dopatorch.envs.maze import FourRooms, Maze
from dopatorch.errors import SettingError

seeds, gammas = st.integers(0, 10**6), st.sampled_from([0.0, 0.5, 0.9, 0.99, 1.0])


def numbers(text):
    return np.array(text.split(), float)


def random_arrays(seed, states=4, actions=2):
    """Sparse transitions that can always reach the last state, with rewards and a policy."""
    random = np.random.default_rng(seed)
    odds = random.random((states, actions, states)) * (random.random((states, actions, states)) < 0.6)
    odds[..., -1] += 0.05
    return (
        odds / odds.sum(2, keepdims=True),
        random.normal(size=odds.shape),
        random.dirichlet([1] * actions, states),
    )


def dense_values(odds, rewards, policy, gamma):
    chain = np.einsum("sa,sat->st", policy, odds)[:-1, :-1]
    paid = np.einsum("sa,sat,sat->s", policy, odds, rewards)[:-1]
    return np.append(np.linalg.solve(np.eye(len(chain)) - gamma * chain, paid), 0)


def test_the_5x5_gridworld_has_the_textbook_values():
    model = Gridworld5x5().model
    uniform = """3.31 8.79 4.43 5.32 1.49   1.52 2.99 2.25 1.91 0.55   0.05 0.74 0.67 0.36 -0.40
        -0.97 -0.44 -0.35 -0.59 -1.18   -1.86 -1.35 -1.23 -1.42 -1.98"""
    optimal = """21.98 24.42 21.98 19.42 17.48   19.78 21.98 19.78 17.80 16.02   17.80 19.78 17.80 16.02 14.42
        16.02 17.80 16.02 14.42 12.98   14.42 16.02 14.42 12.98 11.68"""
    assert exact.evaluate_policy(model, exact.uniform_policy(model), 0.9) == pytest.approx(
        numbers(uniform), abs=0.006
    )
    assert exact.value_iteration(model, 0.9).values == pytest.approx(numbers(optimal), abs=0.006)


def test_the_687_gridworld_has_its_known_values():
    model = Gridworld687().model
    optimal = """4.0187 4.5548 5.1575 5.8336 6.4553   4.3716 5.0324 5.8013 6.6473 7.3907
        3.8672 4.3900 0 7.5769 8.4637   3.4183 3.8319 0 8.5738 9.6946   2.9977 2.9310 6.0733 9.6946 0"""
    assert exact.value_iteration(model, 0.9).values == pytest.approx(numbers(optimal), abs=2e-4)
    assert exact.evaluate_policy(model, exact.uniform_policy(model), 0.9)[0] == pytest.approx(
        -0.5979, abs=2e-4
    )


@pytest.mark.parametrize(
    ("env", "truth"), [(RandomWalk(), np.arange(1, 6) / 6), (RandomWalk19(), np.arange(1, 20) / 10 - 1)]
)
def test_a_random_walk_has_linear_values(env, truth):
    assert exact.evaluate_policy(env.model, exact.uniform_policy(env.model), 1)[1:-1] == pytest.approx(
        truth, abs=1e-12
    )


@pytest.mark.parametrize(
    ("env", "steps"), [(Cliff(), 13), (Windy(), 15), (FourRooms(), 20), (Lattice(3, 4, -1.0, -1.0), 9)]
)
def test_the_shortest_paths(env, steps):
    assert exact.value_iteration(env.model, 1).values @ env.model.start == -steps


@given(seeds, gammas)
def test_policy_evaluation_and_occupancy_equal_dense_algebra(seed, gamma):
    odds, rewards, policy = random_arrays(seed)
    model = array_model(odds, rewards, terminal=[3])
    values = dense_values(odds, rewards, policy, gamma)
    assert exact.evaluate_policy(model, policy, gamma) == pytest.approx(values, abs=1e-9)
    assert (policy * exact.action_values(model, values, gamma)).sum(1) == pytest.approx(values, abs=1e-9)
    chain = np.einsum("sa,sat->st", policy, odds)[:-1, :-1]
    assert exact.occupancy(model, policy, gamma)[:-1] == pytest.approx(
        np.linalg.inv(np.eye(3) - gamma * chain)[0]
    )


@given(seeds, gammas)
def test_value_iteration_finds_the_best_of_all_deterministic_policies(seed, gamma):
    odds, rewards, _ = random_arrays(seed)
    every = (np.eye(2)[list(choices)] for choices in itertools.product(range(2), repeat=4))
    best = np.max([dense_values(odds, rewards, policy, gamma) for policy in every], 0)
    solution = exact.value_iteration(array_model(odds, rewards, terminal=[3]), gamma)
    assert solution.values == pytest.approx(best, abs=1e-8)
    assert dense_values(odds, rewards, solution.policy, gamma) == pytest.approx(best, abs=1e-8)


@given(seeds, st.booleans())
def test_the_stationary_distribution_is_the_limit_of_the_chain(seed, episodic):
    odds, rewards, policy = random_arrays(seed)
    chain = np.einsum("sa,sat->st", policy, odds)
    if episodic:
        chain[:, 0], chain[:, 3] = chain[:, 0] + chain[:, 3], 0
    limit = np.linalg.matrix_power((chain + np.eye(4)) / 2, 4096)[0]
    model = array_model(odds, rewards, terminal=[3] if episodic else [])
    assert exact.stationary(model, policy) == pytest.approx(limit, abs=1e-9)


def test_undiscounted_loops_are_infinite_unless_they_pay_nothing():
    stuck = np.eye(4)[[1, 3, 1, 1]]  # right, left, right, right
    assert exact.evaluate_policy(Maze(text="S..G").model, stuck, 1).tolist() == [-np.inf, -np.inf, -1, 0]
    free = Maze(text="S..G", step_reward=0, goal_reward=1).model
    assert exact.evaluate_policy(free, stuck, 1).tolist() == [0, 0, 1, 0]
    assert exact.occupancy(free, stuck, 1).tolist() == [np.inf, np.inf, 0, 0]
    with pytest.raises(exact.Unbounded, match="smaller gamma"):
        exact.value_iteration(Gridworld5x5().model, 1)


def test_a_value_beyond_float64_is_nan_and_not_a_wrong_number():
    model = Lattice(1, 40, -1.0, -1.0).model
    assert np.isnan(exact.evaluate_policy(model, np.tile([0.95, 0.05], (40, 1)), 1)[0])


def test_a_faint_and_distant_reward_still_gives_the_way():
    solution = exact.value_iteration(Lattice(1, 500).model, 0.9)
    assert solution.values[0] == pytest.approx(0.9**498, rel=1e-9, abs=0)
    assert (solution.policy[:-1, 1] == 1).all()


def test_a_winding_100x100_maze_is_solved():
    gaps = itertools.cycle(["#" * 99 + ".", "." + "#" * 99])
    rows = [row for _ in range(50) for row in ("." * 100, next(gaps))]
    model = Maze(text=["S" + rows[0][1:], *rows[1:-1], "G" + "#" * 99]).model
    assert exact.value_iteration(model, 1).values[0] == -(50 * 101 - 1)


@given(seeds, st.sampled_from([0.9999, 0.999999]))
@settings(max_examples=6)
def test_a_discount_near_one_has_finite_optimal_values(seed, gamma):
    odds, rewards, _ = random_arrays(seed)
    paid, states = (odds * rewards).sum(2), np.arange(4)
    every = map(list, itertools.product(range(2), repeat=4))
    best = np.max([np.linalg.solve(np.eye(4) - gamma * odds[states, a], paid[states, a]) for a in every], 0)
    assert exact.value_iteration(array_model(odds, rewards), gamma).values == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize(
    ("stays", "pays", "value"),
    [([0.9999], [-1], -1e4), ([1 - 1e-7, 0], [-1, -2e7], -1e7), ([1, 0], [-1, -1e6], -1e6)],
    ids=["a rare exit", "cheaper than a sure one", "a costly exit from a loop"],
)
def test_long_undiscounted_episodes_have_finite_optimal_values(stays, pays, value):
    odds = np.array([[[p, 1 - p] for p in stays], [[0, 1]] * len(stays)])
    model = array_model(odds, np.array([pays, [0] * len(pays)], float), terminal=[1])
    assert exact.value_iteration(model, 1).values == pytest.approx([value, 0])


def test_a_policy_that_is_no_distribution_is_refused():
    with pytest.raises(SettingError, match="in state 1 the policy"):
        exact.evaluate_policy(RandomWalk().model, np.ones((7, 2)), 1)


def test_bairds_weights_diverge_as_known():
    features = np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]])
    first, solid = np.array([1.0] * 6 + [10, 1]), np.tile([0.0, 1], (7, 1))
    sweeps = exact.td_sweeps(Baird().model, solid, 0.99, features, first, np.full(7, 0.01 / 7))
    assert next(itertools.islice(sweeps, 999, None)) == pytest.approx([114.43] * 6 + [6.85, 335.00], abs=0.01)
