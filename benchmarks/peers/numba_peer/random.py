"""Counter-based random numbers from SplitMix64."""

import numpy as np

from peers.numba_peer import native

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@native
def split(key: np.uint64, index: int) -> np.uint64:
    """The `index`-th child of a key."""
    x = key + np.uint64(index + 1) * GOLDEN
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@native
def unit(bits: np.uint32) -> np.float32:
    """Strictly between 0 and 1, so that a vanishing probability never fires."""
    return (np.float32(np.int32(bits >> 9)) + np.float32(0.5)) * np.float32(2.0**-23)


@native
def uniform(key: np.uint64, index: int) -> np.float32:
    return unit(np.uint32(split(key, index) >> np.uint64(32)))
