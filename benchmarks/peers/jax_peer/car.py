"""Mountain car (Sutton & Barto, example 10.1), at −1 a step."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from peers.jax_peer.random import uniform

ACTIONS = 3
LEFT, GOAL, TOP_SPEED = -1.2, 0.5, 0.07

_period = np.linspace(-1, 1, 200)
_COSINE = np.polyfit(_period**2, np.cos(np.pi * _period), 6).astype(np.float32)


def cos_pi(x: Array) -> Array:
    """cos(πx) to float32's precision. XLA does not vectorise its own cosine."""
    square = (x - 2 * jnp.floor(x / 2 + 0.5)) ** 2
    return reduce(lambda total, coefficient: total * square + coefficient, _COSINE)


class Car(NamedTuple):
    position: Array
    velocity: Array

    @classmethod
    def parked(cls, key: Array) -> "Car":
        return cls(-0.6 + 0.2 * uniform(key, 2), jnp.float32(0))

    def pushed(self, action: Array) -> "Car":
        push = 0.001 * (action.astype(jnp.float32) - 1) - 0.0025 * jnp.cos(3 * self.position)
        velocity = jnp.clip(self.velocity + push, -TOP_SPEED, TOP_SPEED)
        position = jnp.clip(self.position + velocity, LEFT, GOAL)
        return Car(position, jnp.where(position <= LEFT, 0, velocity))

    def arrived(self) -> Array:
        return self.position >= GOAL

    def scaled(self) -> tuple[Array, Array]:
        """Both in [0, 1]."""
        return (self.position - LEFT) / (GOAL - LEFT), (self.velocity + TOP_SPEED) / (2 * TOP_SPEED)
