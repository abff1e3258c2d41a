import asyncio
import os
import time
from contextlib import redirect_stderr
from io import StringIO

import pytest

from physiostat.app.server import ValueFreeLog
from physiostat.app.worker import JobError, Worker
from physiostat.errors import check_range
from physiostat.work import report_progress


def with_worker(folder, use):
    async def run():
        worker = Worker(folder, folder)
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
        endless = asyncio.create_task(worker.call(time.sleep, 1e6))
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
