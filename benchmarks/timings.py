"""Every analysis through Python, the command line and the app, at its usual size and ten times it.

python benchmarks/timings.py [TASK ...]

All three read a CSV file and end with the report. Python's time is in a process that has its
libraries loaded; the command's includes start-up; the app's runs from upload to report shown.
"""

import sys
import tempfile
from operator import attrgetter
from pathlib import Path

from app import RISK_OPTIONS, running_app, time_app
from measure import print_table, time_call, time_command

import physiostat
from physiostat import fluids, perfusion, rehab, risk, waveforms
from physiostat.app.catalogue import TASKS
from physiostat.app.tasks import make_call

SEED = 4711


def recording(minutes):
    return waveforms.simulate(duration_s=60 * minutes, heart_rate=83, rr_per_min=17, seed=SEED).data


def study(patients):
    return fluids.simulate_ventilator(patients=patients, seed=SEED).wide


def breaths(patients):
    return rehab.simulate(patients=patients, seed=SEED).data


def pump(operations):
    return perfusion.simulate(operations, seed=SEED).data


def patients(count):
    return risk.simulate(count, seed=SEED).data


# Task: what is counted, the usual count, its table, options, and the task whose model it takes.
CASES = {
    "ppv": ("min", 20, recording, {}, None),
    "cvp": ("min", 0.5, recording, {}, None),
    "fluids-challenge": (
        "patients",
        100,
        lambda n: fluids.simulate(patients=n, seed=SEED).data,
        {},
        None,
    ),
    "fluids-predict": (
        "patients",
        50,
        lambda n: study(n).filter(vt_ml_per_kg=8, rr_per_min=10),
        {},
        None,
    ),
    "fluids-agree": ("patients", 50, study, {}, None),
    "fluids-ventilator": ("patients", 50, study, {}, None),
    "fluids-convert": (
        "",
        0,
        None,
        {"ppv_pct": 7, "vt": 6, "rr": 24, "method": "gam"},
        "fluids-ventilator",
    ),
    "fluids-sample-size": ("", 0, None, {}, None),
    "fluids-venous-return": ("", 0, None, {}, None),
    "rehab-fit": ("patients", 37, breaths, {}, None),
    "rehab-validate": ("patients", 12, breaths, {}, None),
    "rehab-predict": ("patients", 3, breaths, {}, "rehab-fit"),
    "perfusion-fit": ("operations", 200, pump, {}, None),
    "perfusion-review": ("operations", 50, pump, {}, "perfusion-fit"),
    "perfusion-whatif": ("", 0, None, {"temp_c": 28}, "perfusion-fit"),
    "risk-develop": ("patients", 1000, patients, RISK_OPTIONS, None),
    "risk-predict": ("patients", 1000, patients, {}, "risk-develop"),
}


def time_task(key, count, folder, app):
    counted, usual, make_table, options, model_from = CASES[key]
    task, source, paths = TASKS[key], None, {}
    if make_table:
        make_table(count).write_csv(source := folder / f"{key}.csv")
        paths["source"] = [str(source)]
    slots = {"model": folder / f"{model_from}-usual" / "model"} if model_from else {}
    paths |= {name: [str(path)] for name, path in slots.items()}
    form = {k: list(map(str, v if isinstance(v, list) else [v])) for k, v in options.items()}
    call = make_call(task, paths, {}, form)
    out = folder / f"{key}-{'usual' if count == usual else 'large'}"
    function = attrgetter(task.function)(physiostat)
    repeats = 2 if count == usual else 1  # The first call loads the libraries.
    python = time_call(lambda: function(*call.arguments, **call.keywords).save(out), repeats)
    command = time_command(*call.words[1:-2], "--out", folder / "command")
    in_app = time_app(key, source, options, slots, app)[0]
    size = f"{count:,g} {counted}" if make_table else "–"
    return [f"`{task.command}`", size, python.wall_s, command.wall_s, in_app, command.peak_mb]


def main(keys):
    needed = {*keys, *(CASES[key][-1] for key in keys)}
    rows = []
    with tempfile.TemporaryDirectory() as folder, running_app() as app:
        for key in (key for key in CASES if key in needed):
            for count in sorted({CASES[key][1], 10 * CASES[key][1]}):
                rows.append(time_task(key, count, Path(folder), app))
                print(rows[-1], file=sys.stderr)
    print_table(["Analysis", "Input", "Python, s", "Command, s", "App, s", "Peak MB"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
