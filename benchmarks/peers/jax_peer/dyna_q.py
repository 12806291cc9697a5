"""Dyna-Q in the Dyna maze. The model lists the pairs in the order in which they were first tried."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from peers.jax_peer.choice import plan
from peers.jax_peer.loop import Learner
from peers.jax_peer.random import split
from peers.tasks.grids import ACTIONS, DYNA

PAIRS = DYNA.next_state.size


class Memory(NamedTuple):
    q: Array  # (pair,), like all but `count`
    reward: Array
    next_state: Array
    discount: Array  # −1 until the pair has been tried
    listed: Array
    count: Array


def put(table: Array, index: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(table, value, index, 0)


def build(planning: int) -> Learner:
    def init(key: Array) -> Memory:
        zeros, places = jnp.zeros(PAIRS), jnp.zeros(PAIRS + 1, jnp.uint32)
        return Memory(zeros, zeros, places, zeros - 1, places, jnp.uint32(0))

    def begin(memory: Memory, hyper: Array, key: Array) -> Array:
        return jnp.uint32(DYNA.start)

    def step(memory: Memory, state: Array, hyper: Array, key: Array) -> tuple[Memory, Array, Array, Array]:
        alpha, gamma, epsilon = hyper
        pair = plan(memory.q, state, epsilon, key)
        following = jnp.asarray(DYNA.next_state.ravel())[pair]
        terminal = following == DYNA.goal
        reward = terminal.astype(jnp.float32)
        count = memory.count + (memory.discount[pair] < 0)
        listed = put(memory.listed, memory.count, pair)
        rewards = put(memory.reward, pair, reward)
        next_states = put(memory.next_state, pair, following)
        discounts = put(memory.discount, pair, jnp.where(terminal, 0, gamma))

        def back_up(q: Array, pair: Array) -> Array:
            best = reduce(
                jnp.maximum, list(lax.dynamic_slice_in_dim(q, next_states[pair] * ACTIONS, ACTIONS))
            )
            return put(q, pair, q[pair] + alpha * (rewards[pair] + discounts[pair] * best - q[pair]))

        q = back_up(memory.q, pair)
        for k in range(planning):  # unrolled, which is a fifth quicker
            q = back_up(q, listed[((split(key, k + 2) >> 12) * count) >> 20])
        return Memory(q, rewards, next_states, discounts, listed, count), following, reward, terminal

    return Learner(init, begin, step)
