import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from physiostat import InputError, rehab
from physiostat.rehab.intensity import PROBABILITIES
from physiostat.rehab.terms import design

FORECAST = ["vo2_ml_kg_min", "vo2_low", "vo2_high", *PROBABILITIES, "intensity", "stop", "status"]


def forecasts(model, source, **options):
    return rehab.predict(model, source, **options).breaths.select(FORECAST)


def log_error(table):
    return (table["vo2_ml_kg_min"] / table["measured_ml_kg_min"]).log().pow(2).mean() ** 0.5


def width(table):
    return (table["vo2_high"] / table["vo2_low"]).log().mean()


def test_the_first_saved_format_still_predicts_the_same(fixtures):
    breaths = pl.read_csv(fixtures / "small_cohort.csv").head(20)
    result = rehab.predict(fixtures / "model_v1", breaths.drop("simulated"), calibrate_s=60)
    found = result.breaths[[0, 19]].select("vo2_ml_kg_min", "vo2_low", "vo2_high", "p_rest")
    frozen = [
        (6.4259456, 3.8778207, 10.6484491, 0.16511290),
        (8.2145158, 5.6563998, 11.929544, 0.004554757),
    ]
    assert found.to_numpy() == pytest.approx(np.array(frozen), rel=1e-6)
    assert result.provenance.simulated


def test_a_row_for_each_input_row_in_its_order(fitted, newcomer):
    holed = newcomer.with_columns(pl.when(pl.int_range(pl.len()) != 9).then(pl.col("time_s")))
    result = rehab.predict(fitted, holed.reverse())
    assert_frame_equal(result.breaths.reverse(), rehab.predict(fitted, holed).breaths)
    assert result.breaths["time_s"].equals(holed["time_s"].reverse())
    unusable = result.breaths.filter(pl.col("status") != "ok")
    assert len(unusable) == sum(result.provenance.left_out.values()) > 1
    assert unusable["p_high"].count() == 0


def test_measured_vo2_is_ignored_unless_asked_for(fitted, newcomer):
    expected = forecasts(fitted, newcomer)
    assert_frame_equal(forecasts(fitted, newcomer.drop("vo2_ml_min")), expected)
    assert_frame_equal(forecasts(fitted, newcomer.with_columns(vo2_ml_min=0.0)), expected)


def test_later_breaths_and_later_vo2_change_nothing(cohort, session):
    model = rehab.fit(cohort.data, smooth=5)
    whole = forecasts(model, session, calibrate_s=100)
    early = pl.col("time_s") - pl.col("time_s").min() < 100
    blanked = session.with_columns(pl.when(early).then("vo2_ml_min"))
    assert_frame_equal(forecasts(model, session.head(20), calibrate_s=100), whole.head(20))
    assert_frame_equal(forecasts(model, blanked, calibrate_s=100), whole)


def test_probabilities_match_draws_from_the_posterior_predictive(fitted, session):
    breath = session.head(1).with_columns(
        vt_l=0.7, bmi_kg_m2=pl.col("weight_kg") / (pl.col("height_cm") / 100) ** 2
    )
    model, draws = fitted.model, fitted.draws(100_000)
    (x,) = design(model.terms, breath, model.centres)
    variances = (
        draws.select("sd_noise", "sd_ou", "sd_session", "sd_patient", "sd_slope").to_numpy() ** 2
    )
    spread = np.sqrt(variances @ [1, 1, 1, 1, x[1] ** 2])
    vo2 = np.exp(np.random.default_rng(0).normal(draws.select(model.terms).to_numpy() @ x, spread))
    row = rehab.predict(fitted, breath).breaths
    assert row.select(PROBABILITIES).row(0) == pytest.approx(
        np.histogram(vo2, [0, 5, 7.5, 10, 1e9])[0] / len(vo2), abs=0.01
    )
    assert row.select("vo2_low", "vo2_high").row(0) == pytest.approx(
        np.quantile(vo2, [0.025, 0.975]), rel=0.015
    )


def test_cuts_and_stop_rule_are_settings(fitted, newcomer):
    table = forecasts(fitted, newcomer, cuts=(3, 4, 6), stop_at=0.5).drop_nulls()
    assert table.select(pl.sum_horizontal(PROBABILITIES)).to_numpy() == pytest.approx(1)
    assert table["stop"].equals(table["p_high"] >= 0.5)
    assert table["stop"].equals(table["vo2_ml_kg_min"] >= 6)
    assert 0 < table["stop"].mean() < 1


def test_measured_vo2_pins_a_wrong_level(fitted, newcomer):
    raised = newcomer.with_columns(pl.col("vo2_ml_min") * 1.8)
    first, second = raised.partition_by("session")
    alone, pinned, known = (
        rehab.predict(fitted, second, **options).breaths
        for options in ({}, {"calibrate_s": 180}, {"earlier": first})
    )
    assert log_error(pinned) < 0.5 * log_error(alone)
    assert log_error(known) < 0.8 * log_error(alone)
    assert width(pinned) < width(known) < width(alone)


def test_earlier_sessions_must_be_other_sessions_of_the_same_patient(fitted, newcomer, tmp_path):
    first, second = newcomer.partition_by("session")
    with pytest.raises(InputError, match="both an earlier session"):
        rehab.predict(fitted, second, earlier=newcomer)
    with pytest.raises(InputError, match="no measured VO2 of the patients"):
        rehab.predict(fitted, second, earlier=first.with_columns(patient=pl.lit("other")))
    unnamed = [part.drop("patient", "session") for part in (first, second)]
    unnamed[0].write_csv(tmp_path / "monday.csv")
    expected = forecasts(fitted, second, earlier=first)
    assert_frame_equal(forecasts(fitted, unnamed[1], earlier=tmp_path / "monday.csv"), expected)
    assert_frame_equal(forecasts(fitted, unnamed[1], earlier=unnamed[0]), expected)


def test_ventilator_variables_alone_suffice(fitted, session):
    result = rehab.predict(fitted, session.select("time_s", "vt_l", "rr_per_min", "petco2_mmHg"))
    assert "Where age, BMI, GPPAQ, SOFA is not given" in repr(result)
    assert (
        width(result.breaths)
        > 2
        * 1.96
        * sum(fitted.model.variances[n] for n in ("noise", "ou", "session", "patient")) ** 0.5
    )
    assert result.breaths["outside_training"].drop_nulls().str.contains("age").sum() == 0


def test_inputs_outside_the_training_range_are_flagged(cohort, fitted):
    assert rehab.predict(fitted, cohort.data).breaths["outside_training"].count() == 0
    breaths = cohort.data.head(2).with_columns(vt_l=pl.Series([0.5, 4.0]), age_y=20)
    result = rehab.predict(fitted, breaths)
    assert result.breaths["outside_training"].to_list() == ["age_y", "vt_l age_y"]
    assert "extrapolations" in result.report()


def test_nothing_to_predict(fitted, session):
    with pytest.raises(InputError, match="No breath can be used.*tidal volume"):
        rehab.predict(fitted, session.with_columns(vt_l=0.1))


def test_pinning_needs_measured_vo2(fitted, session):
    with pytest.raises(InputError, match="no usable VO2"):
        rehab.predict(fitted, session.with_columns(vo2_ml_min=0.0), calibrate_s=180)
