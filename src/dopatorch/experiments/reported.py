"""Results that have a report, and so figures."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dopatorch.training.source import Source

if TYPE_CHECKING:
    from dopatorch.analysis.page import Section


class Reported(Source):
    """A source whose figures are those of its report."""

    def sections(self, directory: Path | None = None) -> list["Section"]:
        """Draw the report. With a `directory`, its figures are saved there."""
        raise NotImplementedError

    def figures(self) -> dict[str, Any]:
        from dopatorch.analysis.page import Figures

        return Figures({name: x for section in self.sections() for name, x in section.figures.items()})

    def report(self, path: Path) -> Path:
        from dopatorch.analysis.page import write_page

        return write_page(path.parent, self.sections(), path.name)
