"""The score-function actor-critic with two small tanh networks, in an empty room at −1 a step."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from peers.jax_peer.choice import dot, gibbs
from peers.jax_peer.loop import Learner
from peers.jax_peer.random import split, uniform
from peers.tasks.grids import ACTIONS, ROOM

INPUTS = (ROOM.coordinates - 2.5) / 2.5


class Network(NamedTuple):
    first: Array  # (input, hidden)
    first_bias: Array
    second: Array  # (output, hidden)
    second_bias: Array

    def __call__(self, x: Array) -> Array:
        hidden = jnp.tanh(x[0] * self.first[0] + x[1] * self.first[1] + self.first_bias)
        return dot(self.second, hidden) + self.second_bias


Brain = tuple[Network, Network]  # the actor and the critic


def build(hidden: int) -> Learner:
    def drawn(key: Array, outputs: int) -> Network:
        """As torch draws a linear layer: uniform within ±1/√inputs."""
        layers = [((2, hidden), 2), ((hidden,), 2), ((outputs, hidden), hidden), ((outputs,), hidden)]
        arrays = []
        for k, (shape, inputs) in enumerate(layers):
            draws = uniform(split(key, k), jnp.arange(math.prod(shape), dtype=jnp.uint32))
            arrays.append((2 * draws.reshape(shape) - 1) / math.sqrt(inputs))
        return Network(*arrays)

    def init(key: Array) -> Brain:
        return drawn(split(key, 0), ACTIONS), drawn(split(key, 1), 1)

    def begin(brain: Brain, hyper: Array, key: Array) -> Array:
        return jnp.uint32(ROOM.start)

    def step(brain: Brain, state: Array, hyper: Array, key: Array) -> tuple[Brain, Array, Array, Array]:
        (actor, critic), (alpha, beta, gamma), inputs = brain, hyper, jnp.asarray(INPUTS)
        preferences, back_through_actor = jax.vjp(lambda network: network(inputs[state]), actor)
        value, back_through_critic = jax.vjp(lambda network: network(inputs[state]), critic)
        action, slopes = gibbs(list(preferences), key)
        following = jnp.asarray(ROOM.next_state)[state, action]
        terminal = following == ROOM.goal
        delta = -1 + gamma * jnp.where(terminal, 0, critic(inputs[following])) - value
        changes = *back_through_actor(beta * delta * jnp.stack(slopes)), *back_through_critic(alpha * delta)
        return jax.tree.map(jnp.add, brain, changes), following, jnp.float32(-1), terminal

    return Learner(init, begin, step, rates=2)
