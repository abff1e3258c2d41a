import numpy as np
import pytest

from physiostat.stats.blocked_cv import held_out_r2, permutation_importance, repeated_folds


def test_equals_refitting_each_fold():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(6000), rng.normal(size=(6000, 2)), np.zeros(6000)])
    x[:20, 3] = rng.normal(size=20)  # One fold's training set lacks this column.
    y = 3 + 2 * x[:, 1] + rng.normal(size=6000)
    grams = np.array([block.T @ block for block in np.split(np.column_stack([x, y]), 5)])
    groups, errors = [slice(0, 2), slice(2, 4)], np.zeros(3)
    for held in np.repeat(np.eye(5, dtype=bool), 1200, axis=1):
        coef = np.linalg.lstsq(x[~held], y[~held])[0]
        errors[0] += np.sum((y[held] - x[held] @ coef) ** 2)
        for number, group in enumerate(groups, start=1):
            shuffled = x[held]
            for _ in range(100):
                shuffled[:, group] = rng.permutation(shuffled[:, group])
                errors[number] += np.sum((y[held] - shuffled @ coef) ** 2) / 100
    r2 = 1 - errors / (len(y) * y.var())
    assert held_out_r2(grams) == pytest.approx(r2[0])
    np.testing.assert_allclose(permutation_importance(grams, groups), r2[0] - r2[1:], atol=0.005)


def test_each_block_is_in_one_fold_and_no_fold_is_empty():
    grams, rng = 2.0 ** np.arange(7).reshape(7, 1, 1), np.random.default_rng(0)
    dealt = np.array([*repeated_folds(grams, 3, 4, rng)]).reshape(4, 3)
    assert (dealt.sum(axis=1) == 127).all() and len(np.unique(dealt, axis=0)) > 1
    assert np.sort(next(repeated_folds(grams, 10, 1, rng)), axis=0).tolist() == grams.tolist()
