"""Repeated cross-validation of least squares, with blocks of rows kept whole.

Each block is given by its [X y]'[X y], with the intercept first. A training set's cross-products
are then a subtraction, and no refit touches the rows. R² is against the mean of all of y.
"""

from collections.abc import Iterator, Sequence

import numpy as np

_RIDGE = 1e-12  # Gives a column that a training set lacks a coefficient of zero.


def repeated_folds(
    grams: np.ndarray, folds: int, repeats: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """(blocks, p + 1, p + 1) dealt anew at each repeat, and summed to (folds, p + 1, p + 1)."""
    members = np.arange(len(grams)) % folds == np.arange(min(folds, len(grams)))[:, None]
    for _ in range(repeats):
        yield np.tensordot(rng.permutation(members.astype(float), axis=1), grams, 1)


def _training_coefs(held_out: np.ndarray) -> np.ndarray:
    whole = held_out.sum(axis=0)
    training = whole - held_out
    size = np.diag(whole)[:-1]
    ridge = np.diag(np.where(size > 0, _RIDGE * size, 1))
    return np.linalg.solve(training[:, :-1, :-1] + ridge, training[:, :-1, -1:])[..., 0]


def _total_squares(gram: np.ndarray) -> float:
    return float(gram[-1, -1] - gram[0, -1] ** 2 / gram[0, 0])


def held_out_r2(held_out: np.ndarray) -> float:
    """Out-of-sample R², from one of `repeated_folds`."""
    weights = np.c_[-_training_coefs(held_out), np.ones(len(held_out))]
    errors = np.einsum("fi,fij,fj->", weights, held_out, weights)
    return 1 - float(errors) / _total_squares(held_out.sum(axis=0))


def permutation_importance(held_out: np.ndarray, groups: Sequence[slice]) -> np.ndarray:
    """The fall in `held_out_r2` when a group of columns is shuffled within each fold.

    It is the mean over all shuffles, so none is drawn. With r the residual and g the group's
    part of the prediction in a fold of n rows,

        E Σ (r + g − g shuffled)² − Σ r² = 2 Σ (r + g) g − 2 Σ (r + g) · Σ g / n
    """
    coefs = _training_coefs(held_out)
    residual = np.c_[-coefs, np.ones(len(coefs))]
    sums = held_out[:, 0]
    centred = held_out - sums[:, :, None] * sums[:, None] / sums[:, :1, None]
    losses = []
    for group in groups:
        part = np.zeros_like(residual)
        part[:, group] = coefs[:, group]
        losses.append(2 * np.einsum("fi,fij,fj->", residual + part, centred, part))
    return np.array(losses) / _total_squares(held_out.sum(axis=0))
