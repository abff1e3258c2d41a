"""A costly smooth function of two variables, interpolated where it is often needed."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

_ORDER = 8
_NODES = chebpts1(_ORDER)
_TO_NODE_WEIGHTS = np.linalg.inv(chebvander(_NODES, _ORDER - 1))
_GRID = np.stack(np.meshgrid(_NODES, _NODES, indexing="ij"), axis=-1).reshape(-1, 2)


class ChebyshevTiles:
    """Cuts the plane into tiles of size `widths`, one of them around `centre`.

    `function` maps points (m, 2) to values (m, ...). It is called directly until a tile has
    cost half as much as its 8 × 8 Chebyshev nodes would; from then on the tile is interpolated.
    """

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, widths: np.ndarray
    ) -> None:
        self._function, self._centre, self._widths = function, centre, widths
        self._requests: Counter[complex] = Counter()
        self._values: dict[complex, np.ndarray] = {}

    def __call__(self, points: np.ndarray) -> np.ndarray:
        position = (points - self._centre) / self._widths
        tiles = np.round(position)
        keys = tiles[:, 0] + 1j * tiles[:, 1]
        parts = []
        for key in np.unique(keys):
            rows = np.flatnonzero(keys == key)
            self._requests[key] += len(rows)
            if 2 * self._requests[key] < len(_GRID):
                parts.append((rows, self._function(points[rows])))
                continue
            if key not in self._values:
                nodes = self._centre + (tiles[rows[0]] + _GRID / 2) * self._widths
                self._values[key] = self._function(nodes)
            along = chebvander(2 * (position[rows] - tiles[rows]), _ORDER - 1) @ _TO_NODE_WEIGHTS
            weights = (along[:, 0, :, None] * along[:, 1, None, :]).reshape(len(rows), -1)
            parts.append((rows, np.tensordot(weights, self._values[key], 1)))
        if len(parts) == 1:
            return parts[0][1]
        values = np.empty((len(points), *parts[0][1].shape[1:]))
        for rows, part in parts:
            values[rows] = part
        return values
