"""PPV against simulated truth: error and interval coverage, beside mgcv on the same windows."""

import tempfile
from pathlib import Path

import polars as pl
from measure import print_table
from ppv import mgcv_fits, simulated_windows

from physiostat import waveforms

HEADER = ["Estimator", "Windows", "Bias", "RMSE", "Coverage %", "Where PPV < 3%"]


def score(name, estimates, beats):
    rows = estimates.join(beats.select("window", "truth").unique(), on="window").drop_nulls(
        "ppv_pct"
    )
    error = rows["ppv_pct"] - rows["truth"]
    covered = (rows["ppv_low_pct"] <= rows["truth"]) & (rows["truth"] <= rows["ppv_high_pct"])
    low = covered.filter(rows["truth"] < 3)
    return [
        name,
        rows.height,
        f"{error.mean():+.2f}",
        f"{(error**2).mean() ** 0.5:.2f}",
        f"{100 * covered.mean():.1f}",
        f"{100 * low.mean():.1f}",
    ]


def ours(beats, **options):
    return waveforms.ppv(beats, by=["window"], window_s="all", **options).windows


if __name__ == "__main__":
    sinus = simulated_windows(1000, seed=2027)
    with tempfile.TemporaryDirectory() as scratch:
        peer = mgcv_fits(sinus, Path(scratch))
    default = ours(sinus)
    same = pl.col("window").is_in(default.drop_nulls("ppv_pct")["window"].implode())
    print_table(
        HEADER,
        [
            score("default", default, sinus),
            score("mgcv, the 2022 model, on those windows", peer.filter(same), sinus),
            score("default, breaths from the beats alone", ours(sinus.drop("resp_pos")), sinus),
        ],
    )
    rows = []
    for seconds in (30, 120):
        af = simulated_windows(400, seed=2028, rhythm="af", duration_s=seconds)
        rows += [
            score(f"{seconds} s, default", ours(af), af),
            score(f"{seconds} s, Wyffels' model as published", ours(af, preset="published"), af),
            score(
                f"{seconds} s, intervals ignored", ours(af, preset="published", model="sinus"), af
            ),
        ]
    print_table(HEADER, rows)
