"""One outer fold of the propofol protocol, written literally with the libraries that it names.

    pip install pandas scikit-learn lightgbm xgboost-cpu Boruta scikit-optimize
    python risk_literal.py COHORT.csv HELD_OUT_SITE TRIALS

The search spaces are physiostat's. Two things make this cheaper than the protocol: scikit-learn's
network stands in for Keras, and calibration reuses the search's cross-fitted predictions.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from boruta import BorutaPy
from lightgbm import LGBMClassifier
from scipy.stats import shapiro
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler
from sklearn.svm import SVC
from skopt import gp_minimize
from skopt.space import Categorical, Integer, Real
from xgboost import XGBClassifier

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)
LOG = "log-uniform"
BOOSTING = {
    "dart": Categorical([False, True]),
    "mice": Categorical([False, True]),
    "n_estimators": Integer(30, 250, LOG),
    "learning_rate": Real(0.02, 0.3, LOG),
    "max_depth": Integer(1, 5),
    "min_child_weight": Real(2.5, 25, LOG),
    "reg_lambda": Real(0.1, 100, LOG),
    "colsample_bytree": Real(0.2, 1),
    "drop": Real(0.01, 0.2, LOG),
}
SPACES = {
    "logistic": {"l1_ratio": Categorical([0.0, 0.5, 1.0]), "C": Real(1e-3, 100, LOG)},
    "svm": {
        "kernel": Categorical(["rbf", "linear", "poly", "sigmoid"]),
        "C": Real(1e-3, 10, LOG),
        "gamma": Real(0.03 / 8, 3 / 8, LOG),
        "degree": Integer(2, 3),
    },
    "forest": {
        "n_estimators": Integer(100, 300, LOG),
        "max_depth": Integer(3, 12),
        "min_samples_leaf": Integer(10, 60, LOG),
        "max_features": Real(0.05, 0.6, LOG),
    },
    "lightgbm": BOOSTING,
    "xgboost": BOOSTING,
    "network": {
        "layers": Integer(2, 4),
        "width": Integer(8, 64, LOG),
        "learning_rate_init": Real(1e-3, 0.03, LOG),
        "alpha": Real(0.01, 3, LOG),
        "max_iter": Integer(5, 40, LOG),
    },
}


def estimator(name, weight, dart=False, drop=0, layers=0, width=0, **settings):
    weights = {"class_weight": {0: 1, 1: weight}, "random_state": 0}
    boosted = {"scale_pos_weight": weight, "skip_drop": 0.5, "n_jobs": 1, **settings}
    if name == "logistic":
        return LogisticRegression(solver="saga", **weights, **settings)
    if name == "svm":
        machine = SVC(max_iter=200_000, **weights, **settings)
        return CalibratedClassifierCV(machine, ensemble=False)
    if name == "forest":
        return RandomForestClassifier(**weights, **settings)
    if name == "lightgbm":
        kind = "dart" if dart else "gbdt"
        return LGBMClassifier(boosting_type=kind, drop_rate=drop, verbose=-1, **boosted)
    if name == "xgboost":
        return XGBClassifier(booster="dart" if dart else "gbtree", rate_drop=drop, **boosted)
    return MLPClassifier([width] * layers, batch_size=256, random_state=0, **settings)


def one_hot(table):
    columns = {}
    for name, values in table.items():
        if name == "sex" or name.startswith("sofa"):
            for level in sorted(values.dropna().unique())[1:]:
                columns[f"{name}={level}"] = (values == level).astype(float).where(values.notna())
        else:
            columns[name] = values
    return pd.DataFrame(columns)


def select(x, y):
    complete = make_pipeline(IterativeImputer(tol=0), StandardScaler()).fit_transform(x)
    forest = RandomForestClassifier(max_depth=5, random_state=0)
    by_boruta = BorutaPy(forest, n_estimators="auto", random_state=0).fit(complete, y).support_
    strongest = np.abs(complete.T @ (y - y.mean())).max()
    lasso = LogisticRegressionCV(
        Cs=np.geomspace(1, 1e3, 1000) / strongest,
        l1_ratios=[1.0],
        solver="saga",
        cv=FOLDS,
        scoring="neg_log_loss",
        random_state=0,
    ).fit(complete, y)
    features = x.columns.str.split("=").str[0]
    kept = features.isin(features[by_boruta | (lasso.coef_.ravel() != 0)])
    return x.columns[kept], np.diag(np.linalg.inv(np.corrcoef(complete[:, kept].T))).max()


def search(name, x, y, trials, scaler, try_pca):
    space = SPACES[name] | {"weight": Real(1, (1 - y.mean()) / y.mean(), LOG)}
    space |= {"pca": Categorical([False, True])} if try_pca else {}
    tried = []

    def objective(values):
        settings = dict(zip(space, values, strict=True))
        mice, pca = settings.pop("mice", True), settings.pop("pca", False)
        steps = [*[IterativeImputer(tol=0)] * int(mice), scaler(), *[PCA(0.95)] * int(mice and pca)]
        pipeline = make_pipeline(*steps, estimator(name, **settings))
        risk = cross_val_predict(pipeline, x, y, cv=FOLDS, method="predict_proba")[:, 1]
        tried.append((log_loss(y, risk), pipeline, risk.astype(float)))
        return tried[-1][0]

    budget = {"n_calls": trials, "n_initial_points": min(trials, 10)}
    gp_minimize(objective, [*space.values()], random_state=0, **budget)
    return min(tried, key=lambda trial: trial[0])[1:]


def calibrator(method, risk, y):
    if method == "isotonic":
        return (
            IsotonicRegression(y_min=1e-3, y_max=0.999, out_of_bounds="clip").fit(risk, y).predict
        )
    if method == "none":
        return lambda new: new
    line = LogisticRegression(C=1e6).fit(np.log(risk / (1 - risk))[:, None], y)
    return lambda new: line.predict_proba(np.log(new / (1 - new))[:, None])[:, 1]


def main(path, held_out, trials):
    warnings.simplefilter("ignore")
    table = pd.read_csv(path).drop(columns=["patient_id", "simulated"])
    test, outcome = table.pop("site") == held_out, table.pop("hypertriglyceridaemia")
    coded = one_hot(table.loc[:, table[~test].isna().mean() <= 0.1])
    y = outcome[~test].to_numpy()
    kept, largest_vif = select(coded[~test], y)
    print("selection", time.process_time(), file=sys.stderr)
    x = coded.loc[~test, kept]
    normal = all(shapiro(v.dropna()).pvalue > 0.05 for _, v in x.items() if v.nunique() > 2)
    candidates = []
    for name in SPACES:
        scaler = StandardScaler if normal else RobustScaler
        pipeline, risk = search(name, x, y, int(trials), scaler, largest_vif > 5)
        for method in ("none", "platt", "isotonic"):
            losses = [
                log_loss(y[held], calibrator(method, risk[rest], y[rest])(risk[held]))
                for rest, held in FOLDS.split(x, y)
            ]
            candidates.append((np.mean(losses), name, pipeline, calibrator(method, risk, y)))
        print(name, time.process_time(), file=sys.stderr)
    _, name, pipeline, calibrate = min(candidates, key=lambda candidate: candidate[0])
    risk = calibrate(pipeline.fit(x, y).predict_proba(coded.loc[test, kept])[:, 1])
    found = {"log_loss": log_loss(outcome[test], risk), "auroc": roc_auc_score(outcome[test], risk)}
    print(json.dumps(found | {"chosen": name, "fits": 6 * 10 * int(trials)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
