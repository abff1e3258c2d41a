import numpy as np
import pytest

from physiostat.stats import scoring


def test_ranked_probability_score_by_hand():
    forecasts = np.array(
        [[1, 0, 0], [0.9, 0.1, 0], [0.5, 0.25, 0.25], [0.35, 0.3, 0.35], [0, 0, 1]]
    )
    scores = scoring.ranked_probability_scores(forecasts, np.array([0, 0, 0, 1, 0]))
    assert scores == pytest.approx([0, 0.005, 0.15625, 0.1225, 1])


def test_the_true_distribution_has_the_best_expected_score():
    def expected(forecast, truth):
        return truth @ scoring.ranked_probability_scores(np.tile(forecast, (4, 1)), np.arange(4))

    for truth, other in np.random.default_rng(0).dirichlet(np.ones(4), (50, 2)):
        assert expected(truth, truth) < expected(other, truth)


def test_confusion_has_observed_classes_in_rows():
    counts = scoring.confusion_counts(np.array([0, 0, 2]), np.array([1, 1, 2]), 3)
    assert counts.tolist() == [[0, 2, 0], [0, 0, 0], [0, 0, 1]]


def test_a_value_on_the_threshold_reaches_it():
    thresholds = np.array([0, 0.2, 0.21])
    assert scoring.share_reaching(np.array([0.2, 0.1]), thresholds).tolist() == [1, 0.5, 0]
    assert np.isnan(scoring.share_reaching(np.array([]), thresholds)).all()
