import numpy as np
import polars as pl
import pytest

from physiostat import perfusion


@pytest.fixture(scope="session")
def cohort():
    return perfusion.simulate(300, seed=11)


@pytest.fixture(scope="session")
def fitted(cohort):
    return perfusion.fit(cohort.data, by="kdigo", repeats=3, max_lags=10)


@pytest.fixture(scope="session")
def small():
    return perfusion.simulate(40, seed=12).data


@pytest.fixture
def quick_fit():
    return lambda data, **options: perfusion.fit(data, **{"repeats": 1, "max_lags": 2} | options)


@pytest.fixture
def case():
    """One operation at the given flows, in which DO2i is 134 times the flow."""

    def make(flows, **columns):
        frame = pl.DataFrame({"ci_l_min_m2": pl.Series(flows, dtype=pl.Float64)})
        usual = {"hb_g_dl": 10.0, "sao2_pct": 100.0, "svo2_pct": 75.0, "temp_c": 32.0}
        return frame.with_columns(time_min=np.arange(len(flows)), **usual).with_columns(**columns)

    return make
