import json

import numpy as np
import polars as pl
import pytest

from physiostat import InputError, risk
from physiostat.risk.plan import make_plan
from physiostat.stats.roc import auc

ROW = pl.int_range(pl.len())


def test_it_finds_what_matters(developed):
    found = developed.model.validation
    assert 0.75 < found["auroc"].estimate < 0.86
    assert found["calibration_slope"].covers(1)
    assert found["observed_over_expected"].covers(1)
    assert developed.features.sort("importance")["feature"][-2:].to_list() == ["b", "a"]
    assert developed.tables()["algorithms"]["algorithm"].n_unique() == 6


def test_noise_validates_at_chance(make_table, quick):
    rng = np.random.default_rng(1)
    table = make_table(900, signal=0).with_columns(
        **{f"n{k}": rng.normal(size=900) for k in range(20)}
    )
    area = quick(table, algorithms=None, trials=2, folds=2).model.validation["auroc"]
    assert area.covers(0.5)
    assert area.estimate == pytest.approx(0.5, abs=0.045)


def test_the_simulated_cohort_comes_close_to_its_true_risks():
    simulated = risk.simulate()
    options = {"algorithms": ["logistic"], "trials": 2, "folds": 3, "jobs": 1}
    result = risk.develop(simulated.data, config="propofol", sensitivity=0.8, **options)
    found = result.model.validation
    assert simulated.data.shape == (3922, 18 + 4)
    held = result.tables()["held_out"]
    assert found["auroc"].covers(auc(simulated.true_risk, held["outcome"].to_numpy()))
    assert found["sensitivity"].estimate == pytest.approx(0.8, abs=0.04)
    assert np.abs(held["risk"].to_numpy() - simulated.true_risk).mean() < 0.045
    assert result.subgroups["n"].sum() == 2 * 3922
    assert result.model.saved().simulated


def test_it_writes_its_files(developed, tmp_path):
    developed.save(tmp_path)
    assert pl.read_csv(tmp_path / "sites.csv").columns[:5] == [
        "site",
        "n",
        "events",
        "auroc",
        "brier",
    ]
    validation = json.loads((tmp_path / "summary.json").read_text())["validation"]
    assert (
        validation["brier"]["low"] < validation["brier"]["estimate"] < validation["brier"]["high"]
    )
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<svg") == 4
    assert pl.read_csv(tmp_path / "tripod_ai.csv").height == 52


def test_a_single_site_falls_back_to_folds_and_says_so(make_table, quick):
    result = quick(make_table().drop("site"), site=None)
    assert result.sites["site"].to_list() == [f"fold {k}" for k in range(1, 6)]
    assert "single site" in repr(result)
    assert result.summary()["validation"]["auroc_new_site"]["low"] is None


def test_many_sites_are_held_out_whole_and_each_is_scored(make_table, quick):
    named = pl.when(ROW == 0).then(100).when((ROW < 20) & (pl.col("died") == 0)).then(101)
    table = make_table().with_columns(site=named.otherwise(ROW % 5))
    grouped = quick(table)
    assert len(grouped.fitted) == 5 + 1
    assert grouped.sites["n"].sum() == 450
    assert grouped.sites.filter(pl.col("auroc").is_null())["site"].to_list() == ["100", "101"]
    assert "one outcome only" in grouped.report()
    assert len(quick(table, one_site_at_a_time=True).fitted) == 7 + 1


