import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from physiostat.stats.logistic import fit_logistic, lasso_path

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6)) + 0.5 * RNG.normal(size=(300, 1))
Y = 1.0 * (RNG.logistic(size=300) < X[:, 0] - 0.5 * X[:, 1] - 1)


@pytest.mark.parametrize(("l1", "l2"), [(0, 3), (8, 0), (4, 4)])
def test_matches_scikit_learn(l1, l2):
    weights = 1 + 2 * Y
    peer = LogisticRegression(C=1 / (l1 + l2), l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-9)
    peer.set_params(max_iter=5000, random_state=0).fit(X, Y, weights)
    expected = np.r_[peer.intercept_, peer.coef_[0]]
    assert fit_logistic(X, Y, weights, l1=l1, l2=l2) == pytest.approx(expected, abs=1e-5)


def test_the_path_matches_separate_fits():
    penalties = np.geomspace(80, 0.1, 25)
    for l1, beta in zip(penalties, lasso_path(X, Y, penalties), strict=True):
        assert beta == pytest.approx(fit_logistic(X, Y, l1=l1), abs=2e-3)
