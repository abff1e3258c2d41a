"""`physiostat app` in a real browser."""

import http.client
import io
import json
import re
import shlex
import shutil
import time
import zipfile
from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

import polars as pl
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from physiostat import fluids, perfusion, rehab, risk, waveforms
from physiostat.app.main import MAX_VISITORS


@pytest.fixture(scope="module")
def server(start_server):
    return start_server("app", "--max-upload-mb", 5)


@pytest.fixture(scope="module")
def regular(server, long_visit):
    """One visitor, and so one worker, goes from task to task."""
    return long_visit(server.url)


@pytest.fixture
def page(regular):
    open_task(regular, "Venous return")  # Opening a task deletes the files of the last.
    return regular


@pytest.fixture
def written(tmp_path):
    def write(name, frame, **options):
        frame.write_csv(tmp_path / name, **options)
        return tmp_path / name

    return write


@pytest.fixture
def repeat(cli, tmp_path, monkeypatch):
    """Run the page's command where the uploads are. Its files must be those of the download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # The app used every core.

    def check(page):
        words = shlex.split(page.inner_text("#command"))
        with page.expect_download() as download:
            page.get_by_role("link", name="Download everything").click()
        download.value.save_as(f"{words[-1]}.zip")
        shutil.unpack_archive(f"{words[-1]}.zip")
        from_app = (tmp_path / words[-1]).rename(tmp_path / f"{words[-1]}-app")
        assert cli(*words[1:], "--no-report").code == 0
        tables = sorted(from_app.glob("*.csv"))
        assert tables
        for table in tables:
            assert table.read_text() == (tmp_path / words[-1] / table.name).read_text()
        summaries = [
            json.loads((folder / "summary.json").read_text()) | {"files": 0, "checksums": 0}
            for folder in (from_app, tmp_path / words[-1])
        ]
        assert summaries[0] == summaries[1]
        return from_app

    return check


def open_task(page, title):
    if page.is_visible("#task"):
        page.get_by_role("link", name="All analyses").click()
    page.locator("#home").get_by_role("link", name=title).click()
    expect(page.locator("#task h1")).to_have_text(title)


def upload(page, path, slot="source"):
    page.set_input_files(f"[data-slot={slot}] input", path)
    expect(page.locator(f".filled[data-slot={slot}]")).to_contain_text(path.name)


def run(page):
    page.click("#run")
    page.wait_for_selector("#task:not(.busy) :is(#command, #problem:not([hidden]))")
    assert not page.text_content("#problem")
    return page.frame_locator("#report")


def figure(page, label):
    return page.locator("#view .figures div", has=page.get_by_text(label, exact=True)).locator("dd")


def address(page):
    return "/visit/" + page.evaluate("Shiny.shinyapp.config.sessionId")


def ask(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    connection.request(method, path, body, headers)
    with connection.getresponse() as reply:
        return reply.status, reply.read()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def fits_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_waveforms_from_odd_columns_to_a_clicked_window(page, written, repeat):
    data = waveforms.simulate(duration_s=120).data
    odd = data.select("time_s", (pl.col("abp_mmHg") / 7.50062).alias("Kanal <b>2</b>"), "paw_cmH2O")
    open_task(page, "Pulse pressure variation")
    upload(page, written("Theatre 4's <i>case.csv", odd, separator=";", decimal_comma=True))
    page.click("#run")
    expect(page.locator("#problem")).to_contain_text("no column was found")
    page.get_by_label("Arterial pressure: column").select_option("Kanal <b>2</b>")
    page.get_by_label("Arterial pressure: unit").select_option("kPa")
    page.get_by_label("Window (s)").fill("40")
    page.get_by_label("Step between windows").press_sequentially("12,5")
    expect(run(page).locator("h1")).to_have_text("Pulse pressure variation")
    assert not page.locator("#task :is(b, i)").count()
    windows = pl.read_csv(repeat(page) / "windows.csv")
    assert windows["start_s"][1] == 12.5
    assert windows["ppv_pct"].median() == pytest.approx(12, abs=1.5)

    strip = page.locator("#view .chart svg")
    strip.click(position={"x": strip.bounding_box()["width"] - 30, "y": 60})
    last = windows.row(-1, named=True)
    expect(figure(page, f"Window {len(windows)} of {len(windows)}")).to_be_visible()
    expect(figure(page, "PPV (%)")).to_contain_text(f"{last['ppv_pct']:.1f} [")
    expect(page.locator(".drawing:not(.stale)")).to_contain_text(f"PPV {last['ppv_pct']:.1f}")
    expect(page.locator("#outdated")).to_be_hidden()
    page.get_by_label("Window (s)").fill("50")
    expect(page.locator("#outdated")).to_be_visible()


def test_fluids_on_a_phone(page, written, repeat, request):
    request.addfinalizer(partial(page.set_viewport_size, page.viewport_size))
    page.set_viewport_size({"width": 390, "height": 844})
    page.get_by_role("link", name="All analyses").click()
    expect(page.locator("#home")).to_be_visible()
    assert fits_width(page)
    open_task(page, "Mini-fluid challenge")
    upload(page, written("study.csv", fluids.simulate(patients=60).data))
    page.get_by_label("A responder rises by over").fill("12")
    expect(run(page).locator("dl").first).to_contain_text("AUC")
    expect(page.locator("#outcome > .caution")).to_contain_text("Simulated")
    assert fits_width(page)
    repeat(page)


def test_rehab_from_a_fit_to_a_replay(page, written, repeat):
    open_task(page, "Fit a model of oxygen uptake")
    upload(page, written("cohort.csv", rehab.simulate(patients=5, breaths=2500).data))
    run(page)
    page.locator("#outcome").get_by_role("link", name="Exercise intensity").click()
    expect(page.locator("[data-slot=model]")).to_contain_text("fitted in this visit")
    upload(page, written("new.csv", rehab.simulate(patients=1, breaths=600, seed=3).data))
    run(page)
    breaths = pl.read_csv(repeat(page) / "breaths.csv").filter(status="ok")

    page.get_by_label("Session", exact=True).select_option(index=1)
    page.get_by_label("Time in the session").fill("0")
    first = breaths.partition_by("session")[1].row(0, named=True)
    expect(figure(page, "VO2 (mL/kg/min)")).to_contain_text(f"{first['vo2_ml_kg_min']:.1f} [")
    levels = ("rest", "low", "medium", "high")
    expect(page.locator(".bars output")).to_have_text([f"{first[f'p_{x}']:.0%}" for x in levels])
    page.get_by_role("button", name="Play").click()
    expect(figure(page, "Time")).not_to_have_text("0:00")


def test_perfusion_from_a_downloaded_fit_to_the_sliders(page, written, repeat, tmp_path):
    open_task(page, "Fit a model of oxygen demand")
    upload(page, written("pump.csv", perfusion.simulate(30).data))
    run(page)
    model = repeat(page) / "model"
    open_task(page, "What if?")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#run")).to_have_count(0)
    upload(page, tmp_path / "perfusion-fit-results.zip", "model")
    run(page)

    for label, value in {"Flow": "2", "Haemoglobin": "9", "Temperature": "30"}.items():
        page.get_by_role("slider", name=label).fill(value)
    expected = perfusion.respond(model, ci_l_min_m2=2, hb_g_dl=9, temp_c=30)["svo2_pct"][-1]
    expect(figure(page, "SvO2 after 120 min")).to_have_text(f"{expected:.1f}%")
    page.get_by_role("button", name="Make the report for these settings").click()
    expect(page.locator("#command")).to_contain_text("--ci 2 --hb 9 --temp 30")
    assert pl.read_csv(repeat(page) / "response.csv")["svo2_pct"][-1] == pytest.approx(expected)


def test_risk_from_a_cohort_to_scores(page, written, repeat):
    open_task(page, "Develop a risk model")
    cohort = risk.simulate(900, 2).data
    kept = ("site", "age_y", "covid19", "propofol_mg_kg_h", "hypertriglyceridaemia")
    upload(page, path := written("icu.csv", cohort.select(kept)))
    page.select_option("[name=outcome]", "hypertriglyceridaemia")
    page.select_option("[name=site]", "site")
    page.get_by_label("Trials").fill("1")
    page.get_by_label("Inner folds").fill("2")
    page.locator("summary", has_text="Algorithms").click()
    page.get_by_label("Logistic regression").check()
    expect(run(page).locator("dl").first).to_contain_text("AUROC")
    repeat(page)
    page.locator("#outcome").get_by_role("link", name="Score patients").click()
    expect(page.locator("#task h1")).to_have_text("Score patients")
    upload(page, path)
    run(page)
    assert len(pl.read_csv(repeat(page) / "predictions.csv")) == 900


def test_bad_input_gets_the_commands_message_and_is_not_logged(server, page, written, cli):
    cells = {"sv_baseline": ["Anna Jensen"] * 12, "sv_mini": [70] * 12, "sv_full": [80] * 12}
    path = written("study.csv", pl.DataFrame(cells))
    open_task(page, "Mini-fluid challenge")
    upload(page, path)
    page.click("#run")
    message = cli("fluids", "challenge", path, "--out", path.parent / "out").err.strip()
    assert "Anna Jensen" in message
    expect(page.locator("#problem")).to_have_text(message)
    assert server.log.read_text() == ""


def test_visitors_are_apart_and_a_long_job_holds_up_nobody(server, page, visit, written):
    others = set(server.temp.glob("physiostat-*"))
    slow, quick = visit(server.url), page
    open_task(quick, "Sample size")
    open_task(slow, "Develop a risk model")
    upload(slow, written("ward-7.csv", risk.simulate(2000).data.drop("patient_id")))
    slow.select_option("[name=outcome]", "hypertriglyceridaemia")
    slow.select_option("[name=site]", "site")
    slow.get_by_label("Trials").fill("500")
    slow.click("#run")
    expect(slow.locator("#doing")).to_contain_text(re.compile(r"\d of \d"))

    expect(run(quick).locator("dl").first).to_be_visible()
    assert ask(server, "GET", f"{address(slow)}/files/ward-7.csv")[0] == 200
    theirs = next(server.temp.rglob("ward-7.csv")).relative_to(server.temp).as_posix()
    for path in ("ward-7.csv", f"../../{theirs}"):
        assert ask(server, "GET", f"{address(quick)}/files/{path}")[0] == 404
    download = ask(server, "GET", f"{address(quick)}/download")[1]
    assert not any("ward" in name for name in zipfile.ZipFile(io.BytesIO(download)).namelist())

    slow.get_by_role("button", name="Stop").click()
    expect(slow.locator("#problem")).to_have_text("Error: The analysis was stopped.")
    left = address(slow)
    slow.close()
    assert eventually(lambda: set(server.temp.glob("physiostat-*")) <= others)
    assert ask(server, "GET", f"{left}/files/ward-7.csv")[0] == 404
    assert server.log.read_text() == ""


def test_uploads_are_capped_and_other_sites_refused(server, page, tmp_path):
    open_task(page, "Mini-fluid challenge")
    (tmp_path / "big.csv").write_bytes(b"0" * 5_100_000)
    page.set_input_files("[data-slot=source] input", tmp_path / "big.csv")
    expect(page.locator("#problem")).to_contain_text("at most 5 MB, and this is 5.1 MB")
    target = f"{address(page)}/upload?name="
    assert ask(server, "PUT", f"{target}a.csv", b"0" * 4_999_999)[0] == 204
    assert ask(server, "PUT", f"{target}b.csv", b"00") == (400, b"An upload can be at most 5 MB.")
    assert ask(server, "PUT", f"{target}../c.csv", b"0")[0] == 400
    assert ask(server, "PUT", f"{target}d.csv", b"0", Origin="http://other.example")[0] == 403
    assert ask(server, "GET", "/", Host="other.example")[0] == 403
    assert [path.name for path in server.temp.rglob("*.csv")] == ["a.csv"]
    assert ask(server, "DELETE", target)[0] == 204


def test_websockets_are_refused_to_other_sites_and_past_the_limit(server, regular):
    url = server.url.replace("http", "ws") + "websocket/"
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, origin="http://other.example", proxy=None)

    def is_admitted():
        socket = stack.enter_context(connect(url, proxy=None, max_queue=None))
        socket.send(json.dumps({"method": "init", "data": {}}))
        return "state" in next(message for message in socket if '"custom"' in message)

    def is_alone():
        return len(list(server.temp.glob("physiostat-*"))) == 1

    assert eventually(is_alone)
    with ExitStack() as stack:
        assert [is_admitted() for _ in range(MAX_VISITORS)] == [True] * (MAX_VISITORS - 1) + [False]
    assert eventually(is_alone)
    assert server.log.read_text() == ""


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_files_do_not_outlive_the_server(start_server, visit, written, ending):
    own = start_server("app")
    page = visit(own.url)
    open_task(page, "Mini-fluid challenge")
    upload(page, written("study.csv", fluids.simulate(patients=20).data))
    assert list(own.temp.rglob("study.csv"))
    getattr(own.process, ending)()
    expect(page.locator("#gone")).to_be_visible()
    assert eventually(lambda: not list(own.temp.rglob("study.csv")))
