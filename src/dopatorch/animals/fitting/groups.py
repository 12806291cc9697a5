"""What is typical of the subjects and of each group, and how the groups differ."""

import itertools
from functools import cached_property

import numpy as np
import pandas as pd

from dopatorch.analysis.statistics import holm, welch
from dopatorch.animals.fitting.estimates import Pooled
from dopatorch.animals.fitting.fit import Fit
from dopatorch.animals.fitting.uncertainty import Beliefs

MAX_GROUPS = 20
POPULATION = ["model", "parameter", "group", "subjects", "estimate", "low", "high", "scale", "mean", "sd"]
DIFFERENCES = ["model", "parameter", "group", "minus", "scale", "difference", "low", "high", "p"]


class Groups:
    """A fit's subjects by `group`. With one group, or over `MAX_GROUPS`, there is nothing to compare.

    Args:
        level: of the intervals.
    """

    def __init__(self, fitted: Fit, level: float) -> None:
        self.fit = fitted
        self.level = level
        self.number, names = pd.factorize(fitted.table.get("group", pd.Series()), sort=True)
        self.names = list(names.astype(str)) if 1 < len(names) <= MAX_GROUPS else []
        self.pooled = fitted.method if isinstance(fitted.method, Pooled) and fitted.model.free else None

    @cached_property
    def beliefs(self) -> Beliefs | None:
        """A hierarchical fit's posterior with a mean for each group, if there are groups."""
        return self.pooled.beliefs_by(self.number) if self.pooled and self.names else None

    def doubts(self) -> list[str]:
        """A warning, if the chains gave up before they were worth the draws that were wanted."""
        if self.pooled is None:
            return []
        effective = min(each.effective for each in (self.pooled.beliefs, self.beliefs) if each)
        if effective >= self.pooled.draws:
            return []
        return [
            f"The intervals of {self.fit.model.name} rest on only {effective:.0f} effective draws. "
            "Raise draws=, or fix a parameter that the data say little about."
        ]

    @cached_property
    def population(self) -> pd.DataFrame:
        """A hierarchical fit's part of `group.parquet`. The rows of all the subjects have no `group`."""
        if self.pooled is None:
            return pd.DataFrame(columns=POPULATION)
        typical = self.pooled.natural(self.pooled.beliefs.means.summary(self.level)[:, 0])
        prior = {"mean": self.pooled.population.mean, "sd": np.sqrt(self.pooled.population.variance)}
        tables = [self._rows(typical, "estimate", group=None, subjects=len(self.fit.table), **prior)]
        if self.beliefs:
            each = self.pooled.natural(self.beliefs.means.summary(self.level)).swapaxes(0, 1)
            for name, count, typical in zip(self.names, np.bincount(self.number), each):
                tables.append(self._rows(typical, "estimate", group=name, subjects=count))
        return _by_parameter(tables)[POPULATION]

    @cached_property
    def differences(self) -> pd.DataFrame:
        """This model's part of `differences.parquet`: a row for each parameter and pair of groups."""
        tables = []
        for second, first in itertools.combinations(range(len(self.names)), 2):
            if self.beliefs:
                difference = self.beliefs.means.difference(first, second)
                summary, p = difference.summary(self.level), difference.p_value()
            else:
                one, other = (self.fit.estimates[self.number == k] for k in (first, second))
                summary, p = welch(one, other, self.level)
            tables.append(
                self._rows(summary, "difference", group=self.names[first], minus=self.names[second], p=p)
            )
        table = _by_parameter(tables)[DIFFERENCES] if tables else pd.DataFrame(columns=DIFFERENCES)
        return table.assign(p_holm=holm(table.p.to_numpy(float)))

    def _rows(self, summary: np.ndarray, middle: str, **more: object) -> pd.DataFrame:
        """A row for each free parameter."""
        model = self.fit.model
        scale = self.pooled.scales if self.pooled else "identity"
        columns = dict(zip([middle, "low", "high"], summary))
        return pd.DataFrame(
            {"model": model.name, "parameter": list(model.free), "scale": scale, **columns, **more}
        )


def _by_parameter(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
