"""Policies over a few actions, unrolled."""

from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from peers.jax_peer import ON_GPU
from peers.jax_peer.random import choose, uniform
from peers.tasks.grids import ACTIONS


def epsilon_greedy(values: list[Array], epsilon: Array, key: Array) -> Array:
    best, draw = reduce(jnp.maximum, values), uniform(key, 1)
    # Without vmap this is a real branch, and cheaper than blending the two cases.
    return lax.cond(
        uniform(key, 0) < epsilon,
        lambda: (draw * len(values)).astype(jnp.uint32),
        lambda: choose([value == best for value in values], draw),
    )


def plan(table: Array, state: Array, epsilon: Array, key: Array) -> Array:
    """The place in a gridworld's flat Q-table of an ε-greedy action."""
    values = lax.dynamic_slice_in_dim(table, state * ACTIONS, ACTIONS)
    return state * ACTIONS + epsilon_greedy(list(values), epsilon, key)


def gibbs(preferences: list[Array], key: Array) -> tuple[Array, list[Array]]:
    """An action, and the gradient of its log probability with respect to each preference."""
    best = reduce(jnp.maximum, preferences)
    odds = list(jnp.exp(jnp.stack(preferences) - best))
    action, total = choose(odds, uniform(key, 0)), reduce(jnp.add, odds)
    return action, [(action == k) - each / total for k, each in enumerate(odds)]


def add_at(table: Array, index: Array, change: Array) -> Array:
    """`table.at[index].add(change)`. On the CPU, where a scatter would split the loop's kernel, one entry."""
    if ON_GPU:
        return table.at[index].add(change, mode="promise_in_bounds")
    return lax.dynamic_update_index_in_dim(table, table[index] + change, index, 0)


def dot(matrix: Array, vector: Array) -> Array:
    """`matrix @ vector`. On a GPU a sum fuses with its neighbours, where a tiny matrix product does not."""
    return (matrix * vector).sum(-1) if ON_GPU else matrix @ vector
