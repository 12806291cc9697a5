"""A GRU critic on the task with variable delays, trained by backpropagation through each episode, with Adam.

The task does not depend on the agent, so an episode is drawn first and the network passes over it once each
way. Only the recurrence is left in the scans: the other products, the weights' gradients included, are each
one product of matrices over the whole episode.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from peers.interface import Rows, Run
from peers.jax_peer import ON_GPU
from peers.jax_peer.random import split, uniform
from peers.tasks.delays import CUMULATIVE, LATEST, ONSET, PROBABILITY

Weights = dict[str, Array]


def build(hidden: int) -> int:
    return hidden


def drawn(key: Array, hidden: int) -> Weights:
    """As torch draws a GRUCell. The readout starts at 0."""
    shapes = {"ih": (2, 3 * hidden), "hh": (hidden, 3 * hidden), "bi": (3 * hidden,), "bh": (3 * hidden,)}
    weights = {"out": jnp.zeros(hidden)}
    for k, (name, shape) in enumerate(shapes.items()):
        draws = uniform(split(key, k), jnp.arange(math.prod(shape), dtype=jnp.uint32))
        weights[name] = (2 * draws.reshape(shape) - 1) / math.sqrt(hidden)
    return weights


def events(task: tuple[Array, Array], key: Array, steps: int) -> tuple[Any, Array]:
    draws = uniform(key, jnp.arange(3 * steps, dtype=jnp.uint32)).reshape(3, steps)
    pays = draws[1] < PROBABILITY
    delays = jnp.where(pays, (draws[2][:, None] > CUMULATIVE).sum(1), LATEST)

    def step(task: tuple[Array, Array], chance: tuple[Array, Array, Array]) -> tuple[Any, Array]:
        left, will_pay = task
        onset, delay, pay = chance
        cue = (left == 0) & onset
        seen = jnp.stack([cue, (left == 1) & will_pay]).astype(jnp.float32)
        return (jnp.where(cue, delay, jnp.maximum(left - 1, 0)), jnp.where(cue, pay, will_pay)), seen

    return lax.scan(step, task, (draws[0] < ONSET, delays, pays))


def gradient(weights: Weights, first: Array, seen: Array, gamma: Array) -> tuple[Weights, Array, Array]:
    """Returns Σδ·∇V, the state before the last observation, and δ."""
    hidden = len(first)

    def forward(h: Array, drive: Array) -> tuple[Array, Any]:
        echo = h @ weights["hh"] + weights["bh"]
        gates = jax.nn.sigmoid(drive[: 2 * hidden] + echo[: 2 * hidden])
        new = jnp.tanh(drive[2 * hidden :] + gates[:hidden] * echo[2 * hidden :])
        after = new + gates[hidden:] * (h - new)
        return after, (after, gates, new, echo[2 * hidden :])

    states, gates, new, echo = lax.scan(forward, first, seen @ weights["ih"] + weights["bi"])[1]
    values = states @ weights["out"]
    delta = seen[1:, 1] + gamma * values[1:] - values[:-1]
    before = jnp.concatenate([first[None], states[:-2]])
    reset, keep, new, echo = gates[:-1, :hidden], gates[:-1, hidden:], new[:-1], echo[:-1]
    of_new = (1 - keep) * (1 - new**2)
    slopes = jnp.stack(
        [of_new * echo * reset * (1 - reset), (before - new) * keep * (1 - keep), of_new * reset], 1
    )
    transposed = weights["hh"].T

    def backward(later: Array, step: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        error, slope, kept = step
        of_state = later + error * weights["out"]
        return (slope * of_state).reshape(-1) @ transposed + kept * of_state, of_state

    of_states = lax.scan(backward, jnp.zeros(hidden), (delta, slopes, keep), reverse=True)[1]
    of_echo = (slopes * of_states[:, None]).reshape(len(delta), -1)
    of_drive = jnp.concatenate([of_echo[:, : 2 * hidden], of_new * of_states], 1)
    ascent = {"ih": seen[:-1].T @ of_drive, "hh": before.T @ of_echo, "out": delta @ states[:-1]}
    return ascent | {"bi": of_drive.sum(0), "bh": of_echo.sum(0)}, states[-2], delta


def learn(hidden: int, episodes: int, steps: int, seed: Array, hyper: Array) -> Rows:
    alpha, gamma = hyper
    key = split(jnp.uint32(0), seed)

    def episode(carry: Any, index: Array) -> tuple[Any, Rows]:
        weights, mean, square, task, h, last = carry
        task, seen = events(task, split(key, index + 1), steps)
        ascent, h, delta = gradient(weights, h, jnp.concatenate([last[None], seen]), gamma)
        mean = jax.tree.map(lambda m, g: m + 0.1 * (g - m), mean, ascent)
        square = jax.tree.map(lambda v, g: v + 0.001 * (g**2 - v), square, ascent)
        first, second = 1 - 0.9 ** (index + 1.0), 1 - 0.999 ** (index + 1.0)
        weights = jax.tree.map(
            lambda w, m, v: w + alpha / first * m / (jnp.sqrt(v / second) + 1e-8), weights, mean, square
        )
        row = Rows(jnp.uint32(steps), seen[:, 1].sum(), False, {"loss": (delta**2).sum() / 2})
        return (weights, mean, square, task, h, seen[-1]), row

    weights = drawn(split(key, 0), hidden)
    zeros = jax.tree.map(jnp.zeros_like, weights)
    start = weights, zeros, zeros, (jnp.int32(0), jnp.bool_(False)), jnp.zeros(hidden), jnp.zeros(2)
    return lax.scan(episode, start, jnp.arange(episodes, dtype=jnp.uint32))[1]


def compile_run(hidden: int, seeds: np.ndarray, hyper: np.ndarray, episodes: int, max_steps: int) -> Run:
    """On one core the learners go in turn, so that the weights stay in the cache."""

    def program(seeds: Array, hyper: Array) -> Rows:
        one = lambda pair: learn(hidden, episodes, max_steps, *pair)  # noqa: E731
        return lax.map(one, (seeds, hyper), batch_size=min(len(seeds), 4096) if ON_GPU else None)

    compiled = jax.jit(program).lower(seeds, hyper).compile()
    return lambda seeds, hyper: jax.device_get(compiled(seeds, hyper))
