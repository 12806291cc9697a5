"""The tables and sentences in which a fit is shown to a reader."""

from functools import partial
from pathlib import Path

import pandas as pd

from dopatorch.analysis.page import Drawing, Section, draw
from dopatorch.analysis.statistics import number, with_interval
from dopatorch.animals.fitting import figures, inference_figures
from dopatorch.animals.fitting.fit import Fit, interval_columns
from dopatorch.animals.fitting.groups import Groups
from dopatorch.animals.fitting.recovery import Check

LISTED = 200  # rows of estimates in the page
WELL_RECOVERED = 0.5
UNCHECKED = "No recovery was simulated, so nothing shows that these data can tell the models apart."


def matrix(confusion: pd.DataFrame) -> pd.DataFrame:
    """The confusion matrix, with the model that ranks first at the end of each row."""
    names = confusion.simulated.unique()
    table = pd.DataFrame(confusion.subjects.to_numpy().reshape(len(names), -1), columns=names)
    table.insert(0, "simulated from", names)
    table["first for all"] = confusion.fitted[confusion["first"]].to_numpy()
    return table


def mix_ups(confusion: pd.DataFrame) -> list[str]:
    """A warning for each model that is not well recovered."""
    missed = confusion[(confusion.simulated == confusion.fitted) & (confusion.share < WELL_RECOVERED)]
    return [
        f"Of the subjects simulated from {row.simulated}, it is the best model for only {row.share:.0%}. "
        "So a low rank is weak evidence against it."
        for row in missed.itertuples()
    ]


def medians(fitted: Fit) -> str:
    """A sentence with the median of each parameter."""
    values = ", ".join(f"{name} {fitted.table[name].median():.3g}" for name in fitted.model.parameters)
    return f"{fitted.model.name}, median estimates: {values or 'no parameters'}."


def model_section(groups: Groups, check: Check | None, directory: Path | None) -> Section:
    """One model's population, differences, estimates and recovery."""
    fitted = groups.fit
    name = fitted.model.name
    level = f"{100 * groups.level:g}%"
    tables = []
    if len(groups.population):
        caption = f"The typical subject, with a {level} interval. EM's mean and sd are on the given scale."
        tables.append((caption, _readable(groups.population, "estimate")))
    if len(groups.differences):
        caption = f"Differences between the groups' means on the given scale, with {level} intervals."
        tables.append(
            (f"{caption} p_holm allows for the number of rows.", _readable(groups.differences, "difference"))
        )
    listed = fitted.table.head(LISTED).round(3)
    listed = listed.drop(columns=["model", "log_prior", *interval_columns(fitted.model)], errors="ignore")
    tables.append((f"{len(listed)} of {len(fitted.table)} subjects. All are in fits.parquet.", listed))
    drawings: list[tuple[str, Drawing]] = [
        (f"estimates_{name}", partial(inference_figures.estimates, groups)),
        (f"recovery_{name}", partial(figures.recovery, check)),
    ]
    return Section(name, medians(fitted), groups.doubts(), tables, draw(drawings, directory))


def _readable(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """With `column` and its interval in one cell."""
    cells = [with_interval(*row) for row in table[[column, "low", "high"]].to_numpy()]
    table = table.assign(**{column: cells}).drop(columns=["model", "low", "high"]).fillna({"group": "all"})
    return table.map(lambda x: number(x) if isinstance(x, float) else x)
