"""A population as one XLA program, in whichever of three layouts was fastest for the workload.

Most run their learners in turn, with a scan over episodes and a while loop over steps. `vmap` turns each
update of a table into a scatter, which XLA will not compile into the loop's kernel. It pays only where a step
is mostly arithmetic, and there blocks of learners advance together: episode by episode, or in lockstep.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from peers.interface import Rows, Run
from peers.jax_peer.random import split
from peers.jax_peer.rollouts import RolloutLearner, by_rollouts

SMALLEST_BLOCK = 16


class Learner(NamedTuple):
    """One learner's functions. Its memory outlives an episode, and its state does not."""

    init: Callable[[Array], Any]  # key -> memory
    begin: Callable[[Any, Array, Array], Any]  # memory, hyper, key -> state
    # memory, state, hyper, key -> memory, state, reward, terminated
    step: Callable[[Any, Any, Array, Array], tuple[Any, Any, Array, Array]]
    read: Callable[[Any], dict[str, Array] | None] = lambda state: None  # an episode's last state -> readings
    block: int = 1  # how many learners advance together
    lockstep: bool = False  # whether they then start their episodes without waiting for each other
    rates: int = 1  # how many of the first hyperparameters are learning rates
    window: int = 1  # on a GPU, the steps between chances to begin an episode
    never_ends: bool = False  # whether every episode lasts `max_steps`
    wide: bool = False  # whether it gains from vectors of 512 bits


def alone(learner: Learner, episodes: int, max_steps: int, seed: Array, hyper: Array) -> Rows:
    learner_key = split(jnp.uint32(0), seed)

    def episode(memory: Any, index: Array) -> tuple[Any, Rows]:
        key = split(learner_key, index + 1)

        def running(carry: Any) -> Array:
            _, _, (steps, _, terminated) = carry
            return ~terminated & (steps < max_steps)

        def step(carry: Any) -> Any:
            memory, state, (steps, total, _) = carry
            memory, state, reward, terminated = learner.step(memory, state, hyper, split(key, steps + 1))
            return memory, state, (steps + 1, total + reward, terminated)

        state = learner.begin(memory, hyper, split(key, 0))
        memory, state, row = lax.while_loop(running, step, (memory, state, (jnp.uint32(0), 0.0, False)))
        return memory, Rows(*row, learner.read(state))

    memory = learner.init(split(learner_key, 0))
    return lax.scan(episode, memory, jnp.arange(episodes, dtype=jnp.uint32))[1]


def in_lockstep(learner: Learner, episodes: int, max_steps: int, seeds: Array, hyper: Array) -> Rows:
    """A learner that has finished goes on, and writes to a spare row."""
    keys, learners = split(jnp.uint32(0), seeds), jnp.arange(len(seeds))

    @partial(jax.vmap, in_axes=(None, 0, 0, 0, 0, 0))
    def advance(t: Array, key: Array, hyper: Array, memory: Any, state: Any, row: Array) -> Any:
        memory, state, reward, terminated = learner.step(memory, state, hyper, split(key, 2 * t))
        row += jnp.stack([1, reward, terminated])
        over, fresh = terminated | (row[0] >= max_steps), learner.begin(memory, hyper, split(key, 2 * t + 1))
        return memory, jax.tree.map(partial(jnp.where, over), fresh, state), row, over

    def step(carry: Any) -> Any:
        t, episode, memory, state, row, rows = carry
        memory, state, row, over = advance(t, keys, hyper, memory, state, row)
        rows = rows.at[learners, jnp.minimum(episode, episodes)].set(row, mode="promise_in_bounds")
        return t + 1, episode + over, memory, state, jnp.where(over[:, None], 0, row), rows

    memory = jax.vmap(learner.init)(split(keys, 0))
    state, rows = (
        jax.vmap(learner.begin)(memory, hyper, split(keys, 1)),
        jnp.zeros((len(seeds), episodes + 1, 3)),
    )
    first = jnp.uint32(1), jnp.zeros_like(learners), memory, state, rows[:, 0], rows
    rows = lax.while_loop(lambda carry: carry[1].min() < episodes, step, first)[-1][:, :-1]
    return Rows(rows[..., 0].astype(jnp.uint32), rows[..., 1], rows[..., 2] > 0)


def layout(
    learner: Learner | RolloutLearner, count: int, episodes: int, max_steps: int
) -> Callable[..., Rows]:
    if isinstance(learner, RolloutLearner):
        return lambda *both: lax.map(lambda one: by_rollouts(learner, episodes, max_steps, *one), both)
    block, learn = math.gcd(learner.block, count), partial(alone, learner, episodes, max_steps)
    together = partial(in_lockstep, learner, episodes, max_steps) if learner.lockstep else jax.vmap(learn)

    def program(seeds: Array, hyper: Array) -> Rows:
        if block < SMALLEST_BLOCK:
            return lax.map(lambda one: learn(*one), (seeds, hyper))
        blocks = seeds.reshape(-1, block), hyper.reshape(-1, block, hyper.shape[1])
        return jax.tree.map(lambda x: x.reshape(-1, episodes), lax.map(lambda some: together(*some), blocks))

    return program


def compile_run(
    learner: Learner | RolloutLearner, seeds: np.ndarray, hyper: np.ndarray, episodes: int, max_steps: int
) -> Run:
    wide = isinstance(learner, RolloutLearner) or learner.wide
    options = {"xla_cpu_prefer_vector_width": 512} if wide else None
    compiled = jax.jit(layout(learner, len(seeds), episodes, max_steps)).lower(seeds, hyper).compile(options)
    return lambda seeds, hyper: jax.device_get(compiled(seeds, hyper))
