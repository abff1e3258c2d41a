import numpy as np
import pytest

from physiostat.stats.tiles import ChebyshevTiles


def test_busy_tiles_are_interpolated_and_lone_points_are_not():
    calls = []

    def function(points):
        calls.append(len(points))
        return np.column_stack([np.sin(points[:, 0]) * np.exp(points[:, 1]), points[:, 0]])

    points = np.vstack([np.random.default_rng(0).uniform(0.6, 1.4, (500, 2)), [[-3.0, 2.0]]])
    tiles = ChebyshevTiles(function, np.ones(2), np.ones(2))
    first, again = tiles(points), tiles(points[:5])
    assert sorted(calls) == [1, 64]
    assert first == pytest.approx(function(points), abs=1e-7)
    assert again == pytest.approx(first[:5])
