import json
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from physiostat import InputError, perfusion


@pytest.fixture
def in_r(rscript, tmp_path):
    """The numbers that an R expression gives, with the data as `d`."""

    def evaluate(data, expression):
        data.write_csv(tmp_path / "d.csv")
        source = Path(__file__).with_name("garix.R").read_text()
        tail = f'd <- read.csv("d.csv")\ncat(sprintf("%.17g", {{{expression}}}))\n'
        (tmp_path / "run.R").write_text(source + tail)
        done = subprocess.run([rscript, "run.R"], cwd=tmp_path, capture_output=True, check=True)
        return np.array(done.stdout.split(), dtype=float)

    return evaluate


@pytest.mark.r
@pytest.mark.parametrize(("lags", "shortest"), [(7, 10), (20, 25)])
def test_published_equals_lm(small, quick_fit, in_r, lags, shortest):
    result = quick_fit(
        small.sample(fraction=1, shuffle=True, seed=1), preset="published", lags=lags
    )
    expected = in_r(
        small,
        f"m <- lm(y ~ ., garix_design(d, {lags}, {shortest})$frame)\n"
        "c(coef(m), sqrt(diag(vcov(m))), confint(m)[, 1], sigma(m), nobs(m))",
    )
    table = result.coefficients
    ours = np.r_[table["estimate"], table["se"], table["low"], result.model.sigma]
    np.testing.assert_allclose(ours, expected[:-1], rtol=0, atol=1e-8)
    assert result.minutes_modelled == expected[-1]


@pytest.mark.r
def test_importance_and_bands_agree_with_r(in_r):
    data = perfusion.simulate(100, k=0.08, demand_sd=0, seed=3).data
    result = perfusion.fit(data, preset="published", max_lags=2)
    expected = in_r(
        data,
        """set.seed(1); design <- garix_design(d); f <- design$frame
        q10 <- function(rows) { b <- coef(lm(y ~ ., f[rows, ])); exp(-10 * b[3] / b[2]) }
        c(garix_importance(design, 3), q10(f$temp < 28), q10(f$temp >= 28))""",
    )
    assert result.r2.estimate == pytest.approx(expected[0], abs=0.003)
    np.testing.assert_allclose(result.importance["r2_lost"], expected[1:4], rtol=0.06, atol=0.003)
    identified = result.bands["q10"].is_not_nan().to_numpy()
    assert identified.any()
    np.testing.assert_allclose(result.bands["q10"].to_numpy()[identified], expected[4:][identified])


def test_every_minute_is_modelled_or_counted(cohort, fitted):
    spans = cohort.data.group_by("operation").agg(
        pl.col("time_min").max() - pl.col("time_min").min() + 1
    )
    left_out = fitted.provenance.left_out
    assert fitted.minutes_valid + sum(left_out.values()) == spans["time_min"].sum()
    arrested = (cohort.data["ci_l_min_m2"] == 0).sum()
    assert left_out["minutes with no flow (circulatory arrest)"] == arrested > 0
    assert fitted.minutes_modelled == fitted.minutes_valid - 8 * fitted.operations["segments"].sum()


def test_default_finds_the_truth_that_pooling_misses(cohort, fitted):
    assert fitted.k.covers(0.03) and fitted.q10.covers(2.4) and fitted.model.demand(37).covers(95)
    assert fitted.pooled.k.high < 0.03 and fitted.pooled.q10.low > 2.4
    assert fitted.model.levels.sensor_sd_pct.covers(0.5)
    assert fitted.model.level_sd == pytest.approx(0.25, abs=0.06)
    ratios = np.log([fitted.operations["demand_ratio"], cohort.patients["true_demand_ratio"]])
    assert np.corrcoef(ratios)[0, 1] > 0.75
    assert (fitted.bands["q10_low"] < 2.4).all() and (fitted.bands["q10_high"] > 2.4).all()


def test_auto_lags_finds_about_seven(cohort):
    result = perfusion.fit(cohort.data, preset="published", lags="auto", repeats=2)
    assert result.lag_comparison.height == 20
    assert 5 <= result.model.terms.lags <= 9


def test_unequal_variance_shows_in_absolute_residuals(fitted):
    later = fitted.autocorrelation.filter(pl.col("lag_min") > 2)
    assert later["residual"].abs().max() < 0.03 < later["absolute_residual"].min()


def test_a_group_that_differs_stands_out_from_its_random_control(quick_fit):
    usual = perfusion.simulate(120, seed=1).data
    noisy = perfusion.simulate(40, sensor_sd_pct=2, seed=2).data
    data = pl.concat([usual, noisy.with_columns(pl.col("operation") + "n")])
    patients = data.select("operation").unique()
    patients = patients.with_columns(Site=pl.col("operation").str.ends_with("n").cast(int) * 8 + 2)
    groups = quick_fit(data, by="site", patients=patients, preset="published").subgroups
    assert groups["group"].to_list() == ["2", "10"]
    assert groups["operations"].to_list() == [120, 40]
    assert groups["r2"][0] < groups["r2_random_low"][0]


