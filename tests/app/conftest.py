import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def start_server(tmp_path_factory):
    """`start_server("risk", "serve", model)` runs that command on a free loopback port.

    Gives `.url`, `.process`, `.log` (a file of its standard error) and `.temp` (its temporary
    folder). The server stops when the test module ends.
    """
    with ExitStack() as stack:

        def start(*arguments):
            folder = tmp_path_factory.mktemp("server")
            log, temp = folder / "log", folder / "temp"
            temp.mkdir()
            command = [sys.executable, "-m", "physiostat", *arguments, "--port", 0, "--no-browser"]
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(log.open("w")),
                text=True,
                env=os.environ | {"TMPDIR": str(temp)},
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            for line in process.stdout:
                if url := re.search(r"http://127\.0\.0\.1:\d+/", line):
                    return SimpleNamespace(url=url[0], process=process, log=log, temp=temp)
            pytest.fail(f"the server did not start: {log.read_text()}")

        yield start


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@contextmanager
def visitors(browser):
    contexts, faults = [], []

    def open_page(url, phone=False):
        size = PHONE if phone else DESKTOP
        # Without smooth scrolling, no test waits for an animation or races with one.
        context = browser.new_context(viewport=size, has_touch=phone, reduced_motion="reduce")
        context.set_default_timeout(120_000)
        contexts.append(context)
        page = context.new_page()
        own = (re.match(r"http://[^/]+/", url)[0], "data:")
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        page.wait_for_function("() => window.Shiny?.shinyapp?.config?.sessionId")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def visit(browser):
    """`visit(url, phone=False)` gives a new visitor's page, once Shiny has connected.

    The test fails if a page asks another server for anything, breaks the content security
    policy or has a script error.
    """
    with visitors(browser) as open_page:
        yield open_page


@pytest.fixture(scope="module")
def long_visit(browser):
    """The same, for a page that a module's tests share."""
    with visitors(browser) as open_page:
        yield open_page
