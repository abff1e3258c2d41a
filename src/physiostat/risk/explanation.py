"""Why a model predicts what it does: permutation SHAP and permutation importance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from physiostat.errors import InputError
from physiostat.risk.model import RiskModel
from physiostat.stats.calibration import log_losses, log_odds_from_risk

_LEAST_ORDERS = 64
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Explanation:
    """On the scale of risk: base + values[i].sum() = risk[i]. `values` is (rows, features)."""

    base: float
    values: np.ndarray
    risk: np.ndarray


def _risks_of_repeating(model: RiskModel, rows: np.ndarray) -> np.ndarray:
    """Each distinct row is predicted once. Flags and scores make many steps change nothing."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return model.risk(rows[first])[places]


def shap_values(
    model: RiskModel,
    rows: np.ndarray,
    background: np.ndarray,
    *,
    orders: int | None = None,
    seed: int = 0,
) -> Explanation:
    """Permutation SHAP of feature matrices.

    A walk turns a background row into the patient's one feature at a time, and credits each
    feature with the change in risk. Each background row is walked along its own random order,
    and along the reverse, which makes the values exact for pairwise interactions.
    orders: walks to make at least (default 64); every background row gets equally many.
    The cost is at most 2 × (features − 1) × walks predictions a row.
    """
    rows, background = (np.atleast_2d(np.asarray(a, dtype=float)) for a in (rows, background))
    if not len(background):
        raise InputError("background has no rows; SHAP needs at least one.")
    risk, start_risk = model.risk(rows), model.risk(background)
    repeats = 2 * math.ceil((orders or _LEAST_ORDERS) / len(background))
    starts, first = np.tile(background, (repeats, 1)), np.tile(start_risk, repeats)
    count = rows.shape[1]
    forwards = np.random.default_rng(seed).random((len(starts) // 2, count)).argsort(axis=1)
    turn = np.vstack([forwards, count - 1 - forwards])  # The step at which each feature turns.
    values = np.zeros(rows.shape)
    walks_at_once = max(1, _CELLS_AT_ONCE // count**2)
    for walks in np.array_split(np.arange(len(starts)), math.ceil(len(starts) / walks_at_once)):
        turned = turn[walks, None, :] < np.arange(1, count)[:, None]
        for row, own_risk, credit in zip(rows, risk, values, strict=True):
            mixed = np.where(turned, row, starts[walks, None, :]).reshape(-1, count)
            path = _risks_of_repeating(model, mixed).reshape(len(walks), count - 1)
            steps = np.diff(path, axis=1, prepend=first[walks, None], append=own_risk)
            credit += np.take_along_axis(steps, turn[walks], axis=1).sum(axis=0) / len(starts)
    return Explanation(float(start_risk.mean()), values, risk)


def loss_when_shuffled(
    risk: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    y: np.ndarray,
    repeats: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(rows, features): how much each row's log loss rises when a feature is shuffled."""
    before = log_losses(log_odds_from_risk(risk(x)), y)
    rises = np.empty(x.shape)
    for j in range(x.shape[1]):
        shuffled = np.tile(x, (repeats, 1))
        shuffled[:, j] = rng.permutation(shuffled[:, j])
        after = log_losses(log_odds_from_risk(risk(shuffled)).reshape(repeats, -1), y)
        rises[:, j] = after.mean(axis=0) - before
    return rises
