"""The files that a fit writes."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dopatorch import files
from dopatorch.analysis.page import Drawing, Section, draw, write_page
from dopatorch.animals.fitting import figures
from dopatorch.animals.fitting.fit import Check, Fit

LISTED = 200  # rows of estimates in the page
SCHEDULED = "Simulated agents are rewarded with the probabilities that the table gives for each trial."
RESAMPLED = (
    "The table does not say what the other arms would have paid, so a simulated agent draws its reward from "
    "what the subject got from the same arm at about the same time. That blurs a schedule that changes, and "
    "then even the true model follows the subject loosely. If you have the schedule, set columns.schedule."
)


def ranking(fits: Sequence[Fit]) -> pd.DataFrame:
    """The models' totals over subjects, best first."""
    winners = np.argmin([fit.table.bic for fit in fits], axis=0)
    rows = [
        {"model": fit.model.name, "parameters": len(fit.model.free)}
        | {name.upper(): round(fit.table[name].sum(), 1) for name in ("nll", "aic", "bic")}
        | {"best for": (winners == k).sum(), "on a bound": fit.table.at_bound.sum()}
        for k, fit in enumerate(fits)
    ]
    return pd.DataFrame(rows).sort_values("BIC", kind="stable")


def medians(fit: Fit) -> str:
    values = ", ".join(f"{name} {fit.table[name].median():.3g}" for name in fit.model.parameters)
    return f"{fit.model.name}, median estimates: {values}."


def warnings(fits: Sequence[Fit]) -> list[str]:
    return [
        f"The search of {fit.model.name} did not converge for {count} subjects; see the column `converged`."
        for fit in fits
        if (count := (~fit.table.converged).sum())
    ]


def write_tables(fits: Sequence[Fit], directory: Path) -> pd.DataFrame:
    """Writes `fits.parquet` and `trials.parquet`, and returns the second."""
    parameters = [name for fit in fits for name in fit.model.parameters]
    estimates = pd.concat([fit.table for fit in fits], ignore_index=True)
    estimates = estimates[list(dict.fromkeys(["subject", "model", *parameters, *estimates]))]
    trials = pd.concat([fit.regressors() for fit in fits], ignore_index=True)
    files.write_tables(directory, fits=estimates, trials=trials)
    return trials


def write_report(
    title: str,
    fits: Sequence[Fit],
    checks: Mapping[str, Check],
    trials: pd.DataFrame,
    config: str,
    directory: Path,
) -> None:
    choices, best = fits[0].choices, min(fits, key=lambda fit: fit.table.bic.sum())
    regressors = trials[trials.model == best.model.name]
    caption = "Totals over subjects; lower is better. The last two columns count subjects."
    behaviour: list[tuple[str, Drawing]] = [
        ("choices", partial(figures.time_course, best, regressors, checks.get(best.model.name))),
        ("staying", partial(figures.win_stay, choices, checks)),
    ]
    task = RESAMPLED if choices.schedule is None else SCHEDULED
    sections = [
        Section(
            title,
            " ".join(choices.notes),
            warnings(fits),
            [(caption, ranking(fits))],
            draw([("comparison", partial(figures.comparison, fits))], directory),
            {"Settings": config},
        ),
        Section("Behaviour", task if checks else "", figures=draw(behaviour, directory)),
    ]
    for fit in fits:
        name = fit.model.name
        recovery = [(f"recovery_{name}", partial(figures.recovery, checks[name]))] if checks else []
        listed = fit.table.drop(columns=["model", "log_prior"]).head(LISTED).round(3)
        table = (f"{len(listed)} of {len(fit.table)} subjects. All are in fits.parquet.", listed)
        sections.append(Section(name, medians(fit), tables=[table], figures=draw(recovery, directory)))
    write_page(directory, sections)
