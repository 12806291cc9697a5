"""The place-cell rat."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from peers.jax_peer import ON_GPU
from peers.jax_peer.choice import dot
from peers.jax_peer.loop import Learner
from peers.jax_peer.random import choose, uniform
from peers.tasks import rat


class Brain(NamedTuple):
    centre_x: Array  # (cell,)
    centre_y: Array
    weights: Array  # (action + 1, cell). The last row is ones, so that the product for Q also counts spikes.


class Visit(NamedTuple):
    x: Array
    y: Array
    spikes: Array  # (cell, 1). The product wants a column, and XLA would sample again to make one.
    action: Array


def decide(q: Array, x: Array, y: Array, heading: Array, epsilon: Array, key: Array) -> Array:
    reach_x, reach_y = x + rat.MAX_STRIDE * rat.DX, y + rat.MAX_STRIDE * rat.DY
    legal = (jnp.minimum(reach_x, reach_y) >= 0) & (jnp.maximum(reach_x, reach_y) <= rat.SIDE)
    best = reduce(jnp.maximum, list(jnp.where(legal, q, 0)))
    preference = jnp.where(best > 0, q == best, jnp.asarray(rat.STRAIGHTENING)[heading])
    return choose(list(legal * jnp.where(uniform(key, 0) < epsilon, 1, preference)), uniform(key, 1))


def move(x: Array, y: Array, action: Array, key: Array) -> tuple[Array, Array, Array]:
    """The next position, and whether it is in the goal."""
    stride = rat.MIN_STRIDE + (rat.MAX_STRIDE - rat.MIN_STRIDE) * uniform(key, 2)
    x = x + stride * jnp.asarray(rat.DX)[action]
    y = y + stride * jnp.asarray(rat.DY)[action]
    return x, y, jnp.maximum(abs(x - rat.GOAL_X), abs(y - rat.GOAL_Y)) <= rat.GOAL_HALF_SIDE


def build(cells: int) -> Learner:
    def per_cell(key: Array, first: int) -> Array:
        return uniform(key, first + jnp.arange(cells, dtype=jnp.uint32))

    def init(key: Array) -> Brain:
        weights = jnp.zeros((rat.ACTIONS + 1, cells)).at[-1].set(1)
        return Brain(rat.SIDE * per_cell(key, 0), rat.SIDE * per_cell(key, cells), weights)

    def arrive(
        brain: Brain, x: Array, y: Array, heading: Array, hyper: Array, key: Array
    ) -> tuple[Visit, Array]:
        """Sample the spikes at a position and choose an action; also return that action's value."""
        _, _, epsilon, amplitude, sigma = hyper
        squared_distance = (brain.centre_x - x) ** 2 + (brain.centre_y - y) ** 2
        probability = amplitude * jnp.exp(squared_distance * (-1 / sigma**2))
        spikes = (per_cell(key, 3) < probability).astype(jnp.float32)[:, None]
        sums = dot(brain.weights, spikes[:, 0]) if ON_GPU else (brain.weights @ spikes)[:, 0]
        q = sums[:-1] / jnp.maximum(sums[-1], 1)
        action = decide(q, x, y, heading, epsilon, key)
        return Visit(x, y, spikes, action), q[action]

    def begin(brain: Brain, hyper: Array, key: Array) -> Visit:
        x, y = jnp.array([rat.START_X, rat.START_Y])
        return arrive(brain, x, y, jnp.uint32(rat.NORTH), hyper, key)[0]

    def step(brain: Brain, visit: Visit, hyper: Array, key: Array) -> tuple[Brain, Visit, Array, Array]:
        alpha, gamma, *_ = hyper
        x, y, found = move(visit.x, visit.y, visit.action, key)
        following, value = arrive(brain, x, y, visit.action, hyper, key)
        row = brain.weights[visit.action]
        row += alpha * (jnp.where(found, 1, gamma * value) - row) * visit.spikes[:, 0]
        weights = lax.dynamic_update_index_in_dim(brain.weights, row, visit.action, 0)
        return brain._replace(weights=weights), following, found.astype(jnp.float32), found

    return Learner(init, begin, step, window=4)
