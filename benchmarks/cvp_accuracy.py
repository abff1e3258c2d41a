"""Are the CVP model's bands honest, and does the default predict as well as the published model?

Takes about two and a half minutes.
"""

import numpy as np
import polars as pl
from measure import SHARED_DATA, print_table
from scipy.signal import lfilter

from physiostat.waveforms import cvp
from physiostat.waveforms.breaths import Breaths

PRESETS = ("default", "published")
TERMS = {"cardiac": "cardiac_s", "resp": "resp_pos"}
STEADY_MINUTES = [
    ("cvp_sample", "cvp.csv", 55),
    ("cvp_sample", "cvp.csv", 255),
    ("cvp_sample", "cvp.csv", 310),
    ("patient26", "abp_cvp.csv.gz", 100),
    ("patient26", "abp_cvp.csv.gz", 160),
    ("patient26", "abp_cvp.csv.gz", 710),
    ("patient26", "abp_cvp.csv.gz", 1030),
    ("patient26", "abp_cvp.csv.gz", 1100),
]


def true_part(part, x):
    if part == "resp":
        return 2.5 * np.exp(2 * (np.cos(2 * np.pi * (x - 0.3)) - 1))
    waves = [(2.5, 0.14, 0.05), (-1.5, 0.32, 0.05), (1.5, 0.5, 0.06)]
    return sum(height * np.exp(-0.5 * ((x - at) / width) ** 2) for height, at, width in waves)


def simulated_coverage(count=100):
    """30 s at 125 Hz, with AR(1) noise of 0.15 mmHg and coefficient 0.9."""
    rng, time_s = np.random.default_rng(0), np.arange(3750) / 125
    records = {preset: [] for preset in PRESETS}
    for _ in range(count):
        qrs_s = np.cumsum(rng.normal(rng.uniform(0.65, 0.9), 0.01, 60)) - 2
        breath_s = rng.uniform(3, 5)
        x = {
            "cardiac": time_s + 0.15 - qrs_s[np.searchsorted(qrs_s, time_s + 0.15) - 1],
            "resp": time_s / breath_s % 1,
        }
        means = {part: true_part(part, x[part]).mean() for part in TERMS}
        cardiac, resp = (true_part(part, x[part]) - means[part] for part in TERMS)
        noise = lfilter([0.15 * np.sqrt(1 - 0.9**2)], [1, -0.9], rng.standard_normal(4000))[250:]
        source = {"time_s": time_s, "cvp_mmHg": 8 + cardiac + resp + 0.1 * cardiac * resp + noise}
        for preset, record in records.items():
            result = cvp(source, qrs=qrs_s, resp=np.arange(12) * breath_s, preset=preset)
            row = []
            for part in TERMS:
                grid, _, low, high = result.sections[0].curve(part).to_numpy().T
                truth = true_part(part, grid) - means[part]
                swing = result.measures[f"{part}_range_mmHg"]
                row += [np.mean((low <= truth) & (truth <= high)), swing.covers(np.ptp(truth))]
            record.append(row)
    print_table(
        ["coverage, %", "cardiac band", "cardiac swing", "respiratory band", "respiratory swing"],
        [[preset, *(100 * np.mean(rows, axis=0))] for preset, rows in records.items()],
    )


def halves(folder, file, start_s, preset):
    """Separate fits to the odd and the even breaths of one minute."""
    folder = SHARED_DATA / "waveforms" / folder
    frame = pl.read_csv(folder / file, columns=["time_s", "cvp_mmHg"], infer_schema_length=None)
    frame = frame.filter(pl.col("time_s").is_between(start_s, start_s + 60))
    breaths = Breaths(pl.read_csv(folder / "insp_start.csv")["time_s"].to_numpy(), "")
    odd = np.searchsorted(breaths.start_s, frame["time_s"]) % 2 == 1
    options = {"qrs": folder / "qrs.csv", "resp": breaths.start_s, "preset": preset}
    return [cvp(frame.filter(half), **options).sections[0] for half in (odd, ~odd)]


def real_agreement():
    """Two halves of a steady minute should differ by no more than their intervals allow."""
    rows = []
    for preset in PRESETS:
        records = []
        for minute in STEADY_MINUTES:
            first, second = pair = halves(*minute, preset)
            errors = [
                other.samples["cvp_mmHg"] - fit.model.predict(other.samples.frame.to_dict())
                for fit, other in (pair, pair[::-1])
            ]
            record = [np.sqrt(np.mean(np.concatenate(errors) ** 2))]
            for part, term in TERMS.items():
                grid = first.grid(part)
                gap = first.model.predict(grid, term) - second.model.predict(grid, term)
                se = np.hypot(*(fit.model.standard_error(grid, term) for fit in pair))
                # Each half is centred on its own samples.
                record.append(100 * np.mean(abs(gap - gap.mean()) < 1.96 * se))
                one, two = (fit.measures[f"{part}_range_mmHg"] for fit in pair)
                reach = np.hypot(one.high - one.estimate, two.high - two.estimate)
                record.append(100 * (abs(one.estimate - two.estimate) < reach))
            records.append(record)
        rows.append([preset, np.median(records, axis=0)[0], *np.mean(records, axis=0)[1:]])
    header = ["cardiac band", "cardiac swing", "respiratory band", "respiratory swing"]
    print_table(["halves agree, %", "median held-out RMSE, mmHg", *header], rows)


if __name__ == "__main__":
    simulated_coverage()
    real_agreement()
