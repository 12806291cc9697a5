"""PPO on CartPole, with a step's V(s′) taken from the next step wherever the episode goes on."""

from functools import partial

import jax.numpy as jnp
from jax import Array

from peers.jax_peer import ppo as plain
from peers.tasks.cartpole import MAX_STEPS


def values(critic: plain.MLP, rollout: Array, last: Array) -> tuple[Array, Array]:
    """V(s) and V(s′). Only the rollout's end and a time limit need a state that no step starts from."""
    steps = len(rollout)
    cut_short = last & (rollout[:, 10] == 0)
    (ends,) = jnp.nonzero(cut_short, size=steps // MAX_STEPS + 2, fill_value=steps - 1)
    value = critic(rollout[:, :4])[:, 0]
    return value, jnp.roll(value, -1).at[ends].set(critic(rollout[ends, 6:10])[:, 0])


build = partial(plain.build, values=values)
