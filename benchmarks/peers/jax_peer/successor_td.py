"""The successor representation of a random walk through four rooms, at −1 a step."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from peers.jax_peer.choice import add_at
from peers.jax_peer.loop import Learner
from peers.tasks.grids import ACTIONS, FOUR_ROOMS

STATES = 128  # the 121 cells, padded to whole vectors


class Memory(NamedTuple):
    successors: Array  # (state, state)
    rewards: Array  # (state,)


class Walk(NamedTuple):
    state: Array
    start_value: Array


def build() -> Learner:
    def init(key: Array) -> Memory:
        return Memory(jnp.zeros((STATES, STATES)), jnp.zeros(STATES))

    def begin(memory: Memory, hyper: Array, key: Array) -> Walk:
        return Walk(
            jnp.uint32(FOUR_ROOMS.start), (memory.successors[FOUR_ROOMS.start] * memory.rewards).sum()
        )

    def step(memory: Memory, walk: Walk, hyper: Array, key: Array) -> tuple[Memory, Walk, Array, Array]:
        alpha, alpha_r, gamma = hyper
        successors, rewards = memory
        state = walk.state
        following = jnp.asarray(FOUR_ROOMS.next_state)[state, key % ACTIONS]
        terminal = following == FOUR_ROOMS.goal
        psi = successors[state]
        seen = jnp.arange(STATES, dtype=jnp.uint32) == state
        error = seen + jnp.where(terminal, 0, gamma) * successors[following] - psi
        successors = lax.dynamic_update_index_in_dim(successors, psi + alpha * error, state, 0)
        rewards = add_at(rewards, state, alpha_r * (-1 - rewards[state]))
        return Memory(successors, rewards), walk._replace(state=following), jnp.float32(-1), terminal

    return Learner(init, begin, step, lambda walk: {"start_value": walk.start_value}, rates=2, wide=True)
