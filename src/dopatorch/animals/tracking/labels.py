"""Whose each track is, and when it was made: from its file's contents, or else from its path."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from dopatorch.animals.headings import respelt
from dopatorch.animals.paths import Named, parse
from dopatorch.animals.tracking.layouts import Wanted
from dopatorch.animals.tracking.settings import Namesakes
from dopatorch.animals.tracking.track import Track
from dopatorch.errors import BadValue, SettingError


def labelled(
    tracks: Sequence[Track], wanted: Wanted, namesakes: Namesakes | None
) -> tuple[list[Track], list[str]]:
    """The tracks with their final subjects, groups, days and trials, and notes on what was decided."""
    paths = {file: parse(file) for file in {track.file for track in tracks}}
    species = {path.species for path in paths.values()} - {None}
    alone = Counter(file for file, _ in {(track.file, track.subject) for track in tracks})
    tracks = [_completed(x, paths[x.file], wanted, len(species) > 1, alone[x.file] == 1) for x in tracks]
    for label in ("subject", "group"):
        if clash := respelt(filter(None, (getattr(track, label) for track in tracks))):
            first, second = (next(x.file for x in tracks if getattr(x, label) == name) for name in clash)
            raise SettingError(
                f"{first} has the {label} {clash[0]!r}, and {second} has {clash[1]!r}: "
                f"spell them alike if they are one {label}, and further apart if they are two"
            )
    tracks, notes = _told_apart(_with_numbers(tracks), paths, namesakes)
    _refuse_twins(tracks)
    if len({path.folders for path in paths.values()}) > 1 and wanted.is_auto("group"):
        tracks = [dataclasses.replace(x, group=x.group or paths[x.file].folders or None) for x in tracks]
    return tracks, notes


def _completed(track: Track, path: Named, wanted: Wanted, with_species: bool, alone: bool) -> Track:
    subject = f"{path.species}{path.subject}" if with_species and path.subject else path.subject
    if track.slot and alone and subject:
        track = dataclasses.replace(track, subject=None, slot=False)
    from_path = {"subject": subject, "day": path.day, "trial": path.trial}
    lacking = [
        label for label in from_path if getattr(track, label) is None and not wanted.goes_without(label)
    ]
    return dataclasses.replace(track, **{label: from_path[label] for label in lacking})  # type: ignore[arg-type]


def _with_numbers(tracks: list[Track]) -> list[Track]:
    """Days and trials become numbers where they are counts, as `3` and `Trial 3` are, and no dates."""
    counts = {
        "day": r"(?i)(?:(?:day|d|session|sess|s)[ _#-]*)?(-?\d{1,3})",
        "trial": r"(?i)(?:(?:trial|t)[ _#-]*)?(\d{1,15})",
    }

    def number(track: Track, label: str) -> float | str | None:
        text = getattr(track, label)
        match = re.fullmatch(counts[label], text or "")
        return float(match[1]) if match else text

    return [dataclasses.replace(x, day=number(x, "day"), trial=number(x, "trial")) for x in tracks]


def _told_apart(
    tracks: list[Track], paths: dict[str, Named], namesakes: Namesakes | None
) -> tuple[list[Track], list[str]]:
    """Settles whether a name that comes in several folders, groups or videos is one animal's."""

    def home(track: Track) -> str:
        path = paths[track.file]
        if track.slot:
            return track.file
        return "/".join(filter(None, [path.folders, path.beside, track.group]))

    homes: dict[str, dict[str, list[Track]]] = defaultdict(lambda: defaultdict(list))
    for track in tracks:
        if track.subject is not None:
            homes[track.subject][home(track)].append(track)
    shared = {name: own for name, own in homes.items() if len(own) > 1}
    if namesakes and not shared:
        raise BadValue("namesakes", " has no effect, as no subject's name comes in two folders or groups")
    if namesakes == "same" or not shared:
        return tracks, []
    for name, own in shared.items():
        if not namesakes and not _evidently_different(list(own.values()), paths):
            raise SettingError(
                f"subject {name} comes in {' and '.join(repr(each or '.') for each in list(own)[:2])}; "
                "add namesakes=same if that is one animal, or namesakes=different if it is several"
            )
    renamed = [
        dataclasses.replace(x, subject=f"{home(x)}/{x.subject}".lstrip("/")) if x.subject else x
        for x in tracks
    ]
    name, own = next(iter(shared.items()))
    note = f"Subject {name} is a different animal in each of {', '.join(own)}. If not, add namesakes=same."
    return renamed, [] if namesakes else [note]


def _evidently_different(homes: list[list[Track]], paths: dict[str, Named]) -> bool:
    """Whether they are in folders of their own, such as control and lesion, and all had the same trial."""
    folders = {paths[own[0].file].folders for own in homes}
    occasions = [{(track.day, track.trial) for track in own} for own in homes]
    in_words = all(re.search(r"[^\W\d_]", folder) for folder in folders)
    return len(folders) == len(homes) and in_words and bool(set.intersection(*occasions))


def _refuse_twins(tracks: Sequence[Track]) -> None:
    """Raises if two files in one folder claim the same trial of the same subject."""
    seen: dict[object, Track] = {}
    for track in tracks:
        if track.subject is None or track.trial is None:
            continue
        folder = PurePosixPath(track.file).parent
        first = seen.setdefault((folder, track.subject, track.group, track.day, track.trial), track)
        if first.file != track.file:
            raise SettingError(
                f"{first.file} and {track.file} are both subject {track.name}; remove or rename one, "
                "or add columns.subject=null to take each track by itself"
            )
