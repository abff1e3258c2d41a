from types import SimpleNamespace

import numpy as np
import pytest
import shap

from physiostat.risk import shap_values


def test_values_add_up_and_match_shaps_exact_explainer(developed):
    model = developed.model
    x = developed.data.sample.x[:, developed.final.selection.kept]
    rows, background = x[:6], x[100:130]
    found = shap_values(model, rows, background, orders=300)
    assert found.base + found.values.sum(axis=1) == pytest.approx(model.risk(rows))
    exact = shap.explainers.Exact(model.risk, background)(rows, silent=True)
    assert found.base == pytest.approx(exact.base_values[0])
    assert found.values == pytest.approx(exact.values, abs=0.002)


def test_one_walk_is_exact_for_a_pairwise_interaction():
    model = SimpleNamespace(risk=lambda x: x[:, 0] * x[:, 1] + 2 * x[:, 2])
    found = shap_values(model, [3, 5, 1, 9], np.zeros((1, 4)), orders=1)
    assert found.values[0] == pytest.approx([7.5, 7.5, 2, 0])


def test_a_single_feature():
    model = SimpleNamespace(risk=lambda x: x[:, 0] ** 2)
    assert shap_values(model, [3], [[1], [2]]).values[0] == pytest.approx([6.5])


def test_a_row_that_repeats_is_predicted_once():
    sizes = []
    model = SimpleNamespace(risk=lambda x: sizes.append(len(x)) or np.nansum(x, axis=1))
    found = shap_values(model, [1, 1, np.nan], [[0, 1, np.nan], [0, 0, np.nan]])
    assert found.values[0] == pytest.approx([1, 0.5, 0])
    assert max(sizes) == 4
