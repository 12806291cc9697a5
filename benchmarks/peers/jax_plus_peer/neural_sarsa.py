"""SARSA by gated differential Hebbian learning, with the filters' outputs looked up and not worked out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from peers.interface import Run
from peers.jax_peer import loop
from peers.jax_peer import neural_sarsa as plain
from peers.jax_peer.choice import add_at, plan
from peers.jax_peer.loop import Learner
from peers.jax_peer.neural_sarsa import DURATION, GAP, GATE, Walk
from peers.tasks import WORKLOADS
from peers.tasks.grids import ROOM


def courses(theta: float) -> np.ndarray:
    """For each tick: the three inputs' rises, each times the mean height of the one that learns."""
    rate, top = -np.expm1(-1 / theta), -np.expm1(-DURATION / theta)
    heights, rows = np.array([0, top, top * np.exp(-(DURATION + GAP) / theta)]), []
    for t in range(GATE):
        rises = rate * (np.array([t >= GAP, 0, 0]) - heights)
        rows.append(rises * (heights[1] + rises[1] / 2))
        heights = heights + rises
    return np.array(rows, np.float32)


def build() -> Callable[[int], Learner]:
    """The learner, given how many ticks to unroll."""
    table = courses(WORKLOADS["neural_sarsa"].hyperparameters[1])  # All learners share one θ.

    def step(
        unroll: int, weights: Array, walk: Walk, hyper: Array, key: Array
    ) -> tuple[Array, Walk, Array, Array]:
        mu, _, epsilon = hyper
        state = jnp.asarray(ROOM.next_state.ravel())[walk.pair]
        following, terminal = plan(weights, state, epsilon, key), state == ROOM.goal
        reward = terminal.astype(jnp.float32)
        inputs = (following, ~terminal), (walk.pair, True), (walk.earlier, walk.has_earlier)
        w = [active * weights[pair] for pair, active in inputs]
        w[0] += reward
        shares = [mu * (active & (pair == walk.pair)) for pair, active in inputs]

        def tick(y: Array, row: Array) -> tuple[Array, None]:
            found, feedback = (sum(x * each for x, each in zip(xs, row)) for xs in (w, shares))
            return y + found + feedback * y, None

        y, _ = lax.scan(tick, jnp.float32(0), table, unroll=unroll)
        return (
            add_at(weights, walk.pair, mu * y),
            Walk(following, walk.pair, jnp.bool(True)),
            reward,
            terminal,
        )

    return lambda unroll: plain.build()._replace(step=partial(step, unroll))


def compile_run(learner: Callable[[int], Learner], seeds: np.ndarray, *rest: Any) -> Run:
    return loop.compile_run(learner(GATE if len(seeds) < loop.SMALLEST_BLOCK else 5), seeds, *rest)
