"""Applies an experiment's measures and figures to its results."""

import functools
import importlib
import importlib.util
import inspect
import itertools
import math
import pkgutil
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dopatorch import studies
from dopatorch.analysis.comparison import Comparison, Objective
from dopatorch.analysis.measures import Measure
from dopatorch.analysis.statistics import number
from dopatorch.checks import validate
from dopatorch.errors import SettingError, Unknown, within
from dopatorch.experiments.assemble import locate
from dopatorch.experiments.blueprint import Blueprint
from dopatorch.studies.basic import evaluated, performance
from dopatorch.training.results import Results

PRODUCTS = {"measures": "Measure", "figures": "Plate"}
OVER_SEEDS: dict[str, Any] = {"mean": np.nanmean, "median": np.nanmedian, "count": np.nansum}


def _full_name(kind: str, name: str) -> str:
    """The import path of a listed function. The user's own module may have the name of a study."""
    topic, _, function = name.partition(".")
    if topic not in (module.name for module in pkgutil.iter_modules(studies.__path__)):
        return name
    study = importlib.import_module(f"{studies.__name__}.{topic}")
    if kind == "figures" and hasattr(study, f"plot_{function}"):
        return f"{study.__name__}.plot_{function}"
    is_built_in = inspect.getmodule(getattr(study, function, None)) is study
    if not is_built_in and importlib.util.find_spec(topic):
        return name
    return f"{study.__name__}.{function}"


def _kind(function: Any) -> str | None:
    """The list that a function belongs in, by its return annotation or else by the names that it uses."""
    names = str(function.__annotations__.get("return", function.__code__.co_names))
    kinds = [kind for kind, product in PRODUCTS.items() if re.search(rf"\b{product}\b", names)]
    return kinds[0] if len(kinds) == 1 else None


def _function(kind: str, entry: Any, trusted: bool) -> functools.partial:
    """An entry is `module.function`, or a mapping from that to its options."""
    if isinstance(entry, str):
        entry = {entry: {}}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise SettingError(f"each of {kind} must be a name, or one name with its options, and not {entry!r}")
    ((name, options),) = entry.items()
    function = locate(_full_name(kind, name), trusted)
    if not inspect.isfunction(function) or [*inspect.signature(function).parameters][:1] != ["results"]:
        raise SettingError(f"{name} in {kind} must be a function whose first argument is `results`")
    if (own := _kind(function)) not in (kind, None):
        raise SettingError(f"{name} is listed in {kind}, but it belongs in {own}")
    with within(f"{kind}.{name}"):
        checked = validate(function, object.__new__(Results), **options or {})
    return functools.partial(function, **{key: checked[key] for key in options or {}})


def _add(measures: dict[str, Measure], more: dict[str, Measure]) -> None:
    """Of two measures with one name, the later keeps it, and the earlier gets a number."""
    for name, measure in more.items():
        if name in measures and not np.array_equal(measures[name].values, measure.values, equal_nan=True):
            suffix = next(k for k in itertools.count(2) if f"{name}_{k}" not in measures)
            earlier = measures[name]
            if earlier.label == measure.label:
                earlier = earlier._replace(label=f"{earlier.label} ({suffix})")
            measures[f"{name}_{suffix}"] = earlier
        measures[name] = measure


class Analysis:
    """An experiment's measures and figures, found and checked before the training that they wait for."""

    def __init__(self, blueprint: Blueprint, trusted: bool = True) -> None:
        self.blueprint = blueprint
        for key, kind, none in (("measures", list, "[]"), ("figures", list, "[]"), ("objective", dict, "{}")):
            if not isinstance(value := getattr(blueprint, key), kind):
                raise SettingError(
                    f"{key}={value} is not valid: it must be a {kind.__name__}, such as {none}"
                )
        self.measures = [_function("measures", each, trusted) for each in blueprint.measures]
        self.figures = [_function("figures", each, trusted) for each in blueprint.figures]
        with within("objective"):
            self.objective = Objective(**validate(Objective, **blueprint.objective))

    def evaluate(self, results: Results) -> "Evaluation":
        """Adds the measures to `results.learners`. A learner that overflowed has none."""
        with results.environment(), np.errstate(all="ignore"):
            measures: dict[str, Measure] = {}
            for function in self.measures:
                _add(measures, function(results))
            _add(measures, evaluated(results))
            fallback = performance(results)
        columns = measures | {name: each for name, each in fallback.items() if name not in measures}
        if self.objective.measure not in columns:
            raise Unknown("objective.measure", self.objective.measure, columns)
        for name, measure in columns.items():
            column = pd.Series(measure.values, dtype="boolean" if measure.over_seeds == "count" else float)
            results.learners[name] = column.mask(results.overflowed) if results.overflowed.any() else column
        measures[self.objective.measure] = columns[self.objective.measure]
        return Evaluation(self, results, measures)


