"""Dynamic programming on a `Model`. A policy is (states, actions); terminal states are worth 0."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from dopatorch.envs.mdp import Model, reached
from dopatorch.errors import SettingError

PATIENCE = 1000  # sweeps in which the best actions stay the same, before a linear system takes over
ALMOST_ONE = 1 - 1e-9
MOST_STEPS = 1e12  # a value's relative error is about 1e-16 times the steps that it sums


class Unbounded(SettingError):
    """The quantity asked for has no finite value."""


class Solution(NamedTuple):
    """The optimal values and policy of a model."""

    values: np.ndarray
    """V*, (states,)"""
    action_values: np.ndarray
    """Q*, (states, actions)"""
    policy: np.ndarray
    """Shares each state's probability equally among its optimal actions."""


def _shares(chosen: np.ndarray) -> np.ndarray:
    """Equal probabilities for each state's chosen actions."""
    return chosen / np.maximum(chosen.sum(-1, keepdims=True), 1)


def uniform_policy(model: Model) -> np.ndarray:
    """The policy that takes every legal action equally often."""
    return _shares(model.used)


def greedy_policy(
    model: Model, preferences: np.ndarray, epsilon: float = 0.0, ties: float = 0.0
) -> np.ndarray:
    """The ε-greedy policy, for each of (…, states, actions).

    Preferences within the share `ties` of the best count as equal to it.
    """
    preferences = np.where(model.used, preferences, -np.inf)
    best = np.isclose(preferences, preferences.max(-1, keepdims=True), ties, 0) & model.used
    return (1 - epsilon) * _shares(best) + epsilon * uniform_policy(model)


def action_values(model: Model, values: np.ndarray, gamma: float) -> np.ndarray:
    """Q(s, a) = E[r + γ·V(s′)]. It is −inf for an illegal action, and 0 in a terminal state."""
    returns = np.where(model.probabilities > 0, model.rewards + gamma * values[model.successors], 0)
    unused = np.where(model.terminal, 0, -np.inf)[:, None]
    return np.where(model.used, (model.probabilities * returns).sum(2), unused)


def expected_rewards(model: Model, policy: np.ndarray) -> np.ndarray:
    """The mean reward of a step from each state under a policy, (states,)."""
    by_action = np.where(model.used, (model.probabilities * model.rewards).sum(2), 0)
    return (policy * by_action).sum(1)


def _checked_chain(model: Model, policy: np.ndarray) -> Any:
    """Pr(s′ | s) under a policy, as a sparse matrix. Refuses what is no policy of this model."""
    if np.shape(policy) != model.used.shape:
        raise SettingError(
            f"the policy has shape {np.shape(policy)}, not (states, actions) {model.used.shape}"
        )
    totals = (policy * model.used).sum(1)
    wrong = ~model.terminal & (~np.isclose(totals, 1, 0, 1e-5) | (policy < 0).any(1))
    if wrong.any():
        raise SettingError(f"in state {wrong.argmax()} the policy is no distribution over the legal actions")
    return model.chain(policy / np.where(model.terminal, 1, totals)[:, None])


def _endless(model: Model, chain: Any) -> np.ndarray:
    """The states that, once entered, are visited for ever."""
    _, group = scipy.sparse.csgraph.connected_components(scipy.sparse.csr_matrix(chain), connection="strong")
    origins, ends = (group[each] for each in chain.nonzero())
    return ~np.isin(group, origins[origins != ends]) & ~model.terminal


def _solve(matrix: Any, vector: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """x = vector + matrix·x where `unknown` is true, and 0 elsewhere."""
    x = np.zeros(vector.shape)
    if not unknown.any():
        return x
    system = (scipy.sparse.eye_array(len(vector)) - matrix).tocsr()[unknown][:, unknown]
    try:  # Its diagonal dominates and most moves can be undone, so a symmetric ordering keeps factors small.
        factors = scipy.sparse.linalg.splu(
            system.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}
        )
        x[unknown] = factors.solve(vector[unknown])
    except RuntimeError:  # rounding has made it singular
        x[unknown] = np.nan
    return x


