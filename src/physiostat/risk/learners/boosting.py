"""LightGBM and XGBoost, plain and DART, trained on bin numbers and kept as plain arrays."""

import json
import re
from typing import Any

import numpy as np

from physiostat.risk.columns import SMALLEST_GROUP
from physiostat.risk.learners.training import BINS, Settings, Training
from physiostat.risk.predictors import Trees
from physiostat.stats.calibration import risk_from_log_odds

SKIP_DROP = 0.5
# One node: its input, the last bin that goes left, whether a gap goes left, and its children,
# or for a leaf its value.
Node = tuple[int, float, bool, int, int] | float


def _as_trees(grown: list[list[Node]], training: Training) -> Trees:
    """Renumber the nodes so that siblings are neighbours, and turn bins into thresholds."""
    table: list[tuple[int, float, bool, int, float]] = []
    roots, deepest = [], 0
    for nodes in grown:
        roots.append(len(table))
        queue = [(0, 0)]
        for index, depth in queue:
            node, deepest = nodes[index], max(deepest, depth)
            if isinstance(node, tuple):
                table.append((*node[:3], roots[-1] + len(queue), 0.0))
                queue += [(node[3], depth + 1), (node[4], depth + 1)]
            else:
                table.append((0, BINS, True, len(table), node))
    column, cut, gap_goes_left, left, value = map(np.array, zip(*table, strict=True))
    # A split may part the missing values from all others, on either side.
    largest = np.finfo(float).max
    edges = np.pad(training.edges.clip(max=largest), ((0, 0), (1, 0)), constant_values=-largest)
    threshold = edges[column, np.floor(cut.clip(-1, BINS - 1)).astype(int) + 1]
    threshold[left == np.arange(len(left))] = np.inf
    column = column + len(edges) * ~gap_goes_left
    return Trees(np.array(roots), column, threshold, left, value, deepest, training.log_odds)


def _least_hessian(training: Training, settings: Settings) -> float:
    """A row adds at most a quarter of its weight, so a leaf has at least SMALLEST_GROUP rows."""
    return settings["leaf_weight"] * max(training.event_weight(settings), 1) * SMALLEST_GROUP / 4


def _start(training: Training, settings: Settings) -> float:
    return training.log_odds + np.log(training.event_weight(settings))


def train_lightgbm(training: Training, settings: Settings, seed: int) -> Any:
    import lightgbm

    quiet = {"verbosity": -1, "num_threads": 1, "feature_pre_filter": False, "min_data_in_bin": 1}
    if "lightgbm" not in training.shared:
        rows = lightgbm.Dataset(training.binned, training.y, params=quiet, free_raw_data=False)
        training.shared["lightgbm"] = rows.construct()
    rows = training.shared["lightgbm"]
    rows.set_init_score(np.full(len(training.y), _start(training, settings)))
    parameters = quiet | {
        "objective": "binary",
        "boosting": "dart" if settings["variant"] == "dart" else "gbdt",
        "learning_rate": settings["rate"],
        "max_depth": settings["depth"],
        "num_leaves": 2 ** settings["depth"],
        "min_data_in_leaf": 1,
        "min_sum_hessian_in_leaf": _least_hessian(training, settings),
        "lambda_l2": settings["l2"],
        "feature_fraction": settings["column_share"],
        "scale_pos_weight": training.event_weight(settings),
        "drop_rate": settings.get("drop_rate", 0),
        "skip_drop": SKIP_DROP,
        "seed": seed,
        "deterministic": True,
        "force_row_wise": True,
    }
    booster = lightgbm.Booster(parameters, rows)
    for _ in range(settings["rounds"]):
        booster.update()
    return booster