def _for_json(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(measure: Measure, figure: float, known: int, missing: int) -> str:
    if not known:
        return "not known" if missing else "–"
    if measure.over_seeds == "count":
        text = f"{figure:.0f} of {known}"
    else:
        text = measure.beyond if figure == math.inf else number(figure)
    return f"{text} ({missing} not known)" if missing else text


@dataclass
class Evaluation:
    """A run's results with their measures, and those summed up for each grid point."""

    analysis: Analysis
    results: Results
    measures: dict[str, Measure]

    @functools.cached_property
    def _by_point(self) -> dict[str, np.ndarray]:
        """Each measure as (grid points, seeds), with NaN where it is not known."""
        columns = {x: self.results.learners[x].to_numpy(float, na_value=np.nan) for x in self.measures}
        return {name: self.results.by_point(column) for name, column in columns.items()}

    @functools.cached_property
    def known(self) -> dict[str, np.ndarray]:
        """For each grid point, how many seeds have each measure."""
        return {name: (~np.isnan(values)).sum(1) for name, values in self._by_point.items()}

    @functools.cached_property
    def headline(self) -> dict[str, np.ndarray]:
        """For each grid point, each measure over the seeds that have it, and how many overflowed."""
        with warnings.catch_warnings(action="ignore"):  # no seed may have one
            figures = {
                x: OVER_SEEDS[each.over_seeds](self._by_point[x], 1) for x, each in self.measures.items()
            }
        figures = {name: np.where(self.known[name], x, np.nan) for name, x in figures.items()}
        return figures | {"overflowed": self.results.by_point(self.results.overflowed).sum(1)}

    @functools.cached_property
    def missing(self) -> dict[str, np.ndarray]:
        """For each grid point, how many seeds finished and still lack each measure."""
        finished = self.results.settings.seeds - self.headline["overflowed"]
        return {name: finished - known for name, known in self.known.items()}

    @property
    def objective(self) -> float:
        """At the best grid point. One without the measure, or with an overflow, is as bad as can be."""
        objective = self.analysis.objective
        scores = objective.sign * self.headline[objective.measure]
        counts = ~np.isnan(scores) & (self.headline["overflowed"] == 0)
        return objective.sign * float(scores.max(where=counts, initial=-math.inf))

    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds. JSON has no inf, so a figure that is not finite is null there."""
        missing = {f"{name}_missing": x for name, x in self.missing.items() if x.any()}
        columns = {key: self.results.points[key] for key in self.results.grid_keys} | self.headline | missing
        cells = zip(*(map(_for_json, column.tolist()) for column in columns.values()))
        return {
            "experiment": self.analysis.blueprint.experiment,
            **self.results.summary,
            "objective": _for_json(self.objective),
            "measures": {name: each.label for name, each in self.measures.items()},
            "results": [dict(zip(columns, row)) for row in cells],
        }

    @functools.cached_property
    def comparison(self) -> Comparison:
        """The grid points, ranked by the objective."""
        objective = self.analysis.objective
        meaning = self.measures[objective.measure].label
        return Comparison(self.results.learners, self.results.grid_keys, objective, meaning)

    def table(self) -> pd.DataFrame:
        """The headline as text."""
        headline = self.headline
        points = range(len(self.results.grid))
        text = {"setting": [self.results.label(k) for k in points]} if self.results.grid_keys else {}
        for name, measure in self.measures.items():
            cells = zip(headline[name], self.known[name], self.missing[name])
            text[measure.label] = [_cell(measure, *each) for each in cells]
        if self.results.overflowed.any():
            text["overflowed"] = [f"{n} of {self.results.settings.seeds}" for n in headline["overflowed"]]
        return pd.DataFrame(text)
