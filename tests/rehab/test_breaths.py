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
