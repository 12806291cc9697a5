"""Measures for any task."""

import numpy as np

from dopatorch.analysis.measures import Measure, count_text
from dopatorch.analysis.statistics import final_window, mean_where
from dopatorch.core import Count
from dopatorch.studies.trials import has_trials, trials_run
from dopatorch.training.results import Results


def at_the_end(results: Results, column: str) -> np.ndarray:
    """A column of `episodes` in the last episode that each learner finished, (learners,)."""
    return results.table(column)[np.arange(results.size), results.completed - 1]


def evaluated(results: Results) -> dict[str, Measure]:
    """The mean return of the greedy episodes in each learner's last evaluation, if the run has any."""
    if not results.settings.evaluation.every:
        return {}
    rows = results.evaluations
    last = rows[rows.episode == rows.groupby("learner").episode.transform("max")]
    returns = last.groupby("learner")["return"].mean().reindex(range(results.size))
    return {"evaluation_return": Measure(returns.to_numpy(), "greedy return, last evaluation")}


def performance(results: Results, column: str = "return", last: Count | None = None) -> dict[str, Measure]:
    """A column's mean over all episodes and over the last few, leaving out those that lack it.

    The last few are a tenth of the run, unless `last` is given and leaves out at least its first fifth.
    """
    table = results.table(column)
    lengths = trials_run(results) if has_trials(results) else results.completed  # designs can end early
    distinct, which = np.unique(lengths, return_inverse=True)
    windows = np.array([final_window(length, last) for length in distinct.tolist()])[which]
    numbers = np.arange(table.shape[1])
    run = numbers < lengths[:, None]
    final = run & (numbers >= (lengths - windows)[:, None])
    counted = np.full(len(lengths), True) if results.overflowed.all() else ~results.overflowed
    unit = "trial" if has_trials(results) else "episode"
    whole = count_text(lengths[counted], unit)
    return {
        f"mean_{column}": Measure(mean_where(table, run), f"{column}, all {whole}"),
        f"final_{column}": Measure(
            mean_where(table, final), f"{column}, last {count_text(windows[counted], unit)}"
        ),
    }
