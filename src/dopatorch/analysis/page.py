"""A self-contained HTML page of tables and figures."""

import base64
import functools
import io
import itertools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast
from unittest import mock

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.ticker import LogFormatterMathtext, LogLocator, NullFormatter

from dopatorch.analysis.figures import STYLE, Plate
from dopatorch.errors import Unavailable
from dopatorch.files import write_bytes, write_text

log = logging.getLogger(__name__)
REPORT = "report.html"
RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
LAYOUT_TABLES = ("GDEF", "GPOS", "GSUB", "MATH", "kern")
"""Of a font. A PDF places each glyph itself, and to embed these takes half of its time."""
Drawing = Callable[[], Plate | None]


class Picture(NamedTuple):
    """A figure as a page shows it."""

    png: bytes
    """Empty if the figure had to be left out. The caption then says why."""
    caption: str
    figure: Figure | None = None
    """None if the picture was read from a file."""


@dataclass
class Section:
    """A part of a page, under one heading."""

    title: str
    text: str = ""
    warnings: list[str] = field(default_factory=list)
    tables: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    """With their captions."""
    figures: dict[str, Picture] = field(default_factory=dict)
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


def draw(
    drawings: Iterable[tuple[str, Drawing]],
    directory: Path | None = None,
    stored: Mapping[str, Picture] | None = None,
) -> dict[str, Picture]:
    """Draw figures, and return their pictures by name. A name that comes again gets a number.

    Args:
        directory: where to save each, in `figures/`, as PDF and PNG.
        stored: earlier pictures of the same results, for any figure whose learners are `Unavailable`.
    """
    pictures: dict[str, Picture] = {}
    with matplotlib.rc_context(STYLE):
        for stem, drawing in drawings:
            names = (f"{stem}_{k}" if k > 1 else stem for k in itertools.count(1))
            name = next(name for name in names if name not in pictures)
            try:
                plate = drawing()
            except Unavailable as reason:
                pictures[name] = _stand_in(name, stored or {}, reason)
                continue
            if plate is None:
                continue
            _settle(plate.figure)
            png = _rendered(plate.figure, "png", pil_kwargs={"compress_level": 3})  # 6 saves only 4% more
            pictures[name] = Picture(png, plate.caption, None if directory else plate.figure)
            if directory:
                write_bytes(directory / "figures" / f"{name}.png", png)
                write_bytes(directory / "figures" / f"{name}.pdf", _pdf(plate.figure))
    return pictures


def _pdf(figure: Figure) -> bytes:
    from fontTools import subset

    usual = subset.Options

    def options(**given: Any) -> subset.Options:
        return usual(drop_tables=[*usual().drop_tables, *LAYOUT_TABLES], **given)

    with mock.patch.object(subset, "Options", options):
        return _rendered(figure, "pdf", metadata={"CreationDate": None})


def _rendered(figure: Figure, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, **options)
    return file.getvalue()


def _stand_in(name: str, stored: Mapping[str, Picture], reason: Unavailable) -> Picture:
    if name in stored:
        log.warning("The figure %s is the stored picture, as %s.", name, reason)
        return stored[name]
    log.warning("The figure %s is left out, as %s.", name, reason)
    return Picture(b"", f"Left out, as {reason}.")


def _screen_width(png: bytes) -> int:
    """In pixels. Pictures have more, for sharp screens."""
    return int.from_bytes(png[16:20]) * 2 // 3


def _for_notebook(figure: Figure) -> tuple[bytes, dict[str, int]]:
    png = _rendered(figure, "png")
    return png, {"width": _screen_width(png)}


class Figures(dict[str, Figure]):
    """Matplotlib figures by name. A notebook displays any one of them, or all with their captions."""

    def __init__(self, pictures: Mapping[str, Picture]) -> None:
        self._pictures = pictures
        for name, picture in pictures.items():
            if picture.png:
                figure: Any = picture.figure or _figure_of(picture.png)
                figure._repr_png_ = functools.partial(_for_notebook, figure)  # IPython needs no pyplot then
                self[name] = figure

    def _repr_html_(self) -> str:
        return _template("figures.html").render(figures=self._pictures)


def _figure_of(png: bytes) -> Figure:
    figure = Figure(dpi=STYLE["figure.dpi"])
    figure.figimage(imread(io.BytesIO(png)), resize=True)
    return figure


def _template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("dopatorch.analysis"), autoescape=True)
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    templates.filters["screen_width"] = _screen_width
    return templates.get_template(name)


def write_page(directory: Path, sections: Sequence[Section], name: str = REPORT) -> Path:
    """Write the sections as one self-contained page, and return its path."""
    write_text(directory / name, _template(REPORT).render(sections=sections))
    return directory / name
