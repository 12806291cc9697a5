"""SARSA by gated differential Hebbian learning, with a whole gate's effect looked up and not worked out."""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array

from peers.jax_peer import neural_sarsa as plain
from peers.jax_peer.choice import add_at, plan
from peers.jax_peer.loop import Learner
from peers.jax_peer.neural_sarsa import DURATION, GAP, GATE, Walk
from peers.tasks import WORKLOADS
from peers.tasks.grids import ROOM


def response(mu: float, theta: float, shares: tuple[int, int, int]) -> list[float]:
    """What a gate adds to the weight that learns, per unit of each input's. `shares` marks its own inputs."""
    rate, top = -np.expm1(-1 / theta), -np.expm1(-DURATION / theta)
    heights, learnt = np.array([0, top, top * np.exp(-(DURATION + GAP) / theta)]), np.zeros(3)
    for t in range(GATE):
        rises = rate * (np.array([t >= GAP, 0, 0]) - heights)
        learnt = learnt + mu * (heights[1] + rises[1] / 2) * (rises + rises @ shares * learnt)
        heights = heights + rises
    return learnt.tolist()


def build() -> Learner:
    mu, theta, _ = WORKLOADS["neural_sarsa"].hyperparameters  # All learners share these.
    table = {(a, b): response(mu, theta, (a, 1, b)) for a, b in itertools.product((0, 1), repeat=2)}

    def step(weights: Array, walk: Walk, hyper: Array, key: Array) -> tuple[Array, Walk, Array, Array]:
        state = jnp.asarray(ROOM.next_state.ravel())[walk.pair]
        following, terminal = plan(weights, state, hyper[-1], key), state == ROOM.goal
        reward = terminal.astype(jnp.float32)
        inputs = (following, ~terminal), (walk.pair, True), (walk.earlier, walk.has_earlier)
        w = [active * weights[pair] for pair, active in inputs]
        w[0] += reward
        again, _, before = (active & (pair == walk.pair) for pair, active in inputs)

        def coefficient(k: int) -> Array:
            return jnp.where(again, *(jnp.where(before, table[a, 1][k], table[a, 0][k]) for a in (1, 0)))

        learnt = sum(coefficient(k) * each for k, each in enumerate(w))
        return (
            add_at(weights, walk.pair, learnt),
            Walk(following, walk.pair, jnp.bool(True)),
            reward,
            terminal,
        )

    return plain.build()._replace(step=step, block=1)
