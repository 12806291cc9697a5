"""The loop of the toolkits, for learners that also draw from torch's generator."""

import numpy as np
import torch

from peers import interpreted
from peers.interface import Run


def compile_run(
    learner: interpreted.Learner, seeds: np.ndarray, hyper: np.ndarray, episodes: int, max_steps: int
) -> Run:
    def seeded(*arguments: object) -> list[tuple[int, float, bool]]:
        torch.manual_seed(np.random.randint(2**31))
        return learner(*arguments)

    learner(hyper[0].tolist(), 1, max_steps)  # torch.optim imports for seconds when it is first used
    return interpreted.compile_run(seeded, seeds, hyper, episodes, max_steps)
