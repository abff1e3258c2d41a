import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr
from io import StringIO

import pytest

from physiostat.app.server import ValueFreeLog
from physiostat.app.worker import JobError, Worker, Workers
from physiostat.errors import check_range
from physiostat.work import report_progress


def with_worker(folder, use):
    async def run():
        worker = Worker(folder / "visit-")
        try:
            await use(worker)
        finally:
            await worker.stop()

    asyncio.run(run())


def test_results_progress_refusals_and_faults_come_back(tmp_path):
    async def use(worker):
        assert await worker.call(os.getpid) != os.getpid()
        await worker.call(report_progress, "Windows", 3, 7)
        assert worker.progress == ("Windows", 3, 7)
        with pytest.raises(JobError, match="rate is 9; it must be from 0 to 1"):
            await worker.call(check_range, "rate", 9, 0, 1)
        log = StringIO()
        with redirect_stderr(ValueFreeLog(log)), pytest.raises(JobError, match="fault of its own"):
            await worker.call(float, "Anna Jensen")
        assert "ValueError" in log.getvalue()
        assert "Anna" not in log.getvalue()

    with_worker(tmp_path, use)


def test_a_running_job_can_be_stopped(tmp_path):
    async def use(worker):
        await worker.call(os.getpid)
        endless = worker.call(time.sleep, 1e6)
        await asyncio.sleep(0.1)
        await worker.stop()
        with pytest.raises(JobError, match="was stopped"):
            await endless

    with_worker(tmp_path, use)


def test_a_worker_that_dies_is_reported(tmp_path):
    async def use(worker):
        with pytest.raises(JobError, match="ended unexpectedly"):
            await worker.call(os._exit, 1)

    with_worker(tmp_path, use)


def test_an_upload_is_not_taken_for_a_module(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    async def run():
        workers = Workers(os.getpid)
        workers.start_spare()
        worker = workers.take(home := workers.new_home(), home)
        (home / "json.py").write_text("time_s;abp_mmHg")
        try:
            assert await worker.call(os.getcwd) == str(home)
            assert await worker.call(subprocess.call, [sys.executable, "-c", "import json"]) == 0
        finally:
            await worker.stop()
            await workers.stop()

    asyncio.run(run())
    assert not list(tmp_path.iterdir())


def test_a_stopped_visitors_files_do_not_outlive_a_killed_server(tmp_path):
    server = """
import asyncio, os
from physiostat.app.worker import Workers

async def main():
    workers = Workers(os.getpid)
    workers.start_spare()
    worker = workers.take(home := workers.new_home(), home)
    (home / "patient.csv").touch()
    await worker.stop()
    print(os.listdir(home), flush=True)
    os._exit(1)

asyncio.run(main())
"""
    places = dict.fromkeys(["TMPDIR", "TEMP"], str(tmp_path))
    command = [sys.executable, "-c", server]
    done = subprocess.run(command, env=os.environ | places, stdout=subprocess.PIPE)
    assert b"patient.csv" in done.stdout
    deadline = time.monotonic() + 60
    while list(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(tmp_path.iterdir())
