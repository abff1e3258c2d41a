"""Against simulated truth."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.ndimage import uniform_filter1d

from physiostat.errors import InputError
from physiostat.waveforms import PpvStream, ppv, simulate
from physiostat.waveforms.simulation import simulate_beats
from physiostat.waveforms.stream import CONTEXT_S

TRUTH = simulate(duration_s=240, seed=3)
PRESSURE = TRUTH.data.select("time_s", "abp_mmHg")


def estimates(rhythm, count, ppv_range):
    rng, tables = np.random.default_rng(7), []
    for index in range(count):
        truth, heart_rate, rr, noise = rng.uniform(
            [ppv_range[0], 55, 10, 0.5], [ppv_range[1], 110, 31, 2.5]
        )
        beats = simulate_beats(rng, 30, truth, heart_rate, rr, noise, rhythm, rng.uniform(0.2, 2.5))
        tables.append(beats.with_columns(truth=pl.lit(str(truth)), index=index))
    windows = ppv(pl.concat(tables), by=["truth"], window_s="all").windows
    ok = windows.filter(status="ok").with_columns(pl.col("truth").cast(float))
    assert ok.height > 0.95 * count
    return ok.with_columns(
        covered=pl.col("truth").is_between("ppv_low_pct", "ppv_high_pct"),
        error=pl.col("ppv_pct") - pl.col("truth"),
    )


def test_intervals_cover_the_truth():
    assert 0.93 <= estimates("sinus", 1000, (1, 25))["covered"].mean() <= 0.98
    assert estimates("sinus", 200, (1, 3))["covered"].mean() >= 0.90


def test_fibrillation_is_recognised_and_its_true_ppv_recovered():
    rows = estimates("af", 300, (1, 25))
    assert (rows["model"] == "af").mean() > 0.98
    assert abs(rows["error"].mean()) < 0.3 and rows["covered"].mean() >= 0.92


@pytest.mark.parametrize(
    "source, options, breaths_from",
    [
        (TRUTH.data, {}, "airway pressure"),
        (PRESSURE, {}, "the pressure"),
        (PRESSURE, {"rr_per_min": 14}, "the given rate"),
        (PRESSURE, {"resp": TRUTH.inspiration_s}, "inspiration times"),
        (PRESSURE, {"resp": TRUTH.data.select("time_s", "paw_cmH2O")}, "airway pressure"),
    ],
)
def test_every_source_of_breaths_gives_the_truth(source, options, breaths_from):
    windows = ppv(source, **options).windows
    assert set(windows["status"]) == {"ok"} and set(windows["breaths_from"]) == {breaths_from}
    assert windows["rr_per_min"].to_numpy() == pytest.approx(14, abs=0.3)
    assert windows["ppv_pct"].median() == pytest.approx(12, abs=0.5)


@pytest.mark.parametrize(
    "options",
    [{"rate_hz": 50}, {"rate_hz": 1000}, {"dicrotic": 0.3}, {"ppv_pct": 40}, {"rhythm": "af"}],
)
def test_hard_recordings_give_the_truth(options):
    recording = simulate(duration_s=150, **options)
    windows = ppv(recording.data).windows
    assert set(windows["status"]) == {"ok"}
    assert windows["ppv_pct"].median() == pytest.approx(recording.truth["ppv_pct"], rel=0.07)


SPOILERS = {
    "gap": lambda x: np.full_like(x, np.nan),
    "flush": lambda x: np.where(np.arange(len(x)) < 250, 300, x),
    "zeroing": lambda x: 0 * x,
    "saturated": lambda x: np.minimum(x, 100),
    "damped": lambda x: uniform_filter1d(x, 55),
    "no pulse": lambda x: 0 * x + 80,
}


@pytest.mark.parametrize("fault", SPOILERS)
def test_a_bad_stretch_costs_only_its_own_windows(fault):
    values, stretch = PRESSURE["abp_mmHg"].to_numpy().copy(), slice(103 * 125, 117 * 125)
    values[stretch] = SPOILERS[fault](values[stretch])
    spoilt, clean = (
        ppv(PRESSURE.with_columns(abp_mmHg=x), rr_per_min=14).windows
        for x in (values, PRESSURE["abp_mmHg"])
    )
    over = spoilt.filter(pl.col("start_s").is_in([90.0, 100.0]))
    assert set(over["status"]) == {fault} and not over["ppv_pct"].count()
    apart = (pl.col("end_s") <= 100) | (pl.col("start_s") >= 120)
    assert_frame_equal(spoilt.filter(apart), clean.filter(apart))


def test_an_ectopic_beat_is_left_out():
    onset_s, time_s = TRUTH.beats["time_s"][100], PRESSURE["time_s"].to_numpy()
    values = PRESSURE["abp_mmHg"].to_numpy().copy()
    early = np.flatnonzero((time_s > onset_s - 0.2) & (time_s < onset_s + 0.6))
    values[early] = values[early[0]] + 0.7 * (values[early + 25] - values[early[0] + 25])
    result = ppv(PRESSURE.with_columns(abp_mmHg=values), rr_per_min=14)
    assert result.beats.filter(pl.col("rhythm") != "ok")["rhythm"].to_list() == [
        "ectopic",
        "after an ectopic beat",
    ]
    assert result.windows["ppv_pct"].to_numpy() == pytest.approx(12, abs=1.6)


def test_noise_alone_gives_no_breathing_rate():
    windows = ppv(
        simulate_beats(np.random.default_rng(0), 3000, 0, 75, 14).drop("resp_pos"), step_s=30
    ).windows
    assert (windows["status"] == "ok").mean() <= 0.02


@pytest.mark.parametrize("channel, chunk", [(None, 997), ("paw", 125), ("paw", 10**6)])
def test_a_stream_gives_the_batch_windows_in_bounded_memory(channel, chunk):
    data = simulate(duration_s=400, artefacts=True, seed=1).data
    stream, parts = PpvStream(125, resp_channel=channel), []
    for rows in data.iter_slices(chunk):
        parts.append(stream.push(rows["abp_mmHg"], rows["paw_cmH2O"] if channel else None))
        assert stream.samples_held <= 125 * (30 + 2 * CONTEXT_S) + 1
    batch = ppv(data if channel else data.drop("paw_cmH2O")).windows
    assert_frame_equal(pl.concat([*parts, stream.finish()]), batch, abs_tol=1e-3)


@pytest.mark.parametrize(
    "source, options, cause",
    [
        (PRESSURE, {"window_s": 1}, "window is 1"),
        (PRESSURE, {"start_s": 999}, "leave nothing"),
        (PRESSURE, {"rr_per_min": 14, "resp": [1, 2]}, "not both"),
        (PRESSURE, {"resp": PRESSURE}, "too close to be breaths"),
        (PRESSURE.gather_every(10), {}, "at least 50"),
        (PRESSURE.head(3), {}, "only 3 samples"),
        (PRESSURE.rename({"abp_mmHg": "x"}), {}, "'time_s', 'x'"),
        ({"time_s": [0, 1, 1e9], "pp_mmHg": [40, 41, 42]}, {}, "Too many windows"),
    ],
)
def test_bad_input_names_its_cause(source, options, cause):
    with pytest.raises(InputError, match=cause):
        ppv(source, **options)


@pytest.mark.parametrize(
    "source", [PRESSURE.with_columns(abp_mmHg=80.0), {"time_s": [0.0], "pp_mmHg": [40]}]
)
def test_a_recording_with_no_ppv_still_gets_a_report(source):
    result = ppv(source)
    assert not result.windows["ppv_pct"].count() and "No window could be trusted" in result.report()


def test_the_command_writes_its_tables_and_report(cli, tmp_path):
    TRUTH.save(tmp_path / "in", report=False)
    run = cli("ppv", tmp_path / "in/recording.csv", "--out", tmp_path / "out", "--step", 30)
    assert run.code == 0 and "simulated" in run.out
    assert json.loads((tmp_path / "out/summary.json").read_text())["n_ok"] == 8
    assert pl.read_csv(tmp_path / "out/beats.csv").columns[:2] == ["time_s", "pp_mmHg"]
    assert (tmp_path / "out/report.html").read_text(encoding="utf-8").count("<svg") == 3
    refused = cli("ppv", tmp_path / "absent.csv", "--out", tmp_path / "out")
    assert refused.code == 2 and refused.err.count("\n") == 1


@pytest.mark.parametrize(
    "options", [{"rr_per_min": 12}, {"rr_per_min": 17}, {"rr_per_min": 14.3, "window_s": "all"}]
)
def test_a_wrong_rate_gives_no_number(options):
    assert set(ppv(PRESSURE, **options).windows["status"]) == {"breaths do not match the pressure"}


@pytest.mark.parametrize("heart_rate, rr_per_min", [(76, 7), (140, 50)])
def test_breathing_outside_the_range_is_not_taken_for_another_rate(heart_rate, rr_per_min):
    data = simulate(duration_s=120, ppv_pct=20, heart_rate=heart_rate, rr_per_min=rr_per_min).data
    assert "ok" not in ppv(data.select("time_s", "abp_mmHg")).windows["status"]


def test_the_named_breath_channel_is_the_one_used():
    data = TRUTH.data.with_columns(capno=-pl.col("paw_cmH2O"))
    assert set(ppv(data, columns={"co2": "capno"}).windows["breaths_from"]) == {"CO2"}


def test_a_chosen_time_header_serves_the_breaths_too():
    for resp in ({"Zeit": TRUTH.inspiration_s}, {"time_s": TRUTH.inspiration_s}):
        result = ppv(PRESSURE.rename({"time_s": "Zeit"}), resp=resp, columns={"time_s": "Zeit"})
        assert set(result.windows["status"]) == {"ok"}


def test_what_cannot_be_lined_up_is_refused():
    with pytest.raises(InputError, match="several recordings"):
        ppv(pl.concat([TRUTH.beats, simulate(seed=4).beats]))
    with pytest.raises(InputError, match="cannot be lined up"):
        ppv(PRESSURE, resp={"time_s": [f"2026-01-01 10:00:{s:02}" for s in range(0, 60, 4)]})
