"""A self-contained HTML page of tables and figures."""

import base64
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

from dopatorch.analysis.figures import STYLE, Plate
from dopatorch.files import replacing

REPORT = "report.html"
Drawing = Callable[[], Plate | None]


@dataclass
class Section:
    title: str
    text: str = ""
    warnings: list[str] = field(default_factory=list)
    tables: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    """With their captions."""
    figures: dict[str, tuple[bytes, str]] = field(default_factory=dict)
    """PNG and caption, by name."""
    details: Mapping[str, str] = field(default_factory=dict)
    """Folded text, by heading."""


def _plain_log_ticks(figure: Figure) -> None:
    """The usual labels are mathematical text, which is switched off."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))


def draw(drawings: Iterable[tuple[str, Drawing]], directory: Path) -> dict[str, tuple[bytes, str]]:
    """Draw figures, and save each in `figures/` as PDF and PNG."""
    (directory / "figures").mkdir(exist_ok=True)
    drawn: dict[str, tuple[bytes, str]] = {}
    for stem, drawing in drawings:
        with matplotlib.rc_context(STYLE):
            if (plate := drawing()) is None:
                continue
            name = next(
                x for k in range(len(drawn) + 1) if (x := f"{stem}_{k + 1}" if k else stem) not in drawn
            )
            _plain_log_ticks(plate.figure)
            plate.figure.savefig(png := io.BytesIO(), format="png", dpi=160)
            plate.figure.set_layout_engine("none")  # the layout is settled, and takes half the time
            plate.figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        for suffix, content in (("png", png), ("pdf", pdf)):
            with replacing(directory / "figures" / f"{name}.{suffix}") as draft:
                draft.write_bytes(content.getvalue())
        drawn[name] = png.getvalue(), plate.caption
    return drawn


def write_page(directory: Path, sections: Sequence[Section]) -> Path:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("dopatorch.analysis"), autoescape=True)
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    templates.filters["screen_width"] = lambda png: int.from_bytes(png[16:20]) * 2 // 3
    with replacing(directory / REPORT) as draft:
        draft.write_text(templates.get_template(REPORT).render(sections=sections), encoding="utf-8")
    return directory / REPORT
