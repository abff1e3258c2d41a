import numpy as np
import pytest

from physiostat.stats.proportion import proportion

HITS = np.arange(20) < 7


def test_wilson_matches_r():
    # prop.test(7, 20, correct=FALSE)$conf.int
    found = proportion(HITS)
    assert (found.low, found.high) == pytest.approx((0.1811918241, 0.5671457233))


def test_copies_within_a_cluster_add_no_precision():
    copied = proportion(HITS.repeat(10), np.arange(20).repeat(10))
    assert copied.low == pytest.approx(proportion(HITS).low, abs=0.005)
    assert proportion(np.ones(50), np.arange(5).repeat(10)) == proportion(np.ones(5))
