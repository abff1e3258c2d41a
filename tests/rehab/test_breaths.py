import numpy as np
import polars as pl
import pytest

from physiostat import InputError, rehab
from physiostat.rehab.breaths import read_breaths, smoothed


def read(source, weight_kg=None, petco2=True):
    return read_breaths(source, None, weight_kg=weight_kg, petco2=petco2, needs_vo2=True).frame


@pytest.mark.parametrize(
    ("name", "options", "weight_kg"),
    [
        ("cosmed_k5.csv", {}, 73),
        ("cosmed_omnia_ramp.xlsx", {}, 64),
        ("example_cosmed.xlsx", {}, 83),
        ("ramp_cosmed.xlsx", {}, 76.7),
        ("step_cortex.xlsx", {}, 72),
        ("parvo_bxb.CSV", {"petco2": False}, 71),
        ("tab_export_a.txt", {"weight_kg": 75}, 75),
        ("tab_export_b_units_row.txt", {"weight_kg": 78}, 78),
    ],
)
def test_cart_exports_fit_as_they_are(shared, name, options, weight_kg):
    result = rehab.fit(shared / "breaths" / "carts" / name, **options)
    stem = name.partition(".")[0]
    assert result.training.sessions.select("patient", "session").rows() == [(stem, stem)]
    assert result.training.sessions["weight_kg"][0] == pytest.approx(weight_kg, abs=0.3)
    assert 10 < result.training.frame["vo2_ml_kg_min"].median() < 60
    # VO2 is ventilation times the oxygen extracted, so it rises about in step with the rate.
    assert 0.8 < result.parameters["log_rr"].estimate < 1.2


def test_a_cart_without_petco2_is_told_so(shared):
    with pytest.raises(InputError, match=r"no end-tidal CO2.*--no-petco2"):
        rehab.fit(shared / "breaths" / "carts" / "parvo_bxb.CSV")


def test_each_unnamed_file_is_one_patient(session, tmp_path):
    paths = [tmp_path / "ann.csv", tmp_path / "bo.csv"]
    for path in paths:
        session.drop("patient", "session").write_csv(path)
    assert read(paths).select("patient", "session").unique().sort("patient").rows() == [
        ("ann", "ann"),
        ("bo", "bo"),
    ]
    with pytest.raises(InputError, match="more than one file"):
        read([paths[0], paths[0]])


def test_patients_may_share_session_names(cohort):
    numbered = cohort.data.with_columns(pl.col("session").str.slice(4))
    assert read(numbered)["series"].n_unique() == 24


def test_sessions_run_together_are_refused(newcomer):
    with pytest.raises(InputError, match="time runs backwards"):
        read(newcomer.drop("session"))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["10", "2", "1"], ["1", "2", "10"]),
        (["ward 2 day 10", "ward 2 day 9"], ["ward 2 day 9", "ward 2 day 10"]),
        (["28-02-2024", "01-03-2024"], ["28-02-2024", "01-03-2024"]),
        (["before", "after"], ["before", "after"]),
    ],
)
def test_sessions_go_by_their_numbers_or_else_as_they_came(session, names, expected):
    frame = read(pl.concat([session.with_columns(session=pl.lit(name)) for name in names]))
    assert frame["session"].unique(maintain_order=True).to_list() == expected


def test_dates_outrank_the_sessions_names(newcomer):
    day = pl.datetime(2024, 3, pl.when(pl.col("session") == "P01_1").then(9).otherwise(2))
    dated = newcomer.with_columns(time_s=day + pl.duration(seconds=pl.col("time_s").cast(int)))
    assert read(dated)["session"][0] == "P01_2"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.lit("rehab").alias("session"), "more than one recording"),
        (pl.col("time_s") / 60, "time_s=HEADER:min"),
        (pl.col("time_s") * 1000, "time_s=HEADER:ms"),
        (pl.col("vo2_ml_min") * 15, "not per kg"),
    ],
)
def test_tables_that_cannot_be_what_they_say_are_refused(newcomer, change, message):
    with pytest.raises(InputError, match=message):
        read(newcomer.with_columns(change))


def test_a_session_in_two_misplaced_halves_is_one_recording(session):
    halves = pl.concat([session.slice(90), session.head(90)])
    assert read(halves).drop("row").equals(read(session).drop("row"))


def test_unnamed_patients_are_pointed_out(newcomer):
    assert "No column names the patient" in repr(rehab.fit(newcomer.rename({"patient": "Person"})))


def test_an_age_over_89_counts(session):
    assert read(session.with_columns(age_y=pl.lit(">89")))["age_y"][0] == 89


def test_held_rows_are_not_new_breaths(cohort, fitted):
    held = pl.concat([cohort.data.with_columns(pl.col("time_s") + lag) for lag in (0, 0.4, 0.8)])
    assert rehab.fit(held.sort("session", "time_s")).parameters == fitted.parameters


def test_interpolated_rows_are_thinned_to_one_a_breath(session):
    breaths = session.filter(pl.col("vt_l") > 0.2, pl.col("petco2_mmHg") > 15)
    seconds = np.arange(5.0, breaths["time_s"][-1])
    names = ["vo2_ml_min", "vt_l", "rr_per_min", "petco2_mmHg", "weight_kg"]
    each_second = {name: np.interp(seconds, breaths["time_s"], breaths[name]) for name in names}
    summary = rehab.fit(each_second | {"time_s": seconds}).summary()
    assert summary["breaths"] == pytest.approx(len(session), rel=0.1)
    assert summary["breaths"] + sum(summary["left_out"].values()) == len(seconds)


def test_weight_option_serves_one_patient(cohort, session):
    with pytest.raises(InputError, match="--weight KG"):
        read(session.drop("weight_kg"))
    assert read(session, weight_kg=50)["vo2_ml_kg_min"].to_list() == pytest.approx(
        (session["vo2_ml_min"] / 50).to_list()
    )
    with pytest.raises(InputError, match="several patients"):
        read(cohort.data.drop("weight_kg"), weight_kg=70)


def test_characteristics_may_be_written_once(newcomer):
    once = pl.when(pl.int_range(pl.len()) == 0).then(pl.col("weight_kg", "age_y", "height_cm"))
    assert read(newcomer.with_columns(once)).equals(read(newcomer))


def test_gppaq_takes_words_or_ranks(session):
    assert read(session.with_columns(gppaq=pl.lit("Moderately  Active")))["gppaq"][0] == 3
    assert read(session.with_columns(gppaq=2.0))["gppaq"][0] == 2
    with pytest.raises(InputError, match="gppaq is 'sporty'"):
        read(session.with_columns(gppaq=pl.lit("sporty")))


def test_rolling_mean_looks_back_within_a_session():
    frame = pl.DataFrame({"series": [0, 0, 0, 0, 1, 1], "x": [3.0, 6, 9, 0, 10, 20]})
    assert smoothed(frame, ["x"], 3)["x"].to_list() == pytest.approx([3, 4.5, 6, 5, 10, 15])
