import numpy as np
import pytest

from physiostat.stats.blocked_cv import deal_folds, fold_grams, held_out_r2, permutation_importance


def test_equals_refitting_each_fold():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(6000), rng.normal(size=(6000, 2)), np.zeros(6000)])
    x[:20, 3] = rng.normal(size=20)  # One fold's training set lacks this column.
    y = 3 + 2 * x[:, 1] + rng.normal(size=6000)
    blocks = np.split(np.column_stack([x, y]), 30)
    assignments = deal_folds(30, 5, 4, rng)
    fold, errors = np.repeat(assignments[0], 200), 0
    for held in (fold == number for number in range(5)):
        errors += np.sum((y[held] - x[held] @ np.linalg.lstsq(x[~held], y[~held])[0]) ** 2)
    expected = 1 - errors / (len(y) * y.var())
    grams = np.array([block.T @ block for block in blocks])
    assert held_out_r2(fold_grams(grams, assignments[0])) == pytest.approx(expected)
    r2, losses = permutation_importance(blocks, [slice(0, 2), slice(2, 4)], assignments, rng)
    assert r2[0] == pytest.approx(expected)
    # Shuffling adds twice the variance of a term: 2 · 4 of a total of 5.
    np.testing.assert_allclose(losses.mean(axis=0), [1.6, 0], atol=0.04)
