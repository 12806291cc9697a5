"""Figures of the water maze's measures, with the groups side by side."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Circle

from dopatorch.analysis.figures import COLOURS, Plate, band, panels, plate, wrapped
from dopatorch.analysis.statistics import mean_interval
from dopatorch.animals.tracking.comparison import SHARES, headings, phases
from dopatorch.animals.tracking.track import Disc, Track
from dopatorch.animals.tracking.zones import QUADRANTS, dwell

MOST_GROUPS = 6  # that are drawn apart
MODEL = COLOURS[2]
GROUP_COLOURS = [colour for colour in COLOURS if colour != MODEL]
SQUARES = 24  # across a map of the pool


def _groups(table: pd.DataFrame) -> pd.Series:
    """The name under which each row is drawn."""
    apart = table.group.nunique() <= MOST_GROUPS
    return table.group.fillna("Animals") if apart else pd.Series("Animals", table.index)


def _colours(table: pd.DataFrame) -> dict[str, str]:
    return dict(zip(sorted(set(_groups(table))), GROUP_COLOURS))


def _draw_means(axes: Axes, x: np.ndarray, samples: np.ndarray, **style: object) -> None:
    """The means of (animals, x), with their 95% intervals."""
    mean, low, high = np.transpose([mean_interval(column) for column in samples.T])
    axes.errorbar(x, mean, abs(np.array([low, high]) - mean), markersize=4, **style)  # type: ignore[arg-type]


def _animals(table: pd.DataFrame) -> pd.Series:
    """Whose each track is. One that names no subject is an animal by itself."""
    return table.subject.fillna("track " + table.track.astype("string"))


def _by_trial(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row per animal, and a column per trial of training."""
    table = table[~table.probe]
    return table[column].astype(float).groupby([_animals(table), table.order.astype(int)]).mean().unstack()


def draw_trials(axes: Axes, table: pd.DataFrame, column: str, heading: str, model: pd.DataFrame) -> None:
    """A column of a table of tracks over training, by group. The model's has a column for each trial."""
    colours = _colours(table)
    for k, (name, colour) in enumerate(colours.items()):
        own = _by_trial(table[_groups(table) == name], column)
        if own.size:
            x = own.columns.to_numpy() + 0.12 * (k - (len(colours) - 1) / 2)
            _draw_means(axes, x, own.to_numpy(), fmt="o-", color=colour, elinewidth=0.8, label=name)
    label = f"Actor-critic ({len(model)} seeds)"
    band(axes, model.columns.to_numpy(), model.to_numpy(float), color=MODEL, label=label)
    axes.update_datalim([(1, 0)])
    axes.autoscale_view()
    axes.set(xlabel="Trial", ylabel=heading, ylim=(0, None))
    axes.locator_params("x", integer=True)


def trials(table: pd.DataFrame, model: pd.DataFrame, unit: str) -> Plate:
    """The other measures over the trials of training, for the groups and the model."""
    shown = {key: text for key, text in headings(table[~table.probe], unit).items() if key != "latency"}
    figure, axes = wrapped(len(shown), 3, (3.2, 2.5))
    for panel, (column, heading) in zip(axes, shown.items()):
        draw_trials(panel, table, column, heading, _by_trial(model, column))
    return plate(
        figure,
        "Means over the animals, with 95% intervals, up to each escape. The model's paths are measured in "
        "the same way. It swims at one speed, and stops at its first touch of the platform.",
    )


def _draw_animals(axes: Axes, animals: pd.DataFrame, values: pd.DataFrame, colours: dict[str, str]) -> None:
    """A dot for each animal in each column of `values`, beside its group's mean."""
    width = 0.8 / len(colours)
    for k, (name, colour) in enumerate(colours.items()):
        own = values[_groups(animals) == name].to_numpy()
        x = np.arange(values.shape[1]) + width * (k - (len(colours) - 1) / 2)
        scatter = np.linspace(-0.35, 0, len(own))[:, None] * width
        axes.plot((x + scatter).ravel(), own.ravel(), ".", color=colour, alpha=0.5)
        _draw_means(axes, x + 0.2 * width, own, fmt="s", color=colour, label=name)
    axes.update_datalim([(0, 0)])
    axes.autoscale_view()
    axes.set_xticks(range(values.shape[1]), values.columns)
    axes.set(xlim=(-0.6, values.shape[1] - 0.4), ylim=(0, None))


def means(animals: pd.DataFrame, unit: str) -> Plate:
    """Each animal's mean of each measure, by group and phase."""
    shown = headings(animals, unit)
    figure, axes = wrapped(len(shown), 4, (2.5, 2.5))
    for panel, (column, heading) in zip(axes, shown.items()):
        values = animals.pivot(index=["group", "subject"], columns="phase", values=column)
        values = values[animals.phase.unique()].dropna(axis=1, how="all")
        who = values.index.to_frame()
        _draw_animals(panel, who, values, _colours(animals))
        panel.set_ylabel(heading)
    return plate(figure, "A dot is one animal's mean, and a square its group's, with a 95% interval.")


def quadrants(animals: pd.DataFrame) -> Plate:
    """Each animal's share of time in the four quadrants, by group and phase."""
    figure, axes = wrapped(animals.phase.nunique(), 2, (4.6, 2.8), sharey=True)
    for panel, (phase, own) in zip(axes, animals.groupby("phase", sort=False)):
        panel.axhline(0.25, color="black", linewidth=0.6, linestyle="--")
        _draw_animals(panel, own, own[SHARES].set_axis(QUADRANTS, axis=1), _colours(animals))
        panel.set(
            title=str(phase).capitalize(),
            ylabel="Share of time",
            ylim=(0, 1.1 * animals[SHARES].max(axis=None)),
        )
    return plate(
        figure,
        "The target quadrant is centred on the platform. A dot is one animal's mean, and a square its "
        "group's, with a 95% interval. The line is an even search. Every escape ends in the target, so only "
        "a probe is a fair test of memory.",
    )


def occupancy(searches: Sequence[Track], table: pd.DataFrame, pool: Disc, platform: Disc | None) -> Plate:
    """Where each group spent its time, in training and in each probe."""
    x, y = (centre + pool[2] * np.linspace(-1.2, 1.2, SQUARES + 1) for centre in pool[:2])
    maps = [np.histogramdd(each.position, (x, y), weights=dwell(each))[0].ravel() for each in searches]
    keys = [phases(table), _groups(table), _animals(table)]
    shares = pd.DataFrame(maps).groupby(keys).mean().groupby(level=[0, 1]).mean()
    rows = phases(table.sort_values(["probe", "order"])).unique()
    columns = list(_colours(table))
    figure, axes = panels(len(columns), len(rows), size=(3.0, 2.6))
    scale = PowerNorm(0.5, 0, 100 * shares.to_numpy().max())
    for (phase, group), own in shares.iterrows():
        panel = axes[list(rows).index(phase) * len(columns) + columns.index(group)]
        image = 100 * own.to_numpy().reshape(SQUARES, SQUARES).T
        mesh = panel.pcolormesh(x, y, image, cmap="Blues", norm=scale)
        panel.add_patch(Circle(pool[:2], pool[2], fill=False))
        if platform:
            panel.add_patch(Circle(platform[:2], platform[2], fill=False, edgecolor=COLOURS[1]))
        panel.set(title=f"{group}, {phase}", aspect="equal")
    for panel in axes:
        panel.set_axis_off()
    figure.colorbar(mesh, ax=axes, label="Time in each square (%)", shrink=0.8)
    return plate(
        figure,
        "Up to each escape, on a square-root scale. All animals count alike, and so do their trials.",
    )
