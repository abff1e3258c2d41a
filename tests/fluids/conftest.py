from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from physiostat import fluids

# Ratio, low and high of vt8, vt6, vt4, rr17, rr24 and rr31, in hundredths (Enevoldsen et al.).
PUBLISHED = {
    "gam": [(82, 77, 86), (64, 60, 67), (49, 46, 53), (92, 88, 96), (87, 83, 92), (81, 76, 86)],
    "classic": [(81, 76, 87), (65, 60, 69), (51, 48, 55), (86, 82, 89), (72, 67, 76), (56, 52, 61)],
}


@pytest.fixture(scope="session")
def study(shared):
    folder = shared / "ventilator_study"
    return SimpleNamespace(
        protocol=folder / "vent_setting_study-vent_protocol.csv",
        responses=folder / "vent_setting_study-fluid_response.csv",
        beats=folder / "beats_digitised.csv",
        likelihood_fit=folder / "oracle" / "student_t_mixed_ml.json",
        oracle=pl.read_csv(folder / "oracle" / "roc_bland_altman.csv").sort(pl.nth(0, 1)),
    )


@pytest.fixture(scope="session")
def gap_to_published():
    def largest_gap(effects):
        assert effects["method"].to_list() == ["gam"] * 6 + ["classic"] * 6
        assert effects["term"].to_list() == ["vt8", "vt6", "vt4", "rr17", "rr24", "rr31"] * 2
        published = np.concatenate(list(PUBLISHED.values())) / 100
        return np.abs(effects.select("ratio", "low", "high").to_numpy() - published).max()

    return largest_gap


@pytest.fixture(scope="session")
def simulated():
    return fluids.simulate_ventilator()


@pytest.fixture(scope="session")
def fit(simulated):
    return fluids.ventilator(simulated.data, draws=1000)
