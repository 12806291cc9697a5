"""The loop of the toolkits that run one learner at a time, in Python."""

from collections.abc import Callable

import numpy as np

from peers.interface import Rows, Run

# hyper, episodes, max_steps -> the steps, return and termination of each episode
Learner = Callable[[list[float], int, int], list[tuple[int, float, bool]]]


def compile_run(learner: Learner, seeds: np.ndarray, hyper: np.ndarray, episodes: int, max_steps: int) -> Run:
    def run(seeds: np.ndarray, hyper: np.ndarray) -> Rows:
        rows = []
        for seed, own in zip(seeds, hyper):
            np.random.seed(seed)  # The toolkits draw from NumPy's global generator.
            rows.append(learner(own.tolist(), episodes, max_steps))
        steps, returns, terminated = np.moveaxis(rows, 2, 0)
        return Rows(steps.astype(np.uint32), returns, terminated > 0)

    return run
