import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from physiostat.errors import InputError
from physiostat.stats.gam import fit as fitting
from physiostat.stats.gam.fit import fit_gam
from physiostat.stats.gam.reml import Criterion
from physiostat.stats.gam.splines import Spline, dense
from physiostat.stats.gam.terms import Adaptive, Cubic, Cyclic, Interaction, Linear, RandomIntercept

seeds = st.integers(0, 10_000)


def ar1_noise(rng, n, rho):
    noise = rng.standard_normal(n)
    for i in range(1, n):
        noise[i] = rho * noise[i - 1] + np.sqrt(1 - rho**2) * noise[i]
    return noise


@given(seeds, st.integers(4, 12), st.booleans())
def test_splines_and_their_roughness_match_scipy(seed, count, cyclic):
    rng = np.random.default_rng(seed)
    spline = Spline(np.cumsum(rng.uniform(0.2, 2, count)), cyclic)
    values = rng.standard_normal(count - cyclic)
    closed = np.append(values, values[0]) if cyclic else values
    reference = CubicSpline(spline.knots, closed, bc_type="periodic" if cyclic else "natural")
    x = np.linspace(*spline.knots[[0, -1]], 4001)

    def ours(x):
        return dense(spline.rows(x), spline.width) @ spline.from_values @ values

    assert_allclose(ours(x), reference(x), atol=1e-9)
    roughness = np.trapezoid(reference(x, 2) ** 2, x)
    assert values @ spline.roughness() @ values == pytest.approx(roughness, rel=1e-3)
    ends, step = x[[0, -1]], np.array([-1.5, 1.5])
    beyond = reference(ends + step) if cyclic else reference(ends) + step * reference(ends, 1)
    assert_allclose(ours(ends + step), beyond, atol=1e-9)


def test_derivatives_match_differences():
    rng = np.random.default_rng(0)
    z = rng.standard_normal((60, 9))
    lagged = z[1:].T @ z[:-1]
    grams = np.stack([z.T @ z, lagged + lagged.T, z[1:-1].T @ z[1:-1]])
    penalties = rng.uniform(size=(3, 8)) * (np.arange(8) > 1)
    criterion = Criterion(grams, 60, 59, penalties, np.array([0, 2.0, 0]), 1.4)
    theta = np.array([1, 2, -1, 0.6])

    def at(theta):
        value, fit = criterion.evaluate(theta)
        return value, *criterion.derivatives(theta, fit)

    _, gradient, hessian = at(theta)
    for axis, step in enumerate(1e-5 * np.eye(4)):
        above, below = at(theta + step), at(theta - step)
        assert gradient[axis] == pytest.approx((above[0] - below[0]) / 2e-5, abs=1e-6)
        assert_allclose(hessian[axis], (above[1] - below[1]) / 2e-5, atol=1e-6)


@pytest.mark.parametrize("batch", [50_000, 37])
def test_ar1_is_generalised_least_squares(monkeypatch, batch):
    monkeypatch.setattr(fitting, "_ROWS_AT_ONCE", batch)
    rng = np.random.default_rng(1)
    x, starts = rng.uniform(size=150), np.isin(np.arange(150), [36, 37, 38, 74, 100, 149])
    y = 2 * x + ar1_noise(rng, 150, 0.7)
    fit = fit_gam({"x": x}, y, [Linear("x")], ar1=0.7, starts=starts)
    series, index = np.cumsum(starts), np.arange(150)
    precision = np.linalg.inv((series == series[:, None]) * 0.7 ** abs(index - index[:, None]))
    design = np.column_stack([np.ones(150), x - x.mean()])
    inverse = np.linalg.inv(design.T @ precision @ design)
    assert_allclose(fit.coef, inverse @ design.T @ precision @ y)
    residual = y - design @ fit.coef
    assert_allclose(fit.covariance, inverse * (residual @ precision @ residual) / 148)


def test_estimated_ar1_gives_bands_that_cover():
    rng = np.random.default_rng(2)
    data = {"x": np.arange(800) / 47.3 % 1}
    truth = np.sin(2 * np.pi * data["x"])
    covered, estimates = {"estimate": [], 0.0: []}, []
    for _ in range(60):
        y = truth + ar1_noise(rng, 800, 0.85)
        for ar1, record in covered.items():
            fit = fit_gam(data, y, [Cyclic("x")], ar1=ar1)
            record.append(np.mean(abs(fit.predict(data) - truth) < 1.96 * fit.standard_error(data)))
            estimates += [fit.ar1] if ar1 else []
    assert np.mean(estimates) == pytest.approx(0.85, abs=0.01)
    assert 0.92 < np.mean(covered["estimate"]) < 0.99
    assert np.mean(covered[0.0]) < 0.8


