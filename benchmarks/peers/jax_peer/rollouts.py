"""A learner that acts with fixed weights for a whole rollout, across episodes, and then learns from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from peers.interface import Rows
from peers.jax_peer.random import split


class RolloutLearner(NamedTuple):
    """One learner's functions."""

    init: Callable[[Array], Any]  # key -> brain
    begin: Callable[[Array], Array]  # key -> state
    # brain, state, hyper, key -> state, what is kept of the step, reward, terminated
    act: Callable[[Any, Array, Array, Array], tuple[Array, Array, Array, Array]]
    # brain, what was kept, where episodes ended, hyper, key -> brain
    learn: Callable[[Any, Array, Array, Array, Array], Any]
    steps: int  # in a rollout
    width: int  # of what is kept of a step


class World(NamedTuple):
    episode: Array
    state: Array
    row: Array  # the episode's steps, return and termination so far
    rows: Array


def by_rollouts(learner: RolloutLearner, episodes: int, max_steps: int, seed: Array, hyper: Array) -> Rows:
    """It stops at the last episode's last step, and so does no work that is not counted."""
    learner_key = split(jnp.uint32(0), seed)

    def gather(brain: Any, world: World, key: Array) -> tuple[World, Array]:
        def going(carry: Any) -> Array:
            t, world, _ = carry
            return (t < learner.steps) & (world.episode < episodes)

        def step(carry: Any) -> Any:
            t, (episode, state, row, rows), rollout = carry
            state, kept, reward, terminated = learner.act(brain, state, hyper, split(key, 2 * t))
            row += jnp.stack([1, reward, terminated])
            over = terminated | (row[0] >= max_steps)
            state = jnp.where(over, learner.begin(split(key, 2 * t + 1)), state)
            rows = lax.dynamic_update_index_in_dim(rows, row, episode, 0)
            rollout = lax.dynamic_update_index_in_dim(rollout, jnp.append(kept, over), t, 0)
            return t + 1, World(episode + over, state, jnp.where(over, 0, row), rows), rollout

        empty = jnp.zeros((learner.steps, learner.width + 1))
        return lax.while_loop(going, step, (jnp.uint32(0), world, empty))[1:]

    def turn(carry: Any) -> Any:
        count, brain, world, rollout = carry
        brain = learner.learn(brain, rollout[:, :-1], rollout[:, -1] > 0, hyper, split(learner_key, count))
        return count + 2, brain, *gather(brain, world, split(learner_key, count + 1))

    brain = learner.init(split(learner_key, 0))
    world = World(jnp.uint32(0), learner.begin(split(learner_key, 1)), jnp.zeros(3), jnp.zeros((episodes, 3)))
    first = jnp.uint32(3), brain, *gather(brain, world, split(learner_key, 2))
    rows = lax.while_loop(lambda carry: carry[2].episode < episodes, turn, first)[2].rows
    return Rows(rows[:, 0].astype(jnp.uint32), rows[:, 1], rows[:, 2] > 0)
