"""Finds the table in a file as people and trackers save it: text or xlsx, with anything above the header."""

import csv
import io
import itertools
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dopatorch.animals.frames import as_csv
from dopatorch.animals.headings import Columns, places
from dopatorch.errors import SettingError

FRAME = "DataFrame"  # in place of a file's name
MAX_BYTES = 500_000_000
HEADER_WITHIN = 500  # rows
SEPARATORS = (",", ";", "\t", "|", " ")
TABLES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".xlsx", ".xlsm")
BINARY = (".h5", ".hdf5", ".slp", ".nwb", ".mat", ".xls", ".ods", ".pickle", ".parquet")
MISSING = ("", "-", "–", "—", "na", "n/a", "#n/a", "nan", "none", "null")
NUMBER = re.compile(r"(?i)([-+−]?[.,]?|0 days )\d[\d.,:]*(e[-+]?\d+)?|\d{4}-\d\d-\d\d[ t]\d.*|true|false")
UNIT = re.compile(r"[(\[]?(m?s|sec|[cm]?m|px)[)\]]?")

Rows = Iterator[tuple[int, list[str]]]
"""The cells of each row that is not empty, with its line number."""


class NoTable(SettingError):
    """A file that does not hold the table that is looked for."""


@dataclass(frozen=True)
class Sheet:
    """A table as text, wherever it came from. Its rows can be gone through once."""

    name: str
    header: list[str]
    rows: Rows
    above: Sequence[list[str]] = ()
    separator: str = ""


def listed(items: Sequence[object], most: int = 12) -> str:
    """The first few items, for a message."""
    text = ", ".join(map(str, items[:most]))
    return f"{text}, …" if len(items) > most else text


def files_in(path: Path, suffixes: tuple[str, ...] = TABLES) -> tuple[dict[str, Path], list[str]]:
    """The files to read by name, in natural order, and the names of those of other kinds.

    Hidden files and Excel's locks are passed over.
    """
    if not path.exists():
        raise SettingError(f"there is no file or directory {path}")
    if not path.is_dir():
        return {path.name: path}, []
    names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
    names = [name for name in names if not re.search(r"(^|/)(\.|~\$)", name)]
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    readable = {name: path / name for name in names if name.lower().endswith(suffixes)}
    if not readable:
        raise SettingError(f"{path} has no file that ends in {', '.join(suffixes)}")
    return readable, [name for name in names if name not in readable]


def read_sheet(
    data: Path | pd.DataFrame,
    required: Columns,
    numeric: Sequence[str] = (),
    is_header: Callable[[list[str]], bool] = lambda row: False,
) -> Sheet:
    """The table whose header is the first row to name all of `required`, or to satisfy `is_header`.

    Where all are given by number there need be no header: the table begins where the `numeric` ones do.
    """
    name = FRAME if isinstance(data, pd.DataFrame) else str(data)
    by_number = all(isinstance(names[0], int) for names in required.values())
    found = []
    nearest: tuple[int, list[str]] = (0, [])
    for separator, rows in _readings(data):
        above: list[tuple[int, list[str]]] = []
        for line, row in itertools.islice(rows, HEADER_WITHIN):
            at = places(row, required)
            if by_number:
                if len(at) == len(required) and all(NUMBER.fullmatch(row[at[x]]) for x in numeric):
                    start = [*above, (line, row)]
                    found.append(_from_numbers(name, separator, start, rows, [at[x] for x in numeric]))
                    break
            elif len(at) == len(required) or is_header(row):
                found.append(Sheet(name, row, rows, [cells for _, cells in above], separator))
                break
            above.append((line, row))
            if (len(at), len(row) > 1) > (len(places(nearest[1], required)), len(nearest[1]) > 1):
                nearest = (line, row)
        if found and separator:
            break
    if len(found) > 1:
        raise SettingError(f"{name} has such a table on {len(found)} sheets: save each as a file of its own")
    if not found:
        raise _not_found(name, required, *nearest)
    return found[0]


def _not_found(file: str, required: Columns, line: int, row: list[str]) -> NoTable:
    if not row:
        return NoTable(f"{file} holds no table")
    seen = f"line {line} has {', '.join(filter(None, row))[:300]}"
    absent = [column for column in required if column not in places(row, required)]
    if not absent:
        return NoTable(f"{file} has no row with numbers in the columns that were given ({seen})")
    name = required[absent[0]][0]
    lacks = f"no column {name}" if isinstance(name, int) else f"no column called {name!r}"
    advice = f"name yours with columns.{absent[0].split()[0]}=HEADING, or by its number from 1"
    if file == FRAME:
        advice += ". An index of whole numbers is read once it has a name, as after rename_axis('frame')"
    return NoTable(f"{file} has {lacks} ({seen}); {advice}")


def _from_numbers(
    file: str, separator: str, start: list[tuple[int, list[str]]], rows: Rows, numeric: list[int]
) -> Sheet:
    """`start` ends with the first row to have numbers at all of `numeric`. Earlier ones may lack some."""

    def cells(row: list[str]) -> list[str]:
        return [row[place].lower() for place in numeric if place < len(row)]

    def is_data(row: list[str]) -> bool:
        fitting = [cell for cell in cells(row) if cell in MISSING or NUMBER.fullmatch(cell)]
        is_title = sum(map(bool, row)) == 1 and not any(fitting)
        return len(fitting) == len(numeric) and not is_title

    first = len(start) - 1
    while first and is_data(start[first - 1][1]):
        first -= 1
    if first > 1 and any(map(UNIT.fullmatch, cells(start[first - 1][1]))):
        first -= 1
    above = [row for _, row in start[:first]]
    width = len(start[-1][1])
    is_headed = above and len(above[-1]) >= width and sum(map(bool, above[-1])) > 1
    header = above.pop() if is_headed else [""] * width
    return Sheet(file, header, itertools.chain(start[first:], rows), above, separator)


def _readings(path: Path | pd.DataFrame) -> Iterable[tuple[str, Rows]]:
    """Each way to cut the file into rows, by worksheet or by separator, with that separator."""
    if isinstance(path, pd.DataFrame):
        return [(",", _text_rows(FRAME, as_csv(path), ","))]
    if path.suffix.lower() in BINARY:
        raise SettingError(f"cannot read {path}, a {path.suffix} file: export it as CSV or xlsx")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SettingError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB: split it")
        content = path.read_bytes()
    except OSError as error:
        raise SettingError(f"cannot read {path}: {error.strerror or error}") from None
    if content and path.suffix.lower() in (".xlsx", ".xlsm"):
        return (("", rows) for rows in _worksheets(path, content))
    text = content.decode(json.detect_encoding(content), "backslashreplace")  # EthoVision writes UTF-16
    return ((separator, _text_rows(str(path), text, separator)) for separator in SEPARATORS)


def _worksheets(path: Path, content: bytes) -> Iterator[Rows]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise SettingError(f"cannot read {path} as a workbook: {error}") from None
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size
        rows = [["" if cell is None else str(cell).strip() for cell in row] for row in sheet.values]
        width = max(map(len, rows), default=0)
        yield iter([(line, row + [""] * (width - len(row))) for line, row in enumerate(rows, 1) if any(row)])


def _text_rows(file: str, text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise SettingError(f"cannot read {file} as a table: {error}") from None