def test_a_patient_is_never_on_both_sides(make_table, quick):
    """With each patient copied to every site, nothing is left to train on."""
    table = make_table().with_columns(person=ROW // 3)
    with pytest.raises(InputError, match="Holding out site A leaves 0 patients"):
        quick(table, patient="person")


def test_repeat_stays_flatter_unless_grouped(make_table, quick):
    stays = pl.concat([make_table(150, signal=0).with_columns(person=ROW)] * 8)
    options = {"site": None, "features": ["a", "b", "noise"], "algorithms": ["forest"]}
    assert quick(stays, **options).model.validation["auroc"].estimate > 0.75
    assert quick(stays, patient="person", **options).model.validation["auroc"].estimate < 0.6


def test_a_giveaway_is_named_and_left_out_unless_asked_for(make_table, quick):
    table = make_table().with_columns(
        left_to=pl.col("died").replace_strict({0: "home", 1: "morgue"})
    )
    result = quick(table)
    assert result.summary()["gives_outcome_away"] == ["left_to"]
    assert "left_to" not in result.summary()["features"]
    assert "left_to. They were named" in repr(quick(table, features=["a", "left_to"]))


def test_an_untidy_file(make_table, quick, tmp_path):
    age = (75 + 10 * pl.col("a")).round().cast(int)
    odd = {"b": 'b {x}: "y", [z]', "ward": "^<b>病棟.*$", "noise": "*"}
    table = (
        make_table()
        .fill_nan(None)
        .with_columns(
            a=pl.when(age > 89).then(pl.lit("> 89")).otherwise(age),
            ward=pl.when((ROW < 60) & (pl.col("site") == "A"))
            .then(pl.lit("new"))
            .otherwise("ward"),
            died=pl.when(ROW > 4).then(pl.col("died").replace_strict({0: "Alive", 1: "Expired"})),
            wbc=pl.when(ROW % 9 == 0).then(-1).otherwise(10 + pl.col("noise")),
            patient_id=ROW,
            note=pl.format("seen by {}", ROW),
        )
    )
    table.rename(odd).write_csv(tmp_path / "t.csv", null_value="?")
    result = quick(tmp_path / "t.csv", event="expired", algorithms=["lightgbm", "xgboost"])
    missing = dict(result.features.select("feature", "missing_pct").rows())
    assert set(missing) == {"a", "wbc", *odd.values()}
    assert (missing["a"], round(missing["wbc"])) == (0, 11)
    assert result.provenance.left_out == {"outcome unknown": 5}
    assert result.tables()["held_out"]["row"][0] == 6
    assert result.model.validation["auroc"].estimate > 0.72
    assert "<b>" not in result.report()
    assert (
        risk.predict(result, tmp_path / "t.csv").predictions["risk"].is_between(0, 1).sum() == 450
    )


def test_the_published_preset(make_table, quick):
    plan = make_plan("published")
    assert (plan.trials, plan.folds, plan.lasso_values, plan.max_missing) == (200, 10, 1000, 0.1)
    table = make_table().with_columns(twin=pl.col("a") + 0.05 * pl.col("noise"))
    options = {"algorithms": ["logistic", "svm"], "trials": 5, "background": "marginals"}
    result = quick(table, preset="published", **options)
    assert len(result.model.pipeline.members) == 1
    assert result.model.threshold == round(result.model.threshold, 2)
    assert result.model.validation["auroc"].estimate == pytest.approx(result.sites["auroc"].mean())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"outcome": None}, "No outcome is named"),
        ({}, {"outcome": "dead"}, "no column was found for dead"),
        ({}, {"outcome": "ward"}, "--event"),
        ({}, {"event": "2"}, "event is 2"),
        ({}, {"features": ["a", "died"]}, "'died' is the outcome"),
        ({}, {"algorithms": ["knn"]}, "algorithm is 'knn'"),
        ({}, {"sensitivity": 80}, "sensitivity is 80"),
        ({}, {"config": {"features": {"a": {"range": [2, 1]}}}}, "features.a"),
        ({}, {"config": "absent.toml"}, "ready-made: propofol"),
        ({"died": 0}, {}, "0 patients with the outcome"),
        ({"a": 1.5}, {"features": ["a"]}, "no variation: 1"),
    ],
)
def test_bad_input_is_named(make_table, quick, change, options, message):
    with pytest.raises(InputError, match=message):
        quick(make_table().with_columns(**change), **options)


def test_uci_heart_holds_its_own_with_a_short_search(shared, quick):
    folder = shared / "risk" / "uci_heart"
    baseline = json.loads((folder / "baseline.json").read_text())
    features = {name: {} for name in baseline["numeric"] + baseline["categorical"]}
    features |= {name: {"missing_codes": [0]} for name in ("chol", "trestbps")}
    result = quick(
        folder / "uci_heart.csv",
        outcome="num",
        event=["1", "2", "3", "4"],
        config={"features": features},
        categorical=baseline["categorical"],
        algorithms=None,
    )
    theirs = baseline["summary"]["logistic"]
    assert result.sites["baseline_auroc"].mean() == pytest.approx(theirs["mean_auroc"], abs=0.005)
    assert result.sites["auroc"].mean() > theirs["mean_auroc"] - 0.005
    assert result.sites["brier"].mean() < theirs["mean_brier"] + 0.005


def test_the_smallest_table_works_with_every_algorithm(quick):
    table = pl.DataFrame({"died": [0, 1] * 15, "flag": [1, 1, 0, 0, 0, 1] * 5, "blank": None})
    declared = {"features": {"flag": {}, "blank": {"range": [0, 1], "unit": "kg"}}}
    result = quick(table, site=None, config=declared, algorithms=None, trials=2, folds=2)
    assert result.summary()["features"] == ["flag"]
    assert result.features["fault"].to_list() == [None, "too often missing"]
    assert 0.2 < result.held.risk.mean() < 0.8
    assert "under the usual 10" not in result.report()


@pytest.mark.parametrize("site", ["site", None])
def test_the_order_of_the_rows_changes_nothing(make_table, quick, site):
    table, order = make_table(), np.random.default_rng(0).permutation(450)
    one, other = (quick(rows, site=site) for rows in (table, table[order]))
    assert one.summary() == other.summary()
    assert (
        one.tables()["held_out"][order].drop("row").equals(other.tables()["held_out"].drop("row"))
    )


def test_a_site_in_another_unit_is_named(make_table, quick):
    glucose = (7 + pl.col("a")) * pl.when(site="B").then(18).otherwise(1)
    result = quick(make_table().with_columns(a=glucose))
    assert sum("at B. If the sites use different units" in text for text in result.cautions) == 1


def test_another_outcome_drops_the_study_files_words_for_its_own(make_table, quick):
    study = {"title": "Sepsis", "outcome": "sepsis", "event": ["confirmed"]}
    assert quick(make_table(), config=study).model.title == "Risk of died"
