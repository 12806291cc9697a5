"""SARSA(λ) in an open 100×100 maze, at −1 a step. The accumulating trace is a ring of recent visits."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from peers.jax_peer import ON_GPU
from peers.jax_peer.choice import add_at, plan
from peers.jax_peer.loop import Learner
from peers.tasks.grids import FIELD


class Walk(NamedTuple):
    pair: Array  # state × ACTIONS + action
    visits: Array  # (ring,) such pairs
    trace: Array  # (ring,)
    oldest: Array


def build(ring: int) -> Learner:
    def init(key: Array) -> Array:
        return jnp.zeros(FIELD.next_state.size)

    def begin(q: Array, hyper: Array, key: Array) -> Walk:
        pair = plan(q, jnp.uint32(FIELD.start), hyper[-1], key)
        return Walk(pair, jnp.zeros(ring, jnp.uint32), jnp.zeros(ring), jnp.uint32(0))

    def step(q: Array, walk: Walk, hyper: Array, key: Array) -> tuple[Array, Walk, Array, Array]:
        alpha, gamma, lam, _ = hyper
        state = jnp.asarray(FIELD.next_state.ravel())[walk.pair]
        following, terminal = plan(q, state, hyper[-1], key), state == FIELD.goal
        change = alpha * (-1 + gamma * jnp.where(terminal, 0, q[following]) - q[walk.pair])
        visits = lax.dynamic_update_index_in_dim(walk.visits, walk.pair, walk.oldest, 0)
        trace = lax.dynamic_update_index_in_dim(gamma * lam * walk.trace, 1.0, walk.oldest, 0)

        def learn(k: Array, q: Array) -> Array:
            return add_at(q, visits[k], change * trace[k])

        if ON_GPU:
            q = add_at(q, visits, change * trace)
        else:
            q = lax.fori_loop(jnp.uint32(0), jnp.uint32(ring), learn, q)
        return q, Walk(following, visits, trace, (walk.oldest + 1) % ring), jnp.float32(-1), terminal

    return Learner(init, begin, step, window=4)
