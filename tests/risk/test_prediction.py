import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from physiostat import InputError, risk

FIXTURES = Path(__file__).parent / "fixtures"
MODEL, PATIENTS = FIXTURES / "model-v1", FIXTURES / "patients.csv"


def risks(table, model=MODEL, **options):
    return risk.predict(model, table, **options).predictions["risk"].to_numpy()


def test_a_version_1_model_of_all_six_algorithms_predicts_frozen_values():
    assert len(risk.open_model(MODEL).pipeline.members) == 6
    assert risks(PATIENTS) == pytest.approx(pl.read_csv(PATIENTS)["frozen_risk"], abs=1e-9)


def test_a_saved_model_predicts_the_same_and_holds_no_patients_value(
    developed, make_table, tmp_path
):
    developed.save(tmp_path, report=False)
    table = make_table()
    assert risks(table, tmp_path) == pytest.approx(risks(table, developed), abs=1e-12)
    stored = np.concatenate([array.ravel() for array in developed.model.saved().arrays.values()])
    coded = developed.model.pipeline.preparation.coding(
        developed.data.sample.x[:, developed.final.selection.kept]
    )
    measured = np.c_[table["a"], table["b"], coded[:, 0]]
    # A median can be one patient's value of one feature; no two belong together.
    assert np.isin(measured, stored).sum(axis=1).max() <= 1
    assert np.isin(measured, stored).sum() <= 3


def test_units_and_spellings_do_not_matter():
    table = pl.read_csv(PATIENTS)
    other = table.with_columns(
        pl.col("propofol_mg_kg_h") / 0.06,
        pl.col("covid19").replace_strict({0: "no", 1: "TRUE"}),
        pl.col("diabetes").cast(pl.Float64),
        pl.col("sex").replace({"F": "female", "M": "m"}),
    ).rename({"propofol_mg_kg_h": "Rate"})
    found = risks(other, columns={"propofol_mg_kg_h": "Rate:mcg/kg/min"})
    assert found == pytest.approx(risks(table))


def test_blank_implausible_and_unseen_values_are_imputed_and_counted():
    table = pl.concat([pl.read_csv(PATIENTS).head(1)] * 3)
    odd = table.with_columns(age_y=pl.Series([60, None, 600]), sex=pl.Series(["F", None, "X"]))
    result = risk.predict(MODEL, odd)
    assert result.predictions["missing_features"].to_list() == [0, 2, 2]
    assert result.predictions["risk"][1] == pytest.approx(result.predictions["risk"][2])
    assert len(result.provenance.notes) == 2


def test_an_absent_column_or_another_coding_is_refused():
    table = pl.read_csv(PATIENTS)
    with pytest.raises(InputError, match="no column was found for age_y"):
        risks(table.drop("age_y"))
    with pytest.raises(InputError, match="the model knows F and M"):
        risks(table.with_columns(sex=pl.int_range(pl.len()) % 2))


def test_a_row_with_every_feature_blank_keeps_its_place(developed, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,noise,ward,site,died\n,,,,A,0\n1,1,1,x,A,1\n")
    found = risk.predict(developed, tmp_path / "t.csv").predictions
    assert found["missing_features"].to_list() == [len(developed.model.features), 0]


def test_the_command_keeps_every_row_and_its_identifier(cli, tmp_path):
    done = cli("risk", "predict", MODEL, PATIENTS, "--id", "patient_id", "--out", tmp_path)
    assert "simulated" in done.out
    written = pl.read_csv(tmp_path / "predictions.csv")
    assert written["id"].to_list() == pl.read_csv(PATIENTS)["patient_id"].to_list()
    assert (written["high_risk"] == (written["risk"] >= risk.open_model(MODEL).threshold)).all()


def test_predicting_needs_none_of_the_training_libraries():
    code = (
        "import sys; from physiostat import risk; risk.predict(*sys.argv[1:]); "
        "print(*{'numba', 'sklearn', 'lightgbm', 'xgboost', 'optuna', 'jax'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code, MODEL, PATIENTS]).strip()


def test_codes_1_and_2_for_0_and_1_are_refused():
    table = pl.concat([pl.read_csv(PATIENTS)] * 2)
    with pytest.raises(InputError, match="diabetes holds '2'"):
        risks(table.with_columns(diabetes=1 + pl.int_range(pl.len()) % 2))


@pytest.mark.parametrize("preset", ["default", "published"])
@pytest.mark.parametrize("factor", [18, 1 / 18])
def test_an_undeclared_number_in_another_unit_is_refused(make_table, quick, preset, factor):
    table = make_table().with_columns(a=100 * (0.4 * pl.col("a")).exp())
    model = quick(table, preset=preset, features=["a"], background="marginals").model
    assert not risk.predict(model, table).cautions
    other = table.with_columns(pl.col("a") * factor)
    with pytest.raises(InputError, match="in another unit"):
        risks(other, model)
    assert "Check their unit" in repr(risk.predict(model, other.head(1)))


def test_a_missing_code_that_training_never_saw_is_missing(developed, make_table):
    table = make_table(2).with_columns(a=pl.Series([-999, None]), b=0, noise=0, ward=pl.lit("x"))
    assert np.ptp(risks(table, developed)) < 1e-12
