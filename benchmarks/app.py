"""For timings.py: the real app in Chromium, from choosing a file to seeing the report.

Each timing is a new visitor's, who chooses the file the moment that the task is open, so it
includes loading the task's own libraries while the server starts its next spare worker.
"""

import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

RISK_OPTIONS = {
    "outcome": "hypertriglyceridaemia",
    "site": "site",
    "patient": "patient_id",
    "algorithms": ["logistic", "lightgbm"],
    "trials": 3,
    "folds": 3,
}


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
    page.click("#run")
    _wait(page)
    page.frame_locator("#report").locator("footer").wait_for()


def time_app(app, task, slots, options):
    """Wall seconds from upload to report shown.

    app: from `running_app()`. task: a key of `physiostat.app.catalogue.TASKS`.
    slots: a file or folder for each slot. options: the form's fields, by the function's keywords.
    """
    url, browser = app
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(3_600_000)
        page.goto(f"{url}#{task}")
        page.wait_for_selector("#task:not(.busy) form")
        start = time.perf_counter()
        for slot, path in slots.items():
            chosen = sorted(path.iterdir()) if path.is_dir() else path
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
            options,
        )
        _run(page)
        return time.perf_counter() - start
