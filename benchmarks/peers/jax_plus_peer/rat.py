"""The place-cell rat, which skips far cells, and reads and teaches only those that fire.

Cells lie in strips, in order along each, so the nearby ones are one rectangular slice. Their spikes are
packed into words, whose set bits are visited one by one. That beats a product with the slice's weights.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from peers.interface import Run
from peers.jax_peer.loop import Learner, layout
from peers.jax_peer.random import uniform
from peers.jax_peer.rat import decide, move
from peers.tasks import rat

WORD = 32  # cells
GRIDS = {500: (10, 50), 5000: (25, 200)}  # strips, and the cells in each
WINDOWS = {500: (5, WORD), 5000: (9, 3 * WORD)}  # about as many cells as dopatorch's 144 and 800


class Brain(NamedTuple):
    centre_x: Array  # (strip, cell)
    centre_y: Array
    weights: Array  # (strip × cell, action)


class Spikes(NamedTuple):
    first: Array  # the number of the window's first cell
    words: Array  # (strip, word)


class Visit(NamedTuple):
    x: Array
    y: Array
    spikes: Spikes
    action: Array


def uniforms(key: Array, first: int, shape: tuple[int, int]) -> Array:
    return uniform(key, first + jnp.arange(shape[0] * shape[1], dtype=jnp.uint32)).reshape(shape)


def build(cells: int) -> Learner:
    grid, window = GRIDS[cells], WINDOWS[cells]
    strips, length = grid
    per_strip = window[1] // WORD

    def init(key: Array) -> Brain:
        """Sums of exponentials are uniform numbers in order, which spares XLA's slow sort."""
        sums = jnp.log(uniforms(key, 0, (strips, length + 1))).cumsum(1)
        heights = jnp.log(uniforms(key, 2 * cells, grid)).sum(1, keepdims=True)
        y = (heights.cumsum(0) - heights * uniforms(key, 3 * cells, grid)) / heights.sum()
        return Brain(rat.SIDE * sums[:, :-1] / sums[:, -1:], rat.SIDE * y, jnp.zeros((cells, rat.ACTIONS)))

    def fire(brain: Brain, x: Array, y: Array, hyper: Array, key: Array) -> Spikes:
        *_, amplitude, sigma = hyper
        corner = [
            jnp.clip(at * (whole / rat.SIDE) + (1 - near) / 2, 0, whole - near).astype(jnp.uint32)
            for at, whole, near in zip((y, x), grid, window)
        ]
        near_x, near_y = (lax.dynamic_slice(each, corner, window) for each in brain[:2])
        probability = amplitude * jnp.exp(((near_x - x) ** 2 + (near_y - y) ** 2) * (-1 / sigma**2))
        bits = np.uint32(1) << np.arange(window[1], dtype=np.uint32) % WORD
        fired = lax.optimization_barrier(jnp.where(uniforms(key, 3, window) < probability, bits, 0))
        return Spikes(corner[0] * length + corner[1], fired.reshape(window[0], -1, WORD).sum(2))

    def for_each(spikes: Spikes, visit: Callable[[Any, Array], Any], carry: Any) -> Any:
        def word(k: Array, carry: Any) -> Any:
            first = spikes.first + k // per_strip * length + k % per_strip * WORD

            def spike(both: tuple[Array, Any]) -> tuple[Array, Any]:
                left, carry = both
                return left & (left - 1), visit(carry, first + lax.population_count(~left & (left - 1)))

            return lax.while_loop(
                lambda both: both[0] != 0, spike, (spikes.words[k // per_strip, k % per_strip], carry)
            )[1]

        return lax.fori_loop(jnp.uint32(0), jnp.uint32(spikes.words.size), word, carry)

    def arrive(
        brain: Brain, x: Array, y: Array, heading: Array, hyper: Array, key: Array
    ) -> tuple[Visit, Array]:
        spikes = fire(brain, x, y, hyper, key)
        sums = for_each(spikes, lambda sums, cell: sums + brain.weights[cell], jnp.zeros(rat.ACTIONS))
        q = sums / jnp.maximum(lax.population_count(spikes.words).sum(), 1)
        action = decide(q, x, y, heading, hyper[2], key)
        return Visit(x, y, spikes, action), q[action]

    def begin(brain: Brain, hyper: Array, key: Array) -> Visit:
        x, y = jnp.array([rat.START_X, rat.START_Y])
        return arrive(brain, x, y, jnp.uint32(rat.NORTH), hyper, key)[0]

    def step(brain: Brain, visit: Visit, hyper: Array, key: Array) -> tuple[Brain, Visit, Array, Array]:
        alpha, gamma, *_ = hyper
        x, y, found = move(visit.x, visit.y, visit.action, key)
        following, value = arrive(brain, x, y, visit.action, hyper, key)
        target = jnp.where(found, 1, gamma * value)

        def teach(weights: Array, cell: Array) -> Array:
            old = lax.dynamic_slice(weights, (cell, visit.action), (1, 1))
            return lax.dynamic_update_slice(weights, old + alpha * (target - old), (cell, visit.action))

        weights = for_each(visit.spikes, teach, brain.weights)
        return brain._replace(weights=weights), following, found.astype(jnp.float32), found

    return Learner(init, begin, step)


def compile_run(learner: Learner, seeds: np.ndarray, hyper: np.ndarray, episodes: int, max_steps: int) -> Run:
    # With this analysis, XLA compiles the nested loops wrongly, and the rat does not learn.
    options = {"xla_cpu_copy_insertion_use_region_analysis": False}
    compiled = jax.jit(layout(learner, len(seeds), episodes, max_steps)).lower(seeds, hyper).compile(options)
    return lambda seeds, hyper: jax.device_get(compiled(seeds, hyper))
