"""A learner's own states of the process's random generators: torch's, NumPy's and Python's."""

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.random import bit_generator

TURN = threading.RLock()
"""Held while the process's own settings are a run's, so that runs in several threads take turns."""


def is_managed(generator: Any) -> bool:
    """Whether this is one of the process's generators, of which each learner has its own state."""
    own = (torch.default_generator, np.random.random.__self__, random.random.__self__)  # type: ignore[attr-defined]
    return id(generator) in map(id, own)


def _states() -> tuple[Any, Any, Any]:
    return torch.get_rng_state(), np.random.get_state(), random.getstate()


def _set_states(states: tuple[Any, Any, Any]) -> None:
    torch.set_rng_state(states[0])
    np.random.set_state(states[1])
    random.setstate(states[2])


def _are_equal(first: tuple[Any, Any, Any], second: tuple[Any, Any, Any]) -> bool:
    same_numpy = all(map(np.array_equal, first[1], second[1]))
    return first[0].equal(second[0]) and same_numpy and first[2] == second[2]


class Generators:
    """While these are in use, `torch.rand`, `numpy.random` and `random` draw from one learner's seed.

    So does a `numpy.random.default_rng()` that is made without one.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.states: tuple[Any, Any, Any] | None = None
        self.drawn = False
        """Whether anything has drawn from them."""

    def _start(self) -> tuple[Any, Any, Any]:
        words = np.random.SeedSequence(self.seed % 2**64).generate_state(3).tolist()
        torch.default_generator.manual_seed(words[0])
        np.random.seed(words[1])
        random.seed(words[2])
        return _states()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """The process's own states come back afterwards."""
        with TURN, self._swapped_in():
            yield

    @contextlib.contextmanager
    def _swapped_in(self) -> Iterator[None]:
        outer = _states()
        before = self.states or self._start()
        _set_states(before)
        entropy = bit_generator.randbits  # type: ignore[attr-defined]
        bit_generator.randbits = random.getrandbits  # type: ignore[attr-defined]
        try:
            yield
        finally:
            bit_generator.randbits = entropy  # type: ignore[attr-defined]
            self.states = _states()
            self.drawn |= not _are_equal(before, self.states)
            _set_states(outer)
