"""The tables and sentences in which measured tracks are shown to a reader."""

from collections.abc import Sequence

import pandas as pd

from dopatorch.analysis.page import Section
from dopatorch.analysis.statistics import mean_interval, number, with_interval
from dopatorch.animals.tracking.comparison import headings
from dopatorch.animals.tracking.track import Track

LISTED = 300  # tracks in the page


def extent(table: pd.DataFrame, unit: str) -> str:
    """How many tracks and samples a table of tracks has, and how long and fast they are."""
    speed = f", mean speed {table.speed.mean():.1f} {unit}/s" if table.speed.notna().any() else ""
    return (
        f"{len(table):,} {'tracks' if len(table) > 1 else 'track'} with {table.samples.sum():,} samples, "
        f"of which {table.missing.sum():,} are missing. Gaps: {table.gaps.sum():,}. "
        f"Mean duration {table.duration.mean():.1f} s{speed}."
    )


def listing(tracks: Sequence[Track], table: pd.DataFrame, unit: str) -> Section:
    """The main measures of each track."""
    units = {"duration": "s", "latency": "s", "path_length": unit, "speed": f"{unit}/s", "mean_segment": unit}
    some = table[:LISTED]
    names = [track.name for track in tracks[:LISTED]]
    numbers = {f"{key.replace('_', ' ')} ({own})": some[key].map(number) for key, own in units.items()}
    counts = some[["reached", "crossings", "missing", "jumps", "gaps"]].dropna(axis=1, how="all")
    caption = "tracks.parquet has more."
    if len(tracks) > LISTED:
        caption = f"These are the first {LISTED}. {caption}"
    return Section("Each track", tables=[(caption, pd.DataFrame({"track": names, **numbers}).join(counts))])


def group_tables(
    animals: pd.DataFrame, differences: pd.DataFrame, unit: str
) -> list[tuple[str, pd.DataFrame]]:
    """The groups' means and their differences, each with its caption; or nothing, if there is no test."""
    if differences.empty:
        return []
    tests = "Welch's test and 95% interval. Holm's p is corrected for all of these rows."
    return [
        ("Means over the animals, with 95% intervals.", _means(animals, unit)),
        (tests, _differences(differences, headings(animals, unit))),
    ]


def _means(animals: pd.DataFrame, unit: str) -> pd.DataFrame:
    """A row per phase and measure, and a column per group, with its mean and 95% interval."""
    rows = []
    sizes = animals.groupby("group").subject.nunique()
    for phase, own in animals.groupby("phase", sort=False):
        for measure, heading in headings(own, unit).items():
            samples = {f"{name} (n = {n})": own[measure][own.group == name] for name, n in sizes.items()}
            means = {
                name: with_interval(*map(float, mean_interval(x.to_numpy()))) for name, x in samples.items()
            }
            rows.append({"phase": phase, "measure": heading, **means})
    return pd.DataFrame(rows)


def _differences(table: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """The table of differences as text, with these names for the measures."""
    return pd.DataFrame(
        {
            "phase": table.phase,
            "measure": table.measure.map(names),
            "groups": table.group + " − " + table.minus,
            "difference": list(map(with_interval, table.difference, table.low, table.high)),
            "p": table.p.map(_p_text),
            "p, Holm": table.p_holm.map(_p_text),
        }
    )


def _p_text(p: float) -> str:
    return number(float(f"{p:.2g}"))
