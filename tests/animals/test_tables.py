import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dopatorch.animals.headings import places
from dopatorch.animals.sheets import read_sheet
from dopatorch.animals.tables import refuse_twins, select
from dopatorch.errors import SettingError

COLUMNS = {"time": ["time", "trial time"], "x": ["x", "x center"]}
CLEAN = "time,note,x\n0,a,1.5\n0.25,b,-\n0.5,c,-2\n"
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "spaces": CLEAN.replace(",", "   ").encode(),
    "capitals": CLEAN.upper().encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "line ends": CLEAN.replace("\n", "\r").encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n").encode(),
    "title": b"Time and x of a rat, caf\xe9\n\n" + CLEAN.encode(),
    "units": CLEAN.replace("x\n", "X center\ns,,cm\n").encode(),
    "total": (CLEAN + "Total,,-0.5\n").encode(),
    "repeated header": CLEAN.replace("0.5,", "time,note,x\n0.5,").encode(),
}


def read_table(path, columns):
    sheet = read_sheet(path, columns)
    found = places(sheet.header, columns)
    refuse_twins(sheet, found, columns)
    return select(sheet, found)


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, COLUMNS)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    table = read(tmp_path, SAVED[form])
    assert list(table.cells) == ["time", "x"]
    np.testing.assert_array_equal(table.numbers("time"), [0, 0.25, 0.5])
    np.testing.assert_array_equal(table.numbers("x"), [1.5, np.nan, -2])


def test_a_workbook_keeps_its_details_units_and_row_numbers(tmp_path):
    rows = [["Mouse ID:", "m1"], [None, None], ["Trial time", "X center"], ["s", "cm"], [0, 1.5], [0.04, "-"]]
    pd.DataFrame(rows).to_excel(tmp_path / "track.xlsx", header=False, index=False)
    table = read_table(tmp_path / "track.xlsx", COLUMNS)
    assert (table.details, table.units) == ({"mouseid": "m1"}, {"time": "s", "x": "cm"})
    assert list(table.cells.index) == [5, 6]
    np.testing.assert_array_equal(table.numbers("x"), [1.5, np.nan])


def test_a_unit_may_follow_the_heading(tmp_path):
    assert read(tmp_path, "Time (ms),x [m]\n1,2\n").units == {"time": "ms", "x": "m"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n\ntime,x\n0,1\n\n1,far\n", "line 6: x is 'far', which is not a finite number"),
        ("time,x\n0,inf\n", "line 2: x is 'inf'"),
        ('time,x\n0,"1,234"\n', "line 2: .* decimals or thousands"),
        ("time;x\n0;1.234\n1;2,5\n", "line 3: .* decimals or thousands"),
        ("time,x\n0,1,5\n", "line 2: 3 cells, where the header has 2"),
        ("title\ntime,east\n0,1\n", r"no column called 'x' \(line 2 has time, east\)"),
        ("time,x,x\n0,1,2\n", "more than one column called 'x'"),
        ("time,x\n", "no rows below its header"),
        ("", "holds no table"),
    ],
)
def test_an_error_names_the_place_and_the_cause(tmp_path, content, message):
    with pytest.raises(SettingError, match=message):
        read(tmp_path, content).numbers("x")


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=8), st.sampled_from([",.", ";,", "\t."]))
def test_numbers_survive_being_saved(tmp_path_factory, values, marks):
    text = "time|x\n" + "".join(f"{time}|{x!r}\n" for time, x in enumerate(values))
    table = read(tmp_path_factory.mktemp("table"), text.translate(str.maketrans("|.", marks)))
    np.testing.assert_allclose(table.numbers("x"), values, rtol=1e-11, atol=1e-15)
