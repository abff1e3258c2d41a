import numpy as np
import pytest

from physiostat.risk.privacy.budget import Secret


@pytest.fixture
def secret():
    """Repeatable noise, which only a test may have."""
    return Secret(np.random.default_rng(0).bytes)
