"""GARIX+ at the paper's 963 operations, against R's lm(), and at ten times the size."""

import tempfile
from pathlib import Path

import numpy as np
from measure import print_table, time_call, time_command, time_process

from physiostat import perfusion
from physiostat.perfusion.design import Terms
from physiostat.perfusion.physiology import HUFNER_ML_G
from physiostat.perfusion.records import MEASURED, read_records
from physiostat.perfusion.segments import find_segments
from physiostat.perfusion.validation import group_importance

OPERATIONS, REPEATS = 963, 5
GARIX_R = Path(__file__).parents[1] / "tests" / "perfusion" / "garix.R"


def importance_table(path):
    """Both sides start from data in memory, and build their design inside the timer."""
    records = read_records(path, MEASURED, hufner_ml_g=HUFNER_ML_G)

    def ours():
        segments, _ = find_segments(records, 10)
        return group_importance(segments, Terms(7), 10, REPEATS, np.random.default_rng(0))

    cost, (r2, table) = time_call(ours), ours()
    script = (
        f'source("{GARIX_R.as_posix()}"); d <- read.csv("{path.as_posix()}"); set.seed(1); '
        f"t <- system.time(r <- garix_importance(garix_design(d), {REPEATS})); "
        "cat(t[3], t[1] + t[2], r)"
    )
    wall_s, cpu_s, *scores = map(float, time_process("Rscript", "-e", script).output.split())
    print(f"Permutation importance, {REPEATS} repeats of ten folds, {OPERATIONS} operations:\n")
    print_table(
        ["route", "wall s", "CPU s", "R²", *table["term_group"]],
        [
            ["physiostat", cost.wall_s, cost.cpu_s, r2.estimate, *table["r2_lost"]],
            ["R lm()", wall_s, cpu_s, *scores],
            ["R ÷ physiostat", wall_s / cost.wall_s, cpu_s / cost.cpu_s, *[""] * 4],
        ],
    )


def command_table(paths, folder):
    rows = []
    for operations, path in paths.items():
        for command, options in [("fit", []), ("review", ["--model", folder / "fit"])]:
            cost = time_command("perfusion", command, path, *options, "--out", folder / command)
            rows.append([command, operations, cost.wall_s, cost.cpu_s, cost.peak_mb])
    cost = time_command("perfusion", "whatif", folder / "fit", "--out", folder / "whatif")
    rows.append(["whatif", "", cost.wall_s, cost.cpu_s, cost.peak_mb])
    model = perfusion.open_model(folder / "fit")
    cost = time_call(lambda: perfusion.respond(model, ci_l_min_m2=1.8, temp_c=28))
    rows.append(["respond(), in Python", "", cost.wall_s, cost.cpu_s, ""])
    print("Whole commands, with start-up and report:\n")
    print_table(["command", "operations", "wall s", "CPU s", "peak MB"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        paths = {count: Path(name, f"{count}.csv") for count in (OPERATIONS, 10 * OPERATIONS)}
        for count, path in paths.items():
            perfusion.simulate(count, seed=count).data.write_csv(path)
        importance_table(paths[OPERATIONS])
        command_table(paths, Path(name))