def test_demand_by_weight_and_spline(cohort, quick_fit):
    # Scaling a patient's flow scales consumption and demand, and changes nothing else.
    heavier = pl.col("ci_l_min_m2") * (pl.col("weight_kg") / 10) ** 0.2
    result = quick_fit(cohort.data.with_columns(heavier), age_weight=True, spline=True)
    model = result.model
    infant, teenager = (model.demand(32, model.body(*body)) for body in [(0.1, 4), (14, 50)])
    assert teenager.estimate / infant.estimate == pytest.approx(12.5**0.2, rel=0.12)
    assert model.q10.covers(2.4) and "temp_spline3" in model.terms.names
    light, heavy = (perfusion.respond(model, age_y=2, weight_kg=kg)["tvo2i"][0] for kg in (9, 15))
    assert light != heavy


@pytest.mark.parametrize("preset", ["default", "published"])
def test_q10_is_not_identified_at_one_temperature(quick_fit, preset, tmp_path):
    data = perfusion.simulate(60, q10=1, seed=4).data.with_columns(temp_c=34.0, sao2_pct=100.0)
    result = quick_fit(data, preset=preset)
    summary = json.loads((result.save(tmp_path) / "summary.json").read_text())
    assert summary["q10"]["estimate"] is None and "hardly varies" in summary["q10_problem"]
    assert "SaO2 never changes, so its effect is not estimated." in summary["notes"]
    assert perfusion.whatif(result, runs=0).fox is None
    with pytest.raises(InputError, match="Temperature never changed"):
        perfusion.respond(result, temp_c=25)


def test_q10_is_not_identified_without_adaptation(quick_fit):
    result = quick_fit(perfusion.simulate(100, k=0, seed=5).data)
    assert np.isnan(result.q10.estimate) and "not clearly above zero" in result.model.q10_problem
    assert "do not identify Q10" in result.report()
    with pytest.raises(InputError, match="gives no oxygen demand"):
        perfusion.whatif(result)


def test_one_operation_needs_the_published_preset(quick_fit):
    data = perfusion.simulate(1, minutes=400, seed=1).data
    with pytest.raises(InputError, match="at least 10"):
        quick_fit(data)
    result = quick_fit(data, preset="published", by="kdigo")
    assert result.importance is None and "Checks" in result.report()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 0}, "lags is 0"),
        ({"lags": "many"}, "or 'auto'"),
        ({"by": "weight_kg"}, "Too many subgroups"),
        ({"by": "temp_c"}, "changes during operation"),
        ({"by": "surgeon"}, "surgeon"),
        ({"preset": "published", "sensor_sd_pct": 1}, "leave out sensor_sd_pct"),
    ],
)
def test_bad_options_are_named(small, quick_fit, options, message):
    with pytest.raises(InputError, match=message):
        quick_fit(small, **options)


def test_stuck_sensor_and_tiny_input(small, quick_fit):
    with pytest.raises(InputError, match="OER never changes"):
        quick_fit(small.with_columns(svo2_pct=75.0, sao2_pct=100.0))
    with pytest.raises(InputError, match="Only 0 minutes.*segments of under 10 minutes: 5"):
        quick_fit(small.head(5))


def test_saved_model_is_the_same_model_and_names_nobody(fitted, tmp_path):
    opened = perfusion.open_model(fitted.save(tmp_path, report=False))
    assert (opened.k, opened.q10) == (fitted.k, fitted.q10)
    assert "simulated" in repr(opened)
    assert "sim0" not in (tmp_path / "model" / "model.json").read_text()


def test_the_order_of_rows_changes_nothing(small, quick_fit):
    small = small.with_columns(big=pl.col("weight_kg") > 9)
    shuffled = small.sample(fraction=1, shuffle=True, seed=1)
    first, second = (quick_fit(data, by="big", preset="published") for data in (small, shuffled))
    assert first.summary() == second.summary()
    assert quick_fit(small).k == quick_fit(shuffled).k


def test_a_term_that_only_one_operation_has(quick_fit):
    data = perfusion.simulate(40, interruptions=False, seed=3).data
    one_gap = data.filter((pl.col("operation") != "sim0007") | (pl.col("time_min") != 50))
    assert quick_fit(one_gap).k.estimate == pytest.approx(quick_fit(data).k.estimate, rel=0.1)


def test_spikes_in_svo2_do_not_pass_for_adaptation(cohort, fitted, quick_fit):
    spiked = pl.when(pl.int_range(pl.len()) % 700 == 350).then(40).otherwise("svo2_pct")
    data, reason = cohort.data.with_columns(svo2_pct=spiked), "minutes with a spike in SvO2"
    result = quick_fit(data)
    assert result.k.estimate == pytest.approx(fitted.k.estimate, rel=0.08)
    assert result.provenance.left_out[reason] > 45 and reason not in fitted.provenance.left_out
    assert reason not in quick_fit(data, preset="published").provenance.left_out


def test_heavy_noise_is_left_out_or_refused(fitted, quick_fit):
    assert not fitted.provenance.notes
    noisy = quick_fit(perfusion.simulate(300, sensor_sd_pct=1.5, seed=11).data)
    assert noisy.k.estimate == pytest.approx(fitted.k.estimate, rel=0.2)
    assert "minutes with SvO2 too near SaO2 for its noise" in noisy.provenance.left_out
    tiny = perfusion.simulate(10, minutes=30, sensor_sd_pct=1, seed=3).data
    with pytest.raises(InputError, match="too few or too short"):
        quick_fit(tiny, age_weight=True, spline=True)
