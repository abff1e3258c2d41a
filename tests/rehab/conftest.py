from pathlib import Path

import polars as pl
import pytest

from physiostat import rehab


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parent / "fixtures"


@pytest.fixture(scope="session")
def cohort():
    return rehab.simulate(patients=10, sessions=24, breaths=6000, seed=1)


@pytest.fixture(scope="session")
def fitted(cohort):
    return rehab.fit(cohort.data)


@pytest.fixture(scope="session")
def newcomer():
    """Two sessions of a patient who is not in the cohort."""
    return rehab.simulate(patients=1, sessions=2, breaths=400, cough_rate=0.15, seed=7).data


@pytest.fixture(scope="session")
def session(newcomer):
    return newcomer.filter(pl.col("session") == "P01_2")
