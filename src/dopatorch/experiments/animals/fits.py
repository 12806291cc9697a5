"""The result of `dopatorch.fit`: several models' fits to one table, and their report."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.analysis.page import Drawing, Section, draw
from dopatorch.animals.fitting import figures, inference_figures
from dopatorch.animals.fitting.choices import Choices
from dopatorch.animals.fitting.estimates import Pooled
from dopatorch.animals.fitting.fit import Fit, fit, interval_columns
from dopatorch.animals.fitting.groups import MAX_GROUPS, Groups
from dopatorch.animals.fitting.held_out import earlier, held_out
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.recovery import Check, best_for, check, confusion
from dopatorch.animals.fitting.selection import select
from dopatorch.animals.fitting.settings import FitSettings
from dopatorch.animals.fitting.simulated import described
from dopatorch.animals.fitting.stays import two_step_stays
from dopatorch.animals.settings import refuse_changed
from dopatorch.errors import BadValue, SettingError
from dopatorch.experiments.animals.findings import Findings
from dopatorch.experiments.animals.fit_report import UNCHECKED, matrix, medians, mix_ups, model_section
from dopatorch.experiments.animals.models import Models, configs_of, estimates_table, models
from dopatorch.machine import available_cores

LEVEL = 0.95  # of the groups' intervals, if the subjects have none
FEWEST_POOLED = 4


class Fits(Findings):
    """Models fitted to each subject's choices.

    Attributes:
        table: a row per subject and model, with the estimates and how well they fit, as in `fits.parquet`.
        warnings: what to know before relying on the estimates.
    """

    def __init__(
        self, data: Path | pd.DataFrame, choices: Choices, model: Models, settings: FitSettings
    ) -> None:
        chosen = models(model, settings.bounds, settings.priors)
        _require_sense(settings, chosen, choices)
        super().__init__(data, settings, model=configs_of(chosen))
        self._choices = choices
        self._settings = settings
        self._search: dict[str, Any] = {
            "restarts": settings.restarts,
            "seed": settings.seed,
            "engine": settings.engine,
            "threads": settings.threads or available_cores(),
            "hierarchical": settings.hierarchical,
        }
        early = earlier(choices, settings.held_out) if settings.held_out else None
        self._fits = [self._fit(each, early) for each in chosen]
        self._groups = [Groups(each, settings.intervals or LEVEL) for each in self._fits]
        self._is_ranking = len(chosen) > 1
        self._has_confusion = self._is_ranking and settings.confusion and settings.simulations > 0
        self.table = estimates_table(chosen, (each.table for each in self._fits))
        self.warnings = [warning for each in self._fits for warning in _doubts(each)]
        if settings.intervals:  # otherwise no chains run until a table needs them
            self.warnings += [warning for each in self._groups for warning in each.doubts()]
        self._group_count = self.table.group.nunique() if "group" in self.table else 0
        if self._group_count > MAX_GROUPS:
            self.warnings.append(
                f"The {self._group_count} groups are not compared: the limit is {MAX_GROUPS}."
            )

    def _fit(self, model: Model, early: Choices | None) -> Fit:
        fitted = fit(model, self._choices, **self._search)
        if isinstance(fitted.method, Pooled):
            fitted.method.draws = self._settings.draws
        table = fitted.table
        if self._settings.intervals:
            table = table.assign(**fitted.intervals(self._settings.intervals))
        if early:
            table = table.join(held_out(fitted, early, **self._search))
        return dataclasses.replace(fitted, table=table)

    def regressors(self) -> pd.DataFrame:
        """A row per trial and model, with the values, probabilities and δ, as in `trials.parquet`."""
        return pd.concat([each.regressors() for each in self._fits], ignore_index=True)

    def comparison(self) -> pd.DataFrame:
        """A row per model, with its totals over subjects. The lowest BIC, or iBIC, comes first."""
        score = "iBIC" if self._settings.hierarchical else "BIC"
        rows = []
        for each in self._fits:
            totals = {"NLL": each.table.nll.sum(), "AIC": each.table.aic.sum(), score: each.score}
            if self._settings.hierarchical:  # AIC counts the parameters as if each subject's were free
                del totals["AIC"]
            if self._settings.held_out:
                totals["held-out NLL"] = each.table.held_out_nll.sum()
            rows.append({"model": each.model.name, "parameters": len(each.model.free), **totals})
        table = pd.DataFrame(rows).round(1)
        table["best for"] = best_for(self._fits)
        table["on a bound"] = [each.table.at_bound.sum() for each in self._fits]
        return table.sort_values(score, kind="stable")

    def selection(self) -> pd.DataFrame:
        """Random-effects model selection, with a row per model, as in `selection.parquet`."""
        if not self._is_ranking:
            raise SettingError("a selection needs two or more models")
        found = select(
            np.column_stack([each.evidence for each in self._fits]), self._settings.frequency_prior
        )
        names = ("frequency", "exceedance", "protected_exceedance", "omnibus_risk")
        columns = {name: getattr(found, name) for name in names}
        return pd.DataFrame({"model": [each.model.name for each in self._fits], **columns})

    def confusion(self) -> pd.DataFrame:
        """Model recovery, with a row for each simulated and each fitted model, as in `confusion.parquet`."""
        if not self._has_confusion:
            raise SettingError("a confusion matrix needs two or more models, simulations, and confusion=true")
        return self._confusion.copy()

    def population(self) -> pd.DataFrame:
        """The typical parameters of all the subjects and of each group, as in `group.parquet`."""
        if not self._settings.hierarchical:
            raise SettingError("a population needs hierarchical=true")
        return _stacked([each.population for each in self._groups])

    def differences(self) -> pd.DataFrame:
        """A row per model, parameter and pair of groups, as in `differences.parquet`."""
        if not self._has_groups:
            raise SettingError(
                f"differences need 2 to {MAX_GROUPS} groups; name their column with columns.group="
            )
        return _stacked([each.differences for each in self._groups])

    def __repr__(self) -> str:
        lines = [f"Fits to {self._source}", self._ranking().to_string(index=False)]
        if "_confusion" in vars(self):
            lines += [matrix(self._confusion).to_string(index=False), *mix_ups(self._confusion)]
        elif self._is_ranking:
            lines.append(
                "See .confusion() before relying on the ranking." if self._has_confusion else UNCHECKED
            )
        speed = f"The search took {sum(each.seconds for each in self._fits):.2f} s."
        return "\n".join([*lines, *map(medians, self._fits), speed])

    @cached_property
    def _checks(self) -> dict[str, Check]:
        """They cost more than the fit, so they wait until a figure needs them."""
        count = self._settings.simulations
        return {each.model.name: check(each, count, **self._search) for each in self._fits if count}

    @cached_property
    def _confusion(self) -> pd.DataFrame:
        return confusion(list(self._checks.values()), **self._search)

    @property
    def _has_groups(self) -> bool:
        return 1 < self._group_count <= MAX_GROUPS

    def _tables(self) -> dict[str, pd.DataFrame]:
        further = {
            "group": (self._settings.hierarchical, self.population),
            "differences": (self._has_groups, self.differences),
            "selection": (self._is_ranking, self.selection),
            "confusion": (self._has_confusion, self.confusion),
        }
        tables = {name: make() for name, (exists, make) in further.items() if exists}
        return {"fits": self.table, "trials": self.regressors(), **tables}

    def _ranking(self) -> pd.DataFrame:
        table = self.comparison()
        if self._is_ranking:
            table["protected exceedance"] = self.selection().protected_exceedance.round(3)
        return table

    def _sections(self, directory: Path | None = None) -> list[Section]:
        best = min(self._fits, key=lambda each: each.score)
        staying = two_step_stays if self._choices.is_two_step else figures.win_stay
        behaviour: list[tuple[str, Drawing]] = [
            ("choices", partial(figures.time_course, best, self._checks.get(best.model.name))),
            ("staying", partial(staying, self._choices, self._checks)),
        ]
        task = described(self._choices) if self._checks else ""
        return [
            self._summary(directory),
            Section("Behaviour", task, figures=draw(behaviour, directory)),
            *(model_section(each, self._checks.get(each.fit.model.name), directory) for each in self._groups),
        ]

    def _summary(self, directory: Path | None) -> Section:
        caption = "Totals over subjects; lower is better. “Best for” and “on a bound” count subjects."
        section = Section(f"Fits to {self._source}", " ".join(self._choices.notes), list(self.warnings))
        section.tables.append((caption, self._ranking()))
        drawings: list[tuple[str, Drawing]] = [("comparison", partial(figures.comparison, self._fits))]
        if self._has_confusion:
            caption = "Model recovery: how many of the simulated subjects each model explains best."
            section.tables.append((caption, matrix(self._confusion)))
            section.warnings += mix_ups(self._confusion)
        elif self._is_ranking:
            section.warnings.append(UNCHECKED)
        if self._is_ranking:
            recovery = self._confusion if self._has_confusion else None
            drawings.append(("selection", partial(inference_figures.selection, self.selection(), recovery)))
        section.figures = draw(drawings, directory)
        section.details = {"Settings": self.config}
        return section


def _require_sense(settings: FitSettings, chosen: list[Model], choices: Choices) -> None:
    """Raises for settings that contradict each other, or could have no effect."""
    if settings.restarts and not any(each.free for each in chosen):
        raise BadValue("restarts", " has no effect, as equal bounds fix every parameter")
    if len(chosen) == 1:
        refuse_changed(settings, ["frequency_prior", "confusion"], "with one model")
    if not settings.simulations:
        refuse_changed(settings, ["confusion"], "with simulations=0")
    if settings.hierarchical:
        refuse_changed(settings, ["priors"], "with hierarchical=true, where the population is the prior")
    else:
        refuse_changed(settings, ["draws"], "without hierarchical=true")
    if settings.hierarchical and len(choices.subjects) < FEWEST_POOLED:
        count = len(choices.subjects)
        raise BadValue("hierarchical", f" needs {FEWEST_POOLED} subjects or more, and the table has {count}")
    ends = {name for each in chosen for name in interval_columns(each)}
    if settings.intervals and (taken := ends & {name for each in chosen for name in each.parameters}):
        raise SettingError(
            f"{min(taken)} is a parameter and the end of an interval; rename it, or add intervals=null"
        )


def _doubts(fitted: Fit) -> Iterator[str]:
    name = fitted.model.name
    if count := (~fitted.table.converged).sum():
        yield f"Subjects whose fit of {name} has not `converged`: {count}. Raise restarts=."
    if count := (fitted.table.trials <= len(fitted.model.free)).sum():
        yield f"Subjects with no more free choices than {name} has parameters: {count}. See `trials`."
    if isinstance(fitted.method, Pooled) and not fitted.method.is_at_rest:
        yield f"The population of {name} did not converge."
    if isinstance(fitted.method, Pooled) and any(each.prior for each in fitted.model.free.values()):
        yield f"The population takes the place of the priors of {name}."


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """A model without free parameters has no rows, whose columns would have no types."""
    return pd.concat([each for each in tables if len(each)] or tables, ignore_index=True)
