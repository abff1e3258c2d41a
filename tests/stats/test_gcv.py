import polars as pl
import pytest

from physiostat.stats.gam.gcv import gcv_residuals


def test_residuals_match_mgcvs(shared):
    beats = pl.read_csv(shared / "waveforms/atrial_fibrillation/beats.csv")
    residuals = gcv_residuals(beats["time_s"].to_numpy() % 5 / 5, beats["rr1_s"].to_numpy())
    # range(resid(gam(rr1_s ~ s(position), data = beats)))
    assert [residuals.min(), residuals.max()] == pytest.approx([-0.49006, 0.79606], abs=0.002)
