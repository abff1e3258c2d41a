import numpy as np
import pytest

from physiostat.app.calculator_form import form, read_form
from physiostat.errors import InputError
from physiostat.risk.columns import Feature

FEATURES = (
    Feature("temp", "Temperature", "degC", (30, 43)),
    Feature("glucose", "Glucose", "mmol/L", (0.5, 60), other_units={"mg/dL": 0.05551}),
    Feature("ward", "Ward <i>", levels=("a", "b", "<c>")),
    Feature("urine", "Urine", missing_codes=(-1,)),
)


def test_units_and_decimal_commas_are_read():
    fields = {"value0": "98.6", "unit0": "degF", "value1": " 5,5 ", "value2": "2", "value3": "-3"}
    assert read_form(FEATURES, fields) == pytest.approx([37, 5.5, 2, -3])


def test_blanks_and_missing_codes_are_missing():
    assert np.isnan(read_form(FEATURES, {"value0": " ", "value1": "NA", "value3": "-1"})).all()


def test_the_ends_of_the_range_shown_are_accepted():
    assert "9.007 to 1081 mg/dL" in str(form(FEATURES))
    for typed, meant in (("9.007", 0.5), ("1081", 60)):
        row = read_form(FEATURES, {"value1": typed, "unit1": "mg/dL"})
        assert row[1] == pytest.approx(meant, rel=1e-3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"value0": "98.6"}, "Temperature is 98.6 degC; it must be from 30 to 43 degC"),
        ({"value0": "warm"}, "Temperature is 'warm'; it must be a number"),
        ({"value3": "inf"}, "Urine is 'inf'; it must be a number"),
        ({"value3": "1,200"}, "a decimal comma or a thousands comma"),
        ({"value1": "5", "unit1": "kg"}, "must be one of: mmol/L, mg/dL"),
        ({"value2": "3"}, "must be one of: 0, 1, 2"),
        ({"value0": "0", "value1": "0"}, "Temperature is 0 .*\nGlucose is 0 "),
    ],
)
def test_unusable_entries_are_refused_by_name(fields, message):
    with pytest.raises(InputError, match=message):
        read_form(FEATURES, fields)


def test_labels_and_levels_stay_text():
    page = str(form(FEATURES))
    assert "Ward &lt;i&gt;" in page
    assert "&lt;c&gt;" in page
