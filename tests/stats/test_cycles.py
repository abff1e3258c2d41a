from itertools import product

import numpy as np
import pytest

from physiostat.stats import cycles
from physiostat.stats.marginal import CrossProducts, solve_penalised


def series(seed, covariates=0):
    rng = np.random.default_rng(seed)
    time_s, extra = np.cumsum(rng.uniform(0.7, 0.9, 38)), rng.normal(size=(38, covariates))
    y = (
        np.sin(2 * np.pi * time_s / 4.3)
        + np.sin(time_s / 6)
        + extra.sum(axis=1)
        + rng.normal(0, 0.3, 38)
    )
    return cycles.Series(time_s, time_s / 4.3 % 1, y, extra - extra.mean(axis=0))


@pytest.mark.parametrize("covariates", [0, 3])
def test_the_compiled_posterior_is_the_plain_one(covariates):
    one, fixed = series(1, covariates), 2 + covariates
    slow, cycle = (
        cycles.slow_terms(one.time_s, one.covariates),
        cycles.fourier(one.position, cycles.HARMONICS),
    )
    cross = CrossProducts.of(np.vstack([slow, cycle]).T, one.y)
    k, h = np.arange(1.0, len(slow) - fixed + 1), np.arange(len(cycle)) // 2 + 1.0
    fits, plain = [], []
    for trend_sd, decay, cycle_sd in product(cycles.TREND_SDS, cycles.DECAYS, cycles.CYCLE_SDS):
        precision = np.concatenate([k**2 / trend_sd, h**decay / cycle_sd]) ** 2
        fits.append(solve_penalised(cross, np.diag(np.pad(precision, (fixed, 0)))))
        plain.append(fits[-1].log_marginal(np.log(precision).sum(), fixed))
    compiled = cycles.grid_posterior(slow, cycle, one.y, fixed)[0]
    assert np.ptp(compiled - plain) < 1e-5

    weights = np.exp(np.array(plain) - max(plain) + np.resize(cycles.CYCLE_LOG_PRIOR, len(plain)))
    rng, circle, spans = (
        np.random.default_rng(0),
        cycles.fourier(np.arange(200) / 200, cycles.HARMONICS),
        [],
    )
    for fit, count in zip(fits, rng.multinomial(20_000, weights / weights.sum()), strict=True):
        sigma = np.sqrt(fit.penalised_rss / rng.chisquare(len(one.y) - fixed, (count, 1)))
        draws = fit.coef + sigma * (fit.draws(count, rng) - fit.coef)
        spans += np.ptp(draws[:, len(slow) :] @ circle, axis=1).tolist()
    assert cycles.fit_cycles([one])[0].span == pytest.approx(
        np.quantile(spans, [0.5, 0.025, 0.975]), abs=0.05
    )


def test_a_fit_does_not_depend_on_its_batch_or_on_cores():
    many = [series(seed, seed % 3) for seed in range(300)]
    together = cycles.fit_cycles(many, jobs=2)
    assert together[299].span == pytest.approx(cycles.fit_cycles(many[299:], jobs=1)[0].span)


def test_the_evidence_peaks_at_the_true_frequency():
    one, frequencies_hz = series(2), np.linspace(0.1, 0.6, 251)
    evidence = cycles.frequency_evidence(one.time_s, one.y, one.covariates, frequencies_hz, 2)
    assert frequencies_hz[evidence.argmax()] == pytest.approx(1 / 4.3, abs=0.004)
