"""Every analysis through Python, the command line and the app, at its usual size and ten times it.

python benchmarks/timings.py [TASK ...]

All three read a CSV file and end with the report. Python's time is in a process that has its
libraries loaded; the command's includes start-up; the app's runs from upload to report shown.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from app import RISK_OPTIONS, running_app, time_app
from measure import print_table, time_call, time_command

import physiostat
from physiostat import fluids, gam, perfusion, rehab, risk, waveforms
from physiostat.app import examples
from physiostat.app.catalogue import TASKS
from physiostat.app.tasks import make_call
from physiostat.io.outputs import replace_file

SEED = 4711


@dataclass(frozen=True)
class Case:
    """`make(count)` gives a table, or a folder of them. `model_from` is an earlier task."""

    usual: float = 0
    counted: str = ""
    make: Callable | None = None
    options: dict = field(default_factory=dict)
    model_from: str | None = None


def recording(minutes, seed=SEED):
    return waveforms.simulate(duration_s=60 * minutes, heart_rate=83, rr_per_min=17, seed=seed).data


def recordings(count):
    return {f"{number}.csv": recording(5, SEED + number) for number in range(count)}


def challenge(patients):
    return fluids.simulate(patients=patients, seed=SEED).data


def study(patients):
    return fluids.simulate_ventilator(patients=patients, seed=SEED).wide


def one_setting(patients):
    return study(patients).filter(vt_ml_per_kg=8, rr_per_min=10)


def breaths(patients):
    return rehab.simulate(patients=patients, seed=SEED).data


def pump(operations):
    return perfusion.simulate(operations, seed=SEED).data


def creatinines(operations):
    return examples.creatinines(operations)["source"]


def events(stays):
    return examples.hospital_events(stays)["events"]


def patients(count):
    return risk.simulate(count, seed=SEED).data


CONVERSION = {"ppv_pct": 7, "vt": 6, "rr": 24, "method": "gam"}
CASES = {
    "ppv": Case(20, "min", recording),
    "ppv-cohort": Case(4, "files of 5 min", recordings),
    "cvp": Case(0.5, "min", recording),
    "fluids-challenge": Case(100, "patients", challenge),
    "fluids-predict": Case(50, "patients", one_setting),
    "fluids-agree": Case(50, "patients", study),
    "fluids-ventilator": Case(50, "patients", study),
    "fluids-convert": Case(options=CONVERSION, model_from="fluids-ventilator"),
    "fluids-sample-size": Case(),
    "fluids-venous-return": Case(),
    "rehab-fit": Case(37, "patients", breaths),
    "rehab-validate": Case(12, "patients", breaths),
    "rehab-predict": Case(3, "patients", breaths, model_from="rehab-fit"),
    "perfusion-fit": Case(200, "operations", pump),
    "perfusion-review": Case(50, "operations", pump, model_from="perfusion-fit"),
    "perfusion-whatif": Case(options={"temp_c": 28}, model_from="perfusion-fit"),
    "perfusion-kdigo": Case(500, "operations", creatinines),
    "risk-cohort": Case(5000, "stays", events),
    "risk-develop": Case(1000, "patients", patients, RISK_OPTIONS),
    "risk-predict": Case(1000, "patients", patients, model_from="risk-develop"),
}


def time_task(key, count, folder, app):
    task, case, slots = TASKS[key], CASES[key], {}
    if case.model_from:
        slots["model"] = folder / f"{case.model_from}-{CASES[case.model_from].usual}" / "model"
    if case.make:
        slot = next(slot for slot in task.slots if slot.kind != "model")
        slots[slot.keyword] = folder / f"input-{key}-{count}{'.csv' * (slot.kind != 'folder')}"
        replace_file(slots[slot.keyword], case.make(count))
    form = {k: list(map(str, v if isinstance(v, list) else [v])) for k, v in case.options.items()}
    call = make_call(task, {name: [str(path)] for name, path in slots.items()}, {}, form)
    function = attrgetter(task.function)(physiostat)

    def in_python(out):
        keywords = call.keywords | ({"out": out} if task.takes_out else {})
        function(*call.arguments, **keywords).save(out)

    if count == case.usual:
        in_python(folder / f"warm-{key}")  # Loads the libraries.
    python = time_call(lambda: in_python(folder / f"{key}-{count}"), 1)
    command = time_command(*call.words[1:-2], "--out", folder / f"command-{key}-{count}")
    in_app = time_app(app, key, slots, case.options)
    size = f"{count:,g} {case.counted}" if case.make else "–"
    return [f"`{task.command}`", size, python.wall_s, command.wall_s, in_app, command.peak_mb]


def time_gam(minutes, folder):
    """`physiostat.gam` has no command."""
    recording(minutes).write_csv(source := folder / "gam.csv")
    terms = [gam.Cubic("time_s", 50), gam.Cubic("paw_cmH2O", 20), gam.Cubic("abp_mmHg", 20)]
    cost = time_call(
        lambda: gam.fit(source, "cvp_mmHg", terms, ar1="estimate").save(folder / "gam"), 2
    )
    return ["`gam.fit`", f"{minutes} min", cost.wall_s, "–", "–", "–"]


def timed_rows(keys, folder, app):
    needed = {*keys, *(CASES[key].model_from for key in keys if key in CASES)}
    for key in (key for key in CASES if key in needed):
        for count in sorted({CASES[key].usual, 10 * CASES[key].usual}):
            yield time_task(key, count, folder, app)
    if "gam" in keys:
        yield from (time_gam(minutes, folder) for minutes in (2, 20))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running_app() as app:
        print_table(
            ["analysis", "input", "Python, s", "command, s", "app, s", "peak MB"],
            timed_rows(sys.argv[1:] or [*CASES, "gam"], Path(folder), app),
        )