def undiscounted(model: Model, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """V^π with γ = 1, and the expected steps to the end, which are inf where it may never come."""
    chain = _checked_chain(model, policy)
    rewards = expected_rewards(model, policy)
    endless = _endless(model, chain)
    gains = reached(chain.T, endless & (rewards > 0))
    losses = reached(chain.T, endless & (rewards < 0))
    passing = ~(model.terminal | endless | gains | losses)
    solved = _solve(chain, np.stack([rewards, passing], 1), passing)
    finite, steps = solved.T
    solved[passing & ~((steps > 0.5) & (steps < MOST_STEPS))] = np.nan
    values = np.select([gains & losses, gains, losses], [np.nan, np.inf, -np.inf], finite)
    return values, np.where(reached(chain.T, endless), np.inf, steps)


def evaluate_policy(model: Model, policy: np.ndarray, gamma: float) -> np.ndarray:
    """V^π, from the linear system V = r + γ·P·V.

    With γ = 1, it is ±inf where rewards of one sign may go on for ever, and NaN where both may. It is
    also NaN where episodes last too long for float64 to tell.
    """
    if gamma == 1:
        return undiscounted(model, policy)[0]
    chain = _checked_chain(model, policy)
    return _solve(gamma * chain, expected_rewards(model, policy), ~model.terminal)


def occupancy(model: Model, policy: np.ndarray, gamma: float) -> np.ndarray:
    """d(s) = Σ_t γᵗ·Pr(s_t = s) from the start, over the states that are not terminal.

    With γ = 1, it is inf for the states that an episode may never get out of.
    """
    chain = _checked_chain(model, policy)
    endless = _endless(model, chain) & (gamma == 1)
    visits = _solve(gamma * chain.T, model.start, ~model.terminal & ~endless)
    return np.where(endless & reached(chain, model.start > 0), np.inf, visits)


def successor_matrix(model: Model, policy: np.ndarray, gamma: float) -> np.ndarray:
    """M = (I − γP)⁻¹, dense, over the states that are not terminal. It is 0 for the others."""
    chain = _checked_chain(model, policy)
    if gamma == 1 and _endless(model, chain).any():
        raise Unbounded("with γ = 1, this policy visits some states for ever")
    inner = np.ix_(~model.terminal, ~model.terminal)
    matrix = np.zeros(chain.shape)
    matrix[inner] = np.linalg.inv((np.eye(len(matrix)) - gamma * chain.toarray())[inner])
    return matrix


def stationary(model: Model, policy: np.ndarray) -> np.ndarray:
    """The long-run share of the steps taken from each state. An episode that ends is followed by another."""
    chain = _checked_chain(model, policy)
    endless = _endless(model, chain) & reached(chain, model.start > 0)
    if not endless.any():
        visits = occupancy(model, policy, 1.0)
        return visits / visits.sum()
    anchor = np.arange(len(endless)) == endless.argmax()
    if (endless & ~reached(chain, anchor)).any():
        raise SettingError(
            "this policy has no single stationary distribution: chance decides where it ends up"
        )
    visits = anchor + _solve(chain.T, chain.T @ anchor, endless & ~anchor)  # between two visits to the anchor
    return visits / visits.sum()


def _policy_iteration(model: Model, gamma: float, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Improves on an action for each state until none is better. Returns the actions and their values."""
    states = np.arange(len(actions))
    tried = set()
    while True:
        tried.add(hash(actions.tobytes()))
        values = evaluate_policy(model, np.eye(model.used.shape[1])[actions], gamma)
        if not np.isfinite(values).all():
            raise Unbounded(f"the optimal values are not finite with gamma={gamma:g}; use a smaller gamma")
        worth = action_values(model, values, gamma)
        good_enough = np.isclose(worth[states, actions], worth.max(1), 1e-13, 0)
        improved = np.where(good_enough, actions, worth.argmax(1))
        if hash(improved.tobytes()) in tried:  # rounding can make equal policies take turns
            return actions, values
        actions = improved


def _optimal_values(model: Model, gamma: float, tolerance: float) -> np.ndarray:
    """V*, by sweeps for as long as they make headway, and then by policy iteration."""
    states, actions = model.used.shape
    chains = gamma * scipy.sparse.vstack(
        [model.chain(np.arange(actions) == a) for a in range(actions)], "csr"
    )
    values = np.zeros(states)
    rewards = action_values(model, values, 0.0).T.ravel()
    best = np.full(states, -1)
    for sweep in itertools.count():
        old = values
        worth = (rewards + chains @ old).reshape(actions, states)
        values = worth.max(0)
        settled = np.abs(values - old).max() <= tolerance * np.abs(values).max()
        if settled and not values[old == 0].any():  # a distant reward, however faint, is still on its way
            return values
        if sweep % PATIENCE == 0:
            earlier = best
            best = worth.argmax(0)
            if (best == earlier).all() or sweep > states:
                break
    if gamma == 1:  # a costly loop is worth −inf, on which nothing seems to improve; a discount leads out
        best, _ = _policy_iteration(model, ALMOST_ONE, best)
    return _policy_iteration(model, gamma, best)[1]


def value_iteration(model: Model, gamma: float, tolerance: float = 1e-13) -> Solution:
    """Repeats V(s) ← max_a E[r + γ·V(s′)] until no value changes by more than this share of the largest.

    Where that is slow, as with γ near 1 or a rare exit, policy iteration finishes the work exactly.
    """
    values = _optimal_values(model, gamma, tolerance)
    best = action_values(model, values, gamma)
    return Solution(values, best, greedy_policy(model, best, ties=1e-10))


def td_sweeps(
    model: Model,
    policy: np.ndarray,
    gamma: float,
    features: np.ndarray,
    weights: np.ndarray,
    rates: np.ndarray,
) -> Iterator[np.ndarray]:
    """Linear TD(0) without its noise: the weights after each sweep of w += Σ_s rate(s)·E[δ | s]·φ(s).

    `features` is (states, weights). A state's rate is α times the share of the steps that are taken from it.
    """
    chain = _checked_chain(model, policy)
    rewards = expected_rewards(model, policy)
    features = features * ~model.terminal[:, None]
    while True:
        values = features @ weights
        delta = rewards + gamma * (chain @ values) - values
        weights = weights + (rates * delta) @ features
        yield weights
