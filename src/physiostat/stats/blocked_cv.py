"""Repeated cross-validation of least squares, with blocks of rows kept whole.

Each block is given by its [X y]'[X y], with the intercept first. A training set's cross-products
are then a subtraction, and no refit touches the rows. R² is against the mean of all of y.
"""

from collections.abc import Sequence

import numpy as np

_RIDGE = 1e-12  # Gives a column that a training set lacks a coefficient of zero.


def deal_folds(blocks: int, folds: int, repeats: int, rng: np.random.Generator) -> np.ndarray:
    """(repeats, blocks): each block's fold."""
    return rng.permuted(np.tile(np.arange(blocks) % folds, (repeats, 1)), axis=1)


def fold_grams(grams: np.ndarray, fold_of_block: np.ndarray) -> np.ndarray:
    """(folds, p + 1, p + 1), from (blocks, p + 1, p + 1)."""
    members = fold_of_block == np.arange(fold_of_block.max() + 1)[:, None]
    return np.tensordot(members.astype(float), grams, 1)


def _training_coefs(held_out: np.ndarray) -> np.ndarray:
    whole = held_out.sum(axis=0)
    training = whole - held_out
    size = np.diag(whole)[:-1]
    ridge = np.diag(np.where(size > 0, _RIDGE * size, 1))
    return np.linalg.solve(training[:, :-1, :-1] + ridge, training[:, :-1, -1:])[..., 0]


def _total_squares(gram: np.ndarray) -> float:
    return float(gram[-1, -1] - gram[0, -1] ** 2 / gram[0, 0])


def held_out_r2(held_out: np.ndarray) -> float:
    """Out-of-sample R², from `fold_grams`."""
    weights = np.c_[-_training_coefs(held_out), np.ones(len(held_out))]
    errors = np.einsum("fi,fij,fj->", weights, held_out, weights)
    return 1 - float(errors) / _total_squares(held_out.sum(axis=0))


def permutation_importance(
    blocks: Sequence[np.ndarray],
    groups: Sequence[slice],
    assignments: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Out-of-sample R² (repeats,), and its fall (repeats, groups) when the held-out rows of a
    group of columns are shuffled together. `blocks` are [X y], and `groups` cover X."""
    grams = np.array([block.T @ block for block in blocks])
    membership = np.zeros((len(groups), grams.shape[1] - 1))
    for number, group in enumerate(groups):
        membership[number, group] = 1
    errors = np.zeros((len(assignments), 1 + len(groups)))
    for repeat, fold_of_block in enumerate(assignments):
        for fold, coef in enumerate(_training_coefs(fold_grams(grams, fold_of_block))):
            # Rows: the residual, then each group's part of the prediction.
            weights = np.r_[[np.r_[-coef, 1]], np.pad(membership * coef, ((0, 0), (0, 1)))]
            members = np.flatnonzero(fold_of_block == fold).tolist()
            sums = np.hstack([weights @ blocks[member].T for member in members])
            shuffled = sums[0] + sums[1:] - sums[1:].take(rng.permutation(sums.shape[1]), axis=1)
            errors[repeat] += np.r_[sums[0] @ sums[0], np.einsum("gi,gi->g", shuffled, shuffled)]
    r2 = 1 - errors / _total_squares(grams.sum(axis=0))
    return r2[:, 0], r2[:, :1] - r2[:, 1:]
