import math
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from physiostat.stats import calibration

RNG = np.random.default_rng(0)
TRUE = RNG.normal(-1, 1.2, 6000)
Y = 1.0 * (RNG.random(6000) < expit(TRUE))


@pytest.mark.r
def test_slope_matches_glm(rscript, tmp_path):
    np.savetxt(tmp_path / "d", np.c_[2 * TRUE, Y])
    code = 'cat(summary(glm(V2 ~ V1, binomial, read.table("d")))$coefficients[2, 1:2])'
    printed = subprocess.check_output([rscript, "-e", code], cwd=tmp_path)
    slope, variance = calibration.calibration_slope(expit(2 * TRUE), Y)
    assert [slope, variance**0.5] == pytest.approx(list(map(float, printed.split())), rel=1e-4)


def test_separated_classes_have_no_slope():
    risk, outcome = np.array([0.1, 0.2, 0.8]), np.array([0, 0, 1])
    assert math.isnan(calibration.calibration_slope(risk, outcome)[0])


@pytest.mark.parametrize(
    ("distorted", "method"),
    [(TRUE, "none"), (2 * TRUE + 1, "platt"), (np.exp(1.5 * TRUE), "isotonic")],
)
def test_the_choice_suits_the_distortion_and_undoes_it(distorted, method):
    chosen, _ = calibration.choose_calibration(distorted, Y, np.arange(len(Y)) % 5)
    assert chosen.method == method
    assert np.abs(expit(chosen(distorted)) - expit(TRUE)).mean() < 0.02


@given(st.integers(0, 10_000), st.sampled_from(calibration.METHODS), st.integers(2, 200))
def test_calibration_is_finite_and_never_reverses_the_order(seed, method, rows):
    rng = np.random.default_rng(seed)
    fitted = calibration.fit_calibration(method, rng.normal(size=rows), rng.integers(2, size=rows))
    mapped = fitted(np.linspace(-5, 5, 50))
    assert np.isfinite(mapped).all()
    assert (np.diff(mapped) >= -1e-12).all()


def test_an_isotonic_knot_is_no_rows_own_score():
    assert not np.isin(calibration.fit_calibration("isotonic", TRUE, Y).knots, TRUE).any()


def test_the_curve_of_true_risks_lies_on_the_diagonal():
    groups = calibration.calibration_curve(expit(TRUE), Y)
    assert [n for n, _, _ in groups] == [600] * 10
    assert sum(observed.covers(predicted) for _, predicted, observed in groups) >= 8


def test_net_benefit_by_hand():
    risk, outcome = np.array([0.1, 0.2, 0.3, 0.6]), np.array([1, 0, 1, 1])
    found = calibration.net_benefit(risk, outcome, np.array([0.2, 0.5]))
    assert found == pytest.approx([(2 - 0.25) / 4, 1 / 4])
