"""TD(λ) over microstimuli (Ludvig et al. 2008), in trials with one cue and one reward."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from peers.jax_peer.choice import dot
from peers.jax_peer.loop import Learner

CUE_AT, REWARD_AT = 10, 30
SIGMA, DECAY = 0.08, 0.985
RESPONSE_DECAY, RESPONSE_THRESHOLD = 0.9, 0.25


class Trial(NamedTuple):
    t: Array
    trace: Array
    response: Array
    last_value: Array
    readings: dict[str, Array]


def build(count: int, steps: int) -> Learner:
    y = DECAY ** np.arange(steps)[:, None]
    course = y * np.exp(-((y - np.arange(1, count + 1) / count) ** 2) / (2 * SIGMA**2)) / np.sqrt(2 * np.pi)
    # Row t + 1 is x_t. Every trial is the same, so the two stimuli's units can be looked up together.
    delayed = [np.vstack([np.zeros((onset + 1, count)), course[:-onset]]) for onset in (CUE_AT, REWARD_AT)]
    table = np.hstack(delayed).astype(np.float32)

    def init(key: Array) -> Array:
        return jnp.zeros(2 * count)

    def begin(w: Array, hyper: Array, key: Array) -> Trial:
        names = "delta_cue", "delta_between", "delta_reward", "prediction", "peak_value", "response"
        zero = jnp.float32(0)
        return Trial(jnp.uint32(0), jnp.zeros_like(w), zero, zero, dict.fromkeys(names, jnp.float32(-1e30)))

    def step(w: Array, trial: Trial, hyper: Array, key: Array) -> tuple[Array, Trial, Array, Array]:
        (alpha, gamma, lam), t = hyper, trial.t
        before, now = jnp.asarray(table)[t], jnp.asarray(table)[t + 1]
        reward, value = (t == REWARD_AT).astype(jnp.float32), dot(w, now)
        delta = reward + gamma * value - dot(w, before)
        trace = gamma * lam * trial.trace + before
        response = RESPONSE_DECAY * trial.response + jnp.maximum(0, trial.last_value - RESPONSE_THRESHOLD)
        seen = {
            "delta_cue": (t == CUE_AT, delta),
            "delta_between": ((t > CUE_AT) & (t < REWARD_AT), delta),
            "delta_reward": (t == REWARD_AT, delta),
            "prediction": (t == REWARD_AT - 1, value),
            "peak_value": ((t >= CUE_AT) & (t < REWARD_AT), value),
            "response": (True, response),
        }
        peaks = trial.readings
        peaks = {
            name: jnp.where(when & (x > peaks[name]), x, peaks[name]) for name, (when, x) in seen.items()
        }
        return w + alpha * delta * trace, Trial(t + 1, trace, response, value, peaks), reward, jnp.bool(False)

    return Learner(init, begin, step, read=lambda trial: trial.readings, block=16, never_ends=True)
