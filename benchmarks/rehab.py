"""The VO2 model at the paper's size, beside glmmTMB's point estimate of the same model.

    python benchmarks/rehab.py

Needs Rscript with glmmTMB, which takes over a minute and about 2.5 GB.
"""

import tempfile
from pathlib import Path

import polars as pl
from measure import print_table, time_call, time_command, time_process

from physiostat import rehab
from physiostat.rehab.breaths import read_breaths
from physiostat.rehab.folds import left_out_models
from physiostat.rehab.terms import VO2, design
from physiostat.rehab.variants import Variant

# glmmTMB runs out of memory with one ou() group for each session, so the sessions lie end to
# end, too far apart to be correlated. Only the call to glmmTMB is timed.
GLMMTMB = """
suppressMessages(library(glmmTMB))
d <- read.csv(commandArgs(TRUE)[1])
d$times <- numFactor(d$elapsed_s + 1e5 * d$series)
d$all <- factor(1)
cost <- system.time(fit <- glmmTMB(
  y ~ log_vt + log_rr + log_petco2 + log_vt_x_rr + log_vt_x_petco2 + log_age + log_bmi +
    log_age_x_bmi + gppaq + log_sofa + (1 | series) + (1 | group) + (0 + log_vt | group) +
    ou(times + 0 | all),
  data = d, REML = TRUE, control = glmmTMBControl(full_cor = FALSE)))
cat(cost[["elapsed"]], cost[["user.self"]] + cost[["sys.self"]], fit$fit$convergence,
    fixef(fit)$cond[2:4], sigma(fit))
"""


def run_glmmtmb(training, folder):
    frame = training.frame
    terms = pl.DataFrame(
        design(training.terms, frame, training.centres), training.terms, orient="row"
    )
    table = frame.select("group", "series", pl.col("elapsed_s").round(2), y=pl.col(VO2).log())
    table.hstack(terms).write_csv(folder / "design.csv")
    (folder / "peer.R").write_text(GLMMTMB)
    process = time_process("Rscript", folder / "peer.R", folder / "design.csv")
    wall_s, cpu_s, code, *estimates = map(float, process.output.split())
    return wall_s, cpu_s, process.peak_mb, code == 0, estimates


def read(path):
    return read_breaths(path, None, weight_kg=None, petco2=True, needs_vo2=True)


def prepare(breaths):
    return Variant.of(1, None, True, "default").prepare(breaths)[0]


def posterior(breaths):
    return prepare(breaths).posterior().marginals


def left_out_fits(breaths):
    training = prepare(breaths)
    return left_out_models(training, training.posterior())


def stream_session(stream, breaths):
    stream.new_session()
    for breath in breaths:
        stream.update(*breath)


def main(folder):
    usual, large = folder / "usual.csv", folder / "large.csv"
    cohort = rehab.simulate()
    cohort.data.write_csv(usual)
    rehab.simulate(patients=370).data.write_csv(large)
    fitted = rehab.fit(usual)
    time_command("rehab", "fit", usual, "--out", folder / "fit")  # Fills the caches.

    table, large_table = read(usual), read(large)
    one, from_file = time_call(lambda: posterior(table)), time_call(lambda: rehab.fit(usual))
    ours = {
        "the whole posterior, from breaths in memory": one,
        "`rehab.fit`, from the file": from_file,
        "`physiostat rehab fit`": time_command("rehab", "fit", usual, "--out", folder / "fit"),
        "`physiostat rehab fit --no-report`": time_command(
            "rehab", "fit", usual, "--out", folder / "bare", "--no-report"
        ),
    }
    wall_s, cpu_s, peak_mb, converged, estimates = run_glmmtmb(fitted.training, folder)
    print(f"Simulated: {len(cohort.data):,} breaths of 37 patients.\n")
    print_table(
        ["", "wall (s)", "CPU (s)", "peak (MB)", "times as fast, wall", "times as fast, CPU"],
        [
            [
                "glmmTMB: point estimate" + ("" if converged else " (not converged)"),
                wall_s,
                cpu_s,
                peak_mb,
                1,
                1,
            ]
        ]
        + [
            [
                name,
                c.wall_s,
                c.cpu_s,
                c.peak_mb if c.peak_mb > 0 else "",
                wall_s / c.wall_s,
                cpu_s / c.cpu_s,
            ]
            for name, c in ours.items()
        ],
    )
    names = ["log_vt", "log_rr", "log_petco2", "sd_noise"]
    print_table(
        ["", *names],
        [
            ["glmmTMB", *(f"{value:.4f}" for value in estimates)],
            ["physiostat", *(f"{fitted.parameters[name].estimate:.4f}" for name in names)],
        ],
    )
    others = {
        "all 37 left-out fits": time_call(lambda: left_out_fits(table), 2),
        "all 370 left-out fits of ten times the data": time_call(
            lambda: left_out_fits(large_table), 1
        ),
        "`rehab.validate`: those fits and every score, from the file": time_call(
            lambda: rehab.validate(usual), 2
        ),
        "the posterior of ten times the data": time_call(lambda: posterior(large_table), 2),
        "`rehab.predict`, from the file": time_call(lambda: rehab.predict(fitted, usual)),
    }
    print_table(
        ["", "wall (s)", "CPU (s)", "in posteriors, wall", "in posteriors, CPU"],
        [
            [name, c.wall_s, c.cpu_s, c.wall_s / one.wall_s, c.cpu_s / one.cpu_s]
            for name, c in others.items()
        ],
    )
    session = cohort.data.filter(pl.col("session") == "P01_1")
    breaths = session.select("time_s", "vt_l", "rr_per_min", "petco2_mmHg", "vo2_ml_min").rows()
    stream = rehab.Stream(fitted, weight_kg=session["weight_kg"][0])
    cost = time_call(lambda: stream_session(stream, breaths))
    per_breath_ms = [1000 * seconds / len(breaths) for seconds in (cost.wall_s, cost.cpu_s)]
    print_table(["", "wall (ms)", "CPU (ms)"], [["one streamed breath", *per_breath_ms]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
