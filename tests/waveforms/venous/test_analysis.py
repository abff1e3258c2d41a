import json

import numpy as np
import polars as pl
import pytest

from physiostat.errors import InputError
from physiostat.waveforms.simulation import simulate
from physiostat.waveforms.venous import demo, inputs
from physiostat.waveforms.venous.analysis import cvp

PARTS = ["fitted_mmHg", "cardiac_mmHg", "resp_mmHg", "interaction_mmHg", "trend_mmHg"]
TIME, CVP = pl.col("time_s"), pl.col("cvp_mmHg")


def assert_true_swings(result, tolerance=0.12):
    """The simulated beat spans 3.47 mmHg, and the breath 2.5 plus its share of the beat's mean."""
    assert result.measures["cardiac_range_mmHg"].estimate == pytest.approx(3.47, abs=tolerance)
    assert result.measures["resp_range_mmHg"].estimate == pytest.approx(2.66, abs=tolerance)


@pytest.mark.parametrize(
    ("name", "options"),
    [("author_base", []), ("author_adaptive_ar1", ["--adaptive", "--ar1", "0.88"])],
)
def test_the_published_fit_from_raw_files(cli, shared, tmp_path, name, options):
    folder = shared / "waveforms/cvp_sample"
    files = [folder / "cvp.csv", "--qrs", folder / "qrs.csv", "--resp", folder / "insp_start.csv"]
    section = ["--start", 90, "--end", 120, "--preset", "published", "--no-report"]
    run = cli("cvp", *files, *section, *options, "--out", tmp_path)
    assert run.code == 0, run.err
    assert ("too narrow" in run.out) == (not options)
    expected = pl.read_csv(folder / f"oracle/{name}_fitted.csv")
    fitted = pl.read_csv(tmp_path / "fitted.csv")
    assert fitted.columns[:6] == expected.columns
    # Eight samples fall exactly between two beats, and the reference puts them in the other.
    difference = (fitted.select(PARTS) - expected.select(PARTS)).to_numpy()
    assert (np.sqrt(np.mean(difference**2, axis=0)) < 0.005).all()


def test_before_and_after_a_fluid_bolus(cli, shared, tmp_path):
    folder = shared / "waveforms/cvp_sample"
    files = [
        folder / "cvp.csv",
        "--qrs",
        folder / "ecg.csv.gz",
        "--resp",
        folder / "insp_start.csv",
    ]
    run = cli("cvp", *files, "--start", 90, "--end", 120, "--compare", 260, 290, "--out", tmp_path)
    assert run.code == 0, run.err
    summary = json.loads((tmp_path / "summary.json").read_text())
    raw = pl.read_csv(folder / "cvp.csv")
    means = [raw.filter(TIME.is_between(t, t + 30))["cvp_mmHg"].mean() for t in (90, 260)]
    assert summary["change"]["mean_mmHg"]["estimate"] == pytest.approx(np.diff(means)[0], abs=0.05)
    assert summary["change"]["resp_range_mmHg"]["high"] < -0.5
    assert 0.85 < summary["ar1"] < 0.98
    used = pl.read_csv(tmp_path / "fitted.csv").height
    assert used + sum(summary["left_out"].values()) == raw.height
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<svg") == 4


@pytest.mark.parametrize(
    ("dropped", "options", "heart", "lungs"),
    [
        ([], {}, "ECG", "airway pressure"),
        (["ecg_mV", "paw_cmH2O"], {}, "arterial pulse", "pressure itself"),
        ([], {"rr_per_min": 14.3}, "ECG", "pressure itself"),
    ],
)
def test_each_source_of_timing_recovers_the_truth(simulated, dropped, options, heart, lungs):
    result = cvp(simulated.data.drop(dropped), **options)
    summary = result.summary()
    assert (summary["heartbeats_from"], summary["breaths_from"]) == (heart, lungs)
    assert summary["rr_per_min"] == pytest.approx(14, abs=0.1)
    assert summary["simulated"]
    assert_true_swings(result)


