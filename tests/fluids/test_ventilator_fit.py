import json

import numpy as np
import polars as pl
import pytest

from physiostat import InputError, fluids
from physiostat.fluids.ventilator_simulation import RATIOS


def test_the_published_table(study, gap_to_published):
    found = fluids.ventilator(study.protocol, preset="published")
    assert gap_to_published(found.tables()["effects"]) <= 0.015
    summary = found.summary()
    assert (summary["values"], summary["patients"], summary["divergences"]) == (1014, 52, 0)
    assert summary["min_ess"] >= 1000 and summary["max_rhat"] <= 1.01
    # The oracle is the same model by maximum likelihood, with Wald's intervals.
    for fitted in json.loads(study.likelihood_fit.read_bytes())["effects"][2:]:
        ratio = found.effects[tuple(fitted["term"].removeprefix("method").split(":"))]
        expected = fitted["exp_est"], fitted["lo"], fitted["hi"]
        assert (ratio.estimate, ratio.low, ratio.high) == pytest.approx(expected, abs=0.006)


def test_from_the_studys_beats_to_its_table(study, gap_to_published, cli, tmp_path):
    by = ["--by", "id,vt_ml_per_kg,rr_per_min", "--window", "all", "--preset", "published"]
    assert cli("ppv", study.beats, *by, "--no-report", "--out", tmp_path / "ppv").code == 0
    windows = tmp_path / "ppv" / "windows.csv"
    assert cli("fluids", "ventilator", windows, "--no-report", "--out", tmp_path / "fit").code == 0
    assert gap_to_published(pl.read_csv(tmp_path / "fit" / "effects.csv")) <= 0.015


def test_simulated_truth_is_recovered(fit):
    assert sum(r.covers(RATIOS[method][term]) for (method, term), r in fit.effects.items()) >= 10
    assert fit.contrasts["gam", "classic", "rr31"].covers(0.81 / 0.56)
    assert fit.scales["gam", "intercept"].covers(0.8)
    assert fit.predictive_coverage == pytest.approx(0.95, abs=0.02)


def test_a_seed_gives_the_same_draws_from_either_layout(fit, simulated):
    again = fluids.ventilator(simulated.wide.reverse(), draws=1000)
    assert np.array_equal(again.posterior.log_mean, fit.posterior.log_mean)


def test_two_settings_a_patient_converge():
    data = fluids.simulate_ventilator(patients=20).data
    pairs = data.filter(pl.col("vt_ml_per_kg").is_in([6, 8]), rr_per_min=10, method="gam")
    assert fluids.ventilator(pairs).effects["gam", "vt6"].covers(0.64 / 0.82)


def test_a_fit_that_has_not_converged_gives_no_estimates(simulated):
    with pytest.raises(InputError, match="did not converge.*effective sample size"):
        fluids.ventilator(simulated.data, draws=20)


def test_the_saved_model_holds_no_patient(fit, tmp_path):
    folder = fit.save(tmp_path, report=False) / "model"
    with np.load(folder / "arrays.npz") as arrays:
        shapes = {name: array.shape for name, array in arrays.items()}
    assert shapes == {"log_mean": (2000, 14), "log_scale": (2000, 14), "patient_sd": (2000,)}
    description = json.loads((folder / "model.json").read_bytes())
    assert set(description["fields"]) == {"names", "reference_vt", "reference_rr", "settings"}
    assert description["simulated"]
