import json
from datetime import datetime, timedelta

import polars as pl
import pytest

from physiostat import InputError, risk
from physiostat.risk.cohorts.comorbidity import conditions


def at(hours):
    return datetime(2020, 1, 1) + timedelta(hours=hours)


def hospital(triglycerides=(), infusions=((2, 50, 2.0),), ventilation=((1, 60),), age=60):
    """One patient, admitted at hour 0, as event tables. A second patient has no stay."""
    labs = [("p", at(hour), "triglycerides", value, "mg/dL") for hour, value in triglycerides]
    labs += [
        ("other", at(40), "triglycerides", 900, "mg/dL"),
        ("p", at(27), "lactate", 9, "mmol/L"),
    ]
    labs += [("p", at(hour), "glucose", mg, "mg/dL") for hour, mg in ((5, 90), (3, 180), (-1, 50))]
    tables = {
        "stays": ([("p", "s", at(0), age)], "patient stay start age_y"),
        "ventilation": ([("s", at(a), at(b)) for a, b in ventilation], "stay start end"),
        "infusions": ([("s", at(a), at(b), r) for a, b, r in infusions], "stay start end rate"),
        "labs": (labs, "patient time test value unit"),
    }
    return {
        name: pl.DataFrame(rows, schema=headers.split(), orient="row")
        for name, (rows, headers) in tables.items()
    }


@pytest.mark.parametrize(
    ("results", "default", "published"),
    [
        ([], None, None),
        ([(40, 400)], 0, 0),
        ([(40, 100), (242, 401)], 1, 1),
        ([(243, 900)], None, None),
        ([(10, 900), (40, 900)], None, 1),
        ([(10, 100)], None, 0),
    ],
)
def test_the_outcome(results, default, published):
    for preset, expected in {"default": default, "published": published}.items():
        rows = risk.cohort(hospital(results), preset=preset).cohort
        assert rows["hypertriglyceridaemia"].to_list() == [expected]


@pytest.mark.parametrize(("result", "event"), [("> 400", 1), (">400", 1), ("400", 0), ("<400", 0)])
def test_a_result_above_the_assays_range_is_an_event(result, event):
    tables = hospital([(40, 123)])
    tables["labs"] = tables["labs"].with_columns(pl.col("value").cast(str).replace("123", result))
    assert risk.cohort(tables).cohort["hypertriglyceridaemia"].to_list() == [event]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"age": 17}, "Under 18"),
        ({"ventilation": [(1, 25)]}, "Not ventilated"),
        ({"infusions": [(2, 20, 2.0), (22, 40, 2.0)]}, "No propofol"),
        ({"infusions": [(2, 20, 2.0), (20, 40, 0.0)]}, "No propofol"),
        ({"triglycerides": [(1, 500)]}, "Triglycerides over"),
    ],
)
def test_each_exclusion_is_counted(change, reason):
    result = risk.cohort(hospital(**change))
    assert result.cohort.is_empty()
    assert result.flow.filter(excluded=1)["step"].item().startswith(reason)


def test_features_use_only_the_first_24_hours():
    infusions = [(15, 60, 3.0), (2, 14, 1.0), (2, 14, 1.0)]
    result = risk.cohort(hospital(infusions=infusions, ventilation=[(6, 20), (10, 40)]))
    row = result.cohort.row(0, named=True)
    assert row["propofol_mg_kg_h"] == pytest.approx((12 * 1 + 11 * 3) / 24)
    assert row["glucose_mmol_l"] == pytest.approx(10, abs=0.01)
    assert (row["days_to_ventilation"], row["lactate_mmol_l"]) == (0.25, None)
    assert result.provenance.left_out == {
        "infusions: repeated row": 1,
        "labs: patient not in stays": 1,
    }


def test_an_unknown_unit_or_missing_table_is_named():
    tables = hospital()
    with pytest.raises(InputError, match="triglycerides has the unit ''"):
        risk.cohort(tables | {"labs": tables["labs"].drop("unit")})
    with pytest.raises(InputError, match="no table of ventilation"):
        risk.cohort({"stays": tables["stays"]})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("labs", {"patient": pl.lit("q")}, "labs: none of its values of patient"),
        ("labs", {"patient": pl.col("patient").replace("p", "0P")}, "'0P' but stays has 'p'"),
        ("labs", {"time": pl.col("time").dt.date()}, "labs: time holds dates with no time"),
        ("labs", {"time": pl.col("time").dt.to_string("%FT%T+02:00")}, "labs.time has a UTC"),
        ("infusions", {"rate": 20}, "names no unit"),
        ("infusions", {"rate_unit": pl.lit("mcg/kg/min")}, "were read as mg/kg/h"),
    ],
)
def test_tables_that_would_give_a_wrong_cohort_are_refused(name, change, message):
    tables = hospital([(40 + hour, 100) for hour in range(10)])
    with pytest.raises(InputError, match=message):
        risk.cohort(tables | {name: tables[name].with_columns(**change)})


def test_a_filtered_table_keeps_the_columns_that_need_no_mapping():
    tables = hospital([(40, 5.0)])
    labs = tables["labs"].rename({"value": "result"}).with_columns(unit=pl.lit("g/L"))
    own = {"keep": {"test": ["triglycerides"]}, "columns": {"value": "result"}}
    result = risk.cohort(tables | {"labs": labs}, mapping={"tables": {"labs": own}})
    assert result.cohort["max_triglycerides_mg_dl"].item() == 500
    assert "no test is wbc or glucose or lactate" in repr(result)


def test_files_are_found_in_any_letter_case(tmp_path):
    for name, rows in hospital([(40, 500)]).items():
        rows.write_csv(tmp_path / f"{name}.csv".upper())
    assert risk.cohort(tmp_path).summary()["events"] == 1


def test_charlson_counts_the_worst_grade_of_each_condition():
    codes = [("I21.4", 10), ("E119", 10), ("E1122", 10), ("C787", 10), ("1629", 9), ("V420", 10)]
    diagnoses = pl.DataFrame(codes, schema=["code", "icd_version"], orient="row")
    found = conditions(diagnoses.with_columns(admission=1)).row(0, named=True)
    assert (found["charlson"], found["diabetes"], found["hypertension"]) == (1 + 2 + 6, 1, 0)


def test_the_mimic_demo(shared, cli, tmp_path):
    folder = shared / "risk" / "mimic4_demo"
    assert cli("risk", "cohort", folder, "--mapping", "mimic4", "--out", tmp_path).code == 0
    found = pl.read_csv(tmp_path / "cohort.csv").select(
        "patient_id", "stay_id", "propofol_start", "triglyceride_tests", "max_triglycerides_mg_dl"
    )
    assert (
        found.rows() == pl.read_csv(folder / "expected_cohort_gap1h.csv").drop("prior_htg").rows()
    )
    for gap_h, expected in json.loads((folder / "cohort_counts.json").read_text())[
        "by_gap_h"
    ].items():
        counts = risk.cohort(
            folder, mapping="mimic4", gap_h=int(gap_h), preset="published"
        ).summary()
        assert [counts[name] for name in ("cohort", "measured", "events")] == [
            expected[name] for name in ("cohort", "tg_measured", "events")
        ]
