"""How a result depends on the settings. These take a `Comparison`, and a report adds them to any sweep."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from dopatorch.analysis.comparison import MOST_RIVALS, Comparison
from dopatorch.analysis.figures import COLOURS, WIDE, Plate, band, panels, plate, wrapped
from dopatorch.analysis.figures.limits import past_the_start, worst_shown
from dopatorch.analysis.figures.selection import with_overflows
from dopatorch.analysis.statistics import block_means, mean_interval
from dopatorch.studies.curves import STEPS, band_by_steps, step_blocks
from dopatorch.training.series import block_ends, finishing_steps

Table = Callable[[pd.DataFrame], np.ndarray]
MOST_KEYS = 4
MOST_LEVELS = 40
BEST = 5
BLOCKS = 50  # points on a learning curve
MARKERS = "osD^PXv"  # one fewer than the colours, so that the pairs do not soon repeat


def _tuned(comparison: Comparison) -> list[str]:
    """The keys that vary within a rival."""
    return [key for key in comparison.varied if key not in comparison.rival_keys]


def _style(rival: int) -> dict[str, Any]:
    return {"color": COLOURS[rival % len(COLOURS)], "marker": MARKERS[rival % len(MARKERS)], "markersize": 4}


def _in_order(values: pd.Series) -> list:
    """The distinct values. Numbers come first and by size, even as text, and then the rest as swept."""
    distinct = values.sort_index().dropna().drop_duplicates()
    return list(distinct.sort_values(key=lambda x: pd.to_numeric(x, errors="coerce"), kind="stable"))


def _is_numeric(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)


def _lopsidedness(places: np.ndarray) -> float:
    """How far their mean is from the middle of their range, as a share of that range."""
    return round(abs((places.mean() - places.min()) / np.ptp(places) - 0.5), 6)


def _positions(axes: Axes, values: pd.Series) -> pd.Series:
    """Where values go along the x axis, which this sets up for them."""
    if not _is_numeric(values):
        names = _in_order(values)
        axes.set_xticks(range(len(names)), map(str, names), rotation=20, ha="right")
        axes.set_xlim(-0.5, len(names) - 0.5)
        return values.map({name: k for k, name in enumerate(names)}).astype(float)
    levels = values.dropna().unique().astype(float)
    if 0 < 10 * levels.min() <= levels.max() and _lopsidedness(np.log(levels)) < _lopsidedness(levels):
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    return values.astype(float)


def _scores(comparison: Comparison, held_out: bool) -> pd.Series:
    """Each setting's mean. One with an overflowed seed has no honest mean."""
    ranking = comparison.ranking
    scores = ranking.held_out_score if held_out else comparison.rows.groupby("setting").score.mean()
    return scores[ranking.index].mask(ranking.overflowed > 0)


def _axis_label(comparison: Comparison) -> str:
    first, space, rest = comparison.quantity.partition(" ")
    is_word = first.islower() and len(first) > 2  # and not δ or v
    return (first.capitalize() if is_word else first) + space + rest


def _curve(
    axes: Axes, comparison: Comparison, x: pd.Series, y: pd.Series, held_out: bool, **style: Any
) -> None:
    """Draw the best setting at each of a rival's places. `x` and `y` are by setting, best first."""
    if x.isna().all():  # it has no such setting
        axes.axhline(y.iloc[0], color=style["color"], linestyle=":")
        axes.plot([], **style)  # for the legend
        return
    if x.nunique() > MOST_LEVELS:
        axes.plot(x, y, ".", color=style["color"], label=style["label"], markersize=3, rasterized=True)
        return
    best = x.dropna().drop_duplicates().sort_values()
    axes.plot(best, y[best.index], **style)
    best = best[y[best.index].notna()]
    for setting, place in best.items():
        _, low, high = mean_interval(comparison.scores(setting, held_out).to_numpy())
        axes.vlines(place, low, high, style["color"], linewidth=0.8)


def _worst_shown(comparison: Comparison, scores: pd.Series, drawn: np.ndarray) -> float:
    leaders = scores[[rows.index[0] for rows in comparison.rivals.values()]]
    return worst_shown(drawn, leaders.to_numpy(), comparison.objective.sign)


