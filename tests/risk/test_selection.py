import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from physiostat.risk.dataset import read_dataset
from physiostat.risk.folds import Sample, stratified_folds
from physiostat.risk.plan import Plan
from physiostat.risk.screening import gives_outcome_away, screen
from physiostat.risk.selection import boruta, lasso, select_features
from physiostat.risk.study import Study

RNG = np.random.default_rng(0)
X = RNG.normal(size=(800, 8))
Y = 1.0 * (RNG.logistic(size=800) < X[:, 0] + 1.5 * np.abs(X[:, 1]) - 2.5)


def sample_of(x, y=Y):
    return Sample(x, y, np.arange(len(y)), np.zeros(x.shape[1], int), np.zeros(len(y), int))


def test_boruta_finds_a_u_shape_and_rejects_noise():
    found = boruta(X, Y, 30, 0)
    assert found[:2].all()
    assert found[2:].sum() <= 1


def test_the_lasso_keeps_what_scikit_learns_does():
    x, fold = (X - X.mean(axis=0)) / X.std(axis=0), np.arange(800) % 4
    penalties = np.abs(x.T @ (Y - Y.mean())).max() * np.geomspace(1, 1e-3, 15)

    def peer(l1):
        return LogisticRegression(C=1 / l1, l1_ratio=1, solver="saga", tol=1e-6, random_state=0)

    def loss(l1):
        options = {"cv": PredefinedSplit(fold), "method": "predict_proba"}
        return log_loss(Y, cross_val_predict(peer(0.75 * l1), x, Y, **options))

    expected = peer(min(penalties, key=loss)).fit(x, Y).coef_[0] != 0
    assert lasso(X, Y, fold, 15).tolist() == expected.tolist()


def test_the_screen_scaling_and_vif():
    sparse = np.where(np.arange(800) % 5, X[:, 2], np.nan)
    x = np.c_[X[:, 0], X[:, 0] + 0.1 * X[:, 3], sparse, np.ones(800), Y]
    selection = select_features(sample_of(x), Plan(max_missing=0.1), False)
    assert selection.faults == (
        "",
        "",
        "too often missing",
        "no variation",
        "gives the outcome away",
    )
    assert selection.kept.tolist() == [0, 1]
    assert selection.largest_vif > 50
    assert not selection.robust
    assert select_features(sample_of(np.exp(X[:, :1])), Plan(), False).robust


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (Y + 0.2 * X[:, 3], True),
        (np.where(Y == 1, X[:, 3], np.nan), True),
        (np.where(Y == 1, np.nan, X[:, 3]), True),
        (Y * (X[:, 3] > 0), True),
        (1.8 * Y + X[:, 3], False),
        (X[:, 3], False),
    ],
    ids=["a copy", "recorded for events", "blank for events", "half the events", "strong", "noise"],
)
def test_what_gives_the_outcome_away(values, expected):
    assert gives_outcome_away(values, Y, False) == expected


@given(st.integers(0, 10_000), st.integers(2, 10))
def test_folds_keep_patients_whole_and_share_out_events(seed, folds):
    patient = np.random.default_rng(seed).integers(300, size=800)
    fold = stratified_folds(Sample(X, Y, patient, np.zeros(8), patient), folds, seed)
    assert len(set(zip(patient, fold, strict=True))) == len(set(patient))
    assert np.ptp([len(set(patient[(fold == k) & (Y == 1)])) for k in range(folds)]) <= 1


def test_eicus_discharge_status_gives_death_away_but_a_severity_score_does_not(shared):
    names = ["unitdischargestatus", "unitdischargelocation", "apachescore", "motor"]
    study = Study(
        outcome="hospitaldischargestatus", event=["Expired"], features=dict.fromkeys(names, {})
    )
    sample = read_dataset(shared / "risk" / "eicu_demo" / "eicu_demo.csv.gz", study).sample
    assert screen(sample, 0.5) == ["gives the outcome away"] * 2 + [""] * 2
