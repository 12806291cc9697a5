"""Counter-based random numbers from a 32-bit hash, which is far cheaper than `jax.random`."""

from itertools import accumulate

import jax.numpy as jnp
import numpy as np
from jax import Array

GOLDEN = np.uint32(0x9E3779B9)


def split(key: Array, index: Array | int) -> Array:
    """The `index`-th child of a key, by Wellons's lowbias32 hash."""
    x = key + jnp.uint32(index + 1) * GOLDEN
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def uniform(key: Array, index: Array | int) -> Array:
    """Strictly between 0 and 1, so that a vanishing probability never fires."""
    return ((split(key, index) >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def choose(weights: list[Array], draw: Array) -> Array:
    """An index in proportion to its weight. Unrolled, because XLA is slow at a small cumsum or argmax."""
    *bounds, total = accumulate(weight.astype(jnp.float32) for weight in weights)
    return sum(((bound <= draw * total).astype(jnp.uint32) for bound in bounds), start=jnp.uint32(0))
