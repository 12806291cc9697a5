"""Dynamic programming on a `Model`. A policy is (states, actions); terminal states are worth 0."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from dopatorch.envs.mdp import Model, reached
from dopatorch.errors import SettingError

MOST_SWEEPS = 100_000  # besides one for each state
MOST_STEPS = 1e12  # a value's relative error is about 1e-16 times the steps that it sums


class Unbounded(SettingError):
    """The quantity asked for has no finite value."""


class Solution(NamedTuple):
    values: np.ndarray
    """V*, (states,)"""
    action_values: np.ndarray
    """Q*, (states, actions)"""
    policy: np.ndarray
    """Shares each state's probability equally among its optimal actions."""


def _shares(chosen: np.ndarray) -> np.ndarray:
    return chosen / np.maximum(chosen.sum(-1, keepdims=True), 1)


def uniform_policy(model: Model) -> np.ndarray:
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


def _rewards(model: Model) -> np.ndarray:
    return np.where(model.used, (model.probabilities * model.rewards).sum(2), 0)


def _checked_chain(model: Model, policy: np.ndarray) -> Any:
    if np.shape(policy) != model.used.shape:
        raise SettingError(
            f"the policy has shape {np.shape(policy)}, not (states, actions) {model.used.shape}"
        )
    totals = (policy * model.used).sum(1)
    for s in np.flatnonzero(~model.terminal & (~np.isclose(totals, 1, 0, 1e-5) | (policy < 0).any(1))):
        raise SettingError(f"in state {s} the policy is no distribution over the legal actions")
    return model.chain(policy / np.where(model.terminal, 1, totals)[:, None])


def _endless(model: Model, chain: Any) -> np.ndarray:
    """The states that, once entered, are visited for ever."""
    _, group = scipy.sparse.csgraph.connected_components(scipy.sparse.csr_matrix(chain), connection="strong")
    origins, ends = (group[each] for each in chain.nonzero())
    return ~np.isin(group, origins[origins != ends]) & ~model.terminal


def _solve(matrix: Any, vector: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """x = vector + matrix·x where `unknown` is true, and 0 elsewhere."""
    x, system = np.zeros(vector.shape), scipy.sparse.eye_array(len(vector)) - matrix
    if unknown.any():
        x[unknown] = scipy.sparse.linalg.spsolve(system.tocsr()[unknown][:, unknown], vector[unknown])
    return x


def evaluate_policy(model: Model, policy: np.ndarray, gamma: float) -> np.ndarray:
    """V^π, from the linear system V = r + γ·P·V.

    With γ = 1, it is ±inf where rewards of one sign may go on for ever, and NaN where both may. It is
    also NaN where episodes last too long for float64 to tell.
    """
    chain, rewards = _checked_chain(model, policy), (policy * _rewards(model)).sum(1)
    if gamma < 1:
        return _solve(gamma * chain, rewards, ~model.terminal)
    endless = _endless(model, chain)
    gains, losses = (reached(chain.T, endless & (sign * rewards > 0)) for sign in (1, -1))
    passing = ~(model.terminal | endless | gains | losses)
    with warnings.catch_warnings(action="ignore", category=scipy.sparse.linalg.MatrixRankWarning):
        finite, steps = _solve(chain, np.stack([rewards, passing], 1), passing).T
    finite[passing & ~((steps > 0.5) & (steps < MOST_STEPS))] = np.nan
    return np.select([gains & losses, gains, losses], [np.nan, np.inf, -np.inf], finite)


def occupancy(model: Model, policy: np.ndarray, gamma: float) -> np.ndarray:
    """d(s) = Σ_t γᵗ·Pr(s_t = s) from the start, over the states that are not terminal.

    With γ = 1, it is inf for the states that an episode may never get out of.
    """
    chain = _checked_chain(model, policy)
    endless = _endless(model, chain) & (gamma == 1)
    visits = _solve(gamma * chain.T, model.start, ~model.terminal & ~endless)
    return np.where(endless & reached(chain, model.start > 0), np.inf, visits)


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


def value_iteration(model: Model, gamma: float, tolerance: float = 1e-13) -> Solution:
    """Repeats V(s) ← max_a E[r + γ·V(s′)] until no value changes by more than this share of the largest."""
    states, actions = model.used.shape
    chains = gamma * scipy.sparse.vstack(
        [model.chain(np.arange(actions) == a) for a in range(actions)], "csr"
    )
    values = np.zeros(states)
    rewards = action_values(model, values, 0.0).T.ravel()
    for _ in range(states + MOST_SWEEPS):
        old, values = values, (rewards + chains @ values).reshape(actions, states).max(0)
        settled = np.abs(values - old).max() <= tolerance * np.abs(values).max()
        if settled and not values[old == 0].any():  # a distant reward, however faint, is still on its way
            best = action_values(model, values, gamma)
            return Solution(values, best, greedy_policy(model, best, ties=1e-10))
    raise Unbounded(f"the optimal values do not settle with gamma={gamma:g}; use a smaller gamma")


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
    chain, rewards = _checked_chain(model, policy), (policy * _rewards(model)).sum(1)
    features = features * ~model.terminal[:, None]
    while True:
        values = features @ weights
        weights = weights + rates * (rewards + gamma * (chain @ values) - values) @ features
        yield weights
