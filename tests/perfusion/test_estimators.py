from dataclasses import replace

import numpy as np
import pytest

from physiostat.perfusion import simulate
from physiostat.perfusion.design import Terms
from physiostat.perfusion.estimators import _bundle, fit_levels
from physiostat.perfusion.records import MEASURED, read_records
from physiostat.perfusion.segments import find_segments


def segments_of(cohort):
    return find_segments(read_records(cohort.data, MEASURED, hufner_ml_g=1.34), 10)[0]


def estimate(cohort, sensor_sd_pct=None):
    return fit_levels(segments_of(cohort), Terms(7), sensor_sd_pct, np.random.default_rng(0))


def test_noise_correction_is_what_noise_adds_to_the_cross_products():
    clean = segments_of(simulate(4, minutes=40, sensor_sd_pct=0, seed=2))
    rng, sd = np.random.default_rng(0), 0.05
    panel = _bundle(clean, Terms(3), 0.15).panel
    noisy = np.ix_(panel.noisy, panel.noisy)
    grams, sums = [], []
    for _ in range(400):
        oer = clean.oer + rng.normal(0, sd, len(clean.oer)) / clean.settings[:, 2]
        pair = [
            _bundle(replace(clean, oer=o, vo2i=clean.vo2i * o / clean.oer), Terms(3), 0.15).panel
            for o in (oer, 2 * clean.oer - oer)
        ]
        grams.append((pair[0].gram + pair[1].gram) / 2 - panel.gram)
        sums.append((pair[0].sums - panel.sums)[0, panel.noisy])
    # The lagged changes and the response, whose own curvature cancels.
    changes = np.ix_(*[[1, 2, 3, 5]] * 2)
    added = np.mean(grams, axis=0)[noisy] / sd**2
    np.testing.assert_allclose(added[changes], panel.noise[changes], atol=0.04 * panel.noise[1, 1])
    spread = np.std(sums, axis=0) / sd
    np.testing.assert_allclose(spread, np.diag(panel.sum_noise[0]) ** 0.5, rtol=0.2)


def test_sensor_noise_no_longer_moves_k():
    exact, noisy = (simulate(400, sensor_sd_pct=sd, seed=7) for sd in (0, 0.7))
    truth, corrected, ignored = estimate(exact), estimate(noisy), estimate(noisy, 0)
    assert corrected.k.estimate == pytest.approx(truth.k.estimate, rel=0.08)
    assert ignored.k.estimate > 1.25 * truth.k.estimate
    assert truth.levels.sensor_sd_pct.estimate < 0.2
    assert corrected.levels.sensor_sd_pct.estimate == pytest.approx(0.7, abs=0.06)


def test_intervals_cover_the_truth():
    models = [estimate(simulate(120, seed=seed)) for seed in range(100, 120)]
    assert sum(model.k.covers(0.03) for model in models) >= 18
    assert sum(model.q10.covers(2.4) for model in models) >= 18
    assert np.mean([model.k.estimate for model in models]) == pytest.approx(0.03, rel=0.25)
    assert np.mean([model.q10.estimate for model in models]) == pytest.approx(2.4, rel=0.08)
