"""Measures for any task."""

from dopatorch.analysis.measures import Measure
from dopatorch.core import Count
from dopatorch.training.results import Results


def performance(results: Results, column: str = "return", last: Count | None = None) -> dict[str, Measure]:
    """A column's mean over all episodes and over the last few, by default the last tenth."""
    table = results.run.history.tables[column]
    last = min(last or max(1, table.shape[1] // 10), table.shape[1])
    return {
        f"mean_{column}": Measure(table.mean(1), f"mean {column}"),
        f"final_{column}": Measure(table[:, -last:].mean(1), f"{column}, last {last}"),
    }
