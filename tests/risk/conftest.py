import numpy as np
import polars as pl
import pytest

from physiostat import risk


@pytest.fixture(scope="session")
def make_table():
    """Three sites; the log odds are 1.2 a − 0.8 b + (ward is x) − 1, times `signal`."""

    def make(rows=450, seed=0, signal=1.0):
        rng = np.random.default_rng(seed)
        a, b, noise = rng.normal(size=(3, rows))
        ward = rng.choice(["x", "y", "z"], rows)
        log_odds = signal * (1.2 * a - 0.8 * b + (ward == "x")) - 1
        columns = {"site": np.resize(["A", "B", "C"], rows), "a": a, "noise": noise, "ward": ward}
        columns["b"] = np.where(rng.random(rows) < 0.08, np.nan, b)
        return pl.DataFrame(columns | {"died": 1 * (rng.logistic(size=rows) < log_odds)})

    return make


@pytest.fixture(scope="session")
def quick():
    """`develop` on such a table, with the least search."""

    def develop(table, **options):
        usual = {"outcome": "died", "site": "site", "algorithms": ["logistic"], "jobs": 1}
        return risk.develop(table, **usual | {"trials": 1, "folds": 3} | options)

    return develop


@pytest.fixture(scope="session")
def developed(make_table, quick):
    """All six algorithms."""
    return quick(make_table(), algorithms=None, trials=2, folds=2)
