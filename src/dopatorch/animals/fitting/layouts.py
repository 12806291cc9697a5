"""Gathers a file or a directory into one table, and knows the layouts of some published files."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dopatorch.animals.fitting.codes import as_codes
from dopatorch.animals.fitting.design import Given, required, table_of
from dopatorch.animals.fitting.settings import Code
from dopatorch.animals.headings import places
from dopatorch.animals.sheets import NoTable, Sheet, files_in, listed, read_sheet
from dopatorch.animals.tables import Table
from dopatorch.errors import SettingError

PAIR = r"([1-9])(?!\1)[1-9]"


def _pairs(table: Table) -> pd.DataFrame:
    """Type 12 offers the options 1 and 2."""
    types = as_codes(table.cells.options)
    if (stray := ~types.str.fullmatch(PAIR) & ~table.missing("choice")).any():
        raise table.error("options", stray, ", where the others name a pair of options, as 12 does")
    return table.cells.assign(**{"options": types.str[:1], "options 1": types.str[1:]})


def _losses(table: Table) -> pd.DataFrame:
    """A loss counts against, whatever its sign."""
    losses = table.cells["reward 1"].str.replace(r"^\+?(?=[\d.])", "-", regex=True)
    return table.cells.assign(**{"reward 1": losses})


@dataclass(frozen=True)
class Layout:
    """The settings that a kind of file needs. It is known by its `headings`."""

    name: str = ""
    headings: str = ""
    columns: Given = dataclasses.field(default_factory=dict)
    schedule: str = ""
    arms: Sequence[Code] | None = None
    positions: Sequence[Code] | None = None
    missed: Sequence[Code] = ()
    decode: Callable[[Table], pd.DataFrame] = lambda table: table.cells

    def heads(self, row: Sequence[str]) -> bool:
        """Whether this row is the header of such a file."""
        return _has(row, self.headings)

    def agrees_with(self, given: Given) -> bool:
        """Whether the user's `columns` leave those of this layout as they are."""
        own = {"choice": "choice", **self.columns}
        return all(given.get(key, "auto") in ("auto", heading) for key, heading in own.items())

    def applied(self, given: Given, header: Sequence[str]) -> Given:
        """The user's `columns`, with this layout's in place of those that are `auto`."""
        own: dict[str, Any] = dict(self.columns)
        if _has(header, self.schedule):
            own["schedule"] = self.schedule.split()
        return own | {key: value for key, value in given.items() if value != "auto"}


def _has(row: Sequence[str], headings: str) -> bool:
    wanted = {heading: [heading] for heading in headings.split()}
    return bool(wanted) and len(places(row, wanted)) == len(wanted)


LAYOUTS = (
    Layout(
        "hBayesDM's two-step task",
        "level1_choice level2_choice reward",
        {"choice": ["level1_choice", "level2_choice"]},
        schedule="A1prob A2prob B1prob B2prob",
        arms=(1, 2),
    ),
    Layout(
        "Feher da Silva and Hare's two-step task",
        "choice1 final_state choice2 reward",
        {"choice": ["choice1", "choice2"], "state": "final_state"},
        schedule="reward.1.1 reward.1.2 reward.2.1 reward.2.2",
        missed=(-1,),
    ),
    Layout("hBayesDM's go/no-go task", "cue keyPressed outcome", {"choice": "keyPressed", "state": "cue"}),
    Layout(
        "hBayesDM's probabilistic selection task",
        "type choice reward",
        {"options": "type"},
        positions=(1, 0),
        decode=_pairs,
    ),
    Layout(
        "hBayesDM's four-armed tasks",
        "choice gain loss",
        {"reward": ["gain", "loss"]},
        arms=(1, 2, 3, 4),
        decode=_losses,
    ),
    Layout(
        "hBayesDM's Iowa gambling task",
        "deck gain loss",
        {"choice": "deck", "reward": ["gain", "loss"]},
        decode=_losses,
        arms=(1, 2, 3, 4),
    ),
)
PLAIN = Layout()


@dataclass(frozen=True)
class Gathered:
    """The rows of all the files, numbered from 0."""

    table: Table
    columns: Given
    layout: Layout
    notes: list[str]


