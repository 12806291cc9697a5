"""Measures of learning a path."""

import numpy as np

from dopatorch.analysis.measures import Measure
from dopatorch.core import Count, Positive
from dopatorch.training.results import Results


def convergence(
    results: Results,
    criterion: Positive = 45,
    window: Count = 10,
    last: Count = 50,
    divergent: Positive = 100,
) -> dict[str, Measure]:
    """How soon and how well a path is learnt.

    The learning time is the first trial, counted from 1, at which the last `window` trials average at most
    `criterion` steps, or inf. A run is divergent if its `last` trials average more than `divergent` steps.
    """
    steps = results.run.history.tables["steps"]
    totals = np.pad(steps.cumsum(1), ((0, 0), (1, 0)))
    learnt = totals[:, window:] - totals[:, :-window] <= criterion * window
    trials = np.where(learnt, window + np.arange(learnt.shape[1]), np.inf).min(1, initial=np.inf)
    first, final = steps[:, 0], steps[:, -last:].mean(1)
    return {
        "first_steps": Measure(first, "steps, first trial"),
        "final_steps": Measure(final, f"median steps, last {min(last, steps.shape[1])}", "median"),
        "learning_time": Measure(trials, "median trials to learn", "median"),
        "divergent": Measure(final > divergent, "divergent", "count"),
    }


def latency(results: Results, block: Count = 4) -> dict[str, Measure]:
    """The mean time to the platform in the first and in the last block of trials, as on a day of training."""
    seconds = results.table("latency")
    block = min(block, seconds.shape[1])
    return {
        "first_latency": Measure(seconds[:, :block].mean(1), f"latency (s), first {block}"),
        "final_latency": Measure(seconds[:, -block:].mean(1), f"latency (s), last {block}"),
    }
