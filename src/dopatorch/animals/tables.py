"""The wanted columns of a table, and their cells as numbers and times."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dopatorch.animals.headings import Columns, plain, respelt, split_unit, words
from dopatorch.animals.sheets import MISSING, NUMBER, NoTable, Sheet
from dopatorch.errors import SettingError

TRUTH = {"true": "1", "false": "0"}
TOTALS = ("total", "totals", "sum", "mean", "average")
EXCEL_ERROR = r"#[A-Za-z/0]+[!?]"
CLOCK = r"(?i)^(?:\+ ?|0 days )?(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>[0-5]?\d(?:[.,]\d+)?) ?(?P<half>[ap]m)?$"
DAY = 86400  # seconds


@dataclass(frozen=True)
class Table:
    """The columns of a table that are in use, as text."""

    name: str
    cells: pd.DataFrame
    """The text of the wanted columns, indexed by line number."""
    headings: dict[str, str]
    """What the file calls each of them."""
    units: dict[str, str]
    """From a row of units, or from brackets in the heading. Empty where the file gives none."""
    details: dict[str, str]
    """The lines above the header that read `name, value`, by `plain(name)`."""
    separator: str
    origins: pd.DataFrame | None = None
    """Each row's `file` and `line`, if the index of `cells` is not the line."""

    def place(self, row: Hashable) -> str:
        """The file and the line of a row."""
        file, line = (self.name, row) if self.origins is None else self.origins.loc[row]
        return f"{file}, line {line}"

    def rows(self, chosen: pd.Series) -> "Table":
        """The table of the rows at which `chosen` is true."""
        return replace(self, cells=self.cells[chosen])

    def error(self, column: str, where: pd.Series, complaint: str) -> SettingError:
        """An error about the first cell of `column` at which `where` is true."""
        row = where.idxmax()
        cell = self.cells.at[row, column]
        return SettingError(f"{self.place(row)}: {self.headings[column]} is {cell[:40]!r}{complaint}")

    def parts(self, key: str) -> list[str]:
        """The columns whose name is `key`, or begins with that word, as `reward` and `reward 1` do."""
        return [column for column in self.cells if column.split()[0] == key]

    def missing(self, column: str) -> pd.Series:
        """Which cells are blank, say that they have no value, or hold one of Excel's errors."""
        text = self.cells[column]
        return text.str.lower().isin(MISSING) | text.str.fullmatch(EXCEL_ERROR)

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
        if self.separator == ";" and (points := text.str.contains(".", regex=False)).any():
            grouped = text[points].str.fullmatch(r"[-+]?[1-9]\d{0,2}(\.\d{3})+").all()
            if grouped and text.str.fullmatch(r"[-+]?[1-9]\d*").any():
                advice = "save it with no thousands separators, or with commas between the columns"
                raise self.error(
                    column, points, f", where the point may mark decimals or thousands: {advice}"
                )
        return self._checked(column, as_numbers(text), "a finite number")

    def unit(self, column: str, known: Iterable[str]) -> str:
        """From a row of units or from brackets; or a `known` one that ends the heading, as in `timeMs`."""
        if self.units[column]:
            return self.units[column].lower()
        heading = self.headings[column]
        for unit in known:
            runs_on = len(unit) > 1 and re.fullmatch(rf"(x|y|t|time|timestamp){unit}", plain(heading))
            if runs_on or words(heading)[-1:] == [unit]:
                return unit
        return ""

    def is_clock(self, column: str) -> bool:
        """Whether the column holds times such as 0:01:02.5."""
        return bool(self.cells[column].str.contains(":", regex=False).any())

    def clock(self, column: str) -> np.ndarray:
        """Seconds, from h:mm:ss, mm:ss or ISO dates with times. The last count from the first of them."""
        text = self.cells[column]
        if text.str.match(r"\d{4}-").any():
            stamps = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
            return self._checked(column, (stamps - stamps.min()).dt.total_seconds(), "an ISO date and time")
        fields = text.str.extract(CLOCK)
        hours = fields.h.astype(float).fillna(0)
        hours = hours.where(fields.half.isna(), hours % 12 + 12 * (fields.half.str.lower() == "pm"))
        seconds = 3600 * hours + 60 * fields.m.astype(float) + fields.s.str.replace(",", ".").astype(float)
        midnights = (seconds.ffill().diff() < 3600 - DAY).cumsum()
        return self._checked(column, seconds + DAY * midnights, "a time such as 0:01:02.5")

    def _checked(self, column: str, values: pd.Series, kind: str) -> np.ndarray:
        if (wrong := values.isna() & ~self.missing(column)).any():
            raise self.error(column, wrong, f", which is not {kind}")
        return values.to_numpy(float, copy=True)


