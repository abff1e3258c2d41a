import numpy as np
import polars as pl
import pytest

from physiostat import InputError
from physiostat.fluids.ventilator_data import arrange, read_long


def read(source, methods=(), vt=None, **columns):
    return arrange(read_long(source, columns, methods)[0], vt, None)


def test_long_wide_shuffled_and_ppv_window_tables_are_one_study(simulated):
    windows = simulated.wide.rename({"ppv_gam": "ppv_pct", "ppv_classic": "ppv_classic_pct"})
    windows = windows.with_columns(ppv_low_pct=1, ppv_high_pct=2, model=pl.lit("gam"))
    expected = read(simulated.data)
    for table in (simulated.wide, simulated.wide.reverse(), windows):
        found = read(table)
        assert found.terms == expected.terms
        assert np.array_equal(found.ppv_pct, expected.ppv_pct)
        assert np.array_equal(found.patient, expected.patient)


def test_a_method_column_holds_under_any_ppv_header(simulated):
    assert read(simulated.data.rename({"ppv_pct": "PPV value"})).terms.methods == ["gam", "classic"]


def test_a_method_may_share_its_name_with_a_column(simulated):
    renamed = simulated.wide.rename({"ppv_gam": "ppv_patient"})
    assert read(renamed).terms.methods == ["patient", "classic"]


def test_fractions_are_read_as_percent(simulated):
    mixed = simulated.wide.with_columns(pl.col("ppv_gam") / 100)
    assert np.allclose(read(mixed).ppv_pct, read(simulated.wide).ppv_pct)
    assert "fractions" in read_long(mixed, {}, [])[1].notes[-1]


def test_any_levels_and_a_single_unnamed_method(simulated):
    table = simulated.wide.select(
        "patient", pl.col("vt_ml_per_kg") - 0.5, pl.col("rr_per_min") + 2, x="ppv_gam"
    )
    terms = read(table, ppv_pct="x").terms
    assert (terms.reference_vt, terms.reference_rr, terms.methods) == (9.5, 12, ["ppv"])
    assert [term for _, term in terms.names][1:5] == ["vt7.5", "vt5.5", "vt3.5", "rr19"]
    assert ("ppv", "vt9.5") in read(table, vt=7.5, ppv_pct="x").terms.names


def test_a_method_has_no_term_for_a_level_that_it_lacks(simulated):
    names = read(simulated.data.remove(method="classic", rr_per_min=31)).terms.names
    assert ("gam", "rr31") in names and ("classic", "rr31") not in names


def test_rows_of_other_methods_are_counted(simulated):
    assert read_long(simulated.data, {}, ["gam"])[1].left_out == {"another method": 500}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.filter(patient=1), "1 patients"),
        (lambda d: d.filter(vt_ml_per_kg=10), "same ventilator setting"),
        (lambda d: d.with_columns(ppv_pct=5), "Every PPV of the method 'gam' is 5"),
        (lambda d: d.with_columns(rr_per_min=40 - 2 * pl.col("vt_ml_per_kg")), "told apart"),
        (lambda d: d.with_columns(rr_per_min=10 + pl.col("ppv_pct")), "not measured values"),
        (lambda d: d.with_row_index("id").drop("patient"), "Each patient has one PPV"),
        (lambda d: d.drop("ppv_pct"), "no column was found for ppv_pct"),
    ],
)
def test_unusable_studies_name_their_cause(simulated, change, message):
    with pytest.raises(InputError, match=message):
        read(change(simulated.data))
