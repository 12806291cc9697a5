"""Reads a maze from a text map."""

import re
import textwrap
from collections.abc import Collection, Sequence
from pathlib import Path

from dopatorch.errors import SettingError

MOST_CELLS = 4_000_000


def read_map(file: str | Path, symbols: Collection[str]) -> list[str]:
    """Returns the rows of the map in a file, as `parse_map` gives them."""
    try:
        with open(file, encoding="utf-8-sig") as stream:
            text = stream.read(4 * MOST_CELLS + 1)
    except OSError as error:
        raise SettingError(f"cannot read the map {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingError(f"{file} is not UTF-8 text; save it as that") from None
    return parse_map(text, symbols, str(file))


def _is_spaced(line: str, separators: str) -> bool:
    """Whether exactly one separator, with or without a blank after a comma, lies between the cells."""
    cells = re.split(f"[{separators}](?:(?<=[,;]) )?", line.lstrip().rstrip(separators))
    return cells == [""] or all(len(cell) == 1 for cell in cells)


def parse_map(text: str | Sequence[str], symbols: Collection[str], source: str = "the map") -> list[str]:
    """Returns the rows of a map, which are equally long and hold only `symbols`.

    Empty lines, blanks around the map and a separator between the cells are passed over. A letter that is no
    symbol stands for its other case.
    """
    text = text if isinstance(text, str) else "\n".join(text)
    separators = "".join(each for each in " \t,;" if each not in symbols)
    written = [line.rstrip() for line in text.splitlines()]
    spaced = bool(separators) and all(_is_spaced(line, separators) for line in written)
    pattern = f"[^{separators}]" if spaced else "."
    if len(text) > 4 * MOST_CELLS or len(re.findall(pattern, "".join(written))) > MOST_CELLS:
        raise SettingError(f"{source} is too large: the limit is {MOST_CELLS:,} cells")
    known = {each.swapcase(): each for each in symbols} | {each: each for each in symbols}
    rows: dict[int, str] = {}  # by line number
    for number, line in enumerate(textwrap.dedent("\n".join(written)).split("\n"), 1):
        cells = re.findall(pattern, line)
        if unknown := set(cells) - known.keys():
            column = min(map(cells.index, unknown)) + 1
            raise SettingError(
                f"{source}, line {number}, column {column}: unknown symbol {cells[column - 1]!r}; "
                f"use one of {' '.join(symbols)} or add it to the legend"
            )
        if cells:
            rows[number] = "".join(known[cell] for cell in cells)
    if not rows:
        raise SettingError(f"{source} is empty")
    first = min(rows)
    width = len(rows[first])
    if uneven := [number for number, row in rows.items() if len(row) != width]:
        raise SettingError(
            f"{source}, line {uneven[0]}: it has {len(rows[uneven[0]])} cells, and line {first} has {width}"
        )
    blank = [k for k, line in enumerate(text.splitlines(), 1) if line.isspace() and first < k < max(rows)]
    if blank and " " in symbols:
        raise SettingError(
            f"{source}, line {blank[0]}: spaces alone may be floor or nothing; put a wall around"
        )
    return list(rows.values())
