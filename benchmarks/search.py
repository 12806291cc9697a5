"""Times the search for Q-learners' parameters beside SciPy over a Numba likelihood, on one core."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import groups
import numpy as np

from dopatorch.animals.fitting.estimates import Separate
from dopatorch.animals.fitting.fit import fit
from dopatorch.experiments.animals.models import models

SAME = 1e-3  # in NLL


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="an interpreter with Numba and SciPy")
    parser.add_argument("--subjects", type=int, default=100)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--restarts", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3, help="the quickest counts, so compiling does not")
    return parser.parse_args()


def main() -> int:
    options = arguments()
    random = np.random.default_rng(0)
    (model,) = models("q_learning", {}, {})
    truth = random.uniform([0.1, 1], [0.7, 8], (options.subjects, 2))
    task = groups.bandit(options.subjects, options.trials, random, reversal=options.trials)
    choices = groups.played(model, task, truth, 0)
    fitted = fit(model, choices, options.restarts)
    columns = choices.trials[["choice", "reward"]].to_numpy().T.reshape(2, options.subjects, -1)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "choices.npz")
        np.savez(
            file, choices=columns[0].astype(int, "C"), rewards=columns[1].copy(), restarts=options.restarts
        )
        for _ in range(options.repeats):
            start = time.process_time()
            Separate(model, fitted.sessions.nll, options.subjects, options.restarts, 0)
            ours.append(time.process_time() - start)
            command = [options.python, "-m", "peers.numba_peer.fitting", file]
            peer = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))
            theirs.append(peer["seconds"])
    gap = fitted.table.nll - peer["nll"]
    print(
        f"dopatorch {min(ours):.2f} CPU s, SciPy and Numba {min(theirs):.2f}: {min(theirs) / min(ours):.1f}×"
    )
    print(f"Our optimum is worse for {(gap > SAME).sum()} subjects, and better for {(gap < -SAME).sum()}.")
    return int((gap > SAME).any())


if __name__ == "__main__":
    sys.exit(main())
