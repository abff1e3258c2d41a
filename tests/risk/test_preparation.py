import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from physiostat.risk import preparation

RNG = np.random.default_rng(0)
FULL = RNG.normal(size=(1500, 4)) + 1.5 * RNG.normal(size=(1500, 1))


def numbers(x, **options):
    options = {"robust": False, "tamed": False} | options
    return preparation.fit_coding(x, np.zeros(x.shape[1], int), np.arange(x.shape[1]), **options)


def test_mice_matches_scikit_learn():
    x = np.where(np.random.default_rng(1).random(FULL.shape) < 0.1, np.nan, FULL)
    prepared = preparation.fit_preparation(x, numbers(x))(x)
    peer = IterativeImputer(tol=1e-4, max_iter=30).fit_transform(prepared["native"])
    assert np.abs(prepared["mice"] - peer)[np.isnan(x)].mean() < 0.01


def test_a_column_first_missing_at_a_new_site_is_imputed_one_row_at_a_time():
    prepare, new = preparation.fit_preparation(FULL, numbers(FULL)), FULL.copy()
    new[:, 0] = np.nan
    filled = prepare(new)["mice"]
    assert np.corrcoef(filled[:, 0], FULL[:, 0])[0, 1] > 0.7
    assert prepare(new[:1])["mice"] == pytest.approx(filled[:1])


def test_a_level_that_training_hardly_saw_counts_as_missing():
    x = np.repeat([0.0, 1, 2], [30, 50, 3])[:, None]
    coding = preparation.fit_coding(x, np.array([4]), np.array([0]), robust=False, tamed=True)
    np.testing.assert_equal(coding(np.arange(4.0)[:, None]).ravel(), [1, 0, np.nan, np.nan])


def test_robust_scaling_and_limits():
    x = np.exp(FULL)
    coded = numbers(x, robust=True)(x)
    low, median, high = np.quantile(coded, [0.25, 0.5, 0.75], axis=0)
    assert np.r_[median, high - low] == pytest.approx([0] * 4 + [1] * 4)
    tamed = numbers(x, tamed=True)
    assert not np.isin(tamed.limits, x).any()
    assert (tamed(np.full((1, 4), 1e9)) == tamed(x).max(axis=0)).all()


def test_variance_inflation_is_that_of_a_regression():
    design = np.c_[np.ones(len(FULL)), FULL[:, 1:]]
    unexplained = np.linalg.lstsq(design, FULL[:, 0])[1][0] / len(FULL) / FULL[:, 0].var()
    assert preparation.variance_inflation(FULL)[0] == pytest.approx(1 / unexplained)


def test_principal_axes_match_scikit_learn():
    x = np.c_[FULL, FULL[:, :2] + 0.05 * FULL[:, 2:] ** 2]
    expected = np.abs(PCA(0.95).fit(x).components_.T)
    assert np.abs(preparation.principal_axes(x)) == pytest.approx(expected)


def test_many_incomplete_columns_get_the_equations_that_direct_solves_give():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(300, 40)) + rng.normal(size=(300, 1))
    x[rng.random(x.shape) < 0.3] = np.nan
    prepared = preparation.fit_preparation(x, numbers(x))(x)
    missing, filled = np.isnan(x), np.nan_to_num(prepared["native"])
    slopes = np.zeros((40, 40))
    for j in [*range(40)] * preparation.MICE_SWEEPS:
        seen, others = filled[~missing[:, j]], np.arange(40) != j
        products = seen[:, others].T @ seen[:, others] + 10 * np.eye(39)
        slopes[others, j] = np.linalg.solve(products, seen[:, others].T @ seen[:, j])
        filled[missing[:, j], j] = (filled[missing[:, j]] @ slopes[:, j]).clip(-4, 4)
    expected = np.nan_to_num(prepared["native"])
    for j in [*range(40)] * preparation.MICE_SWEEPS:
        expected[missing[:, j], j] = (expected[missing[:, j]] @ slopes[:, j]).clip(-4, 4)
    assert prepared["mice"] == pytest.approx(expected, abs=0.005)


def test_a_missing_category_is_filled_as_its_columns_would_be_one_by_one():
    rng = np.random.default_rng(3)
    level = np.argsort(np.argsort(FULL[:, 0] + rng.normal(size=len(FULL)))) // 50
    x = np.c_[FULL[:, :2], level, FULL[:, 2:], level % 4]
    x[rng.random(x.shape) < 0.2] = np.nan
    counts = np.array([0, 0, 30, 0, 0, 4])
    coding = preparation.fit_coding(x, counts, np.arange(6), robust=False, tamed=True)
    prepare, missing = preparation.fit_preparation(x, coding), np.isnan(coding(x))
    mean, slopes, limits = vars(prepare.imputer).values()
    expected = np.where(missing, mean, coding(x))
    for j in [*range(len(mean))] * preparation.MICE_SWEEPS:
        guess = mean[j] + (expected[missing[:, j]] - mean) @ slopes[:, j]
        expected[missing[:, j], j] = guess.clip(*limits[:, j])
    assert prepare(x)["mice"] == pytest.approx(expected, abs=1e-10)
