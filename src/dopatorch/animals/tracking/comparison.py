"""Groups side by side, with the animal as the unit."""

import itertools

import pandas as pd

from dopatorch.analysis.statistics import holm, welch
from dopatorch.animals.tracking.zones import QUADRANTS

TRAINING = "training"
MOST_GROUPS = 20
DIFFERENCES = ["phase", "measure", "group", "minus", "difference", "low", "high", "p"]
SHARES = [f"quadrant_{name}" for name in QUADRANTS]


def headings(table: pd.DataFrame, unit: str) -> dict[str, str]:
    """The columns of a table of tracks or animals by which groups are compared, and what to call them."""
    known = {
        "latency": "Latency (s)",
        "path_length": f"Path length ({unit})",
        "speed": f"Speed ({unit}/s)",
        "thigmotaxis": "Share of time by the wall",
        "quadrant_target": "Share in the target quadrant",
        "platform_distance": f"Distance to platform ({unit})",
        "crossings": "Platform crossings",
        **{key: f"Share in {key.removeprefix('zone_')}" for key in table if str(key).startswith("zone_")},
    }
    return {key: text for key, text in known.items() if key in table and table[key].notna().any()}


def phases(tracks: pd.DataFrame) -> pd.Series:
    """Each track's phase: `training`, or `probe`, which has a number if an animal had several."""
    probes = tracks[tracks.probe].sort_values("order", kind="stable")
    numbers = probes.groupby("subject", dropna=False).cumcount() + 1
    if probes.subject.isna().any() or probes.order.isna().any() or (numbers == 1).all():
        return tracks.probe.map({False: TRAINING, True: "probe"})
    if probes.order.nunique() == numbers.max():  # on a shared schedule, a lost probe leaves a hole
        numbers = probes.order.rank(method="dense")
    return numbers.map("probe {:.0f}".format).reindex(tracks.index, fill_value=TRAINING)


def animal_table(tracks: pd.DataFrame) -> pd.DataFrame:
    """A row per subject and phase, with the means of its tracks. Those without a subject are left out."""
    columns = list(dict.fromkeys([*headings(tracks, ""), *(key for key in SHARES if key in tracks)]))
    named = tracks.assign(phase=phases(tracks)).dropna(subset="subject").sort_values(["probe", "order"])
    own = named.astype(dict.fromkeys(columns, float)).groupby(
        ["phase", "group", "subject"], sort=False, dropna=False
    )
    return own[columns].mean().assign(trials=own.size()).reset_index()


def obstacle(tracks: pd.DataFrame) -> str | None:
    """Why the groups of a table of tracks cannot be compared, if there are several and they cannot."""
    if tracks.group.nunique() < 2:
        return None
    if tracks.subject.isna().any():
        return f"{tracks.file[tracks.subject.isna()].iloc[0]} names no subject"
    if (shared := tracks.groupby("subject").group.nunique() > 1).any():
        return f"subject {shared.idxmax()} is in more than one, and the test is for independent groups"
    return f"there are over {MOST_GROUPS}" if tracks.group.nunique() > MOST_GROUPS else None


def differences(animals: pd.DataFrame) -> pd.DataFrame:
    """A row per phase, measure and pair of groups, with Welch's test. `p_holm` corrects for all the rows."""
    rows = []
    for phase, own in animals.groupby("phase", sort=False):
        pairs = itertools.combinations(own.groupby("group"), 2)
        for measure, ((minus, second), (group, first)) in itertools.product(headings(own, ""), pairs):
            samples = [x[[measure]].dropna().to_numpy() for x in (first, second)]
            if all(map(len, samples)):
                interval, p = welch(samples[0], samples[1])
                rows.append([phase, measure, group, minus, *interval[:, 0], p[0]])
    table = pd.DataFrame(rows, columns=DIFFERENCES)
    return table.assign(p_holm=holm(table.p.to_numpy(float)))
