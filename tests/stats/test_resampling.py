import numpy as np

from physiostat.stats.resampling import bootstrap_counts


def test_blocks_hold_every_resample_and_draw_units_evenly():
    blocks = list(bootstrap_counts(10, 2500, np.random.default_rng(0), width=1000))
    counts = np.concatenate(blocks)
    assert [len(block) for block in blocks] == [1000, 1000, 500]
    assert (counts.sum(1) == 10).all()
    assert np.allclose(counts.mean(0), 1, atol=0.07)
