import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from physiostat import InputError, rehab
from physiostat.rehab.intensity import CATEGORIES


@pytest.fixture(scope="module")
def validated(cohort):
    return rehab.validate(cohort.data, forecast_after_s=300)


def of_patient(table, patient="P03"):
    return table.filter(pl.col("patient") == patient)


def test_yoyo_intervals_cover_left_out_breaths(shared):
    result = rehab.validate(shared / "breaths" / "yoyo" / "breaths.csv.gz")
    assert 0.92 <= result.scores["coverage_95"].estimate <= 0.98
    assert len(result.breaths) + sum(result.provenance.left_out.values()) == 19_424


def test_nothing_is_learnt_from_the_patient_left_out(cohort, validated):
    factor = pl.when(pl.col("patient") == "P03").then(2.0).otherwise(1.0)
    changed = rehab.validate(cohort.data.with_columns(pl.col("vo2_ml_min") * factor))
    refit = rehab.fit(cohort.data.filter(pl.col("patient") != "P03"))
    expected = rehab.predict(refit, of_patient(cohort.data)).breaths.drop_nulls("p_high")
    for result in (validated, changed):
        for name in ("vo2_ml_kg_min", "vo2_high"):
            assert of_patient(result.breaths)[name].to_numpy() == pytest.approx(
                expected[name].to_numpy(), rel=0.015
            )


def test_scores_follow_from_the_table_of_breaths(validated):
    table, scores = validated.breaths, {n: e.estimate for n, e in validated.scores.items()}
    measured = table["measured_ml_kg_min"]
    high, counts = measured >= 10, validated.confusion.select(CATEGORIES).to_numpy()
    assert counts.sum(axis=1).tolist() == np.histogram(measured, [0, 5, 7.5, 10, 1e9])[0].tolist()
    assert scores["accuracy"] == pytest.approx(np.trace(counts) / len(table))
    assert scores["zero_one_loss"] == pytest.approx(1 - scores["accuracy"])
    assert scores["coverage_95"] == pytest.approx(
        measured.is_between(table["vo2_low"], table["vo2_high"]).mean()
    )
    below = table.select("p_rest", "p_low", "p_medium").to_numpy().cumsum(axis=1)
    assert scores["ranked_probability_score"] == pytest.approx(
        ((below - (measured.to_numpy()[:, None] < [5, 7.5, 10])) ** 2).mean()
    )
    caught, passed = table["stop"].filter(high).mean(), 1 - table["stop"].filter(~high).mean()
    assert (scores["high_sensitivity"], scores["high_specificity"]) == pytest.approx(
        (caught, passed)
    )
    assert validated.detection.row(4) == pytest.approx((0.2, caught, passed))
    assert validated.plausibility["high"].to_list() == validated.detection["sensitivity"].to_list()
    by_quality = validated.by_quality
    assert by_quality["accuracy"].dot(by_quality["breaths"]) == pytest.approx(np.trace(counts))


def test_measured_vo2_gains_and_intervals_stay_honest(validated):
    start = validated.pinning.row(by_predicate=pl.col("given") == "start", named=True)
    assert start["log_rmse"] < 0.85 * start["log_rmse_without"]
    assert 0.92 <= start["coverage_95"] <= 0.98
    assert validated.forecast_scores["coverage_95"].covers(0.95)


def test_the_forecast_never_sees_what_it_forecasts(cohort, validated):
    late = (pl.col("session") == "P03_1") & (pl.col("time_s") > 310)
    factor = pl.when(late).then(1.5).otherwise(1.0)
    changed = rehab.validate(
        cohort.data.with_columns(pl.col("vo2_ml_min") * factor), forecast_after_s=300
    )
    before, after = (
        r.forecast.filter(late)["vo2_ml_kg_min"].to_numpy() for r in (validated, changed)
    )
    assert len(before) > 50
    assert after == pytest.approx(before, rel=0.01)


def test_the_order_of_rows_and_sessions_changes_nothing(cohort, validated):
    result = rehab.validate(cohort.data.reverse(), forecast_after_s=300)
    assert_frame_equal(result.pinning, validated.pinning)
    assert result.scores["log_rmse"].high == pytest.approx(validated.scores["log_rmse"].high, 1e-4)
    assert result.sessions["order"].equals(result.sessions["session"].str.slice(4).cast(int))
    assert "earlier or later by the numbers in their names" in repr(result)


def test_the_check_is_given_every_other_session(cohort, validated):
    patient = validated.sessions.sort("order")["patient"][-1]
    theirs, last = of_patient(cohort.data, patient), pl.col("session") == f"{patient}_2"
    refit = rehab.fit(cohort.data.filter(pl.col("patient") != patient))
    expected = rehab.predict(
        refit, theirs.filter(last), earlier=theirs.filter(~last), calibrate_s=300
    ).breaths.drop_nulls("p_high")
    assert theirs["session"].n_unique() > 3
    assert validated.forecast.filter(last)["vo2_high"].to_numpy() == pytest.approx(
        expected["vo2_high"].to_numpy(), rel=0.003
    )


def test_a_cluster_gives_the_same_answer(cohort, validated, dask_scheduler):
    result = rehab.validate(cohort.data, forecast_after_s=300, scheduler=dask_scheduler)
    assert_frame_equal(result.breaths, validated.breaths)


def test_two_short_sessions_at_rest(session):
    breaths = rehab.simulate(patients=2, sessions=2, breaths=80, truth={"intercept": 0.9}).data
    result = rehab.validate(breaths.drop("quality"))
    assert result.summary()["validation"]["high_sensitivity"]["estimate"] is None
    assert result.summary()["validation"]["accuracy"]["low"] is None
    assert "With 2 patient(s)" in repr(result)
    assert "No session lasts longer" in result.report()
    with pytest.raises(InputError, match="at least 2 patients"):
        rehab.validate(session)


def test_scores_have_intervals_only_with_patients_to_spare_for_the_terms(cohort, validated):
    assert validated.scores["accuracy"].covers(validated.scores["accuracy"].estimate)
    nine = cohort.data.filter(pl.col("patient") != "P03")
    assert np.isnan(rehab.validate(nine).scores["accuracy"].low)
    plain = rehab.validate(nine.drop("age_y", "height_cm", "gppaq", "sofa")).scores["accuracy"]
    assert 0 < plain.low < plain.estimate < plain.high < 1
