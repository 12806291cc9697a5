"""SARSA by gated differential Hebbian learning, tick by tick, in an empty room whose goal pays 1.

Three inputs are active while a local gate is open: the successor, the visit that learns, and the one before.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from peers.jax_peer import ON_GPU
from peers.jax_peer.choice import add_at, plan
from peers.jax_peer.loop import Learner
from peers.tasks.grids import ROOM

DURATION, GAP, GATE = 100, 1, 50  # ticks


class Walk(NamedTuple):
    pair: Array  # state × ACTIONS + action
    earlier: Array
    has_earlier: Array


def build() -> Learner:
    def init(key: Array) -> Array:
        return jnp.zeros(ROOM.next_state.size)

    def begin(weights: Array, hyper: Array, key: Array) -> Walk:
        return Walk(plan(weights, jnp.uint32(ROOM.start), hyper[-1], key), jnp.uint32(0), jnp.bool(False))

    def step(weights: Array, walk: Walk, hyper: Array, key: Array) -> tuple[Array, Walk, Array, Array]:
        mu, theta, _ = hyper
        state = jnp.asarray(ROOM.next_state.ravel())[walk.pair]
        following, terminal = plan(weights, state, hyper[-1], key), state == ROOM.goal
        reward, rate = terminal.astype(jnp.float32), -jnp.expm1(-1 / theta)
        inputs = (following, ~terminal), (walk.pair, True), (walk.earlier, walk.has_earlier)
        w = [active * weights[pair] for pair, active in inputs]
        w[0] += reward
        shares = [active & (pair == walk.pair) for pair, active in inputs]
        top = -jnp.expm1(-DURATION / theta)
        heights = [jnp.float32(0), top, top * jnp.exp(-(DURATION + GAP) / theta)]

        def tick(t: Array, carry: tuple[list[Array], Array]) -> tuple[list[Array], Array]:
            before, learnt = carry
            rises = [rate * (x - u) for x, u in zip((t >= GAP, 0, 0), before)]
            slope = sum((first + share * learnt) * rise for first, share, rise in zip(w, shares, rises))
            return [u + rise for u, rise in zip(before, rises)], learnt + mu * (
                before[1] + rises[1] / 2
            ) * slope

        _, learnt = lax.fori_loop(0, GATE, tick, (heights, jnp.float32(0)), unroll=GATE if ON_GPU else 5)
        return (
            add_at(weights, walk.pair, learnt),
            Walk(following, walk.pair, jnp.bool(True)),
            reward,
            terminal,
        )

    return Learner(init, begin, step, block=256, lockstep=True)
