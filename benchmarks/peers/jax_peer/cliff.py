"""Tabular Q-learning."""

from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from peers.jax_peer.choice import epsilon_greedy
from peers.jax_peer.loop import Learner
from peers.tasks.cliff import ACTIONS, NEXT_STATE, REWARD, START, STATES, TERMINAL


def build() -> Learner:
    def init(key: Array) -> Array:
        return jnp.zeros((STATES, ACTIONS))

    def begin(q: Array, hyper: Array, key: Array) -> Array:
        return jnp.uint32(START)

    def step(q: Array, state: Array, hyper: Array, key: Array) -> tuple[Array, Array, Array, Array]:
        alpha, gamma, epsilon = hyper
        action = epsilon_greedy(list(q[state]), epsilon, key)
        following, reward, terminal = (jnp.asarray(t)[state, action] for t in (NEXT_STATE, REWARD, TERMINAL))
        target = reward + gamma * jnp.where(terminal, 0, reduce(jnp.maximum, list(q[following])))
        old = q[state, action]
        q = lax.dynamic_update_slice(q, (old + alpha * (target - old))[None, None], (state, action))
        return q, following, reward, terminal

    return Learner(init, begin, step)
