"""The figures of a fit's uncertainty: which model, which parameters, and whether groups differ."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dopatorch.analysis.figures import COLOURS, GREY, Plate, panels, paragraph, wrapped
from dopatorch.animals.fitting.fit import interval_columns
from dopatorch.animals.fitting.groups import Groups

SHOWN_INTERVALS = 300  # subjects, beyond which the bars would merge


def selection(table: pd.DataFrame, confusion: pd.DataFrame | None) -> Plate:
    """Random-effects selection, beside the recovery of the models if it was simulated."""
    count = len(table)
    figure, (axes, *others) = panels(1 if confusion is None else 2, size=(3.2 + count / 6, 2 + count / 3))
    places = np.arange(count)
    axes.barh(places - 0.18, table.frequency, 0.34, label="Expected frequency")
    axes.barh(places + 0.18, table.protected_exceedance, 0.34, label="Protected exceedance")
    axes.axvline(1 / count, color=GREY, linestyle=":")
    axes.set_yticks(places, table.model)
    axes.set(xlim=(0, 1), ylim=(count - 0.5, -0.5), xlabel="Probability", title="Random-effects selection")
    figure.legend(loc="outside lower left", ncols=2)
    caption = (
        "The expected share of the population that follows each model, and the probability that it is the "
        f"most frequent one. That allows for a chance of {table.omnibus_risk.iloc[0]:.2g} that all are "
        "equally frequent, which is the dotted line."
    )
    if confusion is None:
        return Plate(figure, caption)
    _matrix(others[0], confusion.share.to_numpy().reshape(count, count), list(table.model))
    return Plate(
        figure,
        f"{caption} Beside it, subjects were simulated from the model of each row, and a cell is the share "
        "of them that the model of its column explains best. Trust a ranking as far as the diagonal is dark.",
    )


def _matrix(axes: Axes, shares: np.ndarray, names: list[str]) -> None:
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.6 else "black"
        axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Best fit", ylabel="Simulated", title="Model recovery")


def estimates(groups: Groups) -> Plate | None:
    """Each subject's estimates and intervals, by group. None if no parameter is free."""
    fit = groups.fit
    table = fit.table
    if not fit.model.free:
        return None
    number = groups.number if groups.names else np.zeros(len(table), int)
    population = groups.population if groups.pooled else None
    differences = groups.differences
    with_bars = interval_columns(fit.model)[0] in table and len(table) <= SHOWN_INTERVALS
    figure, every = wrapped(len(fit.model.free), 3 if len(groups.names) < 5 else 1, _size(len(groups.names)))
    for axes, name in zip(every, fit.model.free):
        for k, own in table.groupby(number):
            _subjects(axes, k, own.sort_values(name), name, with_bars)
        if population is not None:
            typical = population[population.parameter == name].tail(number.max() + 1)
            for k, row in enumerate(typical.itertuples()):
                axes.fill_between([k - 0.45, k + 0.45], row.low, row.high, color="black", alpha=0.12, lw=0)
                axes.hlines(row.estimate, k - 0.45, k + 0.45, color="black")
        axes.set_xticks(range(len(groups.names)), [x[:16] for x in groups.names])
        axes.set(ylabel=name, xlabel="" if groups.names else "Subjects, by estimate")
        if len(groups.names) == 2:
            axes.set_title(f"p = {differences.p[differences.parameter == name].item():.2g}")
    level = f"{100 * groups.level:g}%"
    return Plate(
        figure,
        paragraph(
            f"The estimates of {fit.model.name}. A dot is a subject, in the order of its estimate.",
            f"Its bar is a {level} interval." if with_bars else "",
            f"The black line is the typical subject, with a {level} interval."
            if population is not None
            else "",
            "The p-values of the differences are not corrected." if len(groups.names) == 2 else "",
        ),
    )


def _size(groups: int) -> tuple[float, float]:
    return (2.7, 2.5) if groups < 5 else (1.1 * groups, 2)


def _subjects(axes: Axes, place: int, own: pd.DataFrame, name: str, with_bars: bool) -> None:
    x = place + np.linspace(-0.42, 0.42, len(own) + 2)[1:-1]
    colour = COLOURS[place % 6]
    if with_bars:
        axes.vlines(x, own[f"{name}_low"], own[f"{name}_high"], color=colour, alpha=0.4, linewidth=0.8)
    axes.plot(x, own[name], "o", color=colour, markersize=2.5)