def as_numbers(text: pd.Series) -> pd.Series:
    """Cells as floats, with NaN for those that are not finite numbers."""
    spelt = text.str.lower().replace(TRUTH).str.replace(",", ".").str.replace("−", "-")
    values = pd.to_numeric(spelt, errors="coerce").astype(float)
    return values.where(np.isfinite(values))


def labels(table: Table, key: str) -> pd.Series:
    """Whole numbers if all of them are, and otherwise text. Several columns are joined with a slash."""
    parts = [column_labels(table, column) for column in table.parts(key)]
    if len(parts) > 1:
        return parts[0].astype(str).str.cat([part.astype(str) for part in parts[1:]], sep="/")
    return parts[0] if parts else pd.Series(1, table.cells.index)


def column_labels(table: Table, column: str) -> pd.Series:
    """`labels`, of one column."""
    key = column.split()[0]
    text = table.cells[column].str.normalize("NFC")
    whole = text.str.fullmatch(r"(0|[1-9][0-9]{0,14})([.,]0)?")
    if whole.all():
        return as_numbers(text).astype(int)
    if key == "state" and as_numbers(text).notna().all():
        return as_numbers(text)
    blank = table.missing(column)
    if key == "group" or not (whole | blank).all():  # among names, NA and None may be names too
        blank &= (text == "") | text.str.startswith("#")
    if blank.any():
        raise table.error(column, blank, f", but every row needs its {key}")
    if key != "stimulus" and (clash := respelt(text.unique())):
        complaint = f", which differs from {clash[0]!r} only in letter case, spacing or zeros; spell them "
        raise table.error(
            column, text == clash[1], f"{complaint}alike if they are one {key}, or further apart"
        )
    return text


def refuse_twins(sheet: Sheet, places: Mapping[str, int], columns: Columns) -> None:
    """Raises if a column that was found by its heading shares that heading with another."""
    for column, place in places.items():
        heading = sheet.header[place]
        if not isinstance(columns[column][0], int) and sheet.header.count(heading) > 1:
            raise SettingError(
                f"{sheet.name} has more than one column called {heading!r}; "
                f"choose one by its number, as in columns.{column.split()[0]}={place + 1}"
            )


def select(sheet: Sheet, places: Mapping[str, int]) -> Table:
    """The columns at `places`, by the names that it gives them."""
    cells = _cells(sheet, places)
    headings = {column: sheet.header[place] or f"column {place + 1}" for column, place in places.items()}
    units = {column: split_unit(heading)[1] for column, heading in headings.items()}
    if _starts_with_units(cells):
        units = {column: unit.strip("()[]") or units[column] for column, unit in cells.iloc[0].items()}
        cells = cells.iloc[1:]
    if cells.empty:
        raise NoTable(f"{sheet.name} has no rows below its header")
    details = {plain(row[0]): row[1] for row in sheet.above if len(row) > 1 and row[1]}
    return Table(sheet.name, cells, headings, units, details, sheet.separator)


def _cells(sheet: Sheet, places: Mapping[str, int]) -> pd.DataFrame:
    header = sheet.header
    needed = max(places.values()) + 1
    kept = {}
    totals = {}
    for line, row in sheet.rows:
        if len(row) < needed or any(row[len(header) :]):
            raise SettingError(
                f"{sheet.name}, line {line}: {len(row)} cells, where the header has {len(header)}"
            )
        if row != header:  # files that were joined end to end repeat it
            kept[line] = [row[place] for place in places.values()]
        if row[0].lower().rstrip(":") in TOTALS:
            totals[line] = row[0]
    if len(set(totals.values())) == len(totals):  # one that recurs is a name
        kept = {line: cells for line, cells in kept.items() if line not in totals}
    return pd.DataFrame(list(kept.values()), index=list(kept), columns=list(places), dtype=str)


def _starts_with_units(cells: pd.DataFrame) -> bool:
    """Whether the first row holds words that never recur in their columns, and no number, above numbers."""
    if len(cells) < 2:
        return False
    first = cells.iloc[0]
    rest = cells.iloc[1:]
    texts = first[~first.str.lower().isin(MISSING)]
    if any(map(NUMBER.fullmatch, first)) or (rest[texts.index] == texts).any(axis=None):
        return False
    return any(as_numbers(rest[column]).notna().any() for column in texts.index)
