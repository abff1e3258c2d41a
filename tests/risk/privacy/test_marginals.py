import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from physiostat.risk.columns import Feature
from physiostat.risk.privacy import marginals
from physiostat.risk.privacy.budget import Secret

NUMBER, WARD = Feature("x", "x"), Feature("ward", "Ward", levels=("a", "b", "c"))
DRAWS = {
    "pH": lambda rng, n: rng.normal(7.38, 0.09, n),
    "sodium": lambda rng, n: rng.normal(138, 5, n).round(),
    "base excess": lambda rng, n: rng.normal(-1, 4, n),
    "troponin": lambda rng, n: rng.lognormal(-5, 1, n),
    "platelets per litre": lambda rng, n: rng.gamma(6, 4e10, n),
    "mostly no dose": lambda rng, n: (rng.random(n) < 0.3) * rng.gamma(5, 80, n),
}


def synthetic(values, feature, secret, found=(), mu=0.2):
    """The default mu is about one feature's part of the default budget."""
    shapes, _ = marginals.noised_marginals(values[:, None], [feature], found, mu, 1e-8, secret)
    return marginals.independent_rows(shapes, 4000, secret.public_generator())[:, 0]


@pytest.mark.parametrize("name", DRAWS)
def test_numbers_of_any_scale_are_followed_with_no_declared_range(name, secret):
    values = DRAWS[name](np.random.default_rng(1), 3000)
    made = synthetic(np.append(values, [np.nan] * 1000), NUMBER, secret)
    assert np.isnan(made).mean() == pytest.approx(0.25, abs=0.02)
    assert wasserstein_distance(made[~np.isnan(made)], values) < 0.2 * values.std()


def test_scores_stay_whole_and_keep_their_shares(secret):
    shares = [0.1, 0.05, 0.05, 0.1, 0.2, 0.5]
    made = synthetic(
        np.repeat(np.arange(1.0, 7), np.multiply(shares, 4000).astype(int)), NUMBER, secret
    )
    assert [np.mean(made == score) for score in range(1, 7)] == pytest.approx(shares, abs=0.02)


def test_one_extreme_patient_sets_no_bound(secret):
    values = np.append(np.random.default_rng(1).normal(80, 10, 2000), 1e6)
    assert all(np.nanmax(synthetic(values, NUMBER, secret)) <= 512 for _ in range(30))


def test_a_rare_level_shows_only_if_it_was_declared(secret):
    values = np.repeat([0.0, 1, 2], [500, 500, 10])
    assert 2 in synthetic(values, WARD, secret, mu=2)
    assert not any(2 in synthetic(values, WARD, secret, ["ward"], mu=2) for _ in range(100))


def test_too_few_patients_give_blanks_and_no_invented_scale(secret):
    assert np.isnan(synthetic(np.arange(20.0), NUMBER, secret)).all()


def test_the_noise_added_is_the_noise_accounted_for(secret, monkeypatch):
    looks, count = [], marginals._Counter.__call__

    def watched(self, cells, size, share):
        noised, sd = count(self, cells, size, share)
        looks.append(
            (len(cells), sd, (noised - np.bincount(cells.astype(int), minlength=size)) / sd)
        )
        return noised, sd

    monkeypatch.setattr(marginals._Counter, "__call__", watched)
    rng = np.random.default_rng(1)
    x = np.column_stack([*rng.normal(50, 9, (4, 3000)), rng.integers(0, 3, 3000)])
    marginals.noised_marginals(x, [NUMBER] * 4 + [WARD], ["ward"], 0.5, 1e-8, secret)
    patients, sds, noise = zip(*looks, strict=True)
    assert max(patients) == len(x)
    assert np.sum(np.power(sds, -2.0)) == pytest.approx(0.5**2)
    assert np.concatenate(noise).std() == pytest.approx(1, abs=0.07)


def test_patients_reach_the_rows_only_through_counts_that_each_moves_by_one(monkeypatch):
    """Given the first run's noised counts, a neighbouring data set must give the same rows."""
    count, released, true_counts = marginals._Counter.__call__, [], []

    def rows_from(x):
        true_counts.append([])

        def replayed(self, cells, size, share):
            released.append(count(self, cells, size, share))
            true_counts[-1].append(np.bincount(cells.astype(int), minlength=size))
            return released[len(true_counts[-1]) - 1]

        monkeypatch.setattr(marginals._Counter, "__call__", replayed)
        features, secret = [NUMBER, NUMBER, WARD], Secret(np.random.default_rng(0).bytes)
        shapes, _ = marginals.noised_marginals(x, features, ["ward"], 0.5, 1e-8, secret)
        return marginals.independent_rows(shapes, 128, np.random.default_rng(0))

    rng = np.random.default_rng(1)
    x = np.column_stack([rng.normal(50, 9, 900), rng.poisson(3, 900), rng.integers(0, 2, 900)])
    first = rows_from(x)
    for patient in ([1e18, 0.5, 2], [-1e-12, -7, 0], [np.nan] * 3):
        assert np.array_equal(rows_from(np.vstack([x, patient])), first, equal_nan=True)
        moves = [np.abs(a - b).sum() for a, b in zip(true_counts[-1], true_counts[0], strict=True)]
        assert max(moves) == 1


@given(
    st.lists(st.floats(-1e18, 1e18) | st.sampled_from([np.nan, 0, 1]), min_size=1, max_size=5),
    st.sampled_from([None, (0, 1), (0.2, 0.8), (-5, 300), (1e16, 1e17)]),
    st.sampled_from([1, 400]),
)
def test_any_column_gives_values_within_its_declared_range(distinct, bounds, repeats):
    values, secret = np.repeat(distinct, repeats) + 0.0, Secret(np.random.default_rng(0).bytes)
    made = synthetic(values, Feature("x", "x", range=bounds), secret)
    low, high = bounds or (-1e16, 1e16)
    assert (np.isnan(made) | ((low <= made) & (made <= high))).all()
