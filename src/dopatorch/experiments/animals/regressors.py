"""The result of `dopatorch.signals`: models' v and δ on a recording's clock, and their report."""

import dataclasses
import functools
from functools import partial
from pathlib import Path

import pandas as pd

from dopatorch.agents import Pavlovian
from dopatorch.analysis.page import Drawing, Section, draw
from dopatorch.animals.fitting.learners import in_float64
from dopatorch.animals.fitting.models import Model, Parameter
from dopatorch.animals.settings import refuse_changed
from dopatorch.animals.signals import figures
from dopatorch.animals.signals.fit import UNSTABLE, Player, require_traces, swings
from dopatorch.animals.signals.read import RUN
from dopatorch.animals.signals.sensor import Kernel, Session
from dopatorch.animals.signals.settings import SignalSettings
from dopatorch.animals.signals.simulated import photometry
from dopatorch.animals.signals.timeline import timeline
from dopatorch.checks import Index, NonNegative, validate
from dopatorch.errors import BadValue, SettingError
from dopatorch.experiments.animals.findings import Findings
from dopatorch.experiments.animals.models import Models, configs_of, estimates_table, models

FOLDER = "signal_model"
LISTED = 200  # rows of estimates in the page
FOR_A_TRACE = ("bounds", "drift", "held_out", "restarts")
RESERVED = ("subject", "model", "horizon", "gain", "explained", "held_out", "at_bound", "converged")


def _as_it_stands(model: Model) -> Model:
    """The model with each free parameter fixed at the value that its agent has."""
    parameters = dict(model.parameters)
    for name, each in model.free.items():
        value = functools.reduce(lambda part, key: part.settings[key], each.setting.split("."), model.agent)
        parameters[name] = Parameter(each.setting, (value, value))  # type: ignore[arg-type]
    return dataclasses.replace(model, parameters=parameters)


def _chosen(given: Models | Pavlovian, settings: SignalSettings, has_trace: bool) -> list[Model]:
    if has_trace:
        refuse_changed(settings, ["rate"], "with a trace")
    else:
        refuse_changed(settings, FOR_A_TRACE, "without a trace")
    if both := settings.values.keys() & settings.bounds.keys():
        raise BadValue(f"bounds.{min(both)}", f" has no effect, as values.{min(both)} fixes it")
    if isinstance(given, Pavlovian):
        given = Model(type(given).__name__, given, {})
    bounds = {**settings.bounds, **{name: (x, x) for name, x in settings.values.items()}}
    chosen = models(given, bounds, {}, FOLDER)
    for model in chosen:
        if not isinstance(model.agent, Pavlovian):
            raise SettingError(f"{model.name} needs an agent that only predicts, such as NeuronalTD")
        if unfit := [name for name, x in model.parameters.items() if x.prior or name in RESERVED]:
            raise SettingError(f"{model.name}'s {unfit[0]} may have neither a prior nor the name of a result")
    return chosen if has_trace else list(map(_as_it_stands, chosen))


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """With subjects and sessions as whole numbers, if they all are."""
    labels = [key for key in RUN if key in table]
    whole = [key for key in labels if pd.Series(table[key].unique()).str.fullmatch(r"0|[1-9]\d{0,14}").all()]
    return table.astype(dict.fromkeys(whole, int))