def _leave_off(axes: list[Axes], comparison: Comparison, scores: pd.Series) -> str:
    """End the shared y axis before any scores that are far behind, and mark them. Returns a note on that."""
    sign = comparison.objective.sign
    lines = [(panel, line) for panel in axes for line in panel.lines]
    drawn = np.concatenate([line.get_ydata() for _, line in lines])
    drawn = drawn[np.isfinite(drawn)]
    edge = _worst_shown(comparison, scores, drawn)
    if not (sign * drawn < sign * edge).any():
        return ""
    for panel, line in lines:
        x, y = np.asarray(line.get_xydata()).T
        if len(off := x[sign * y < sign * edge]):
            marker = "v" if sign > 0 else "^"
            panel.plot(off, np.full(len(off), edge), marker, c=line.get_color(), mfc="white", clip_on=False)
    best = drawn.max() if sign > 0 else drawn.min()
    axes[0].set_ylim(*sorted([edge, best + (best - edge) / 8]))
    return "An open triangle marks a result off the axis."


def sensitivity(comparison: Comparison) -> Plate | None:
    """A parameter study: each rival's score against each key and, if any learners diverged, their share."""
    ranking = comparison.ranking
    tuned = _tuned(comparison)
    if not (keys := (tuned or comparison.varied)[:MOST_KEYS]):
        return None
    rivals = comparison.rivals if tuned else {"": ranking}
    picked = len(tuned or comparison.varied) > 1
    held_out = picked and not comparison.rows.picks.all()
    scores = _scores(comparison, held_out)
    diverges = bool(ranking.diverged.any())
    size = (3.6, 2.9) if len(keys) > 1 else WIDE
    figure, axes = panels(len(keys), 2 if diverges else 1, size=size, sharex="col", sharey="row")
    for k, key in enumerate(keys):
        x = _positions(axes[k - len(keys)], ranking[key])  # of the bottom row, which has the labels
        joined = _is_numeric(ranking[key]) and x.nunique() <= MOST_LEVELS
        for rival, (name, rows) in enumerate(rivals.items()):
            style = _style(rival)
            style["linestyle"] = "-" if joined else ""
            _curve(axes[k], comparison, x[rows.index], scores[rows.index], held_out, label=name, **style)
            if diverges:
                counts = rows.groupby(x)[["diverged", "judged"]].sum()
                axes[len(keys) + k].plot(100 * counts.diverged / counts.judged, **style)
        axes[k].set(xlabel=key, ylabel=_axis_label(comparison) if k == 0 else "")
        if diverges:
            below = axes[len(keys) + k]
            below.set(xlabel=key, ylabel="Divergent or overflowed (%)" if k == 0 else "", ylim=(-3, 103))
            axes[k].set_xlabel("")
    off_axis = _leave_off(axes[: len(keys)], comparison, scores)
    lacking = any(rows[key].isna().all() for rows in rivals.values() for key in keys)
    scattered = [rows[key].nunique() > MOST_LEVELS for rows in rivals.values() for key in keys]
    intervals = "" if all(scattered) else ", with 95% confidence intervals"
    at_best = (
        "Each point of a curve is at the best of the other settings, so a flat line means that they can "
        "make up for this one."
    )
    return plate(
        figure,
        f"Means over {'the held-out' if held_out else 'all'} seeds{intervals}.",
        at_best if picked and not all(scattered) else "",
        "Each small dot is one setting, whatever its other values." if any(scattered) else "",
        "A dotted line is the best result of one that lacks the setting." if lacking else "",
        off_axis,
        "A setting with an overflowed seed has no result." if ranking.overflowed.any() else "",
        "Below is the share that diverged, of the learners for which that is known." if diverges else "",
    )


