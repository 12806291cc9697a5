"""A population as one native loop: learners in turn, each through all its episodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import typeof

from peers.interface import Rows, Run
from peers.numba_peer import native
from peers.numba_peer.random import split


class Learner(NamedTuple):
    """One learner's compiled functions. An episode changes the memory in place."""

    init: Callable[[np.uint64], Any]  # key -> memory
    # memory, hyper, key, max_steps -> steps, return, terminated
    episode: Callable[[Any, np.ndarray, np.uint64, int], tuple[int, np.float32, bool]]


def compile_run(learner: Learner, seeds: np.ndarray, hyper: np.ndarray, episodes: int, max_steps: int) -> Run:
    init, episode = learner

    @native
    def run(seeds: np.ndarray, hyper: np.ndarray) -> Rows:
        shape = (len(seeds), episodes)
        steps = np.empty(shape, np.uint32)
        returns = np.empty(shape, np.float32)
        terminated = np.empty(shape, np.bool_)
        for i, seed in enumerate(seeds):
            key = split(np.uint64(0), seed)
            memory, own = init(split(key, 0)), hyper[i]
            for j in range(episodes):
                steps[i, j], returns[i, j], terminated[i, j] = episode(
                    memory, own, split(key, j + 1), max_steps
                )
        return Rows(steps, returns, terminated, None)

    run.compile((typeof(seeds), typeof(hyper)))
    return run
