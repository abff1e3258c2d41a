"""PPV: one window against mgcv, and a day's recording from file to report."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import print_table, time_call, time_command, time_process

from physiostat.stats.cycles import Series, fit_cycles
from physiostat.waveforms import ppv, simulate
from physiostat.waveforms.simulation import simulate_beats

MGCV = Path(__file__).with_name("ppv.R")


def simulated_windows(count, seed, rhythm="sinus", duration_s=30):
    """Beat tables over the ranges of the published study's patients, with the true PPV."""
    rng = np.random.default_rng(seed)
    windows = []
    for index in range(count):
        truth, heart_rate, rr, noise = rng.uniform([1, 55, 10, 0.5], [25, 110, 31, 2.5])
        beats = simulate_beats(
            rng, duration_s, truth, heart_rate, rr, noise, rhythm, rng.uniform(0.2, 2.5)
        )
        windows.append(beats.with_columns(window=pl.lit(str(index)), truth=truth))
    return pl.concat(windows)


def mgcv_fits(beats, folder):
    """mgcv's PPV for each window, with the seconds that `gam` alone took."""
    beats.write_csv(folder / "beats.csv")
    time_process("Rscript", MGCV, folder / "beats.csv", folder / "mgcv.csv")
    return pl.read_csv(folder / "mgcv.csv", schema_overrides={"window": pl.String})


def one_window(folder):
    beats = simulated_windows(400, seed=11)
    peer_ms = 1000 * mgcv_fits(beats, folder)["seconds"][1:].mean()
    series = [
        Series(
            *(rows[c].to_numpy() for c in ("time_s", "resp_pos", "pp_mmHg")),
            np.empty((rows.height, 0)),
        )
        for rows in beats.partition_by("window")
    ]
    long = simulate_beats(np.random.default_rng(0), 30 * len(series), 12, 82, 20).select(
        "time_s", "resp_pos", "pp_mmHg"
    )
    runs = {
        "physiostat, fit and interval, one core": lambda: fit_cycles(series, jobs=1),
        "physiostat, fit and interval, all cores": lambda: fit_cycles(series),
        "physiostat, all of `ppv()` on a beat table": lambda: ppv(long, step_s=30),
    }
    rows = [["mgcv `gam`, fit alone", peer_ms, ""]]
    for name, run in runs.items():
        ours_ms = 1000 * time_call(run, 5).wall_s / len(series)
        rows.append([name, ours_ms, f"{peer_ms / ours_ms:.0f}×"])
    print_table(["One 30 s window", "ms", "Against mgcv"], rows)


def one_day(folder):
    simulate(duration_s=86_400, artefacts=True, seed=5).data.select("time_s", "abp_mmHg").write_csv(
        folder / "day.csv"
    )
    simulate(duration_s=60).data.write_csv(folder / "minute.csv")
    time_command("ppv", folder / "minute.csv", "--column", "paw=ecg_mV", "--out", folder / "warm")
    rows = []
    for name, options in (("rate from the pressure", []), ("`--rr 14`", ["--rr", 14])):
        cost = time_command("ppv", folder / "day.csv", *options, "--out", folder / "day")
        rows.append([f"24 h at 125 Hz, CSV to report, {name}", cost.wall_s, cost.peak_mb])
    cost = min(
        (time_process(Path(sys.executable).with_name("physiostat"), "--help") for _ in range(5)),
        key=lambda c: c.wall_s,
    )
    print_table(["Whole command", "s", "Peak MB"], [*rows, ["`--help`", cost.wall_s, cost.peak_mb]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        one_window(Path(scratch))
        one_day(Path(scratch))