def heat_maps(comparison: Comparison) -> Plate | None:
    """Each rival's score over each pair of keys, at the best of the other keys."""
    tuned = _tuned(comparison)
    keys = [key for key in tuned[:MOST_KEYS] if comparison.ranking[key].nunique() <= MOST_LEVELS]
    picked = len(tuned) > 2
    held_out = picked and not comparison.rows.picks.all()
    scores = _scores(comparison, held_out)
    tables = []
    for x, y in itertools.combinations(keys, 2):
        for name, rows in list(comparison.rivals.items())[:MOST_RIVALS]:
            cells = rows.assign(score=scores).dropna(subset=[x, y]).drop_duplicates([x, y])
            table = cells.pivot(index=y, columns=x, values="score")
            if table.size:
                tables.append((name, table.loc[_in_order(cells[y]), _in_order(cells[x])]))
    if not tables:
        return None
    figure, axes = wrapped(len(tables), 3, (3.5 if len(tables) > 1 else 5.0, 3.3))
    shown = np.concatenate([table.to_numpy().ravel() for _, table in tables])
    finite = shown[np.isfinite(shown)]
    sign = comparison.objective.sign
    worst = _worst_shown(comparison, scores, finite)
    limits = sorted([worst, sign * (sign * finite).max()]) if len(finite) else (0, 1)
    for panel, (name, table) in zip(axes, tables):
        colours = "viridis" if sign > 0 else "viridis_r"
        image = panel.imshow(table, colours, origin="lower", aspect="auto", clim=limits)
        for axis, levels in ((panel.xaxis, table.columns), (panel.yaxis, table.index)):
            ticks = range(0, len(levels), math.ceil(len(levels) / 10))
            axis.set_ticks(
                ticks, [f"{v:.3g}" if isinstance(v, float) else str(v) for v in levels[list(ticks)]]
            )
        panel.tick_params("x", rotation=45)
        panel.set(title=name, xlabel=table.columns.name, ylabel=table.index.name, facecolor="#dddddd")
    beyond = "neither"
    if (sign * finite < sign * worst).any():
        beyond = "min" if sign > 0 else "max"
    figure.colorbar(image, ax=axes, label=_axis_label(comparison), shrink=0.9, extend=beyond)
    return plate(
        figure,
        f"The mean over {'the held-out' if held_out else 'all'} seeds, for each pair of settings.",
        "Each cell is at the best of the other settings." if picked else "",
        f"Only the first {MOST_RIVALS} are shown." if len(comparison.rivals) > MOST_RIVALS else "",
        "Yellow is good. Grey cells overflowed, have no finite result or were not run.",
    )


def best_curves(
    comparison: Comparison, column: str, table: Table, steps: Table | None = None
) -> Plate | None:
    """The learning curves of each rival's best setting or, with no rivals, of the best few settings.

    `table` takes some of the comparison's rows, and gives their `column` as (learners, episodes). `steps`
    gives their steps, against which the curves are drawn if all learners had `total_steps`.
    """
    rows = comparison.rows
    if "episodes" in rows and rows.episodes.max() == 1:  # which makes no curve
        return None
    figure, (axes,) = panels(size=WIDE)
    has_budget = "steps" in rows and rows.steps.notna().all()
    if comparison.rival_keys:
        shown = [each.index[0] for each in comparison.rivals.values()]
        heading = f"The best setting of each {' and '.join(comparison.rival_keys)}"
        if len(shown) > MOST_RIVALS:
            shown = [setting for setting in comparison.ranking.index if setting in shown][:MOST_RIVALS]
            heading += f", for the best {MOST_RIVALS}"
    else:
        shown = list(comparison.ranking.index[:BEST])
        heading = f"The best {len(shown)} settings"
    if len(shown) == len(comparison.ranking):
        heading = "Each setting"
    seeds = "one seed" if rows.picks.all() else "all seeds"
    if len(shown) < len(comparison.ranking) and not rows.picks.all():
        rows = rows[~rows.picks]  # the seeds that picked a setting would flatter it
        seeds = "the held-out seeds"
    block = 1
    method = ""
    for k, setting in enumerate(shown):
        lost = rows.overflowed[rows.setting == setting].sum()
        if len(sound := rows[(rows.setting == setting) & ~rows.overflowed]):
            values = table(sound)
            style = {"label": with_overflows(comparison.label(setting), lost), "color": _style(k)["color"]}
            if steps and has_budget:
                ends = block_ends(int(sound.steps.min()), BLOCKS)
                when = finishing_steps(steps(sound), sound.episodes.to_numpy())
                band_by_steps(axes, values, when, ends, **style)
                method = step_blocks(ends)
                continue
            values = values[:, : max(1, sound.episodes.min())] if "episodes" in sound else values
            episodes, means = block_means(values, BLOCKS)
            block = max(block, math.ceil(values.shape[1] / BLOCKS))
            band(axes, episodes + 1, means, **style)
    axes.set(xlabel=STEPS if method else "Episode", ylabel=column.capitalize())
    axes.locator_params("x", integer=True)
    return plate(
        figure,
        f"{heading}: means over {seeds}, with 95% confidence intervals if there are several.",
        f"Each point averages {block:,} episodes." if block > 1 else method,
        past_the_start(axes),
    )
