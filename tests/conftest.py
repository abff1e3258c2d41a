import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from physiostat.cli.main import run

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference results, which is not part of the project."""
    if not SHARED_DATA.is_dir():
        unavailable("the reference data in ../shared/data is not here")
    return SHARED_DATA


@pytest.fixture(scope="session")
def rscript():
    return shutil.which("Rscript") or unavailable("Rscript is not on PATH")


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or unavailable("chromium is not on PATH")


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; gives `.code`, `.out` and `.err`."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            run([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=printed.out, err=printed.err)

    return call


@pytest.fixture(scope="session")
def dask_scheduler():
    """The address of a real scheduler with two worker processes, all on loopback."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address
