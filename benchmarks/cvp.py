"""The published CVP fit against mgcv's `bam(discrete = TRUE)`, and how time grows with samples."""

import tempfile

import numpy as np
import polars as pl
from measure import SHARED_DATA, Cost, print_table, time_call, time_command, time_process

from physiostat.stats.gam.fit import fit_gam
from physiostat.stats.gam.terms import Cubic, Cyclic, Interaction
from physiostat.waveforms import cvp

SAMPLE = SHARED_DATA / "waveforms" / "cvp_sample"
TERMS = [
    Cubic("cardiac_s", 40),
    Cyclic("resp_pos", 30),
    Interaction(Cubic("cardiac_s", 40), Cyclic("resp_pos", 30)),
    Cubic("time_s"),
]
BAM = """
suppressMessages(library(mgcv))
d <- read.csv(commandArgs(TRUE)[1])
took <- system.time(m <- bam(
  cvp_mmHg ~ s(cardiac_s, bs = "cr", k = 40) + s(resp_pos, bs = "cc", k = 30) +
    ti(cardiac_s, resp_pos, bs = c("cr", "cc"), k = c(40, 30)) + s(time_s, bs = "cr", k = 10),
  data = d, knots = list(resp_pos = c(0, 1)), gamma = 5, discrete = TRUE))
cat(took[[3]], took[[1]] + took[[2]], fitted(m))
"""


def against_bam():
    path = SAMPLE / "oracle" / "input_30s.csv"
    printed = time_process("Rscript", "-e", BAM.strip(), path).output
    wall_s, cpu_s, *bam_fitted = map(float, printed.split())
    data = pl.read_csv(path, infer_schema_length=None).to_dict()

    def fit():
        return fit_gam(data, data["cvp_mmHg"], TERMS, gamma=5)

    with tempfile.TemporaryDirectory() as out:
        files = [
            SAMPLE / "cvp.csv",
            "--qrs",
            SAMPLE / "qrs.csv",
            "--resp",
            SAMPLE / "insp_start.csv",
        ]
        command = ["cvp", *files, "--start", 90, "--end", 120, "--out", out]
        costs = {
            "mgcv `bam(discrete = TRUE)`, the fit alone": Cost(wall_s, cpu_s),
            "physiostat, the same fit": time_call(fit),
            "`physiostat cvp --preset published`, files to report": time_command(
                *command, "--preset", "published"
            ),
            "`physiostat cvp`, files to report": time_command(*command),
        }
    print_table(
        ["30 s of CVP", "wall s", "CPU s", "times as fast as `bam`"],
        [[name, cost.wall_s, cost.cpu_s, wall_s / cost.wall_s] for name, cost in costs.items()],
    )
    difference = np.sqrt(np.mean((fit().predict(data) - np.array(bam_fitted)) ** 2))
    print(f"The two fits differ by {difference:.4f} mmHg RMS.\n")


def growth():
    recording = pl.read_csv(SAMPLE / "cvp.csv", infer_schema_length=None)
    events = {"qrs": SAMPLE / "qrs.csv", "resp": SAMPLE / "insp_start.csv", "start_s": 10}
    rows = []
    for preset in ("published", "default"):
        for length_s in (30, 300):
            options = {**events, "end_s": 10 + length_s, "preset": preset}
            cost = time_call(lambda options=options: cvp(recording, **options).fitted, repeats=2)
            rows.append([preset, f"{125 * length_s:,}", cost.wall_s, cost.cpu_s])
    print_table(["preset", "samples", "wall s", "CPU s"], rows)


if __name__ == "__main__":
    against_bam()
    growth()
