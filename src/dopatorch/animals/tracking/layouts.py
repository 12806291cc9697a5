"""Which columns of a tracker's table hold the time and the position of each animal."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dopatorch.animals.headings import (
    CM,
    DAY_WORDS,
    SECONDS,
    SESSION_WORDS,
    SUBJECT_WORDS,
    Columns,
    named,
    numbered,
    places,
    plain,
    refuse_unknown,
    split_unit,
)
from dopatorch.animals.sheets import Sheet
from dopatorch.animals.tables import refuse_twins
from dopatorch.errors import BadValue, SettingError

_COORDINATES = (
    *("{}", "{} center", "{} centre", "center {}", "centre {}"),
    *("pos {}", "{} pos", "position {}", "{} position"),
    *("centre position {}", "center position {}", "centre posn {}"),  # ANY-maze
)
_TIME = ("time", "t", "trial time", "timestamp", "recording time")
TIMES = (*_TIME, *(f"{time} {unit}" for time in _TIME for unit in SECONDS))
FRAMES = (*numbered("frame"), "frames")
POSITION = {
    axis: tuple(f"{form.format(axis)} {unit}".strip() for unit in ("", *CM, "px") for form in _COORDINATES)
    for axis in "xy"
}
CONFIDENCE = ("likelihood", "confidence", "score")
OPTIONAL = {
    "subject": (*numbered(*SUBJECT_WORDS, "individual", "track"), "id"),
    "group": (),  # found by the words in its heading
    "day": numbered(DAY_WORDS[0], *SESSION_WORDS, *DAY_WORDS[1:]),
    "trial": numbered("trial"),
    "reward": ("reward",),
    "confidence": ("likelihood", "confidence"),
}
COLUMNS = ("time", *POSITION, *OPTIONAL)
MIDDLE = re.compile(r"(body|mid)?(cent(er|re|roid))?|midbody|trunk|torso|thorax")

Parts = dict[str, dict[str, int]]
"""For each body part, the places of `x`, `y` and perhaps `confidence`."""


class Animal(NamedTuple):
    """One animal's columns."""

    places: dict[str, int]
    name: str | None = None
    part: str | None = None
    """The body part, where the file has poses."""


@dataclass(frozen=True)
class Wanted:
    """The user's choice of columns."""

    given: Mapping[str, str | int | None]
    bodypart: str | None = None
    frames_first: bool = False
    """Whether a frame counter is preferred to a time."""

    def __post_init__(self) -> None:
        refuse_unknown(self.given, COLUMNS)
        for column, heading in self.given.items():
            if heading is not None or column not in OPTIONAL:
                named(column, heading)
        if self.bodypart and self.names_position:
            raise BadValue("bodypart", " and columns.x or columns.y both choose the position: give one")

    def is_auto(self, column: str) -> bool:
        """Whether the column is looked for by its usual headings."""
        return self.given.get(column, "auto") == "auto"

    def goes_without(self, column: str) -> bool:
        """Whether the user has set the column to None."""
        return self.given.get(column, "auto") is None

    @property
    def names_position(self) -> bool:
        """Whether the user says which columns hold the position."""
        return not (self.is_auto("x") and self.is_auto("y"))

    @property
    def required(self) -> Columns:
        """The columns that a table of tracks must have."""
        usual: Columns = {"time": FRAMES + TIMES if self.frames_first else TIMES + FRAMES, **POSITION}
        return {**usual, **{key: [x] for key, x in self.given.items() if x not in ("auto", None) and x}}

    @property
    def columns(self) -> Columns:
        """All the columns that are looked for."""
        return {**{key: names for key, names in OPTIONAL.items() if self.is_auto(key)}, **self.required}

    def heads_poses(self, row: list[str]) -> bool:
        """Whether `row` is the header, or the last row of it, of a table of body parts."""
        if self.names_position:
            return False
        return _is_deeplabcut(row) or (bool(_flat_parts(row)) and "time" in places(row, self.required))


def animals(sheet: Sheet, wanted: Wanted) -> list[Animal]:
    """The columns of each animal that the table has side by side. Most tables have one such set."""
    found = places(sheet.header, wanted.columns)
    is_deeplabcut = _is_deeplabcut(sheet.header)
    individuals = _deeplabcut_parts(sheet) if is_deeplabcut else {"": _flat_parts(sheet.header)}
    if is_deeplabcut:
        found.setdefault("time", 0)
        if wanted.names_position:
            refuse_twins(sheet, {axis: found[axis] for axis in "xy"}, wanted.columns)
            return [Animal(_with_confidence(found, individuals, wanted), part=sheet.header[found["x"]])]
    elif not wanted.bodypart and found.keys() >= {"x", "y"}:
        if not wanted.names_position and (blocks := _side_by_side(sheet, found)):
            return blocks
        refuse_twins(sheet, found, wanted.columns)
        return [Animal(_with_confidence(found, individuals, wanted))]
    chosen = []
    for name, parts in individuals.items():
        part = _chosen_part(sheet.name, parts, wanted.bodypart)
        own = {key: place for key, place in parts[part].items() if wanted.is_auto(key)}
        chosen.append(Animal(found | own, name or None, part))
    return chosen


