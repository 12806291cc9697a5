"""What the tracks' own files seldom say: which group each animal is in, and which trials are probes."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from dopatorch.animals.headings import places, spelling
from dopatorch.animals.settings import refuse_changed
from dopatorch.animals.sheets import NoTable, read_sheet
from dopatorch.animals.tables import Table, select
from dopatorch.animals.tracking.layouts import OPTIONAL
from dopatorch.animals.tracking.settings import GroupSettings, Probes
from dopatorch.animals.tracking.track import Track, training_order
from dopatorch.errors import BadValue, SettingError, within

PROBE = re.compile(r"(?:(?<![A-Za-z])|(?<=[a-z])(?=P))(?i:probe)")


def _roster(path: Path, settings: GroupSettings) -> Table:
    """The rows of the table of groups that agree with `where`."""
    where = {f"where {heading}": str(value) for heading, value in (settings.where or {}).items()}
    columns = {
        "subject": [settings.subject] if settings.subject else OPTIONAL["subject"],
        "group": [settings.column],
        **{key: [key.removeprefix("where ")] for key in where},
    }
    try:
        sheet = read_sheet(path, columns)
    except NoTable:
        wanted = ", ".join(repr(names[0]) for names in columns.values())
        raise BadValue(
            "groups.file",
            f"={path} has no header with all of {wanted}; name yours with groups.subject= and groups.column=",
        ) from None
    table = select(sheet, places(sheet.header, columns))
    table.cells["group"] = table.cells.group.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    for key, value in where.items():
        table = table.rows(table.cells[key].map(spelling) == spelling(value))
        if table.cells.empty:
            raise BadValue(
                "groups.where", f" leaves no row of {path}: none has {table.headings[key]} {value}"
            )
    return table.rows(~table.missing("subject") & ~table.missing("group"))


def _listed_groups(tracks: Sequence[Track], path: Path, settings: GroupSettings) -> list[str | None]:
    table = _roster(path, settings)
    listed: dict[object, dict[object, str]] = defaultdict(dict)
    spelt: dict[object, str] = {}
    for row, subject, group in table.cells[["subject", "group"]].itertuples():
        if (other := spelt.setdefault(spelling(group), group)) != group:
            raise SettingError(
                f"{table.place(row)}: spell the group {group!r} like {other!r}, or further apart"
            )
        listed[spelling(subject)][group] = table.place(row)
    groups: list[str | None] = []
    for track in tracks:
        if track.subject is None:
            raise BadValue("groups.file", f" lists subjects, and {track.file} names none")
        own = listed[spelling(track.subject)]
        if not own:
            examples = ", ".join(table.cells.subject[:5])
            raise SettingError(f"{path} gives no group for subject {track.subject}; it lists {examples}…")
        if len(own) > 1:
            (first, here), (second, there) = list(own.items())[:2]
            raise SettingError(
                f"subject {track.subject} is in group {first} ({here}) and in {second} ({there}); "
                "choose the rows of this study by another column, as in 'groups.where={Session:1}'"
            )
        groups.append(str(*own))
    return groups


def grouped(tracks: Sequence[Track], settings: GroupSettings) -> list[Track]:
    """The tracks with their subjects' groups from a table, and with the groups' new names."""
    if settings.file:
        groups = _listed_groups(tracks, Path(settings.file).expanduser(), settings)
    else:
        groups = [track.group for track in tracks]
        with within("groups"):
            refuse_changed(settings, ["subject", "column", "where"], "without groups.file=")
    names: dict[str | None, str] = {str(old): new for old, new in (settings.names or {}).items()}
    if unknown := [old for old in names if old not in groups]:
        known = ", ".join(sorted(set(filter(None, groups)))) or "none"
        raise BadValue("groups.names", f" renames {unknown[0]}, but the groups are: {known}")
    return [dataclasses.replace(x, group=names.get(group, group)) for x, group in zip(tracks, groups)]


def _called_probes(tracks: Sequence[Track]) -> list[bool]:
    """A file's name speaks only for a subject's one track in it."""
    counts = Counter((track.file, track.subject) for track in tracks)
    names = (f"{x.day} {x.trial} {x.file if counts[x.file, x.subject] == 1 else ''}" for x in tracks)
    return [track.probe or bool(PROBE.search(name)) for track, name in zip(tracks, names)]


def with_probes(tracks: Sequence[Track], probes: Probes) -> tuple[list[Track], list[str]]:
    """The tracks with the probe trials marked, and a note if they were known by their names."""
    if isinstance(probes, str):
        marks = _called_probes(tracks) if probes == "auto" else [True] * len(tracks)
    else:
        order = training_order(tracks) or [0] * len(tracks)
        if absent := [number for number in probes if number not in order]:
            known = f"the trials are 1 to {max(order)}" if any(order) else "the order of trials is not known"
            raise BadValue("probes", f" lists trial {absent[0]}, but {known}")
        marks = [number in probes for number in order]
    marked = [dataclasses.replace(track, probe=mark) for track, mark in zip(tracks, marks)]
    if probes != "auto" or not any(marks):
        return marked, []
    return marked, [
        f"Tracks that are called probes, and are taken to have had no platform: {sum(marks):,}. "
        "If they had one, add probes=[]."
    ]
