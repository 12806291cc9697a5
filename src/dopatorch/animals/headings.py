"""What the headings of a lab's table mean, however they are spelt."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from dopatorch.errors import BadValue, Unknown

Columns = Mapping[str, Sequence[str | int]]
"""For each column that is wanted, the headings that it may have, or its number from 1. The first wins."""

CM = {"m": 100.0, "cm": 1.0, "mm": 0.1}
SECONDS = {"s": 1.0, "ms": 1e-3, "min": 60.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "msec": 1e-3}
SUBJECT_WORDS = ("subject", "subj", "participant", "animal", "mouse", "rat")
SESSION_WORDS = ("session", "sess", "ses")
DAY_WORDS = ("day", "date")
GROUP_WORDS = (
    *("group", "grp", "cohort", "batch", "cage", "litter", "genotype", "strain", "sex"),
    *("treatment", "drug", "dose", "condition", "cond", "experiment"),
)
MEASURED = {
    *("time", "onset", "offset", "start", "end", "duration", "dur", "delay", "latency", "rt", "ms"),
    *("trial", "trials", "total", "mean", "length", "zone", "x", "y"),
}
NUMBERING = ("", "id", "number", "num", "no", "nr", "n", "index", "idx", "name", "label")


def numbered(*stems: str) -> tuple[str, ...]:
    """Each stem as labs head a column of labels: `session`, `session id`, `session number` and so on."""
    return tuple(f"{stem} {ending}".strip() for stem in stems for ending in NUMBERING)


def split_unit(heading: str) -> tuple[str, str]:
    """The heading without its unit in brackets, and that unit."""
    match = re.fullmatch(r"(.+)[(\[]([^()\[\]]{1,12})[)\]]", heading)
    return (match[1].strip(), match[2].strip()) if match else (heading, "")


@functools.lru_cache(4096)
def plain(heading: str) -> str:
    """A heading without its case, spacing, punctuation and unit: `X center (cm)` is `xcenter`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", split_unit(heading)[0])).casefold()


def words(heading: str) -> list[str]:
    """The words of a heading, in lower case: `goCue_time2` has `go`, `cue` and `time`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def places(row: Sequence[str], columns: Columns) -> dict[str, int]:
    """Where in `row` each of `columns` is, from 0. A heading that matches to the letter comes first."""
    plains = {plain(cell): place for place, cell in reversed(list(enumerate(row))) if plain(cell)}
    found = {}
    for column, names in columns.items():
        for name in names:
            if isinstance(name, int):
                place = name - 1 if name <= len(row) else None
            else:
                place = row.index(name) if name in row else plains.get(plain(name))
            if place is not None:
                found[column] = place
                break
    return found


def named(column: str, heading: object) -> list[str | int]:
    """The value of the setting `columns.COLUMN`, as an entry of `Columns`."""
    if isinstance(heading, str) or (type(heading) is int and heading > 0):
        return [heading]
    raise BadValue(
        f"columns.{column}", f"={heading} is not valid: it should be a column's heading, or its number from 1"
    )


def refuse_unknown(given: Iterable[str], known: Sequence[str]) -> None:
    """Raises if the setting `columns` has a key that is not `known`."""
    if unknown := set(given) - set(known):
        raise Unknown("setting", f"columns.{min(unknown)}", [f"columns.{each}" for each in known])


def mentioning(header: Sequence[str], wanted: Collection[str]) -> list[int]:
    """The places of the headings that have one of the `wanted` words, and are no time or measurement."""
    wanted = {*wanted, *map(plain, numbered(*wanted))}
    return [
        place
        for place, heading in enumerate(header)
        if plain(heading) in wanted or (wanted & set(words(heading)) and not MEASURED & set(words(heading)))
    ]


def spelling(name: str) -> tuple[str, ...]:
    """What is left of a name without its letter case, spacing and leading zeros."""
    text = re.sub(r"^(\d+)[.,]0$", r"\1", unicodedata.normalize("NFKC", name).casefold())
    return tuple(piece.lstrip("0") for piece in re.findall(r"\d+|[^\W\d_]+|[^\w\s-]|^-|-$", text))


def respelt(names: Iterable[str]) -> tuple[str, str] | None:
    """The first two names that differ only in letter case, spacing or leading zeros, if there are any."""
    seen: dict[tuple[str, ...], str] = {}
    for name in names:
        first = seen.setdefault(spelling(name), name)
        if first != name:
            return first, name
    return None
