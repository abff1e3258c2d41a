"""Each algorithm's variants and search space."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from physiostat.risk.columns import SMALLEST_GROUP
from physiostat.risk.learners.boosting import fit_lightgbm, fit_xgboost
from physiostat.risk.learners.forest import fit_forest
from physiostat.risk.learners.linear import fit_penalised, fit_svm
from physiostat.risk.learners.network import fit_network
from physiostat.risk.learners.training import Settings, Training
from physiostat.risk.predictors import Predictor


@dataclass(frozen=True)
class Span:
    """Whole numbers if `low` is one. `first` is tried first; `only` names variants that use it."""

    low: float
    first: float
    high: float
    log: bool = True
    only: tuple[str, ...] = ()


@dataclass(frozen=True)
class Learner:
    fit: Callable[[Training, Settings, int], Predictor]
    variants: tuple[str, ...]
    spans: Mapping[str, Span]
    takes_gaps: bool = False


_BALANCE = {"balance": Span(0.0, 0.0, 1.0, log=False)}
_BOOSTING = _BALANCE | {
    "rounds": Span(30, 120, 250),
    "rate": Span(0.02, 0.08, 0.3),
    "depth": Span(1, 2, 5, log=False),
    "leaf_weight": Span(1.0, 1.0, 10.0),
    "l2": Span(0.1, 10.0, 100.0),
    "column_share": Span(0.2, 0.5, 1.0, log=False),
    "drop_rate": Span(0.01, 0.02, 0.2, only=("dart",)),
}
_LOGISTIC = _BALANCE | {
    "c": Span(1e-3, 0.3, 100.0),
    "l1_share": Span(0.1, 0.5, 0.9, log=False, only=("elastic net",)),
}
_SVM = _BALANCE | {
    "c": Span(1e-3, 0.2, 10.0),
    "gamma": Span(0.03, 0.3, 3.0, only=("polynomial", "rbf", "sigmoid")),
    "degree": Span(2, 2, 3, log=False, only=("polynomial",)),
}
_FOREST = _BALANCE | {
    "trees": Span(100, 150, 300),
    "depth": Span(3, 10, 12, log=False),
    "leaf_rows": Span(SMALLEST_GROUP, SMALLEST_GROUP, 60),
    "column_share": Span(0.05, 0.2, 0.6),
}
_NETWORK = _BALANCE | {
    "layers": Span(2, 2, 4, log=False),
    "width": Span(8, 32, 64),
    "dropout": Span(0.05, 0.3, 0.5, log=False),
    "rate": Span(1e-3, 0.01, 0.03),
    "decay": Span(0.01, 1.0, 3.0),
    "epochs": Span(5, 15, 40),
}
LEARNERS = {
    "logistic": Learner(fit_penalised, ("ridge", "lasso", "elastic net"), _LOGISTIC),
    "svm": Learner(fit_svm, ("rbf", "linear", "polynomial", "sigmoid"), _SVM),
    "forest": Learner(fit_forest, ("plain",), _FOREST),
    "lightgbm": Learner(fit_lightgbm, ("plain", "dart"), _BOOSTING, takes_gaps=True),
    "xgboost": Learner(fit_xgboost, ("plain", "dart"), _BOOSTING, takes_gaps=True),
    "network": Learner(fit_network, ("plain",), _NETWORK),
}
