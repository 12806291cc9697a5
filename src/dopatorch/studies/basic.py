"""Measures for any task."""

import numpy as np

from dopatorch.analysis.measures import Measure
from dopatorch.analysis.statistics import final_window, mean_where
from dopatorch.core import Count
from dopatorch.studies.trials import has_trials, trials_run
from dopatorch.training.results import Results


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
    sizes = np.unique(windows if results.overflowed.all() else windows[~results.overflowed])
    size = f"{sizes[0]}" if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
    return {
        f"mean_{column}": Measure(mean_where(table, run), f"mean {column}"),
        f"final_{column}": Measure(mean_where(table, final), f"{column}, last {size}"),
    }
