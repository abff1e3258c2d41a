import polars as pl
import pytest

from physiostat import InputError, rehab


def medians(result):
    return {name: value.estimate for name, value in result.parameters.items()}


def test_every_row_is_used_or_counted(cohort, fitted):
    summary = fitted.summary()
    assert summary["breaths"] + sum(summary["left_out"].values()) == len(cohort.data)
    assert (
        summary["left_out"]["artefact: tidal volume outside 0.2 to 6 L"]
        == (cohort.data["vt_l"] < 0.2).sum()
    )
    assert summary["simulated"]


def test_order_and_repeats_of_rows_change_nothing(cohort, fitted):
    repeats = cohort.data.filter(pl.col("vt_l") > 0.2).head(500)
    result = rehab.fit(pl.concat([cohort.data, repeats]).sample(fraction=1, shuffle=True, seed=0))
    assert medians(result) == pytest.approx(medians(fitted), rel=1e-3)
    assert result.provenance.left_out["a repeated row"] == 500


def test_absent_covariates_are_left_out_and_named(cohort):
    sofa = pl.when(pl.col("session") != "P01_1").then("sofa")
    result = rehab.fit(cohort.data.drop("height_cm").with_columns(sofa, gppaq=pl.lit("Active")))
    assert not {"log_bmi", "log_age_x_bmi", "gppaq", "log_sofa"} & set(result.parameters)
    assert "log_age" in result.parameters
    for words in ["BMI (not in the data)", "GPPAQ (the same", "SOFA (missing for 1 of 24"]:
        assert words in repr(result)


def test_published_preset_has_no_patient_level(cohort):
    result = rehab.fit(cohort.data, preset="published")
    assert "sd_patient" not in result.parameters
    assert result.effects["effect"].unique().sort().to_list() == ["patient_slope", "session_level"]
    assert result.model.variances["patient"] == 0


def test_a_raised_session_shows_in_its_effect(cohort):
    factor = pl.when(pl.col("session") == "P02_1").then(2.5).otherwise(1)
    effects = rehab.fit(cohort.data.with_columns(pl.col("vo2_ml_min") * factor)).effects
    top = effects.filter(pl.col("effect") == "session_level").sort("estimate").row(-1, named=True)
    assert top["session"] == "P02_1"
    assert top["low"] > 0.2


def test_variants_stand_side_by_side(cohort, fitted):
    result = rehab.fit(cohort.data, smooth=3, quality="Good, reasonable")
    assert list(result.comparisons) == [
        "3-breath mean, good + reasonable sessions",
        "Raw breaths, all sessions",
    ]
    assert result.comparisons["Raw breaths, all sessions"] == fitted.parameters
    assert (
        result.provenance.left_out["session of another quality"]
        == (cohort.data["quality"] == "poor").sum()
    )
    everything = rehab.fit(cohort.data, compare=True)
    assert len(everything.comparisons) == 6
    for label, marginals in everything.comparisons.items():
        assert marginals["log_rr"].estimate == pytest.approx(cohort.truth["log_rr"], abs=0.06)
        assert label in everything.tables()["variants"]["variant"]
    assert "7-breath mean" in everything.report()


def test_saved_model_names_no_patient(fitted, tmp_path):
    fitted.save(tmp_path, report=False)
    assert "P01" not in (tmp_path / "model" / "model.json").read_text()
    assert rehab.open_model(tmp_path).simulated
    assert [age % 5 for age in fitted.model.ranges["age_y"]] == [0, 0]


def test_one_short_session_with_a_fixed_rate(session):
    result = rehab.fit(session.head(45).with_columns(rr_per_min=18.0))
    assert result.parameters["log_rr"].high > 5
    assert "rr_per_min never varies" in repr(result)
    assert "With 1 patient" in result.report()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.head(12), {}, "Only 1. breaths"),
        (lambda d: d.with_columns(vo2_ml_min=pl.col("weight_kg") * 4), {}, "VO2 is constant"),
        (lambda d: d.with_columns(vo2_ml_min=300.0), {}, "VO2 is constant"),
        (lambda d: d.with_columns(petco2_mmHg=pl.col("petco2_mmHg") / 7.5), {}, "PetCO2 outside"),
        (lambda d: d.with_columns(pl.col("time_s") // 60 * 60), {}, "same time_s"),
        (lambda d: d.drop("quality"), {"quality": "good"}, "no session has one"),
        (lambda d: d, {"quality": "fine"}, "good, poor, reasonable"),
        (lambda d: d, {"smooth": 4}, "smooth is 4"),
        (lambda d: d, {"cuts": (5, 4, 10)}, "three rising"),
    ],
)
def test_unusable_input_is_refused_with_its_cause(cohort, change, options, message):
    with pytest.raises(InputError, match=message):
        rehab.fit(change(cohort.data), **options)
