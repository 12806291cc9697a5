"""Tables as people and trackers save them: delimited text or xlsx, with anything above the header."""

import csv
import io
import itertools
import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dopatorch.errors import SettingError

MAX_BYTES = 500_000_000
HEADER_WITHIN = 500  # rows
SEPARATORS = (",", ";", "\t", "|", " ")
MISSING = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")
TRUTH = {"true": "1", "false": "0"}

Columns = Mapping[str, Sequence[str]]
"""For each column that is wanted, the headings that it may have. The first that is found is taken."""
Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    path: Path
    cells: pd.DataFrame
    """The text of the wanted columns, indexed by line number."""
    headings: dict[str, str]
    """What the file calls each of them."""
    units: dict[str, str]
    """From a row of units, or from brackets in the heading. Empty where the file gives none."""
    details: dict[str, str]
    """The lines above the header that read `name, value`, by `plain(name)`."""
    separator: str
    header: list[str]
    """Every heading, wanted or not."""

    def error(self, column: str, where: pd.Series, complaint: str) -> SettingError:
        """An error about the first cell of `column` at which `where` is true."""
        line = where.idxmax()
        cell = self.cells.at[line, column]
        return SettingError(f"{self.path}, line {line}: {self.headings[column]} is {cell[:40]!r}{complaint}")

    def missing(self, column: str) -> pd.Series:
        return self.cells[column].str.lower().isin(MISSING)

    def numbers(self, column: str) -> np.ndarray:
        """The column in float64, with NaN where a value is missing. True and False are 1 and 0."""
        text = self.cells[column]
        if (commas := text.str.contains(",", regex=False)).any():
            grouped = text[commas].str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+").all()
            if text.str.contains(".", regex=False).any() or (grouped and self.separator != ";"):
                advice = "save it with decimal points and no thousands separators"
                raise self.error(
                    column, commas, f", where the comma may mark decimals or thousands: {advice}"
                )
        values = as_numbers(text)
        if (wrong := values.isna() & ~self.missing(column)).any():
            raise self.error(column, wrong, ", which is not a finite number")
        return values.to_numpy(copy=True)


def as_numbers(text: pd.Series) -> pd.Series:
    """Cells as floats, with NaN for those that are not finite numbers."""
    spelt = text.str.lower().replace(TRUTH).str.replace(",", ".").str.replace("−", "-")
    values = pd.to_numeric(spelt, errors="coerce").astype(float)
    return values.where(np.isfinite(values))


def plain(heading: str) -> str:
    """A heading without its case, spacing, punctuation and unit: `X center (cm)` is `xcenter`."""
    return re.sub(r"[\W_]", "", _split_unit(heading)[0]).casefold()


def _split_unit(heading: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+)[(\[]([^()\[\]]{1,8})[)\]]", heading)
    return (match[1], match[2].strip()) if match else (heading, "")


def read_table(path: Path, required: Columns, optional: Columns | None = None, advice: str = "") -> Table:
    """The table whose header is the first row to name all of `required`.

    `advice` ends the message where there is no such row; `{column}` in it stands for the one not found.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SettingError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB: split it")
        separator, above, header, rows = _find_header(path, required, advice)
        places = _places(header, {**required, **(optional or {})})
        for place in places.values():
            if header.count(header[place]) > 1:
                raise SettingError(f"{path} has more than one column called {header[place]!r}")
        cells = _cells(path, header, rows, places)
    except OSError as error:
        raise SettingError(f"cannot read {path}: {error.strerror or error}") from None
    except (csv.Error, zipfile.BadZipFile) as error:
        raise SettingError(f"cannot read {path} as a table: {error}") from None
    headings = {column: header[place] for column, place in places.items()}
    units = {column: _split_unit(heading)[1] for column, heading in headings.items()}
    if _starts_with_units(cells):
        units, cells = {column: unit.strip("()[]") for column, unit in cells.iloc[0].items()}, cells.iloc[1:]
    if cells.empty:
        raise SettingError(f"{path} has no rows below its header")
    details = {plain(row[0]): row[1] for row in above if len(row) > 1 and row[1]}
    return Table(path, cells, headings, units, details, separator, header)


def _readings(path: Path) -> Iterator[tuple[str, Rows]]:
    """Each way to cut the file into numbered rows: by sheet, or by separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
        for sheet in sheets.values():
            yield "", enumerate(sheet.to_numpy().tolist(), 1)
    else:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content), "backslashreplace")  # EthoVision writes UTF-16
        for separator in SEPARATORS:
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
            yield separator, _numbered(reader)


def _numbered(reader: Iterator[list[str]]) -> Rows:
    for row in reader:
        yield reader.line_num, row  # type: ignore[attr-defined]


def _find_header(path: Path, required: Columns, advice: str) -> tuple[str, list[list[str]], list[str], Rows]:
    found = []
    nearest: tuple[int, list[str]] = (0, [])
    for separator, raw in _readings(path):
        rows = ((line, [cell.strip() for cell in row]) for line, row in raw if "".join(row).strip())
        above: list[list[str]] = []
        for line, row in itertools.islice(rows, HEADER_WITHIN):
            if len(_places(row, required)) == len(required):
                found.append((line, separator, above, row, rows))
                break
            above.append(row)
            nearest = max(
                nearest, (line, row), key=lambda at: (len(_places(at[1], required)), len(at[1]) > 1)
            )
        if found and separator:
            break
    if len(found) > 1:
        raise SettingError(f"{path} has such a table on {len(found)} sheets: save each as a file of its own")
    if found:
        return found[0][1:]
    line, row = nearest
    column = next(column for column in required if column not in _places(row, required))
    seen = f"line {line} has {', '.join(filter(None, row))[:300]}" if row else "it holds no table"
    names = " or ".join(map(repr, required[column]))
    raise SettingError(f"{path} has no column called {names} ({seen}){advice.format(column=column)}")


def _places(row: list[str], columns: Columns) -> dict[str, int]:
    """Where each of `columns` is in `row`. A heading that matches to the letter comes first."""
    plains = [plain(cell) for cell in row]
    places = {}
    for column, names in columns.items():
        if name := next((name for name in names if plain(name) in plains), None):
            places[column] = row.index(name) if name in row else plains.index(plain(name))
    return places


def _cells(path: Path, header: list[str], rows: Rows, places: dict[str, int]) -> pd.DataFrame:
    kept, needed = {}, max(places.values()) + 1
    for line, row in rows:
        if len(row) < needed or any(row[len(header) :]):
            raise SettingError(f"{path}, line {line}: {len(row)} cells, where the header has {len(header)}")
        if row != header:  # files that were joined end to end repeat it
            kept[line] = [row[place] for place in places.values()]
    return pd.DataFrame(list(kept.values()), index=list(kept), columns=list(places), dtype=str)


def _starts_with_units(cells: pd.DataFrame) -> bool:
    """Whether the first row holds words that never recur in their columns, and no number, above numbers."""
    if len(cells) < 2:
        return False
    first, rest = cells.iloc[0], cells.iloc[1:]
    words = first[~first.str.lower().isin(MISSING)]
    if as_numbers(first).notna().any() or (rest[words.index] == words).any(axis=None):
        return False
    return any(as_numbers(rest[column]).notna().any() for column in words.index)