def test_flushes_flat_lines_gaps_and_odd_beats_are_left_out(simulated):
    spoilt = simulated.data.with_columns(
        pl.when(TIME.is_between(10, 11.5))
        .then(300.0)
        .when(TIME.is_between(20, 26))
        .then(0.0)
        .when(TIME.is_between(35, 36))
        .then(None)
        .when(TIME.is_between(45, 45.3))
        .then(CVP + 6)
        .otherwise(CVP)
        .alias("cvp_mmHg")
    )
    qrs_s = np.delete(simulated.beats["qrs_s"].to_numpy(), 66)
    result = cvp(spoilt, qrs=qrs_s, resp=simulated.inspiration_s)
    assert_true_swings(result)
    assert result.summary()["rmse_mmHg"] < 0.11
    assert result.fitted.height + sum(result.provenance.left_out.values()) == spoilt.height


def test_cutting_a_breath_short_is_no_change(simulated):
    """The first section ends on a breath's high half, and the second on a low half."""
    result = cvp(simulated.data, end_s=19.3, compare_s=(32.2, 51.5))
    assert np.ptp([section.model.intercept for section in result.sections]) > 0.1
    assert abs(result.changes["mean_mmHg"].estimate) < 0.02


def test_an_arterial_pressure_can_time_itself(simulated):
    source = simulated.data.select("time_s", "abp_mmHg", "paw_cmH2O")
    summary = cvp(source, columns={"cvp_mmHg": "abp_mmHg"}, end_s=30).summary()
    assert summary["cardiac_range_mmHg"]["estimate"] == pytest.approx(48, abs=2)


def test_a_monitors_file(shared):
    result = cvp(shared / "waveforms/wfdb/v131l.hea", columns={"cvp_mmHg": "ABP"}, end_s=60)
    assert result.summary()["hr_per_min"] == pytest.approx(75, abs=1)


def test_beats_in_step_with_the_breath_are_pointed_out():
    recording = simulate(duration_s=30, heart_rate=75, rr_per_min=15)
    assert "5 times a breath" in repr(cvp(recording.data))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"start_s": 100}, "runs from 0 to 59.99"),
        (None, {"end_s": 5}, "needs at least 12"),
        (None, {"end_s": 12}, "usable breaths"),
        (None, {"start_s": 30, "end_s": 20}, "must end later"),
        (None, {"compare_s": (30, 60)}, "overlap"),
        (None, {"qrs": np.arange(50) * 800.0}, "one clock"),
        (None, {"resp": np.arange(100.0, 200, 4)}, "do not overlap"),
        (None, {"qrs": {"time_s": np.arange(999) / 99, "v9": np.ones(999)}}, "--column ecg="),
        (None, {"rr_per_min": 20}, "no one steady"),
        (None, {"rr_per_min": 14, "resp": [1, 5]}, "not both"),
        (lambda d: d.select(TIME, CVP), {}, "no heartbeats"),
        (lambda d: d.with_columns(cvp_mmHg=5.0), {}, "same value"),
        (lambda d: d.with_columns(cvp_mmHg=5.0).drop("paw_cmH2O"), {}, "same value"),
        (lambda d: d.gather_every(10), {"qrs": np.arange(70.0)}, "samples a second"),
    ],
)
def test_refusals(simulated, change, options, message):
    with pytest.raises(InputError, match=message):
        cvp(change(simulated.data) if change else simulated.data, **options)


def test_the_limit_on_samples(simulated, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_SAMPLES", 5000)
    with pytest.raises(InputError, match="--start and --end"):
        cvp(simulated.data)


def test_a_bad_ar1_option_exits_2(cli, tmp_path):
    run = cli("cvp", tmp_path / "none.csv", "--ar1", "auto", "--out", tmp_path / "out")
    assert run.code == 2
    assert "'estimate' or a correlation" in run.err


def test_demo():
    ((folder, result),) = demo.run(0)
    assert folder == "cvp"
    assert "imulated" in result.report()
