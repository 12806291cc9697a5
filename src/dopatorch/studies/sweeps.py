"""How a result depends on the settings. These take a `Comparison`, and a report adds them to any sweep."""

import itertools
import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from dopatorch.analysis.comparison import Comparison
from dopatorch.analysis.figures import COLOURS, GREY, WIDE, Plate, band, panels, paragraph, plate
from dopatorch.analysis.figures.selection import with_overflows
from dopatorch.analysis.statistics import block_means, mean_interval

MOST_KEYS = 4
MOST_LEVELS = 40
BEST = 5


def _varied(comparison: Comparison) -> list[str]:
    """The first few keys that have more than one value."""
    return [key for key in comparison.keys if comparison.ranking[key].nunique() > 1][:MOST_KEYS]


def _positions(axes: Axes, values: pd.Series) -> np.ndarray:
    """Where values go along the x axis, which this sets up for them."""
    if not pd.api.types.is_numeric_dtype(values) or pd.api.types.is_bool_dtype(values):
        codes, names = pd.factorize(values.astype(str), sort=True)
        axes.set_xticks(range(len(names)), names, rotation=20, ha="right")
        axes.set_xlim(-0.5, len(names) - 0.5)
        return codes
    if values.min() > 0 and values.max() > 20 * values.min():
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    return values.to_numpy(float)


def _scores(comparison: Comparison) -> pd.Series:
    """Held-out scores where there are any. A setting with an overflowed seed has no honest mean."""
    ranking = comparison.ranking
    scores = ranking.picking_score if comparison.rows.picks.all() else ranking.held_out_score
    return scores.mask(ranking.overflowed > 0)


def sensitivity(comparison: Comparison) -> Plate | None:
    """The score against each key that varies and, if any learners diverged, their share."""
    if not (keys := _varied(comparison)):
        return None
    ranking = comparison.ranking
    scores = _scores(comparison)
    diverges = bool(ranking.diverged.any())
    several = len(keys) > 1
    figure, axes = panels(len(keys), 2 if diverges else 1, size=(3.6 if several else 5.5, 2.7), sharey="row")
    for k, key in enumerate(keys):
        x = pd.Series(_positions(axes[k], ranking[key]), ranking.index)
        axes[k].plot(x, scores, ".", color=GREY, markersize=3, label="Each setting", rasterized=True)
        ordered = pd.api.types.is_numeric_dtype(ranking[key]) and x.nunique() <= MOST_LEVELS
        marks = "o-" if ordered else "o"
        if x.nunique() <= MOST_LEVELS:
            best = x.drop_duplicates().sort_values()
            _, low, high = np.array([mean_interval(comparison.held_out(each)) for each in best.index]).T
            shown = scores[best.index]
            axes[k].plot(best, shown, marks, markersize=4, label="With the best of the other settings")
            axes[k].vlines(best[shown.notna()], low[shown.notna()], high[shown.notna()])
        axes[k].set(xlabel=key, ylabel=comparison.objective.measure if k == 0 else "")
        if diverges:
            below = axes[len(keys) + k]
            counts = ranking.groupby(_positions(below, ranking[key]))[["diverged", "judged"]].sum()
            below.plot(100 * counts.diverged / counts.judged, marks, color=COLOURS[1], markersize=4)
            below.set(xlabel=key, ylabel="Divergent or overflowed (%)" if k == 0 else "", ylim=(-3, 103))
    caption = paragraph(
        "The result against each setting, on held-out seeds, with 95% confidence intervals.",
        "A flat line means that the others can make up for this one." if several else "",
        "A setting with an overflowed seed has no result." if ranking.overflowed.any() else "",
        "Below is the share that diverged, of the learners for which that is known." if diverges else "",
    )
    return plate(figure, caption) if several else Plate(figure, caption)  # one key needs no legend


def heat_maps(comparison: Comparison) -> Plate | None:
    """The score over each pair of keys that vary, at the best of the other keys."""
    ranking = comparison.ranking.assign(score=_scores(comparison))
    keys = [key for key in _varied(comparison) if ranking[key].nunique() <= MOST_LEVELS]
    if not (pairs := list(itertools.combinations(keys, 2))):
        return None
    columns = min(3, len(pairs))
    figure, axes = panels(columns, len(pairs) // columns, size=(3.7 if columns > 1 else 5.0, 3.3))
    tables = [ranking.drop_duplicates([x, y]).pivot(index=y, columns=x, values="score") for x, y in pairs]
    finite = np.concatenate([table.to_numpy()[np.isfinite(table)] for table in tables])
    limits = (finite.min(), finite.max()) if len(finite) else (0, 1)
    for panel, (x, y), table in zip(axes, pairs, tables):
        colours = "viridis" if comparison.objective.sign > 0 else "viridis_r"
        image = panel.imshow(table, colours, origin="lower", aspect="auto", clim=limits)
        for axis, levels in ((panel.xaxis, table.columns), (panel.yaxis, table.index)):
            ticks = range(0, len(levels), math.ceil(len(levels) / 10))
            axis.set_ticks(
                ticks, [f"{v:.2g}" if isinstance(v, float) else str(v) for v in levels[list(ticks)]]
            )
        panel.tick_params("x", rotation=45)
        panel.set(xlabel=x, ylabel=y, facecolor="#dddddd")
    figure.colorbar(image, ax=axes, label=comparison.objective.measure, shrink=0.9)
    others = " at the best of the other settings," if len(comparison.keys) > 2 else ""
    return Plate(
        figure,
        f"The result for each pair of settings,{others} on held-out seeds. "
        "Yellow is good. Grey cells overflowed, have no finite result or were not run.",
    )


def best_curves(comparison: Comparison, column: str, table: Callable[[pd.DataFrame], np.ndarray]) -> Plate:
    """The learning curves of the best settings.

    `table` takes some of the comparison's rows, and gives their `column` as (learners, episodes).
    """
    figure, (axes,) = panels(size=WIDE)
    rows = comparison.rows
    top = comparison.ranking.head(BEST)
    seeds = "one seed"
    if not rows.picks.all():  # the seeds that picked a setting would flatter it
        rows = rows[~rows.picks]
        seeds = "their held-out seeds"
    for setting in top.index:
        lost = rows.overflowed[rows.setting == setting].sum()
        if len(sound := rows[(rows.setting == setting) & ~rows.overflowed]):
            episodes, means = block_means(table(sound), 200)
            band(axes, episodes + 1, means, label=with_overflows(comparison.label(setting), lost))
    axes.set(xlabel="Episode", ylabel=column.capitalize())
    return plate(
        figure,
        f"The best {len(top)} settings: means over {seeds}, with 95% confidence intervals if there are "
        "several. Settings that end alike may differ in how soon they get there.",
    )
