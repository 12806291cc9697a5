"""A population as one XLA program for a GPU, in which every operation serves all the learners.

The host waits for the card only once in many steps, since the inner loops have fixed lengths. They are
unrolled, so that XLA fuses across steps and launches them as one CUDA graph. No learner waits for another's
episode to end, and no table is copied or masked: a learner that is between episodes has learning rates of 0.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from peers.interface import Rows, Run
from peers.jax_peer.loop import Learner
from peers.jax_peer.random import split
from peers.jax_peer.rollouts import RolloutLearner, by_rollouts

STEPS_PER_WAIT = 128
STEPS_PER_GRAPH = 4


class Progress(NamedTuple):
    """Within an episode."""

    steps: Array
    total: Array
    terminated: Array


START = Progress(np.uint32(0), np.float32(0), np.False_)


def window(
    learner: Learner, max_steps: int, key: Array, hyper: Array, memory: Any, state: Any, progress: Progress
) -> tuple[Any, Any, Progress, Array]:
    """A few steps of one learner, and then a new episode if the last one is over."""
    frozen = hyper.at[: learner.rates].set(0)
    over = jnp.bool(False)
    for k in range(learner.window):
        memory, state, reward, terminated = learner.step(
            memory, state, jnp.where(over, frozen, hyper), split(key, k + 1)
        )
        further = Progress(progress.steps + 1, progress.total + reward, terminated)
        progress = jax.tree.map(partial(jnp.where, over), progress, further)
        over = progress.terminated | (progress.steps >= max_steps)
    state = jax.tree.map(partial(jnp.where, over), learner.begin(memory, hyper, split(key, 0)), state)
    return memory, state, progress, over


def at_own_pace(learner: Learner, episodes: int, max_steps: int, seeds: Array, hyper: Array) -> Rows:
    """A learner that has finished goes on, and its rows are dropped."""
    keys = split(jnp.uint32(0), seeds)
    learners = jnp.arange(len(seeds))
    advance = jax.vmap(partial(window, learner, max_steps))

    def turn(carry: Any, _: None) -> tuple[Any, None]:
        t, episode, memory, state, progress, tables = carry
        memory, state, progress, over = advance(split(keys, t), hyper, memory, state, progress)
        column = jnp.where(over, episode, episodes)

        def record(table: Array, values: Array) -> Array:
            place = table.at[learners, column]
            return place.set(values, mode="drop", unique_indices=True, indices_are_sorted=True)

        tables = jax.tree.map(record, tables, progress)
        progress = jax.tree.map(partial(jnp.where, over), START, progress)
        return (t + 1, episode + over, memory, state, progress, tables), None

    def turns(carry: Any) -> Any:
        unroll = max(1, STEPS_PER_GRAPH // learner.window)
        return lax.scan(turn, carry, length=STEPS_PER_WAIT // learner.window, unroll=unroll)[0]

    memory = jax.vmap(learner.init)(split(keys, 0))
    state = jax.vmap(learner.begin)(memory, hyper, split(keys, 1))
    progress = jax.tree.map(partial(jnp.full, len(seeds)), START)
    tables = jax.tree.map(partial(jnp.full, (len(seeds), episodes)), START)
    first = jnp.uint32(2), jnp.zeros_like(learners), memory, state, progress, tables
    return Rows(*lax.while_loop(lambda carry: carry[1].min() < episodes, turns, first)[-1])


def of_fixed_length(learner: Learner, episodes: int, max_steps: int, seed: Array, hyper: Array) -> Rows:
    """One learner. Under `vmap`, what depends only on the time is computed once for all."""
    learner_key = split(jnp.uint32(0), seed)

    def episode(memory: Any, index: Array) -> tuple[Any, Rows]:
        key = split(learner_key, index + 1)

        def step(t: Array, carry: Any) -> Any:
            memory, state, total = carry
            memory, state, reward, _ = learner.step(memory, state, hyper, split(key, t + 1))
            return memory, state, total + reward

        first = memory, learner.begin(memory, hyper, split(key, 0)), jnp.float32(0)
        memory, state, total = lax.fori_loop(0, max_steps, step, first, unroll=STEPS_PER_GRAPH)
        return memory, Rows(jnp.uint32(max_steps), total, jnp.bool(False), learner.read(state))

    return lax.scan(episode, learner.init(split(learner_key, 0)), jnp.arange(episodes, dtype=jnp.uint32))[1]


def compile_run(
    learner: Learner | RolloutLearner, seeds: np.ndarray, hyper: np.ndarray, episodes: int, max_steps: int
) -> Run:
    if isinstance(learner, RolloutLearner):
        program = jax.vmap(partial(by_rollouts, learner, episodes, max_steps))
    elif learner.never_ends:
        program = jax.vmap(partial(of_fixed_length, learner, episodes, max_steps))
    else:
        program = partial(at_own_pace, learner, episodes, max_steps)
    compiled = jax.jit(program).lower(seeds, hyper).compile()
    return lambda seeds, hyper: jax.device_get(compiled(seeds, hyper))
