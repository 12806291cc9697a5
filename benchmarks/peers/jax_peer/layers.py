"""Linear layers and Adam, as torch has them."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from peers.jax_peer.random import split, uniform


class Linear(NamedTuple):
    weight: Array  # (input, output)
    bias: Array

    @classmethod
    def drawn(cls, key: Array, inputs: int, outputs: int) -> "Linear":
        """Uniform within ±1/√inputs."""
        draws = uniform(split(key, 0), jnp.arange((inputs + 1) * outputs, dtype=jnp.uint32))
        rows = (2 * draws.reshape(-1, outputs) - 1) / math.sqrt(inputs)
        return cls(rows[:-1], rows[-1])

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias


class Adam(NamedTuple):
    weights: Any
    mean: Any
    square: Any
    decayed: Array  # β₁ᵗ and β₂ᵗ

    @classmethod
    def of(cls, weights: Any) -> "Adam":
        zeros = jax.tree.map(jnp.zeros_like, weights)
        return cls(weights, zeros, zeros, jnp.ones(2))

    def stepped(self, gradient: Any, rate: Array) -> "Adam":
        decayed = self.decayed * jnp.array([0.9, 0.999])
        first, second = 1 / (1 - decayed)

        def moved(weight: Array, mean: Array, square: Array) -> Array:
            return weight - rate * first * mean / (jnp.sqrt(second * square) + 1e-8)

        mean = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, self.mean, gradient)
        square = jax.tree.map(lambda old, new: 0.999 * old + 0.001 * new * new, self.square, gradient)
        return Adam(jax.tree.map(moved, self.weights, mean, square), mean, square, decayed)