def gather(data: str | Path | pd.DataFrame, columns: Given) -> Gathered:
    """In a directory, a file that names no subject is one subject, and files of one subject are sessions."""
    if isinstance(data, pd.DataFrame) or not Path(data).is_dir():
        return _read(data if isinstance(data, pd.DataFrame) else Path(data), columns)
    files, others = files_in(Path(data))
    found = {}
    faults = {}
    for name, path in files.items():
        try:
            found[name] = _read(path, columns, subject=name.rpartition(".")[0])
        except NoTable as error:
            faults[name] = str(error)
    if not found:
        raise SettingError(next(iter(faults.values())))
    first = next(iter(found.values()))
    for each in found.values():
        if each.layout != first.layout:
            raise SettingError(
                f"{first.table.name} and {each.table.name} are of different tasks or layouts; fit them apart"
            )
    kinds = {Path(name).suffix for name in found}
    notes = [*first.notes, f"Files: {len(found):,}."]
    notes += [f"Left out: {fault}." for name, fault in faults.items() if Path(name).suffix in kinds]
    if skipped := [*(name for name in faults if Path(name).suffix not in kinds), *others]:
        notes.append(f"Left out, as they are no such table ({len(skipped):,}): {listed(skipped, 4)}.")
    table = _joined(str(data), [each.table for each in found.values()])
    if columns.get("session", "auto") is not None:
        table = _with_sessions(table, {each.table.name: name for name, each in found.items()})
    return dataclasses.replace(first, table=table, notes=notes)


def _read(source: Path | pd.DataFrame, columns: Given, subject: str | None = None) -> Gathered:
    """One file. `subject` stands in where it has no column of subjects."""
    layouts = [each for each in LAYOUTS if each.agrees_with(columns)]
    unnamed = {**columns, "subject": None} if columns.get("subject", "auto") == "auto" else columns
    wanted = required(unnamed if subject else columns)
    sheet = read_sheet(
        source, wanted, ["reward"] * ("reward" in wanted), lambda row: any(x.heads(row) for x in layouts)
    )
    layout, sheet = _layout(sheet, layouts, columns)
    columns = layout.applied(columns, sheet.header)
    named = required(columns).keys() & places(sheet.header, required(columns)).keys()
    if (subject or layout.name) and "subject" not in named and columns.get("subject", "auto") == "auto":
        columns = {**columns, "subject": None}
    table = table_of(sheet, columns)
    cells = layout.decode(table)
    headings = {column: table.headings.get(column) or table.headings[column.split()[0]] for column in cells}
    if subject and "subject" not in cells:
        cells = cells.assign(subject=subject)
        headings = {"subject": "the file's name"} | headings
    origins = pd.DataFrame({"file": table.name, "line": cells.index})
    table = dataclasses.replace(table, cells=cells.reset_index(drop=True), headings=headings, origins=origins)
    return Gathered(table, columns, layout, [f"Read as {layout.name}."] if layout.name else [])


def _layout(sheet: Sheet, layouts: Sequence[Layout], columns: Given) -> tuple[Layout, Sheet]:
    """The layout of a sheet. Where its headings could be any table's, its cells must agree too."""
    layout = next((each for each in layouts if each.heads(sheet.header)), PLAIN)
    usual = places(sheet.header, required(columns))
    if "reward" in layout.columns and "reward" in usual and columns.get("reward", "auto") == "auto":
        return PLAIN, sheet
    if "options" in layout.columns:
        rows = list(sheet.rows)
        place = places(sheet.header, {"type": ["type"]})["type"]
        cells = pd.Series([row[place] for _, row in rows if len(row) > place], dtype=str)
        are_pairs = as_codes(cells).str.fullmatch(PAIR).mean() > 0.5
        return layout if are_pairs else PLAIN, dataclasses.replace(sheet, rows=iter(rows))
    return layout, sheet


def _joined(directory: str, tables: Sequence[Table]) -> Table:
    first = tables[0]
    for table in tables:
        if differing := _used(table) ^ _used(first):
            raise SettingError(
                f"only one of {first.name} and {table.name} has a column for {min(differing).split()[0]}; "
                f"give all files the same columns, or add columns.{min(differing).split()[0]}=null"
            )
    cells = pd.concat([table.cells for table in tables], ignore_index=True).fillna("")
    origins = pd.concat([table.origins for table in tables], ignore_index=True)
    headings = {column: name for table in tables for column, name in table.headings.items()}
    separator = first.separator if len({table.separator for table in tables}) == 1 else ","
    return Table(directory, cells, headings, {}, {}, separator, origins)


def _with_sessions(table: Table, names: Mapping[str, str]) -> Table:
    """Where a subject has several files, each is a session, which gets that file's entry of `names`."""
    files = table.origins.file  # type: ignore[union-attr]
    keys = [table.cells[column] for column in (*table.parts("subject"), *table.parts("session"))]
    first = files.groupby(keys).transform("first")
    if not (spread := first != files).any():
        return table
    if "session" in table.cells:
        raise table.error(
            "session", spread, f", and {first[spread.idxmax()]} has that session of the same subject"
        )
    cells = table.cells.assign(session=files.map(names))
    return dataclasses.replace(table, cells=cells, headings={**table.headings, "session": "the file's name"})


def _used(table: Table) -> set[str]:
    """An `auto` schedule is numbered by its place, which may differ."""
    return {column for column in table.cells if not column.startswith(("like", "schedule "))}
