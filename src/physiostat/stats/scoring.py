"""Scores for forecasts of ordered classes. `observed` holds class numbers, from 0."""

import numpy as np


def ranked_probability_scores(probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """For each row, 1/(R−1) Σ_{r<R} (Σ_{j≤r} (p_j − a_j))², where a marks the observed class."""
    reached = observed[:, None] <= np.arange(probabilities.shape[1] - 1)
    return ((np.cumsum(probabilities, axis=1)[:, :-1] - reached) ** 2).mean(axis=1)


def confusion_counts(observed: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts with a row for each observed class and a column for each predicted one."""
    counts = np.bincount(observed * classes + predicted, minlength=classes**2)
    return counts.reshape(classes, classes)


def share_reaching(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The share of `values` at or above each threshold; NaN if there are none."""
    if not len(values):
        return np.full(len(thresholds), np.nan)
    return 1 - np.searchsorted(np.sort(values), thresholds) / len(values)
