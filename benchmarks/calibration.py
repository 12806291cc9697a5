"""Fits simulated groups separately and hierarchically, and prints how often the statistics are right."""

import argparse
import time

import groups
import numpy as np
import pandas as pd

from dopatorch.animals.fitting.fit import fit
from dopatorch.animals.fitting.groups import Groups
from dopatorch.experiments.animals.models import models

TASKS = {"q_learning": groups.bandit, "hybrid": groups.two_step}
LEVEL = 0.95


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=TASKS)
    parser.add_argument("--subjects", type=int, default=40)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first study")
    return parser.parse_args()


def study(options: argparse.Namespace, seed: int) -> pd.DataFrame:
    """A row for each way of fitting and parameter. The two groups come from one population."""
    random = np.random.default_rng(seed)
    (model,) = models(options.model, {}, {})
    truth = groups.drawn(model, options.subjects, random)
    task = TASKS[model.name](options.subjects, options.trials, random)
    choices = groups.played(model, task, truth, seed)
    tables = []
    for name in ("separate", "hierarchical"):
        start = time.process_time()
        fitted = fit(model, choices, hierarchical=name == "hierarchical")
        low, high = fitted.method.intervals(LEVEL)
        seconds = time.process_time() - start
        columns = {
            "RMS error": ((fitted.estimates - truth) ** 2).mean(0),
            "covered": ((low <= truth) & (truth <= high)).mean(0),
            "p < 0.05": Groups(fitted, LEVEL).differences.p < 0.05,
            "CPU s": seconds,
        }
        tables.append(pd.DataFrame({"fit": name, "parameter": list(model.free), **columns}))
    return pd.concat(tables)


if __name__ == "__main__":
    options = arguments()
    studies = pd.concat(study(options, options.seed + k) for k in range(options.studies))
    means = studies.groupby(["fit", "parameter"], sort=False).mean()
    means["RMS error"] **= 0.5
    print(means.round(3).to_string())
