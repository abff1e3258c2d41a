"""Time and memory of `risk develop`, and its cost against the protocol written literally.

    python benchmarks/risk.py                   the default run and the demo
    python benchmarks/risk.py default | demo
    python benchmarks/risk.py literal [PYTHON]  20 minutes or so, nearly all the peer's
    python benchmarks/risk.py published         one outer fold at 200 trials × 10 folds

PYTHON has the packages that risk_literal.py names.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import print_table, time_command, time_process

HELD_OUT, LITERAL_TRIALS = "S2", 5
COSTS = ["wall (s)", "CPU (s)", "largest process (MB)"]


def costs(cost):
    return [cost.wall_s, cost.cpu_s, cost.peak_mb]


def one_fold(table, trials):
    """The published preset on one outer fold. Prints what the literal protocol prints."""
    import numpy as np

    from physiostat.risk.dataset import read_dataset
    from physiostat.risk.folds import outer_splits
    from physiostat.risk.nested import fit_splits
    from physiostat.risk.plan import make_plan
    from physiostat.risk.study import READY_MADE, Study, read_config
    from physiostat.stats.roc import auc

    data = read_dataset(table, read_config("propofol", Study, READY_MADE)[0])
    plan = make_plan("published", trials=int(trials))
    splits = outer_splits(data.sample, data.site_names, plan)
    split = splits[data.site_names.index(HELD_OUT)]
    (fit,) = fit_splits(data.sample, [split], plan, jobs=1)
    test = data.sample.rows(split.held_out)
    risk = fit.risk(test.x)
    found = {
        "log_loss": -np.log(np.where(test.y, risk, 1 - risk)).mean(),
        "auroc": auc(risk, test.y),
        "chosen": fit.pipeline.members[0].algorithm,
        "fits": sum(row["fits"] for row in fit.algorithms),
    }
    print(json.dumps(found))


def print_folds(runs):
    rows = []
    for name, cost in runs.items():
        found = json.loads(cost.output.splitlines()[-1])
        scores = [f"{found['log_loss']:.4f}", found["auroc"], found["chosen"], found["fits"]]
        rows.append([name, *costs(cost), *scores])
    print_table(["one outer fold", *COSTS, "held-out log loss", "AUROC", "chosen", "fits"], rows)


def default(table):
    out = table.parent / "default"
    cost = time_command("risk", "develop", table, "--config", "propofol", "--jobs", 2, "--out", out)
    area = json.loads((out / "summary.json").read_text())["validation"]["auroc"]["estimate"]
    print_table(["run", *COSTS, "AUROC"], [["default, 3,922 × 18, 2 jobs", *costs(cost), area]])


def demo(table):
    cost = time_command("demo", "risk", "--out", table.parent / "demo")
    print_table(["run", *COSTS], [["demo", *costs(cost)]])


def literal(table, python=sys.executable):
    script = Path(__file__).with_name("risk_literal.py")
    ours = time_process(sys.executable, __file__, "one_fold", table, LITERAL_TRIALS)
    theirs = time_process(python, script, table, HELD_OUT, LITERAL_TRIALS)
    budget = f"{LITERAL_TRIALS} trials × 10 folds"
    print_folds({f"physiostat, {budget}": ours, f"literal, {budget}": theirs})
    print(f"The literal protocol takes {theirs.cpu_s / ours.cpu_s:.0f} times the CPU.\n")


def published(table):
    cost = time_process(sys.executable, __file__, "one_fold", table, 200)
    print_folds({"physiostat, 200 trials × 10 folds": cost})


def main(part=None, *arguments):
    if part == "one_fold":
        return one_fold(*arguments)
    parts = {run.__name__: run for run in (default, demo, literal, published)}
    with tempfile.TemporaryDirectory() as folder:
        time_command("risk", "simulate", "--out", folder, "--no-report")
        for run in [parts[part]] if part else [default, demo]:
            run(Path(folder, "cohort.csv"), *arguments)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
