from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from physiostat import rehab
from physiostat.rehab import folds
from physiostat.stats import nested


def without(data, patient):
    return data.filter(pl.col("patient") != f"P{patient + 1:02}")


@pytest.fixture(scope="module")
def uneven():
    """The second patient is a little noisier than the rest, and the third far out of line."""
    data = rehab.simulate(patients=30, breaths=9000, seed=2).data
    noise = pl.Series(np.random.default_rng(0).normal(0, 0.1, len(data))).exp()
    factor = pl.when(patient="P02").then(noise).when(patient="P03").then(4.0).otherwise(1.0)
    data = data.with_columns(pl.col("vo2_ml_min") * factor)
    return data, rehab.fit(data)


@pytest.mark.parametrize(("patient", "own_design"), [(0, False), (1, False), (2, True)])
def test_a_left_out_fit_is_a_fit_to_the_others(uneven, patient, own_design, monkeypatch):
    data, fitted = uneven
    monkeypatch.setattr(folds, "integrate_scales", spy := Mock(wraps=folds.integrate_scales))
    fold = folds.LeftOutFits(fitted.training, fitted.posterior).posterior(patient)
    refit = rehab.fit(without(data, patient)).posterior
    (mean, covariance), (expected, expected_covariance) = fold.moments(), refit.moments()
    sds = np.sqrt(np.diag(expected_covariance))
    assert spy.called == own_design
    assert fold.centres == pytest.approx(refit.centres)
    assert (mean - expected) / sds == pytest.approx(0, abs=0.1)
    assert np.sqrt(np.diag(covariance)) == pytest.approx(sds, rel=0.1)


@pytest.mark.parametrize("points", [folds._SHARED_POINTS, 200])
def test_work_grows_with_the_patients_not_their_square(points, monkeypatch):
    """One short session each leaves a posterior that is far from Gaussian."""
    monkeypatch.setattr(folds, "_SHARED_POINTS", points)
    fitted = rehab.fit(rehab.simulate(patients=60, sessions=60, breaths=6000).data)
    absorb, visits = nested._absorb_effects, []

    def counting(products, *rest):
        visits.append(products.shape[0] * products.shape[1])
        absorb(products, *rest)

    monkeypatch.setattr(nested, "_absorb_effects", counting)
    assert len(folds.left_out_models(fitted.training, fitted.posterior)) == 60
    # A design for each fold would visit each session 60 × 2,039 times.
    assert sum(visits) / 60 < 8000


@pytest.mark.parametrize("patient", [0, 4])
def test_a_characteristic_that_only_the_patient_left_out_varies(cohort, patient):
    is_theirs = pl.col("patient") == f"P{patient + 1:02}"
    data = cohort.data.with_columns(gppaq=pl.when(is_theirs).then(3).otherwise(1))
    fitted, refit = rehab.fit(data), rehab.fit(without(data, patient))
    fold = folds.LeftOutFits(fitted.training, fitted.posterior).model(patient)
    found, expected = (
        rehab.predict(model, data.filter(is_theirs)).breaths["vo2_high"].drop_nulls().to_numpy()
        for model in (fold, refit)
    )
    assert found == pytest.approx(expected, rel=0.015)


def test_workers_give_the_same_fits(fitted, monkeypatch):
    alone = folds.left_out_models(fitted.training, fitted.posterior)
    monkeypatch.setattr(folds, "_PATIENTS_PER_TASK", 5)
    monkeypatch.setattr(folds, "_PATIENTS_FOR_WORKERS", 5)
    shared = folds.left_out_models(fitted.training, fitted.posterior, jobs=2)
    for one, other in zip(alone, shared, strict=True):
        assert one.coefficients == pytest.approx(other.coefficients, abs=1e-3)
