"""What is typical of the subjects and of each group, and how the groups differ."""

import numpy as np
import pandas as pd
from scipy import special

from dopatorch.animals.fitting.estimates import Pooled
from dopatorch.animals.fitting.fit import Fit

MAX_GROUPS = 20
POPULATION = ["model", "parameter", "group", "subjects", "estimate", "low", "high", "scale", "mean", "sd"]
DIFFERENCES = ["model", "parameter", "group", "minus", "scale", "difference", "low", "high", "p", "p_holm"]


class Groups:
    """A fit's subjects by `group`. With one group, or over `MAX_GROUPS`, there is nothing to compare.

    Args:
        level: of the intervals.
    """

    def __init__(self, fitted: Fit, level: float) -> None:
        self.fit = fitted
        self.level = level
        self.number, names = pd.factorize(fitted.table.get("group", pd.Series()), sort=True)
        self.names = names.astype(str).to_numpy() if 1 < len(names) <= MAX_GROUPS else np.array([], object)
        self.second, self.first = np.triu_indices(len(self.names), 1)
        self.beliefs = []
        if isinstance(fitted.method, Pooled) and len(self.names):
            self.beliefs = fitted.method.beliefs_by(self.number)

    def population(self) -> pd.DataFrame:
        """A hierarchical fit's part of `group.parquet`. The rows of all the subjects have no `group`."""
        pooled = self.fit.method
        assert isinstance(pooled, Pooled)
        rows = []
        for k, name in enumerate(self.fit.model.free):
            labels = {"model": self.fit.model.name, "parameter": name, "scale": pooled.scales[k]}
            prior = {"mean": pooled.population.mean[k], "sd": np.sqrt(pooled.population.variance[k])}
            parts = [(pooled.beliefs[k], {"group": None, "subjects": len(pooled.values), **prior})]
            if self.beliefs:
                parts.append((self.beliefs[k], {"group": self.names, "subjects": np.bincount(self.number)}))
            for (_, means), columns in parts:
                estimate, low, high = pooled.value(
                    k, np.array([means.quantile(0.5), *means.interval(self.level)])
                )
                table = pd.DataFrame(labels | columns | {"estimate": estimate, "low": low, "high": high})
                rows += table.to_dict("records")
        return pd.DataFrame(rows, columns=POPULATION)

    def differences(self) -> pd.DataFrame:
        """This model's part of `differences.parquet`: a row for each parameter and pair of groups."""
        test = self._pooled_test if self.beliefs else self._welch_test
        pairs = {"group": self.names[self.first], "minus": self.names[self.second]}
        rows = []
        for k, name in enumerate(self.fit.model.free if len(self.names) else ()):
            labels = {"model": self.fit.model.name, "parameter": name}
            rows += pd.DataFrame(labels | pairs | test(k)).to_dict("records")
        table = pd.DataFrame(rows, columns=DIFFERENCES)
        return table.assign(p_holm=holm(table.p.to_numpy(float)))

    def _pooled_test(self, k: int) -> dict:
        """Of the groups' means in the mixed model, since the subjects' own estimates are shrunk."""
        assert isinstance(self.fit.method, Pooled)
        difference = self.beliefs[k].groups.differences(self.first, self.second)
        low, high = difference.interval(self.level)
        opposite = difference._replace(mean=-difference.mean)
        p = 2 * np.minimum(difference.below(0), opposite.below(0))
        scale = self.fit.method.scales[k]
        return {"scale": scale, "difference": difference.quantile(0.5), "low": low, "high": high, "p": p}

    @np.errstate(invalid="ignore", divide="ignore")
    def _welch_test(self, k: int) -> dict:
        summary = pd.Series(self.fit.estimates[:, k]).groupby(self.number).agg(["mean", "var", "count"])
        pairs = np.array([self.first, self.second])
        mean, variance, count = summary.to_numpy().T[:, pairs]
        difference = mean[0] - mean[1]
        squared_error = (variance / count).sum(0)
        freedom = squared_error**2 / ((variance / count) ** 2 / (count - 1)).sum(0)
        margin = special.stdtrit(freedom, (1 + self.level) / 2) * np.sqrt(squared_error)
        p = 2 * special.stdtr(freedom, -np.abs(difference) / np.sqrt(squared_error))
        ends = {"low": difference - margin, "high": difference + margin}
        return {"scale": "identity", "difference": difference, **ends, "p": p}


def holm(p: np.ndarray) -> np.ndarray:
    """The p-values, corrected for their number by Holm's method. NaN is no test."""
    order = np.argsort(p)
    tests = np.count_nonzero(~np.isnan(p))
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * (tests - np.arange(len(p))))
    return corrected.clip(max=1)
