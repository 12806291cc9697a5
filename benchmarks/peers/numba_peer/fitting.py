"""Fits Q-learning by SciPy's L-BFGS-B over a Numba likelihood: `python -m peers.numba_peer.fitting FILE`."""

import json
import math
import sys
import time

import numpy as np
from scipy.optimize import minimize

from peers.numba_peer import native

BOUNDS = np.array([(0.0, 1.0), (0.0, 20.0)])


@native
def nll(parameters, choices, rewards):
    alpha, beta = parameters
    q = np.zeros(2)
    total = 0.0
    for choice, reward in zip(choices, rewards):
        total += math.log(1 + math.exp(beta * (q[1 - choice] - q[choice])))
        q[choice] += alpha * (reward - q[choice])
    return total


def main(file: str) -> None:
    data = np.load(file)
    subjects = list(zip(data["choices"], data["rewards"]))
    restarts = int(data["restarts"])
    nll(BOUNDS.mean(1), *subjects[0])
    random = np.random.default_rng(0)
    start = time.process_time()
    least = [
        min(
            minimize(nll, x, subject, method="L-BFGS-B", bounds=BOUNDS).fun
            for x in random.uniform(*BOUNDS.T, (restarts, 2))
        )
        for subject in subjects
    ]
    print(json.dumps({"seconds": time.process_time() - start, "nll": least}))


if __name__ == "__main__":
    main(sys.argv[1])