def test_folds_widen_standard_errors_to_the_jackknifes():
    rng = np.random.default_rng(3)
    x, folds = rng.uniform(size=300), np.arange(300) // 50
    y = x * rng.normal(2, 1, 6)[folds] + rng.normal(0, 0.1, 300)
    slopes = [np.polyfit(x[folds != fold], y[folds != fold], 1)[0] for fold in range(6)]
    fit = fit_gam({"x": x}, y, [Linear("x")], folds=folds)
    assert_allclose(fit.standard_error({"x": x.mean() + 1}, "x"), np.sqrt(5 * np.var(slopes)))


@given(seeds, st.integers(4, 14), st.integers(2, 14))
def test_few_points_reduce_the_basis(seed, n, distinct):
    rng = np.random.default_rng(seed)
    data = {"x": np.arange(n) % distinct, "z": (np.arange(n) // 2 % distinct + 0.5) / distinct}
    for term in (Cubic("x"), Cubic("x", shrink=True), Adaptive("x")):
        fit = fit_gam(data, rng.standard_normal(n), [term, Cyclic("z")])
        assert len(fit.columns("x")) == min(n, distinct, term.k) - 1
        assert np.isfinite([fit.predict(data), fit.standard_error(data)]).all()


@given(seeds, st.sampled_from([1e-6, 1.0, 1e6]), st.sampled_from([0, 1e3]))
def test_units_and_row_order_do_not_matter(seed, factor, shift):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=80)
    y = np.sin(6 * x) + rng.normal(0, 0.2, 80)
    plain = fit_gam({"x": x}, y, [Cubic("x")]).predict({"x": x})
    moved = {"x": (x[::-1] + shift) * factor}
    other = fit_gam(moved, (y[::-1] + shift) / factor, [Cubic("x")]).predict(moved)
    assert_allclose(other[::-1] * factor - shift, plain, atol=1e-4)


@pytest.mark.parametrize("slope", [0, 2])
@pytest.mark.parametrize("ar1", [0, "estimate"])
def test_data_without_noise(slope, ar1):
    data = {"x": np.linspace(0, 1, 40), "z": np.arange(40) * 0.31 % 1}
    terms = [Cubic("x"), Cyclic("z"), Interaction(Cubic("x", 4), Cyclic("z", 4))]
    fit = fit_gam(data, 5 + slope * data["x"], terms, ar1=ar1)
    assert_allclose(fit.predict(data), 5 + slope * data["x"], atol=1e-6)


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ([Cubic("flat")], {}, "same value"),
        ([Cubic("absent")], {}, "no 'absent'"),
        ([Cubic("holed")], {}, "missing"),
        ([Cyclic("x")], {}, "outside the cycle's ends"),
        ([Cubic("x"), Linear("twice")], {}, "told apart"),
        ([Cubic("x"), Linear("x")], {}, "more than one term"),
        ([Cubic("x", k=2)], {}, "k is 2"),
        ([Cubic("x")], {"ar1": 1}, "ar1 is 1"),
        ([Cubic("x")], {"ar1": "auto"}, "ar1 is 'auto'"),
        ([Cubic("x")], {"gamma": 0}, "gamma is 0"),
        ([RandomIntercept("x")], {}, "the limit is 4,000"),
        ([Interaction(Cubic("x", 99), Cubic("twice", 99))], {}, "the limit is 4,000"),
        ([], {}, "one or more terms"),
    ],
)
def test_refusals(terms, options, message):
    x = np.arange(5000.0)
    data = {"x": x, "twice": 2 * x, "flat": 0 * x, "holed": np.where(x == 3, np.nan, x)}
    with pytest.raises(InputError, match=message):
        fit_gam(data, np.sin(x), terms, **options)


def test_the_engine_needs_no_slow_import():
    script = "import sys, physiostat.stats.gam.fit; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "scipy.linalg" in modules.split()
    assert not {"numba", "scipy.stats", "scipy.interpolate"} & set(modules.split())
