import numpy as np
import polars as pl
import pytest

from physiostat import InputError, perfusion


def test_threshold_figures_by_hand(case):
    flows = [0, 3, 2, 2, 2, 3, 1, 0, 0, 1.5, None, 1.5, 3, 0]
    result = perfusion.review(case(flows).drop("temp_c"))
    row = result.cases.row(0, named=True)
    assert row["nadir_do2i"] == pytest.approx(134)
    assert (row["measured_min"], row["arrest_min"], row["unknown_min"]) == (9, 2, 1)
    assert (row["below_min"], row["episodes"]) == (6, 4)
    assert row["area_below"] == pytest.approx(3 * 12 + 146 + 2 * 79)
    assert row["largest_episode_area"] == pytest.approx(146)
    assert (row["largest_episode_min"], row["longest_episode_min"]) == (1, 3)
    assert sum(result.provenance.left_out.values()) == 3


def test_charted_records_hold_until_the_next_but_not_through_a_gap(case):
    data = case([2, 2, 3, 2, 2, 2], time_min=np.array([0, 5, 10, 15, 60, 65]))
    result = perfusion.review(data)
    assert result.episodes["duration_min"].to_list() == [10, 5, 10]
    assert result.cases["unknown_min"][0] == 40


def test_a_case_with_no_delivery_is_not_called_safe(case):
    cases = [case([3] * 3, operation=pl.lit("a")), case([None] * 3, operation=pl.lit("<b>"))]
    result = perfusion.review(pl.concat(cases))
    assert result.cases["below_min"].to_list() == [None, 0]
    assert "<b>" not in result.report().split("</head>")[1].replace("<b>Simulated", "")
    with pytest.raises(InputError, match="No record has a flow above zero"):
        perfusion.review(case([0, 0]))


def test_a_probe_offset_is_arrest_and_missing_time_is_flagged(case):
    result = perfusion.review(case([2, 0.02, -0.03, 2, None, None, 2]))
    assert result.cases.select("nadir_do2i", "arrest_min").row(0) == pytest.approx((268, 2))
    assert "may be too low" in repr(result)


def test_periods_of_under_and_over_oxygenation(case):
    met = 95 / 2.4**0.5 / (134 * 0.25)
    flows = met * np.repeat([1, 0.6, 1, 1.5, 1, 0.5], [10, 8, 10, 6, 5, 3])
    result = perfusion.review(case(flows), model=perfusion.example_model())
    assert result.periods.select("kind", "start_min", "duration_min").rows() == [
        ("under", 10, 8),
        ("over", 28, 6),
    ]
    np.testing.assert_allclose(result.periods["mean_gap_pct"], [-40, 50])
    assert result.summary()["simulated"]


def test_own_level_is_nearer_the_truth_than_the_typical_level(fitted):
    new = perfusion.simulate(60, seed=99)
    ratio = perfusion.review(new.data, model=fitted).cases["demand_ratio"]
    truth = new.patients["true_demand_ratio"]
    assert np.log(ratio / truth).std() < 0.7 * np.log(truth).std()
    typical = perfusion.review(new.data, model=fitted, own_level=False)
    assert (typical.cases["demand_ratio"] == 1).all()


def test_a_case_too_short_for_a_level(case, fitted):
    result = perfusion.review(case([2.4]), model=fitted)
    assert "too few unbroken minutes" in result.report()


def test_hourly_icu_rows_are_reviewed_but_not_fitted(shared, cli, tmp_path):
    path = shared / "perfusion" / "mimic3_demo_svo2.csv"
    rows = pl.read_csv(path, null_values="NA", infer_schema_length=None)
    do2i = 13.4 * pl.col("ci_l_min_m2") * pl.col("hb_g_dl") * pl.col("spo2_pct") / 100
    nadirs = rows.group_by("icustay_id", maintain_order=True).agg(do2i.min())
    np.testing.assert_allclose(perfusion.review(path).cases["nadir_do2i"], nadirs[:, 1])
    refused = cli("perfusion", "fit", path, "--out", tmp_path)
    assert refused.code == 2 and "a median of 60 minutes apart" in refused.err
