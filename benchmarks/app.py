"""Time each area through the real app in Chromium, from choosing a file to seeing the report.

Each timing is a new visitor's, who chooses the file the moment that the task is open, so it
includes loading the task's own libraries while the server starts its next spare worker.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from measure import print_table
from playwright.sync_api import sync_playwright

from physiostat import fluids, perfusion, rehab, risk, waveforms

RISK_OPTIONS = {
    "outcome": "hypertriglyceridaemia",
    "site": "site",
    "patient": "patient_id",
    "algorithms": ["logistic", "lightgbm"],
    "trials": 3,
    "folds": 3,
}
# Task, what is counted, the small count, a table of that count, and the form's options.
CASES = [
    ("ppv", "minutes", 10, lambda n: waveforms.simulate(duration_s=60 * n, seed=11).data, {}),
    ("fluids-challenge", "patients", 100, lambda n: fluids.simulate(patients=n, seed=11).data, {}),
    ("rehab-fit", "patients", 10, lambda n: rehab.simulate(patients=n, seed=11).data, {}),
    ("perfusion-fit", "operations", 100, lambda n: perfusion.simulate(n, seed=11).data, {}),
    ("risk-develop", "patients", 1000, lambda n: risk.simulate(n, seed=11).data, RISK_OPTIONS),
]


@contextmanager
def running_app():
    """The app's address, and a browser."""
    command = [sys.executable, "-m", "physiostat", "app", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            with sync_playwright() as playwright:
                yield url, playwright.chromium.launch(executable_path=shutil.which("chromium"))
        finally:
            server.terminate()


def _wait(page):
    page.wait_for_selector("#task:not(.busy)")
    if problem := page.text_content("#problem"):
        raise RuntimeError(problem)


def _run(page):
    page.evaluate("document.getElementById('report')?.remove()")
    page.click("#run")
    _wait(page)
    page.frame_locator("#report").locator("footer").wait_for()


def time_app(task, file=None, options=None, slots=None, app=None):
    """Wall seconds from upload to report shown, and those of running it again on the same page.

    task: a key of `physiostat.app.catalogue.TASKS`, such as `ppv` or `rehab-predict`.
    file: the main file, or a list of them. slots: other files by slot; `model` is a model's folder.
    options: the form's fields, by the Python function's keywords.
    app: from `running_app()`, to share one server among timings.
    """
    if app is None:
        with running_app() as app:
            return time_app(task, file, options, slots, app)
    url, browser = app
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(3_600_000)
        page.goto(f"{url}#{task}")
        page.wait_for_selector("#task:not(.busy) form")
        start = time.perf_counter()
        for slot, files in ((slots or {}) | ({"source": file} if file else {})).items():
            is_folder = not isinstance(files, list) and Path(files).is_dir()
            chosen = sorted(Path(files).iterdir()) if is_folder else files
            page.set_input_files(f"[data-slot={slot}] input", chosen)
            _wait(page)
            page.wait_for_selector(f".filled[data-slot={slot}]", state="attached")
        page.evaluate(
            """(options) => {
                for (const field of document.querySelector("#task form").elements) {
                    if (!(field.name in options)) continue;
                    const value = options[field.name];
                    if (field.type !== "checkbox") field.value = value;
                    else field.checked = value === true || value.includes(field.value);
                }
            }""",
            options or {},
        )
        _run(page)
        shown = time.perf_counter()
        _run(page)
        return shown - start, time.perf_counter() - shown


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder, running_app() as app:
        for task, counted, small, simulate, options in CASES:
            for count in (small, 10 * small):
                simulate(count).write_csv(path := Path(folder, f"{task}.csv"))
                seconds = time_app(task, path, options, app=app)
                rows.append([task, f"{count:,} {counted}", path.stat().st_size / 1e6, *seconds])
    print_table(["task", "simulated input", "MB", "upload to report (s)", "run again (s)"], rows)


if __name__ == "__main__":
    main()