class Signals(Findings):
    """Models that were run through each subject's events and, given a trace, fitted to it.

    Attributes:
        table: a row per subject and model, with the parameters and how well they fit, as in `fits.parquet`.
        notes: how the events were understood.
        warnings: about events and fits that should not be relied on.
    """

    def __init__(
        self,
        data: Path | pd.DataFrame,
        events: pd.DataFrame,
        trace: pd.DataFrame | None,
        model: Models | Pavlovian,
        settings: SignalSettings,
        notes: list[str],
        trace_name: str | None = None,
    ) -> None:
        chosen = _chosen(model, settings, trace is not None)
        super().__init__(data, settings, trace=trace_name, model=configs_of(chosen))
        self._settings = settings
        self._line = timeline(events, trace, settings)
        self.notes = [*notes, *self._line.notes]
        with in_float64():
            task = Session(self._line, settings)
        if task.has_trace:
            require_traces(self._line, task)
        self._runs = {each.name: Player(each, self._line, task, settings).run() for each in chosen}
        self._parameters = {each.name: list(each.parameters) for each in chosen}
        self.table = _numbered(estimates_table(chosen, (run.table for run in self._runs.values())))
        poor_fits = self._poor_fits() if task.has_trace else []
        self.warnings = [*self._line.warnings, *self._instabilities(), *poor_fits]

    def _instabilities(self) -> list[str]:
        largest = {name: swings(run.steps).max() for name, run in self._runs.items()}
        return [
            f"The δ of {name} reaches {x:.0f} times the largest reward, so its learning may be unstable."
            for name, x in largest.items()
            if x > UNSTABLE
        ]

    def _poor_fits(self) -> list[str]:
        table = self.table
        faults = {
            "did not converge": ~table.converged,
            "has a negative gain, so that the trace goes against it,": table.gain < 0,
            "explains under 1% of the held-out trace": table.held_out < 0.01,
        }
        return [
            f"The fit of {name} {fault} for {count} of {table.subject.nunique()} subjects."
            for fault, where in faults.items()
            for name, count in table.model[where].value_counts().items()
        ]

    def regressors(self) -> pd.DataFrame:
        """A row per sample and model, with v and δ as the sensor would show them, as in `signals.parquet`."""
        return _numbered(pd.concat([run.signals for run in self._runs.values()], ignore_index=True))

    def steps(self) -> pd.DataFrame:
        """A row per step and model, with the reward, and v and δ themselves, as in `steps.parquet`."""
        return _numbered(pd.concat([run.steps for run in self._runs.values()], ignore_index=True))

    def comparison(self) -> pd.DataFrame:
        """A row per model, with its means over subjects. The most held-out variance explained comes first."""
        if "held_out" not in self.table:
            raise SettingError("models are compared by their fit to a trace; give one with trace=")
        table = self.table
        best = table.held_out == table.groupby("subject").held_out.transform("max")
        ranking = table.assign(best=best).groupby("model", sort=False, as_index=False)
        totals = ranking.agg({"held_out": "mean", "explained": "mean", "best": "sum", "at_bound": "sum"})
        headings = {
            "held_out": "held-out R²",
            "explained": "fitted R²",
            "best": "best for",
            "at_bound": "on a bound",
        }
        return totals.sort_values("held_out", ascending=False, kind="stable").rename(columns=headings)

    def simulate(self, noise: NonNegative = 0.2, seed: Index = 0) -> pd.DataFrame:
        """Photometry that follows the first model, with bleaching, noise and transients. It can be a `trace`.

        Args:
            noise: the standard deviation of white noise and of a slow wander, where a δ of 1 peaks at 1.
            seed: of all that is random.
        """
        validate(Signals.simulate, self, noise, seed)
        first = next(iter(self._runs.values())).signals
        return photometry(first, self._settings.regressor, Kernel.of(self._settings), noise, seed)

    def _order(self) -> list[str]:
        return self.comparison().model.tolist() if "held_out" in self.table else list(self._runs)

    def _medians(self) -> list[str]:
        lines = []
        for name in self._order():
            own = self._runs[name].table
            values = [f"{key} {own[key].median():.3g}" for key in self._parameters[name]]
            values += [f"horizon {own.horizon.median():.3g} s"] if "horizon" in own else []
            kind = ", median estimates" if "held_out" in own else ""
            lines.append(f"{name}{kind}: {', '.join(values) or 'no parameters'}.")
        return lines

    def __repr__(self) -> str:
        ranking = [self.comparison().round(4).to_string(index=False)] if "held_out" in self.table else []
        return "\n".join([f"Signals for {self._source}", *ranking, *self._medians()])

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"signals": self.regressors(), "steps": self.steps(), "fits": self.table}

    def _sections(self, directory: Path | None = None) -> list[Section]:
        order = self._order()
        signals = {name: self._runs[name].signals for name in order}
        drawings: list[tuple[str, Drawing]] = [
            ("events", partial(figures.events, signals, self._line.marks, self._settings.regressor))
        ]
        tables = []
        if "held_out" in self.table:
            drawings.append(("ranking", partial(figures.ranking, self.table, order)))
            caption = "Means over subjects; higher is better. The last two columns count subjects."
            tables.append((caption, self.comparison().round(4)))
        listed = self.table.head(LISTED).round(4)
        caption = f"{len(listed)} of {len(self.table)} rows. All are in fits.parquet."
        return [
            Section(
                f"Signals for {self._source}",
                " ".join(self.notes),
                self.warnings,
                tables,
                draw(drawings, directory),
                {"Settings": self.config},
            ),
            Section(
                "Parameters", " ".join(self._medians()), tables=[(caption, listed.astype(object).fillna(""))]
            ),
        ]
