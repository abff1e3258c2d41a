import pytest

from physiostat.waveforms.simulation import simulate


@pytest.fixture(scope="session")
def simulated():
    return simulate(duration_s=60, seed=1)