def _with_confidence(found: dict[str, int], individuals: dict[str, Parts], wanted: Wanted) -> dict[str, int]:
    """`found`, with the confidence of the body part whose x it names."""
    for parts in individuals.values():
        for own in parts.values():
            if wanted.is_auto("confidence") and own["x"] == found["x"] and "confidence" in own:
                return found | {"confidence": own["confidence"]}
    return found


def _is_deeplabcut(row: list[str]) -> bool:
    return row[0].lower() == "coords" and len(row) > 2


def _kind(coordinate: str) -> str:
    return "confidence" if coordinate.lower() in CONFIDENCE else coordinate.lower()


def _complete(parts: Parts) -> Parts:
    return {part: own for part, own in parts.items() if own.keys() >= {"x", "y"}}


def _deeplabcut_parts(sheet: Sheet) -> dict[str, Parts]:
    """By individual. A cell that is blank, as merged ones are, repeats the one to its left."""
    above = {row[0].lower(): dict(enumerate(row)) for row in sheet.above}
    if "bodyparts" not in above:
        raise SettingError(f"{sheet.name} has DeepLabCut's row of coords, but no row of bodyparts above it")
    individuals: dict[str, Parts] = defaultdict(lambda: defaultdict(dict))
    name = ""
    part = ""
    for place, coordinate in enumerate(sheet.header[1:], 1):
        name = above.get("individuals", {}).get(place) or name
        part = above["bodyparts"].get(place) or part
        kind = _kind(coordinate)
        if kind not in ("x", "y", "confidence"):
            continue
        if kind in individuals[name][part]:
            raise SettingError(f"{sheet.name} has the body part {part} twice, and no row of individuals")
        individuals[name][part][kind] = place
    if len(individuals) > 1:
        individuals.pop("single", None)  # DeepLabCut's name for the landmarks that belong to no animal
    return {name: _complete(parts) for name, parts in individuals.items()}


def _flat_parts(row: list[str]) -> Parts:
    """From headings such as SLEAP's `nose.x` and `nose.score`, or EthoVision's `X nose`."""
    parts: Parts = defaultdict(dict)
    kinds = "|".join(["x", "y", *CONFIDENCE])
    for place, cell in enumerate(row):
        heading = split_unit(cell)[0]
        match = re.fullmatch(rf"(?i)(?P<part>.+?)(?: position| posn)?[._ -](?P<kind>{kinds})", heading)
        match = match or re.fullmatch(rf"(?i)(?P<kind>{kinds})[._ -](?P<part>.+)", heading)
        if match:
            parts[match["part"]][_kind(match["kind"])] = place
    return _complete(parts)


def _chosen_part(file: str, parts: Parts, bodypart: str | None) -> str:
    if not parts:
        raise SettingError(f"{file} has no body parts with an x and a y, so bodypart= cannot choose one")
    if bodypart:
        fitting = [part for part in parts if plain(part) == plain(bodypart)]
    else:
        fitting = [part for part in parts if len(parts) == 1 or MIDDLE.fullmatch(plain(part))]
    if len(fitting) != 1:
        raise SettingError(f"{file} has the body parts {', '.join(parts)}; choose one with bodypart=NAME")
    return fitting[0]


def _side_by_side(sheet: Sheet, found: dict[str, int]) -> list[Animal]:
    """Where the same headings come several times over, each set is a track, named by the cell above it."""
    header = sheet.header
    every = {key: [k for k, x in enumerate(header) if x == header[place]] for key, place in found.items()}
    count = len(every["x"])
    if count == 1 or any(len(each) != count for each in every.values()):
        return []
    blocks = [{key: each[k] for key, each in every.items()} for k in range(count)]
    if any(max(left.values()) > min(right.values()) for left, right in zip(blocks, blocks[1:])):
        return []
    above = dict(enumerate(sheet.above[-1] if sheet.above else []))
    names = [above.get(min(block.values())) for block in blocks]
    if not all(names):
        names = [f"column {min(block.values()) + 1}" for block in blocks]
    return [Animal(block, name) for block, name in zip(blocks, names)]
