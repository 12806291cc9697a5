"""PPO on CartPole, in the manner of PureJaxRL: a loop that acts, then scans over epochs and minibatches."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from peers.jax_peer.layers import Adam, Linear
from peers.jax_peer.random import split, uniform
from peers.jax_peer.rollouts import RolloutLearner
from peers.tasks.cartpole import START_SPREAD, pushed


class MLP(NamedTuple):
    first: Linear
    second: Linear
    head: Linear

    def __call__(self, x: Array) -> Array:
        return self.head(jnp.tanh(self.second(jnp.tanh(self.first(x)))))


def loss(networks: tuple[MLP, MLP], batch: Array, hyper: Array) -> Array:
    actor, critic = networks
    clip, critic_weight, entropy_weight = hyper[3:6]
    x = batch[:, :4]
    action, old, advantage, target = batch[:, 4:].T
    logs = jax.nn.log_softmax(actor(x))
    ratio = jnp.exp(jnp.where(action > 0, logs[:, 1], logs[:, 0]) - old)
    advantage = (advantage - advantage.mean()) / (advantage.std(ddof=1) + 1e-8)
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)
    entropy = -(jnp.exp(logs) * logs).sum(1)
    error = critic(x)[:, 0] - target
    return (critic_weight * error * error / 2 - gain - entropy_weight * entropy).mean()


def values_of_both(critic: MLP, rollout: Array, last: Array) -> tuple[Array, Array]:
    """V(s) and V(s′) of each step."""
    return critic(rollout[:, :4])[:, 0], critic(rollout[:, 6:10])[:, 0]


def build(
    hidden: int, steps: int, epochs: int, minibatches: int, values: Callable = values_of_both
) -> RolloutLearner:
    def mlp(key: Array, outputs: int) -> MLP:
        sizes = (4, hidden, hidden, outputs)
        return MLP(*(Linear.drawn(split(key, k), *sizes[k : k + 2]) for k in range(3)))

    def init(key: Array) -> Adam:
        return Adam.of((mlp(split(key, 0), 2), mlp(split(key, 1), 1)))

    def begin(key: Array) -> Array:
        return START_SPREAD * (2 * uniform(key, jnp.arange(4, dtype=jnp.uint32)) - 1)

    def act(brain: Adam, state: Array, hyper: Array, key: Array) -> tuple[Array, Array, Array, Array]:
        left, right = jax.nn.log_softmax(brain.weights[0](state))
        action = uniform(key, 0) > jnp.exp(left)
        following, terminated = pushed(state, action, jnp)
        kept = jnp.stack([*state, action, jnp.where(action, right, left), *following, terminated])
        return jnp.stack(following), kept, jnp.float32(1), terminated

    def learn(brain: Adam, rollout: Array, last: Array, hyper: Array, key: Array) -> Adam:
        alpha, gamma, lam, *_, clip_norm = hyper
        value, next_value = values(brain.weights[1], rollout, last)
        delta = 1 + gamma * next_value * (1 - rollout[:, 10]) - value

        def go_back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            advantage = step[0] + jnp.where(step[1], 0, gamma * lam * later)
            return advantage, advantage

        def descend(brain: Adam, minibatch: Array) -> tuple[Adam, None]:
            gradient = jax.grad(loss)(brain.weights, minibatch, hyper)
            norm = jnp.sqrt(sum((x * x).sum() for x in jax.tree.leaves(gradient)))
            factor = jnp.minimum(1, clip_norm / (norm + 1e-6))
            return brain.stepped(jax.tree.map(lambda x: factor * x, gradient), alpha), None

        def shuffled(epoch: Array) -> Array:
            """By sorting random words that end in their place, which is quicker than an argsort."""
            places = jnp.arange(steps, dtype=jnp.uint32)
            return jnp.sort(split(split(key, epoch), places) // steps * steps + places, stable=False) % steps

        advantage = lax.scan(go_back, jnp.float32(0), (delta, last), reverse=True)[1]
        batch = jnp.column_stack([rollout[:, :6], advantage, advantage + value])
        order = jax.vmap(shuffled)(jnp.arange(epochs, dtype=jnp.uint32))
        return lax.scan(descend, brain, batch[order.reshape(epochs * minibatches, -1)])[0]

    return RolloutLearner(init, begin, act, learn, steps, width=11)
