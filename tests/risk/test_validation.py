import numpy as np
import pytest
from scipy.special import expit, ndtr
from sklearn import metrics

from physiostat.risk.validation import HeldOut, pool_sites, score, score_sites


def binormal(rng, rows):
    """True risks, with 20% events and an AUROC of Φ(1/√2)."""
    y = 1.0 * (rng.random(rows) < 0.2)
    risk = expit(rng.normal(size=rows) + y - 0.5 + np.log(0.25))
    return HeldOut(y, risk, risk >= 0.2, risk)


def test_scores_match_scikit_learn():
    held = binormal(np.random.default_rng(0), 500)
    expected = {
        "auroc": metrics.roc_auc_score(held.y, held.risk),
        "brier": metrics.brier_score_loss(held.y, held.risk),
        "log_loss": metrics.log_loss(held.y, held.risk),
        "sensitivity": metrics.recall_score(held.y, held.high),
        "specificity": metrics.recall_score(held.y, held.high, pos_label=0),
        "ppv": metrics.precision_score(held.y, held.high),
        "accuracy": metrics.accuracy_score(held.y, held.high),
    }
    assert {name: score(held)[name] for name in expected} == pytest.approx(expected)


def test_intervals_cover_the_truth_with_tiny_sites_among_large():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(6), [600, 300, 150, 40, 12, 3])
    truths = {"auroc": ndtr(0.5**0.5), "calibration_slope": 1, "observed_over_expected": 1}
    truths["sensitivity"] = ndtr(0.5)
    hits, areas = [], []
    for _ in range(120):
        held = binormal(rng, len(site))
        found = pool_sites(held, score_sites(held, site, "abcdef"), site, False)
        hits.append([found[name].covers(truth) for name, truth in truths.items()])
        areas.append(found["auroc"].estimate)
    assert np.mean(hits, axis=0).min() > 0.92
    assert np.mean(areas) == pytest.approx(truths["auroc"], abs=0.006)


def test_a_tiny_perfect_site_does_not_lift_the_pooled_auroc():
    rng, site = np.random.default_rng(0), np.repeat([0, 1, 2], [400, 200, 22])
    y = np.r_[1.0 * (rng.random(600) < 0.2), np.zeros(20), 1, 1]
    risk = np.r_[rng.random(600), np.linspace(0.1, 0.9, 22)]
    held = HeldOut(y, risk, risk > 0.5, risk)
    sites = score_sites(held, site, "abc")
    found = pool_sites(held, sites, site, False)
    assert sites["auroc_low"][2] < 0.7 < sites["auroc"][2] == 1
    assert found["auroc"].estimate < 0.56 < 0.63 < found["mean_auroc"].estimate
