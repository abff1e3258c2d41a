from datetime import datetime

import numpy as np
import pytest

from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.tables import read_table

TIME, DRAWN = Column("time_s", "s", kind="time"), Column("drawn", kind="datetime")


def read(column, cells, **options):
    return read_table({column.name: cells}, [column], **options)


@pytest.mark.parametrize(
    "cell",
    ["08SEP2021:02:07:00", "08sep21:02:07", "20210908020700", 20210908020700, 202109080207]
    + ["20210908 02:07", "20210908T020700", "20210908040700+0200"],
)
def test_dates_without_marks_between_their_parts(cell):
    table = read(DRAWN, [cell])
    assert table.frame["drawn"].to_list() == [datetime(2021, 9, 8, 2, 7)]
    assert bool(table.zoned) == ("+" in str(cell))


def test_eight_digits_are_a_date_only_where_a_date_is_wanted():
    assert read(DRAWN, [20210908]).frame["drawn"][0] == datetime(2021, 9, 8)
    assert read(TIME, [20210908]).frame["time_s"][0] == 20210908


def test_dotted_times_of_day_are_told_from_dotted_dates():
    minutes = read(TIME, [f"09.{m:02}.00" for m in range(20)])
    assert minutes.frame["time_s"].diff().drop_nulls().unique().to_list() == [60]
    assert minutes.clocks == {"time_s"}
    seconds = read(TIME, [f"09.03.{s:02}" for s in range(10, 40)])
    assert seconds.frame["time_s"].diff().drop_nulls().unique().to_list() == [1]
    days = read(TIME, [f"{d}.03.24" for d in range(10, 20)])
    assert days.frame["time_s"].diff().drop_nulls().unique().to_list() == [86_400]


@pytest.mark.parametrize("seed", range(8))
def test_times_of_day_in_any_order_run_on_across_midnight(seed):
    rng = np.random.default_rng(seed)
    true_s = rng.permutation(rng.integers(12, 24) * 3600 + 60 * np.arange(rng.integers(100, 800)))
    cells = [f"{t // 3600 % 24:02}:{t // 60 % 60:02}:00" for t in true_s]
    assert read(TIME, cells).frame["time_s"].to_list() == list(true_s)


def test_a_unit_that_cannot_be_applied_is_refused():
    with pytest.raises(InputError, match="mg/dL cannot be converted"):
        read(Column("glucose"), [5.0], columns={"glucose": "glucose:mg/dL"})