def fit_lightgbm(training: Training, settings: Settings, seed: int) -> Trees:
    text = train_lightgbm(training, settings, seed).model_to_string()
    names = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
    fields = (re.findall(rf"\n{name}=(.*)", text) for name in (*names, "leaf_value"))
    grown: list[list[Node]] = [[0.0]]
    for *splits, leaves in zip(*fields, strict=True):
        nodes: list[Node] = []
        for column, cut, kind, left, right in zip(*map(str.split, splits), strict=True):
            # Bit 1 sends gaps left. Where training had none (bit 3 unset), a gap counts as 0.
            gap_goes_left = bool(int(kind) & 2 or not int(kind) & 8)
            nodes.append((int(column), float(cut), gap_goes_left, int(left), int(right)))
        # Leaf k is child −1 − k, which is where Python finds it in the reversed list.
        grown.append([*nodes, *map(float, reversed(leaves.split()))])
    return _as_trees(grown, training)


def xgboost_parameters(training: Training, settings: Settings, seed: int) -> dict[str, Any]:
    return {
        "eta": settings["rate"],
        "max_depth": settings["depth"],
        "min_child_weight": _least_hessian(training, settings),
        "lambda": settings["l2"],
        "colsample_bytree": settings["column_share"],
        "objective": "binary:logistic",
        "base_score": float(risk_from_log_odds(np.array(_start(training, settings)))),
        "scale_pos_weight": training.event_weight(settings),
        "seed": seed,
        "seed_per_iteration": True,
        "nthread": 1,
        "verbosity": 0,
    }


def _boost_dart(
    booster: Any, rows: Any, training: Training, settings: Settings, seed: int
) -> np.ndarray:
    """XGBoost's DART, giving each tree's weight.

    Each round drops k trees, fits one to what is left, weights it 1 / (k + rate) and scales
    the dropped by k / (k + rate). XGBoost's own booster runs every tree again each round;
    keeping their outputs makes the cost nearly linear.
    """
    rng, weights = np.random.default_rng(seed), training.weights(settings)
    outputs = np.zeros((settings["rounds"], len(weights)), dtype=np.float32)
    scales = np.ones(settings["rounds"])
    log_odds = unscaled = np.full(len(weights), _start(training, settings))
    for done in range(settings["rounds"]):
        drops = rng.random() >= settings.get("skip_drop", SKIP_DROP)
        dropped = np.flatnonzero(drops & (rng.random(done) < settings["drop_rate"]))
        removed = scales[dropped] @ outputs[dropped]
        risk = risk_from_log_odds(log_odds - removed)
        gradient, hessian = weights * (risk - training.y), weights * risk * (1 - risk)
        booster.boost(rows, done, grad=gradient, hess=hessian)
        before = unscaled
        unscaled = booster.predict(rows, output_margin=True, validate_features=False)
        outputs[done] = unscaled - before
        if k := len(dropped):
            scales[done] = 1 / (k + settings["rate"])
            scales[dropped] *= k * scales[done]
        log_odds = log_odds + scales[done] * (outputs[done] - settings["rate"] * removed)
    return scales


def fit_xgboost(training: Training, settings: Settings, seed: int) -> Trees:
    import xgboost

    if "xgboost" not in training.shared:
        training.shared["xgboost"] = xgboost.QuantileDMatrix(training.binned, training.y, nthread=1)
    rows = training.shared["xgboost"]
    booster = xgboost.Booster(xgboost_parameters(training, settings, seed), [rows])
    if settings["variant"] == "dart":
        scales = _boost_dart(booster, rows, training, settings, seed)
    else:
        scales = np.ones(settings["rounds"])
        for done in range(settings["rounds"]):
            booster.update(rows, done)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    names = ("split_indices", "split_conditions", "default_left", "left_children", "right_children")
    grown: list[list[Node]] = [
        [
            # A bin under the condition goes left. A leaf keeps its value there.
            (column, cut - 1e-3, bool(gap), left, right) if left >= 0 else float(scale * cut)
            for column, cut, gap, left, right in zip(*(tree[n] for n in names), strict=True)
        ]
        for tree, scale in zip(trees, scales, strict=True)
    ]
    return _as_trees(grown, training)
