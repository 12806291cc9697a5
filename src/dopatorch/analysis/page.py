"""A self-contained HTML page of tables and figures."""

import base64
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterMathtext, LogLocator, NullFormatter

from dopatorch.analysis.figures import STYLE, Plate
from dopatorch.files import replacing

REPORT = "report.html"
RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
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


def _power(x: float, _: float) -> str:
    digits, exponent = f"{x:.3e}".split("e")
    power = f"{float(digits):g}×10".removeprefix("1×") + str(int(exponent)).translate(RAISED)
    return (f"{x:g}" if -3 <= int(exponent) < 5 else power).replace("-", "−")


def _plain_log_ticks(figure: Figure) -> None:
    """The usual labels are mathematical text, which is switched off."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            low, high = axis.get_view_interval()
            if high < 150 * (low if axis.get_scale() == "log" else max(low, 1)):  # too few powers of ten
                cast(LogLocator, axis.get_major_locator()).set_params(subs=(1, 2, 5))
            axis.set_major_formatter(_power)
            axis.set_minor_formatter(NullFormatter())


def _settle(figure: Figure) -> None:
    """Lay a figure out once. While it has a layout engine, each file costs a further dry run."""
    _plain_log_ticks(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)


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
            _settle(plate.figure)
            plate.figure.savefig(png := io.BytesIO(), format="png")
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
