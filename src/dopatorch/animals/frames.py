"""Writes a DataFrame as CSV text, so that it is read by the same code as a file."""

import re

import pandas as pd
from pandas.api.types import is_integer_dtype


def as_csv(frame: pd.DataFrame) -> str:
    """The frame as it would be saved. Its index becomes columns, unless it is one of unnamed row numbers."""
    columns = [(_heading(label, frame.columns), values) for label, values in frame.items()]
    levels = [frame.index.get_level_values(k) for k in range(frame.index.nlevels)]
    is_row_numbers = frame.index.names == [None] and is_integer_dtype(frame.index)
    index = [] if is_row_numbers else [((_index_heading(x, k),), x) for k, x in enumerate(levels)]
    index = [(heading, x) for heading, x in index if heading not in dict(columns)]  # set_index(drop=False)
    if frame.columns.names[-1] == "coords":  # DeepLabCut's first column has the frames, below these names
        columns = [(tuple(frame.columns.names), levels[-1]), *columns, *index]
    else:
        columns = [*index, *columns]
    above = ("",) * frame.columns.nlevels  # a heading of one row belongs in the header's last
    header = pd.DataFrame([(*above, *heading)[-len(above) :] for heading, _ in columns]).T
    body = pd.DataFrame({place: values.array for place, (_, values) in enumerate(columns)})
    return "".join(part.to_csv(header=False, index=False) for part in (header, body))


def _heading(label: object, columns: pd.Index) -> tuple[str, ...]:
    """A column's heading, row by row."""
    if isinstance(label, tuple):
        return label if any(label[1:]) else label[:1]
    if not isinstance(label, str):  # a number would be taken for data
        return (f"column {label}",)
    original = re.sub(r"\.\d+$", "", label)  # pandas reads a second x as x.1
    return (original if original in columns else label,)


def _index_heading(level: pd.Index, number: int) -> str:
    if level.name is not None:
        return str(level.name)
    return "recording time" if level.dtype.kind in "mM" else f"level_{number}"
