"""Against the published values and the real records."""

import polars as pl
import pytest

from physiostat.waveforms import ppv

SETTING = ["id", "vt_ml_per_kg", "rr_per_min"]


@pytest.fixture(scope="module")
def published(shared):
    return pl.read_csv(shared / "ventilator_study/oracle/ppv_k10_minsp_refit.csv").with_columns(
        pl.col(SETTING).cast(str)
    )


def test_the_ventilator_studys_507_values(shared, published):
    ours = ppv(
        shared / "ventilator_study/beats_digitised.csv",
        by=SETTING,
        window_s="all",
        preset="published",
    )
    rows = published.join(ours.windows, on=SETTING, suffix="_ours")
    assert rows.height == 507 and (rows["n"] == rows["n_beats"]).all()
    assert ((rows["ppv_pct_ours"] - rows["published_gam_pct"]).abs() < 0.02).sum() >= 490
    assert ((rows["ppv_classic_pct"] - rows["published_classic_pct"]).abs() < 0.02).sum() >= 490


def test_the_nine_windows_with_no_ventilator_signal(shared, published):
    folder = shared / "waveforms/patient26"
    windows = pl.read_csv(folder / "paper3_windows.csv").with_columns(pl.col(SETTING[1:]).cast(str))
    pressure, close = pl.read_csv(folder / "abp_cvp.csv.gz", infer_schema_length=None), 0
    for row in windows.join(published.filter(id="26"), on=SETTING[1:]).iter_rows(named=True):
        bounds = {"start_s": row["first_beat_s"] - 0.1, "end_s": row["last_beat_s"] + 0.1}
        ours = ppv(pressure, window_s="all", **bounds).windows.row(0, named=True)
        close += (
            ours["status"] == "ok"
            and abs(ours["rr_per_min"] - int(row["rr_per_min"])) <= 1
            and abs(ours["ppv_pct"] - row["published_gam_pct"]) <= 1
        )
    assert close >= 8


def test_the_2022_papers_sample(shared):
    folder = shared / "waveforms/ppv_sample"
    only = ppv(folder / "abp.csv", resp=folder / "insp_start.csv").summary()["ppv_pct"]
    assert only["estimate"] == pytest.approx(6.519, abs=0.2)


def test_wyffels_patient(shared):
    beats = shared / "waveforms/atrial_fibrillation/beats.csv"
    row = ppv(beats, rr_per_min=12, window_s="all", preset="published").windows.row(0, named=True)
    assert row["model"] == "af"
    assert row["ppv_pct"] == pytest.approx(4.28, abs=0.05)


@pytest.mark.parametrize(
    "name, bad_s",
    [
        ("3234460_0018", [(0, 752)]),
        ("3975656_0013", [(0, 23), (134.5, 145)]),
        ("3975656_0015", [(0, 10.2)]),
        ("v131l", [(63, 83)]),
    ],
)
def test_no_window_over_a_flush_or_zeroing_is_ok(shared, name, bad_s):
    windows = ppv(shared / "waveforms/wfdb" / name, rr_per_min=15, step_s=1).windows
    for start_s, end_s in bad_s:
        over = windows.filter(pl.col("start_s") < end_s, pl.col("end_s") > start_s)
        assert over.height and "ok" not in over["status"] and not over["ppv_pct"].count()


def test_real_rhythms_are_told_apart(shared):
    regular, irregular = (
        ppv(shared / "waveforms/wfdb" / name).windows for name in ("v585l", "v579l")
    )
    assert set(regular["model"]) == {"sinus"} and set(irregular["model"]) == {"af"}


def test_a_monitors_demonstration_is_not_a_patient(shared):
    windows = ppv(shared / "waveforms/vital/test_intelliue_demo2.vital").windows
    assert set(windows["status"]) == {"constant pulse pressure"}
