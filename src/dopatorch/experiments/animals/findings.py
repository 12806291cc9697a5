"""What the results of `dopatorch.fit`, `tracks` and `signals` have in common."""

import abc
import dataclasses
import os
from pathlib import Path
from typing import Any

import pandas as pd
import pydantic_core
import yaml

from dopatorch.analysis.page import Figures, Section, write_page
from dopatorch.experiments.directory import fresh_run
from dopatorch.files import write_tables, write_text


class Findings(abc.ABC):
    """Tables and figures about animals' data. They stay in memory until they are saved.

    Attributes:
        table: the main table of results.
        warnings: what to know before relying on them.
        config: every setting, as YAML.
    """

    table: pd.DataFrame
    warnings: list[str]

    def __init__(self, data: Path | pd.DataFrame, settings: Any, **more: Any) -> None:
        self._source = data.resolve().name if isinstance(data, Path) else type(data).__name__
        config = {
            "data": data if isinstance(data, Path) else self._source,
            **dataclasses.asdict(settings),
            **more,
        }
        plain = pydantic_core.to_jsonable_python(config, fallback=str)
        self.config = yaml.safe_dump(plain, sort_keys=False, allow_unicode=True)

    def figures(self) -> Figures:
        """The report's Matplotlib figures, by name. A notebook displays any one of them, or all."""
        return Figures({name: x for section in self._sections() for name, x in section.figures.items()})

    def report(self, path: str | os.PathLike) -> Path:
        """Write the report as one self-contained HTML page, and return its path."""
        path = Path(path).expanduser()
        return write_page(path.parent, self._sections(), path.name)

    def save(self, directory: str | os.PathLike) -> Path:
        """Write the command's files into a directory that has no earlier results, and return its path."""
        directory = Path(directory).expanduser().resolve()
        with fresh_run(directory):
            self.write(directory)
        return directory

    def write(self, directory: Path) -> None:
        """`save`, into a directory that the caller has claimed."""
        write_tables(directory, **self._tables())
        write_text(directory / "config.yaml", self.config)
        write_page(directory, self._sections(directory))

    @abc.abstractmethod
    def _tables(self) -> dict[str, pd.DataFrame]:
        """By the names of their files."""

    @abc.abstractmethod
    def _sections(self, directory: Path | None = None) -> list[Section]:
        """The report's sections. With a `directory`, their figures are saved there."""
