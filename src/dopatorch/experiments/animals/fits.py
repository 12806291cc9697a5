"""The result of `dopatorch.fit`: several models' fits to one table, and their report."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.analysis.page import Drawing, Section, draw
from dopatorch.animals.fitting import figures
from dopatorch.animals.fitting.choices import Choices
from dopatorch.animals.fitting.fit import Check, Fit, check, fit
from dopatorch.animals.fitting.held_out import earlier, held_out
from dopatorch.animals.fitting.settings import FitSettings
from dopatorch.animals.fitting.simulated import described
from dopatorch.animals.fitting.stays import two_step_stays
from dopatorch.errors import BadValue
from dopatorch.experiments.animals.findings import Findings
from dopatorch.experiments.animals.models import Models, models
from dopatorch.experiments.from_python import config_of
from dopatorch.machine import available_cores

LISTED = 200  # rows of estimates in the page
TOTALS = {"nll": "NLL", "aic": "AIC", "bic": "BIC", "held_out_nll": "held-out NLL"}


class Fits(Findings):
    """Models fitted to each subject's choices.

    Attributes:
        table: a row per subject and model, with the estimates and how well they fit, as in `fits.parquet`.
        warnings: about searches that did not converge.
    """

    def __init__(
        self, data: Path | pd.DataFrame, choices: Choices, model: Models, settings: FitSettings
    ) -> None:
        chosen = models(model, settings.bounds, settings.priors)
        if settings.restarts and not any(each.free for each in chosen):
            raise BadValue("restarts", " has no effect, as equal bounds fix every parameter")
        configs = {x.name: {"agent": config_of(x.agent), "parameters": x.parameters} for x in chosen}
        super().__init__(data, settings, model=configs)
        self._choices = choices
        self._simulations = settings.simulations
        self._search: dict[str, Any] = {
            "restarts": settings.restarts,
            "seed": settings.seed,
            "engine": settings.engine,
            "threads": settings.threads or available_cores(),
        }
        early = earlier(choices, settings.held_out) if settings.held_out else None
        self._fits = [fit(each, choices, **self._search) for each in chosen]
        if early:
            for each in self._fits:
                each.table[["held_out_nll", "held_out_trials"]] = held_out(each, early, **self._search)
        parameters = [name for each in chosen for name in each.parameters]
        table = pd.concat([each.table for each in self._fits], ignore_index=True)
        self.table = table[list(dict.fromkeys(["subject", "model", *parameters, *table]))]
        unconverged = table.model[~table.converged].value_counts()
        self.warnings = [
            f"The search of {name} did not converge for {count} subjects; see the column `converged`."
            for name, count in unconverged.items()
        ]

    def regressors(self) -> pd.DataFrame:
        """A row per trial and model, with the values, probabilities and δ, as in `trials.parquet`."""
        return pd.concat([each.regressors() for each in self._fits], ignore_index=True)

    def comparison(self) -> pd.DataFrame:
        """A row per model, with its totals over subjects. The lowest BIC comes first."""
        winners = np.argmin([each.table.bic for each in self._fits], axis=0)
        rows = [
            {"model": each.model.name, "parameters": len(each.model.free)}
            | {TOTALS[name]: round(each.table[name].sum(), 1) for name in TOTALS if name in each.table}
            | {"best for": (winners == k).sum(), "on a bound": each.table.at_bound.sum()}
            for k, each in enumerate(self._fits)
        ]
        return pd.DataFrame(rows).sort_values("BIC", kind="stable")

    def __repr__(self) -> str:
        ranking = self.comparison().to_string(index=False)
        speed = f"The search took {sum(each.seconds for each in self._fits):.2f} s."
        return "\n".join([f"Fits to {self._source}", ranking, *map(_medians, self._fits), speed])

    @cached_property
    def _checks(self) -> dict[str, Check]:
        """They cost more than the fit, so they wait until a figure needs them."""
        if not self._simulations:
            return {}
        return {each.model.name: check(each, self._simulations, **self._search) for each in self._fits}

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"fits": self.table, "trials": self.regressors()}

    def _sections(self, directory: Path | None = None) -> list[Section]:
        best = min(self._fits, key=lambda each: each.table.bic.sum())
        staying = two_step_stays if self._choices.is_two_step else figures.win_stay
        behaviour: list[tuple[str, Drawing]] = [
            ("choices", partial(figures.time_course, best, self._checks.get(best.model.name))),
            ("staying", partial(staying, self._choices, self._checks)),
        ]
        caption = "Totals over subjects; lower is better. The last two columns count subjects."
        task = described(self._choices)
        sections = [
            Section(
                f"Fits to {self._source}",
                " ".join(self._choices.notes),
                self.warnings,
                [(caption, self.comparison())],
                draw([("comparison", partial(figures.comparison, self._fits))], directory),
                {"Settings": self.config},
            ),
            Section("Behaviour", task if self._simulations else "", figures=draw(behaviour, directory)),
        ]
        for each in self._fits:
            name = each.model.name
            listed = each.table.drop(columns=["model", "log_prior"]).head(LISTED).round(3)
            table = (f"{len(listed)} of {len(each.table)} subjects. All are in fits.parquet.", listed)
            recovery = draw(
                [(f"recovery_{name}", partial(figures.recovery, self._checks.get(name)))], directory
            )
            sections.append(Section(name, _medians(each), tables=[table], figures=recovery))
        return sections


def _medians(fitted: Fit) -> str:
    values = ", ".join(f"{name} {fitted.table[name].median():.3g}" for name in fitted.model.parameters)
    return f"{fitted.model.name}, median estimates: {values or 'no parameters'}."
