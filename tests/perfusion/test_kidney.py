import numpy as np
import polars as pl
import pytest

from physiostat import InputError, perfusion
from physiostat.perfusion.kidney import creatinine_stage, urine_stage

NEONATE, CHILD, ADULT = 0.02, 6, 50


@pytest.mark.parametrize(
    ("values", "age_y", "height_cm", "stage"),
    [
        ([1.0, 1.2, 1.29], ADULT, 170, 0),
        ([0.8, 1.1, 0.9], ADULT, 170, 1),
        ([1.0, 0.8, 1.1], ADULT, 170, 1),
        ([0.4, 0.6, 0.5], CHILD, 115, 1),
        ([0.4, 0.8, 0.5], CHILD, 115, 2),
        ([0.4, 0.5, 1.2], CHILD, 115, 3),
        ([3.7, 4.0, 3.9], ADULT, 170, 3),
        ([4.2, 4.3, 4.2], ADULT, 170, 0),
        ([1.0, 1.5, 1.2], CHILD, 115, 3),
        ([0.6, 0.9, 0.8], NEONATE, 50, 1),
        ([1.8, 2.5, 2.0], NEONATE, 50, 3),
    ],
)
def test_creatinine(values, age_y, height_cm, stage):
    assert creatinine_stage(np.array([-12, 12, 40]), np.array(values), age_y, height_cm) == stage


@pytest.mark.parametrize(
    ("rate", "hours", "age_y", "stage"),
    [
        (0.5, 30, CHILD, 0),
        (0.4, 5, CHILD, 0),
        (0.4, 6, CHILD, 1),
        (0.4, 12, CHILD, 2),
        (0.29, 23, CHILD, 2),
        (0.29, 24, CHILD, 3),
        (0, 12, CHILD, 3),
        (1.1, 24, NEONATE, 0),
        (1.0, 24, NEONATE, 1),
        (0.5, 24, NEONATE, 2),
        (0.3, 24, NEONATE, 3),
    ],
)
def test_urine(rate, hours, age_y, stage):
    volumes = np.full(48, 2.0)
    volumes[10 : 10 + hours] = rate
    assert urine_stage(np.arange(1, 49), volumes, age_y) == stage


def test_charting_that_starts_late_is_not_oliguria():
    assert urine_stage(np.arange(25, 49), np.full(24, 2.0), CHILD) == 0


def test_rows_at_one_time_add_and_chronic_dialysis_is_not_acute():
    rows = [("a", 6, 40, 0), ("a", 6, 50, 0), ("b", -20, None, 1), ("b", 20, None, 1)]
    table = pl.DataFrame(rows, ["operation", "time_h", "urine_ml", "dialysis"], orient="row")
    table = table.with_columns(age_y=6, weight_kg=20)
    result = perfusion.kdigo(table)
    assert result.stages["kdigo"].to_list() == [0, None]
    assert "dialysis before surgery" in repr(result)
    with pytest.raises(InputError, match="hours since the end of surgery"):
        perfusion.kdigo(table.with_columns(pl.col("time_h") + 45_000))


def test_the_highest_criterion_counts_and_no_data_is_no_stage(tmp_path):
    path = tmp_path / "kidney.csv"
    path.write_text(
        "operation,time_h,Creatinine (µmol/L),urine_ml,dialysis,age_y,weight_kg\n"
        "01,-5,40,,,6,20\n01,12,62,96,,,\n"
        "02,-5,40,,,6,20\n02,20,41,,yes,,\n"
        "03,20,41,,,6,20\n"
        "04,-5,40,,,6,20\n04,20,41,,,,\n04,90,200,,,,\n",
        encoding="utf-8",
    )
    result = perfusion.kdigo(path)
    assert result.stages.select("operation", "kdigo").rows() == [
        ("01", 2),
        ("02", 3),
        ("03", None),
        ("04", 0),
    ]
    assert result.provenance.left_out == {"rows after hour 48": 1}
    assert "Not staged" in result.report()
    with pytest.raises(InputError, match="needs creatinine"):
        perfusion.kdigo({"operation": ["a"], "time_h": [1], "age_y": [3]})
