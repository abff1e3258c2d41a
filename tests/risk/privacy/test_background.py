from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from physiostat import risk
from physiostat.risk.dataset import read_dataset
from physiostat.risk.privacy.background import Privacy, private_background
from physiostat.risk.privacy.description import describe_background
from physiostat.risk.study import Study

EICU = (
    "age gender admissionweight vent dialysis eyes motor verbal wbc temperature respiratoryrate "
    "sodium heartrate meanbp creatinine bun glucose bilirubin diabetes"
)


@pytest.fixture(scope="module")
def stays():
    """1,000 patients with one stay, and one with 1,000 stays in a ward of their own."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "who": np.arange(2000).clip(max=1000),
            "died": rng.integers(0, 2, 2000),
            "weight": np.append(rng.normal(80, 10, 1000), [3000] * 1000),
            "ward": ["a", "b"] * 500 + ["own"] * 1000,
        }
    )


def background_of(table, patient, secret=None):
    study = Study(outcome="died", patient=patient, features={"weight": {}, "ward": {}})
    return private_background(read_dataset(table, study, None, ()), [0, 1], Privacy(), secret)


def test_a_patient_with_many_stays_counts_once(stays, secret):
    by_patient, by_row = (background_of(stays, patient, secret) for patient in ("who", ""))
    assert (by_patient.unit, by_row.unit) == ("patient", "row")
    assert (np.nanmax(by_patient.rows, axis=0) < [300, 2]).all()
    assert (np.nanmax(by_row.rows, axis=0) >= [300, 2]).all()


def test_the_report_names_a_feature_whose_common_level_was_held_back(secret):
    table = {"died": [0, 1] * 150, "sex": ["F"] * 35 + ["M"] * 265, "flag": [0, 0, 1] * 100}
    data = read_dataset(table, Study(outcome="died", features={"sex": {}, "flag": {}}), None, ())
    background = private_background(data, [0, 1], Privacy(epsilon=1), secret)
    model = SimpleNamespace(features=data.features, background=background, risk=np.isnan)
    assert 1 in background.rows[:, 0]
    assert "to describe sex, so" in str(describe_background(model, data.sample.x)[-1])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (("--epsilon", 11), "epsilon is 11; it must be from 0.1 to 10"),
        (("--epsilon", "nan"), "epsilon is nan"),
        (("--delta", 0.1), "delta is 0.1"),
        (("--background", "real"), "must be one of: marginals, ctgan"),
    ],
)
def test_a_budget_is_checked_before_any_work(cli, tmp_path, option, message):
    refused = cli("risk", "develop", "absent.csv", "--outcome", "y", *option, "--out", tmp_path)
    assert refused.code == 2
    assert message in refused.err


def test_one_seed_repeats_the_model_but_not_the_saved_background(cli, tmp_path):
    cohort = risk.simulate(600, 1).data
    cohort.write_csv(tmp_path / "cohort.csv")
    command = (
        "risk develop {} --outcome hypertriglyceridaemia --features age_y,bmi_kg_m2 "
        "--algorithms logistic --trials 1 --folds 2 --jobs 1 --no-report --epsilon 8 --delta 1e-5"
    )
    command = [word.format(tmp_path / "cohort.csv") for word in command.split()]
    models = []
    for name, method in (("first", "marginals"), ("second", "marginals"), ("gan", "ctgan")):
        assert cli(*command, "--background", method, "--out", tmp_path / name).code == 0
        models.append(risk.open_model(tmp_path / name))
        assert models[-1].background.privacy == Privacy(method, 8, 1e-5)
    first, second, gan = models
    assert (first.risk(gan.background.rows) == second.risk(gan.background.rows)).all()
    assert not np.array_equal(first.background.rows, second.background.rows, equal_nan=True)


def test_shap_values_follow_those_from_real_rows_on_eicu(shared, secret):
    developed = risk.develop(
        shared / "risk/eicu_demo/eicu_demo.csv.gz",
        outcome="hospitaldischargestatus",
        event="Expired",
        patient="uniquepid",
        site="region",
        features=EICU.split(),
        algorithms=["logistic", "lightgbm"],
        trials=1,
        folds=2,
        jobs=1,
    )
    model, kept = developed.model, developed.final.selection.kept
    x = np.random.default_rng(0).permutation(developed.data.sample.x[:, kept])
    background = private_background(developed.data, kept, Privacy(), secret)
    private, real = (risk.shap_values(model, x[:30], rows) for rows in (background.rows, x[-500:]))
    assert private.base + private.values.sum(axis=1) == pytest.approx(model.risk(x[:30]), abs=1e-12)
    assert np.corrcoef(private.values.ravel(), real.values.ravel())[0, 1] >= 0.98
    assert private.base == pytest.approx(model.risk(x).mean(), abs=0.02)
