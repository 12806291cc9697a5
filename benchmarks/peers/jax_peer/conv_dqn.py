"""Double DQN with a convolutional network, in an empty room that it sees as an image, at −1 a step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from peers.jax_peer.choice import epsilon_greedy
from peers.jax_peer.layers import Adam, Linear
from peers.jax_peer.loop import Learner
from peers.jax_peer.random import split, uniform
from peers.tasks.grids import ACTIONS, ROOM, images

IMAGES = images(ROOM).transpose(0, 2, 3, 1)  # channels last
SIDE = IMAGES.shape[1]


class Network(NamedTuple):
    filters: Linear
    head: Linear

    def __call__(self, x: Array) -> Array:
        """As a product with patches, and the batch last. XLA's own convolution takes seven times as long."""
        padded = jnp.pad(x.transpose(3, 1, 2, 0), ((0, 0), (1, 1), (1, 1), (0, 0)))
        patches = jnp.stack([padded[:, i : i + SIDE, j : j + SIDE] for i in range(3) for j in range(3)])
        maps = self.filters.weight.T @ patches.reshape(27, -1) + self.filters.bias[:, None]
        return (self.head.weight.T @ jax.nn.relu(maps).reshape(-1, len(x))).T + self.head.bias


class Brain(NamedTuple):
    adam: Adam
    target: Network
    memory: Array  # (capacity, both images and the action, reward and termination)
    count: Array


def pick(values: Array, action: Array) -> Array:
    return jnp.where(action[:, None] == jnp.arange(ACTIONS), values, 0).sum(1)


def loss(value: Network, target: Network, batch: Array, gamma: Array) -> Array:
    x, next_x = (each.reshape(-1, *IMAGES.shape[1:]) for each in jnp.split(batch[:, :-3], 2, axis=1))
    action, reward, terminated = batch[:, -3:].T
    next_value = pick(target(next_x), value(next_x).argmax(1))
    delta = reward + gamma * next_value * (1 - terminated) - pick(value(x), action)
    return (delta * delta).mean() / 2


def build(filters: int, capacity: int, batch: int, refresh: int) -> Learner:
    def init(key: Array) -> Brain:
        head = Linear.drawn(split(key, 1), filters * SIDE**2, ACTIONS)
        value = Network(Linear.drawn(split(key, 0), 27, filters), head)
        return Brain(Adam.of(value), value, jnp.zeros((capacity, 2 * IMAGES[0].size + 3)), jnp.uint32(0))

    def begin(brain: Brain, hyper: Array, key: Array) -> Array:
        return jnp.uint32(ROOM.start)

    def step(brain: Brain, state: Array, hyper: Array, key: Array) -> tuple[Brain, Array, Array, Array]:
        adam, target, memory, count = brain
        alpha, gamma, epsilon = hyper
        seen = jnp.asarray(IMAGES)
        action = epsilon_greedy(list(adam.weights(seen[state][None])[0]), epsilon, key)
        following = jnp.asarray(ROOM.next_state)[state, action]
        terminal = following == ROOM.goal
        reward = jnp.float32(-1)
        row = jnp.hstack([seen[state].ravel(), seen[following].ravel(), action, reward, terminal])
        memory = lax.dynamic_update_index_in_dim(memory, row, count % capacity, 0)
        draws = uniform(split(key, 2), jnp.arange(batch - 1, dtype=jnp.uint32))
        drawn = (draws * jnp.minimum(count + 1, capacity)).astype(jnp.uint32)
        recalled = memory.at[jnp.append(count % capacity, drawn)].get(mode="promise_in_bounds")
        target = jax.tree.map(
            lambda new, old: jnp.where(count % refresh == 0, new, old), adam.weights, target
        )
        adam = adam.stepped(jax.grad(loss)(adam.weights, target, recalled, gamma), alpha)
        return Brain(adam, target, memory, count + 1), following, reward, terminal

    return Learner(init, begin, step)
