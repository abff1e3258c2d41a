import json

import numpy as np
import polars as pl
import pytest

from physiostat import rehab
from physiostat.rehab.breaths import run_starts
from physiostat.stats.hyper import find_mode
from physiostat.stats.nested import NestedData, NestedLikelihood

# Posterior means and SDs for fixtures/small_cohort.csv, by NumPyro's NUTS on dense covariances:
# python benchmarks/rehab_accuracy.py nuts
NUTS = {
    "intercept": (1.52678, 0.04605),
    "log_vt": (0.97981, 0.06493),
    "log_rr": (0.85058, 0.06693),
    "log_petco2": (0.88806, 0.16386),
    "log_vt_x_rr": (-0.20606, 0.28535),
    "log_vt_x_petco2": (0.14431, 0.57994),
    "log_age": (-0.23765, 0.47609),
    "log_bmi": (-0.83267, 0.32594),
    "log_age_x_bmi": (1.76489, 2.49679),
    "gppaq": (0.04652, 0.03714),
    "log_sofa": (-0.16252, 0.14251),
    "sd_noise": (0.08918, 0.01079),
    "sd_ou": (0.13011, 0.03102),
    "phi_per_s": (0.01117, 0.01069),
    "sd_session": (0.10239, 0.05529),
    "sd_slope": (0.05648, 0.04718),
    "sd_patient": (0.07677, 0.05846),
}


def test_flat_prior_mode_matches_glmmtmb(shared):
    folder = shared / "breaths" / "yoyo"
    oracle = json.loads((folder / "oracle_glmmtmb.json").read_text())
    frame = pl.read_csv(folder / "oracle_frame.csv.gz").sort(
        "patient", "session", maintain_order=True
    )
    vt, rr, co2, y, times = frame.select("lvt", "lrr", "lpet", "y", "t").to_numpy().T
    starts = run_starts(frame["session"].to_numpy())
    data = NestedData(
        np.column_stack([np.ones(len(y)), vt, rr, co2, vt * rr, vt * co2, y]),
        np.zeros((len(starts) - 1, 0)),
        np.diff(times, prepend=0),
        starts,
        run_starts(frame["patient"].to_numpy()[starts[:-1]]),
    )
    likelihood = NestedLikelihood(data, precision=0)
    mode = find_mode(lambda scales: likelihood.solve(scales).log_likelihood, np.full(5, 0.1))
    (beta,), (root,) = likelihood.solve(mode.point[None]).coefficients()
    names = ["sd_noise", "sd_ou", "phi", "sd_session", "sd_slope"]
    assert mode.converged
    assert mode.point ** [1, 1, 2, 1, 1] == pytest.approx(
        [oracle["hyper"][n] for n in names], rel=1e-3
    )
    assert beta == pytest.approx(list(oracle["beta"].values()), rel=1e-3)
    assert mode.log_density == pytest.approx(oracle["logLik"], abs=1e-3)
    # glmmTMB's standard errors also allow for uncertainty in the variances.
    assert np.linalg.norm(root, axis=1) == pytest.approx(list(oracle["se"].values()), rel=0.1)


def test_posterior_matches_nuts(fixtures):
    found = rehab.fit(fixtures / "small_cohort.csv").tables()["parameters"]
    assert found["parameter"].to_list() == list(NUTS)
    means, sds = np.array(list(NUTS.values())).T
    assert (found["mean"].to_numpy() - means) / sds == pytest.approx(0, abs=0.1)
    assert found["sd"].to_numpy() == pytest.approx(sds, rel=0.1)


def test_intervals_cover_the_truth():
    covered = []
    for seed in range(30):
        cohort = rehab.simulate(patients=12, breaths=3000, seed=seed)
        estimates = rehab.fit(cohort.data).parameters
        covered += [estimates[name].covers(true) for name, true in cohort.truth.items()]
    assert 0.92 <= np.mean(covered) <= 0.98


def test_interpolation_costs_no_accuracy_at_the_papers_size():
    fitted = rehab.fit(rehab.simulate().data)
    likelihood, scales = fitted.training.likelihood, fitted.posterior.scales.points[::50]
    exact = NestedLikelihood(likelihood.data, likelihood.precision).solve(scales).log_likelihood
    assert likelihood.solve(scales).log_likelihood == pytest.approx(exact, abs=1e-3, rel=0)


def test_draws_follow_the_marginals_and_their_correlations(fitted):
    draws = fitted.draws(20_000)
    for name, estimate in fitted.parameters.items():
        assert draws[name].is_between(estimate.low, estimate.high).mean() == pytest.approx(
            0.95, abs=0.01
        )
    covariance = fitted.posterior.moments()[1]
    sds = np.sqrt(np.diag(covariance))
    assert np.corrcoef(draws.to_numpy().T) == pytest.approx(
        covariance / np.outer(sds, sds), abs=0.04
    )
    assert fitted.draws(5).equals(fitted.draws(5))
    assert not fitted.draws(5).equals(fitted.draws(5, seed=1))
