import numpy as np
import pytest
import xgboost
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from physiostat.risk.learners import boosting, forest, linear, network
from physiostat.risk.learners.spaces import LEARNERS
from physiostat.risk.learners.training import Training
from physiostat.stats.roc import auc

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 1200, 4))
VARIANTS = [(name, variant) for name in LEARNERS for variant in LEARNERS[name].variants]


def truth(x):
    return 1.2 * x[:, 0] + 0.8 * x[:, 1] * x[:, 2] - 1.5


Y = 1.0 * (RNG.logistic(size=len(X)) < truth(X))
GAPS = np.where(
    (RNG.random(X.shape) < 0.1 + 0.3 * Y[:, None]) & [True, True, False, False], np.nan, X
)


def usual(name, variant="plain", **changes):
    spans = LEARNERS[name].spans
    return {key: span.first for key, span in spans.items()} | {"variant": variant} | changes


@pytest.mark.parametrize("balance", [0.0, 1.0])
@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_every_variant_finds_the_true_risks_whatever_the_class_weight(name, variant, balance):
    risk = expit(LEARNERS[name].fit(Training(X, Y), usual(name, variant, balance=balance), 0)(NEW))
    assert np.corrcoef(risk, expit(truth(NEW)))[0, 1] > 0.8
    assert risk.mean() == pytest.approx(Y.mean(), abs=0.04)


@pytest.mark.parametrize("variant", ["plain", "dart"])
def test_arrays_predict_what_lightgbm_does(variant):
    settings, training = usual("lightgbm", variant, depth=4, balance=0.5), Training(GAPS, Y)
    ours = boosting.fit_lightgbm(training, settings, 0)
    # Gaps too where training had none.
    gone = np.random.default_rng(1).random(X.shape) < 0.1
    theirs = boosting.train_lightgbm(training, settings, 0).predict(
        np.where(gone, np.nan, training.binned), raw_score=True
    )
    assert ours(np.where(gone, np.nan, GAPS)) == pytest.approx(theirs + training.log_odds, abs=1e-9)


@pytest.mark.parametrize(("variant", "drop_rate"), [("plain", 0), ("dart", 0), ("dart", 1)])
def test_arrays_predict_what_xgboost_does(variant, drop_rate):
    """At these two rates DART draws nothing, so ours must equal XGBoost's own."""
    settings = usual("xgboost", variant, depth=4, rounds=15, balance=0.5, column_share=1.0)
    settings |= {"drop_rate": drop_rate, "skip_drop": 0}
    training = Training(GAPS, Y)
    parameters = boosting.xgboost_parameters(training, settings, 0)
    parameters |= {"booster": "dart", "rate_drop": drop_rate} if variant == "dart" else {}
    rows = xgboost.DMatrix(training.binned, Y)
    theirs = xgboost.train(parameters, rows, 15).predict(rows, output_margin=True)
    ours = boosting.fit_xgboost(training, settings, 0)(GAPS)
    assert ours == pytest.approx(theirs - np.log(training.event_weight(settings)), abs=1e-4)


@pytest.mark.parametrize("name", ["forest", "lightgbm", "xgboost"])
def test_no_leaf_is_tiny_and_no_threshold_is_a_patients_value(name):
    settings = usual(name, depth=5, balance=1.0, l2=0.1, rounds=40, rate=0.3, trees=40)
    trees = LEARNERS[name].fit(Training(X, Y), settings, 0)
    node = np.tile(trees.roots, (len(X), 1))
    for _ in range(trees.depth):
        values = np.take_along_axis(X, trees.column[node] % 4, axis=1)
        node = trees.left[node] + (values > trees.threshold[node])
    assert np.unique(node, return_counts=True)[1].min() >= 10
    assert not np.isin(trees.threshold, X).any()


def test_a_tree_splits_as_scikit_learns_does():
    training, weights = Training(X, Y), 1 + Y
    draws = np.bincount(np.random.default_rng(3).integers(len(Y), size=len(Y)), minlength=len(Y))
    [(nodes, sums)], importance = forest.grow_forest(
        training.codes, Y, weights, np.random.default_rng(3), trees=1, tries=4, depth=3
    )
    peer = DecisionTreeClassifier(max_depth=3, min_samples_leaf=10, random_state=0)
    peer.fit(training.binned, Y, weights * draws)
    assert sorted(sums[:, 0]) == pytest.approx(sorted(peer.tree_.weighted_n_node_samples))
    assert importance / importance.sum() == pytest.approx(peer.feature_importances_)


def test_the_forest_agrees_with_scikit_learns():
    ours = forest.fit_forest(Training(X, Y), usual("forest", column_share=0.5), 0)(NEW)
    peer = RandomForestClassifier(max_depth=10, min_samples_leaf=10, max_features=2)
    fits = (peer.set_params(random_state=seed).fit(X, Y) for seed in (0, 1))
    one, other = (fit.predict_proba(NEW)[:, 1] for fit in fits)
    assert np.abs(expit(ours) - one).mean() < 1.25 * np.abs(other - one).mean()


def test_the_squared_hinge_matches_liblinear():
    peer = LinearSVC(C=0.05, tol=1e-10, intercept_scaling=1000, dual=False).fit(X, Y)
    found = linear.squared_hinge(X, Y, np.full(len(Y), 0.05))
    assert found == pytest.approx(np.r_[peer.intercept_, peer.coef_[0]], abs=1e-4)


def test_random_landmarks_rank_as_well_as_an_exact_kernel_machine():
    ours = linear.fit_svm(Training(X, Y), usual("svm", "rbf", gamma=0.5, c=1.0), 0)
    exact = SVC(gamma=0.5 / 4).fit(X, Y).decision_function(NEW)
    outcome = np.random.default_rng(1).logistic(size=len(NEW)) < truth(NEW)
    assert auc(ours(NEW), outcome) > auc(exact, outcome) - 0.005
    assert not np.isclose((ours.landmarks + ours.centre)[:, None], X).all(axis=2).any()


def test_the_networks_gradient_matches_differences():
    rng, sizes = np.random.default_rng(0), [4, 5, 5, 1]
    flat, gradient, scratch = rng.normal(size=7 * 5 + 8 * 5 + 8), np.zeros(83), np.zeros(83)
    masks, weights = (rng.random((2, 30, 5)) > 0.3) / 0.7, 1 + Y[:30]

    def loss(values, into):
        layers, gradients = (network.split_parameters(a, sizes) for a in (values, into))
        eta = network.backpropagate(layers, gradients, X[:30], Y[:30], weights, masks)
        return np.mean(weights * (np.logaddexp(0, eta) - Y[:30] * eta))

    loss(flat, gradient)
    slopes = [(loss(flat + h, scratch) - loss(flat - h, scratch)) / 2e-6 for h in 1e-6 * np.eye(83)]
    assert gradient == pytest.approx(slopes, abs=1e-6)
