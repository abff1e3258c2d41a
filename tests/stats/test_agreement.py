import subprocess

import numpy as np
import pytest

from physiostat.stats.agreement import bland_altman, trending

DIFFERENCES = (
    np.array([-12, 3, 1, 28, -4, 9, 2, -7, 16, 5, -1, 41, 4, -9, 7, 11, -3, 0, 6, 20], float) / 10
)


def test_bca_intervals_match_r():
    # b <- boot(d, \(x, i) mean(x[i]) + c(0, -1.96, 1.96) * sd(x[i]), R=100000)
    # boot.ci(b, type="bca", index=i, L=empinf(b, index=i, type="jack"))
    rng = np.random.default_rng(0)
    found = bland_altman(DIFFERENCES, np.zeros(20), np.arange(20), rng, resamples=100_000)
    ends = [(e.low, e.high) for e in (found.bias, found.lower_limit, found.upper_limit)]
    assert np.allclose(ends, [(0.13, 1.25), (-2.8895, -1.2911), (1.9510, 4.9532)], atol=0.04)


@pytest.mark.r
def test_repeated_pairs_match_the_variance_components_of_r(rscript):

    subject = np.repeat([0, 1, 2, 3, 4], [2, 6, 3, 5, 4])
    difference = DIFFERENCES + subject
    program = (
        f"d <- c{tuple(difference.tolist())}; s <- factor(c{tuple(subject.tolist())});"
        "m <- anova(lm(d ~ s))[['Mean Sq']]; n <- table(s);"
        "cat(sqrt(m[2] + (m[1] - m[2]) / ((sum(n)^2 - sum(n^2)) / (4 * sum(n)))))"
    )
    expected = float(subprocess.check_output([rscript, "-e", program]))
    found = bland_altman(difference + 10, np.full(20, 10.0), subject, np.random.default_rng(0))
    assert found.sd.estimate == pytest.approx(expected)
    error = 196 * expected / (10 + difference.mean() / 2)
    assert found.percentage_error.estimate == pytest.approx(error)


def test_intervals_cover_with_repeated_pairs():
    rng, subject, hits = np.random.default_rng(0), np.arange(40).repeat(4), []
    for _ in range(400):
        difference = rng.normal(0, 0.6, 40)[subject] + rng.normal(0, 0.8, 160)
        found = bland_altman(difference, np.zeros(160), subject, rng, resamples=1000, widen=True)
        hits.append([found.bias.covers(0), found.upper_limit.covers(1.96)])
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.03)


def test_a_constant_difference_has_no_spread():
    found = bland_altman(np.arange(9.0) + 1, np.arange(9.0), np.arange(9), np.random.default_rng(0))
    assert (found.lower_limit.low, found.bias.estimate, found.upper_limit.high) == (1, 1, 1)


def test_trending_stays_within_subjects_and_outside_the_zone():
    test, reference = np.array([4, 5, 5.1, 9, 6, 6]), np.array([4, 6, 5.9, 2, 3, 2.0])
    found = trending(test, reference, np.array([0, 0, 0, 1, 1, 1]), 15, relative=True)
    assert found.counts.tolist() == [True, False, True, True]
    assert found.concordance.estimate == pytest.approx(1 / 3)
