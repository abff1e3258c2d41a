import gzip
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from physiostat.errors import InputError
from physiostat.io import limits
from physiostat.io.columns import Column
from physiostat.io.tables import read_table

TIME = Column("time_s", "s", ("t",), kind="time")
PATIENT = Column("patient", aliases=("id",), kind="text")
VT = Column("vt_l", "L", ("tidal volume",), (0.05, 4), unlabelled=("L", "mL"))
HB = Column(
    "hb_g_dl",
    "g/dL",
    plausible=(2, 25),
    other_units={"mmol/L": 1.611},
    unlabelled=("g/dL", "mmol/L", "g/L"),
    typical=(5, 18),
)
DECLARED = [PATIENT, TIME, VT]
CLEAN = "patient,time_s,vt_l\n001,0,0.5\nSøren,61.5,1.25\n001,3600,0.45\n"
EXPECTED = pl.DataFrame(
    {"patient": ["001", "Søren", "001"], "time_s": [0, 61.5, 3600], "vt_l": [0.5, 1.25, 0.45]},
    strict=False,
)
DANISH = CLEAN.replace(",", ";").replace(".", ",")

FORMS = {
    "clean": CLEAN,
    "decimal comma": DANISH,
    "tabs and CR": CLEAN.replace(",", "\t").replace("\n", "\r"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "quoted decimal comma": 'id,t,vt_l\n001,0,"0,5"\nSøren,"61,5","1,25"\n001,3600,"0,45"\n',
    "thousands": DANISH.replace("3600", "3.600"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": DANISH.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "titles and empty rows": "Export\nTime:,10:30\n\n" + CLEAN.replace("\nS", "\n,,\n\nS") + "\n\n",
    "case and spaces": CLEAN.replace(
        "patient,time_s,vt_l", " ID , TIME (S),Tidal Volume [L] "
    ).replace(",0", ", 0"),
    "units in headers": "id,t (min),VT_mL\n001,0,500\nSøren,1.025,1250\n001,60,450\n",
    "units row": "id,t,VT\n,ms,mL\n001,0,500\nSøren,61500,1250\n001,3600000,450\n",
    "units in cells": "id,t,VT\n001,0,500 mL\nSøren,61.5,1250 mL\n001,3600,450 mL\n",
    "unit from values": "id,t,VT\n001,0,500\nSøren,61.5,1250\n001,3600,450\n",
    "mm:ss": "id,t,vt_l\n001,0:00,0.5\nSøren,1:01.5,1.25\n001,1:00:00,0.45\n",
    "dates": "id,t,vt_l\n001,31.12.2025 23:30,0.5\n"
    "Søren,31.12.2025 23:31:01.5,1.25\n001,01.01.2026 00:30,0.45\n",
    "offsets": "id,t,vt_l\n001,2026-03-29T01:30+01:00,0.5\n"
    "Søren,2026-03-29T00:31:01.5Z,1.25\n001,2026-03-29T03:30+02:00,0.45\n",
    "repeated header and total": CLEAN.replace("Søren", "patient,time_s,vt_l\nSøren")
    + "Total,3661.5,2.2\n",
}


@pytest.fixture
def read(tmp_path):
    def call(content, declared=DECLARED, *args, **options):
        path = tmp_path / "input.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, declared, *args, **options)

    return call


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, form):
    assert_frame_equal(read(FORMS[form]).frame, EXPECTED)


def test_workbooks_parquet_and_frames(tmp_path):
    EXPECTED.write_excel(tmp_path / "a.xlsx", position="B4")
    EXPECTED.write_parquet(tmp_path / "a.parquet")
    columns = EXPECTED.to_dict(as_series=False)
    for source in (
        tmp_path / "a.xlsx",
        tmp_path / "a.parquet",
        EXPECTED,
        columns,
        pd.DataFrame(columns),
    ):
        assert_frame_equal(read_table(source, DECLARED).frame, EXPECTED)


@pytest.mark.parametrize("separator, mark", [(",", "."), (";", ",")])
@pytest.mark.parametrize("fault", ["", "\n", "a,b\n", "7,0.5,NA\n"])
def test_a_large_file_reads_like_a_small_one(read, separator, mark, fault):
    rows = "".join(f"00{i % 7},{i}.25,0.{500 + i % 400}\n" for i in range(70_000))
    text = f"title\npatient,time_s,vt_l\n{rows}{fault}9,1,1\n"
    frame = read(text.replace(",", separator).replace(".", mark)).frame
    assert frame.height == 70_001
    assert frame.row(-2) == ("006", 69_999.25, 0.899)


def test_every_row_left_out_is_counted(read):
    table = read(CLEAN + "002,5,NA\n002,6,lost\n002,7,9\n002,8,0.5\n002,9")
    assert table.frame.height == 4
    assert table.provenance.left_out == {
        "vt_l missing": 1,
        "vt_l unreadable": 1,
        "vt_l outside 0.05 to 4 L": 1,
        "a line of text, not data": 1,
    }


def test_kept_rows_say_what_was_blanked(read):
    table = read(CLEAN + "002,7,9\n", incomplete="keep")
    assert table.frame["vt_l"].to_list() == [0.5, 1.25, 0.45, None]
    assert "line 5" in table.provenance.notes[0]


@pytest.mark.parametrize(
    "content, declared, cause",
    [
        ("hb\n7\n7.2\n", [HB], "g/dL or mmol/L"),
        ("hb (stone)\n7\n", [HB], "'stone' is not one of"),
        ("hb_g_dl\n120\n130\n", [HB], "most values are outside"),
        ("t\n01/02/2024 10:00\n03/02/2024 10:00\n", [TIME], "day or the month"),
        ('t,x\n"1,234",1\n', [TIME], "thousands"),
        ("t,vt_l\n1,0,5\n", [TIME, VT], "line 2 has 3 cells"),
        ('t,vt_l,x\n1,0.5,"a\n2,0.5,b\n3,0.5,c\n4,0.5,d\n', [TIME, VT], "quotation mark"),
        ('t,vt_l,x\n1,0.5,a\n2,0.5,"b\n3,0.5,c\n', [TIME, VT], "quotation mark"),
        ("t,VT,tidal volume\n1,0.5,0.6\n", [TIME, VT], "several columns"),
        ("a,b\n1,2\n", [TIME], "'a', 'b'"),
        ("1,2\n3,4\n", [TIME], "no header row"),
        ("time_s\n", [TIME], "no rows"),
        ("", [TIME], "empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], [TIME], "cut short"),
        (b"PK\x03\x04 not a workbook", [TIME], "damaged"),
        (b"PAR1 not a table", [TIME], "damaged"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(read, content, declared, cause):
    with pytest.raises(InputError, match=cause):
        read(content, declared)


def test_options_settle_what_is_ambiguous(read):
    assert read("Hgb:1\n7\n", [HB], {"hb_g_dl": "Hgb:1:mmol/L"}).frame.item() == pytest.approx(
        11.277
    )
    dates = "t\n01/02/2024 10:00\n03/02/2024 10:00\n"
    assert read(dates, [TIME], {"time_s": "t:dmy"}).frame["time_s"][1] == 2 * 86_400


def test_one_odd_character_does_not_change_the_encoding(read):
    assert read("x,y\n" + "1,a\n" * 30 + "−3.25,b\n", [Column("x")]).frame["x"][-1] == -3.25


def test_clock_times_run_on_past_midnight_in_each_group(read):
    text = "id,t\na,23:59:00\na,00:01:00\nb,23:00:00\n"
    frame = read(text, [PATIENT, TIME], clock_restarts_by=["patient"]).frame
    assert frame["time_s"].to_list() == [86_340, 86_460, 82_800]


def test_undeclared_columns_become_numbers_or_stay_text(read):
    frame = read("id,age,ward,sex\n1,> 89,01,f\n2,?,02,m\n", [PATIENT], others=True).frame
    assert frame.rows() == [("1", 89.0, "01", "f"), ("2", None, "02", "m")]


def test_limits_refuse_before_the_work(read, monkeypatch):
    with pytest.raises(InputError, match="Too many columns"):
        read("t," + ",".join(f"c{i}" for i in range(limits.MAX_COLUMNS)) + "\n1\n", [TIME])
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="once unpacked"):
        read(gzip.compress(b"t\n" + b"1\n" * 100_000), [TIME])


@given(
    st.lists(st.floats(-1e9, 1e9).map(lambda x: round(x, 2)), min_size=1),
    st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
)
def test_any_number_survives_any_locale(values, marks):
    cells = [f"{x:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]}) for x in values]
    assert read_table({"x": cells}, [Column("x")]).frame["x"].to_list() == values


@given(
    st.lists(
        st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1)).map(
            lambda d: d.replace(microsecond=0)
        ),
        min_size=1,
    ),
    st.sampled_from(
        [
            ("%Y-%m-%dT%H:%M:%S", ""),
            ("%d.%m.%Y %H.%M.%S", ":dmy"),
            ("%m/%d/%Y %I:%M:%S %p", ":mdy"),
            ("%d %b %Y %H:%M:%S", ""),
            ("%B %d, %Y %H:%M:%S", ""),
        ]
    ),
)
def test_any_date_survives_any_spelling(dates, spelling):
    cells = [date.strftime(spelling[0]) for date in dates]
    table = read_table({"at": cells}, [Column("at", kind="datetime")], {"at": "at" + spelling[1]})
    assert table.frame["at"].to_list() == dates


PIECES = [
    "t",
    "VT",
    "id",
    "(",
    ")",
    "mL",
    "min",
    ",",
    ",",
    ";",
    "\t",
    "\n",
    "\n",
    '"',
    " ",
    "1",
    "0.5",
    "0,5",
    "1e999",
    "-",
    ":",
    "12:30",
    "99/99/9999",
    "1/2/3",
    "pm",
    "µ",
    "\x00",
    "٣",
    "2024-02-30",
]


def test_scrambled_files_are_read_or_refused_but_never_crash(read):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(250):
        start = rng.choice(["", "id,t,VT\n", "id,t,VT\n1,", "id;t;VT\n1;2;0,5\n1;"])
        try:
            frame = read(start + "".join(rng.choice(PIECES, rng.integers(1, 14))) + ",0.5\n").frame
        except InputError:
            outcomes.add("refused")
        else:
            assert frame["vt_l"].is_between(0.05, 4).all() and frame["time_s"].is_finite().all()
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def test_spaces_never_shift_a_column(read):
    assert read("t (s) vt_l x\n1 0.5 2\n2 0.6 3\n", [TIME, VT]).frame["vt_l"].to_list() == [
        0.5,
        0.6,
    ]
    with pytest.raises(InputError, match="line 2 has 3 cells"):
        read("t other name vt_l\n1 0.5 2\n2 0.6 3\n", [TIME, VT])


@pytest.mark.parametrize(
    "cells, seconds",
    [(["59:58", "00:01"], [3598, 3601]), (["07:00:00", "20:00:00"], [25_200, 72_000])],
)
def test_clock_times_keep_their_order(cells, seconds):
    assert read_table({"t": cells}, [TIME]).frame["time_s"].to_list() == seconds


def test_a_row_with_only_other_columns_is_counted(read):
    assert sum(read("t,vt_l,x\n1,0.5,2\n,,71\n", [TIME, VT]).provenance.left_out.values()) == 1
