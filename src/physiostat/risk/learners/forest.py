"""Breiman's random forest on binned inputs: bootstrap rows, random columns at each node, Gini."""

import numba
import numpy as np

from physiostat.risk.columns import SMALLEST_GROUP
from physiostat.risk.learners.training import BINS, Settings, Training
from physiostat.risk.predictors import Trees

# Each tree of a larger table draws only this many rows.
MOST_DRAWS = 5_000


@numba.njit(cache=True)
def _best_cut(
    codes: np.ndarray, rows: np.ndarray, mass: np.ndarray, sums: np.ndarray, least: int,
    histogram: np.ndarray,
) -> tuple[float, int]:  # fmt: skip
    """The fall in Gini impurity of one column's best cut, and its bin. Empties `histogram`."""
    top = 0
    for row in rows:
        code = codes[row]
        histogram[code, 0] += mass[row, 0]
        histogram[code, 1] += mass[row, 1]
        histogram[code, 2] += 1
        top = max(top, code)
    best, best_bin, weight, events, count = 0.0, -1, 0.0, 0.0, 0.0
    for code in range(top + 1):
        if histogram[code, 2]:
            weight += histogram[code, 0]
            events += histogram[code, 1]
            count += histogram[code, 2]
            histogram[code, 0] = histogram[code, 1] = histogram[code, 2] = 0
            if least <= count <= len(rows) - least:
                gain = (events * sums[0] - sums[1] * weight) ** 2 / (weight * (sums[0] - weight))
                if gain > best:
                    best, best_bin = gain, code
    return best / sums[0], best_bin


@numba.njit(cache=True)
def _grow(
    codes: np.ndarray, rows: np.ndarray, mass: np.ndarray, dice: np.ndarray, tries: int,
    depth: int, least: int, nodes: np.ndarray, sums: np.ndarray, importance: np.ndarray,
) -> int:  # fmt: skip
    """Grow one tree into `nodes` (column, bin, left, start, stop, depth); gives its size."""
    order, histogram = np.arange(len(codes)), np.zeros((BINS, 3))
    nodes[0, 4] = len(rows)
    size, node = 1, -1
    while node + 1 < size:
        node += 1
        own = rows[nodes[node, 3] : nodes[node, 4]]
        for row in own:
            sums[node, 0] += mass[row, 0]
            sums[node, 1] += mass[row, 1]
        nodes[node, 1], nodes[node, 2] = BINS - 1, node
        if nodes[node, 5] == depth or len(own) < 2 * least:
            continue
        best = 1e-9
        for k in range(tries):
            other = k + int(dice[node, k] * (len(order) - k))
            order[k], order[other] = order[other], order[k]
            gain, cut = _best_cut(codes[order[k]], own, mass, sums[node], least, histogram)
            if gain > best:
                best, nodes[node, 0], nodes[node, 1], nodes[node, 2] = gain, order[k], cut, size
        if nodes[node, 2] == node:
            continue
        importance[nodes[node, 0]] += best
        column, below = codes[nodes[node, 0]], 0
        for k in range(len(own)):
            row = own[k]
            own[k], own[below] = own[below], row
            below += column[row] <= nodes[node, 1]
        nodes[size, 3], nodes[size + 1, 4] = nodes[node, 3], nodes[node, 4]
        nodes[size, 4] = nodes[size + 1, 3] = nodes[node, 3] + below
        nodes[size, 5] = nodes[size + 1, 5] = nodes[node, 5] + 1
        size += 2
    return size


def grow_forest(
    codes: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    *,
    trees: int,
    tries: int,
    depth: int,
    least: int = SMALLEST_GROUP,
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Each tree's nodes with their weights and events, and each column's Gini importance."""
    importance, grown = np.zeros(len(codes)), []
    unit_mass = np.column_stack([weights, weights * y])
    for _ in range(trees):
        draws = np.bincount(rng.integers(len(y), size=min(len(y), MOST_DRAWS)), minlength=len(y))
        rows = np.flatnonzero(draws > 0).astype(np.uint32)
        room = min(2 ** (depth + 1), 2 * len(rows) // least + 1)
        nodes, sums = np.zeros((room, 6), dtype=np.int64), np.zeros((room, 2))
        mass, dice = unit_mass * draws[:, None], rng.random((room, tries))
        size = _grow(codes, rows, mass, dice, tries, depth, least, nodes, sums, importance)
        grown.append((nodes[:size], sums[:size]))
    return grown, importance


def fit_forest(training: Training, settings: Settings, seed: int) -> Trees:
    weight = training.event_weight(settings)
    grown, _ = grow_forest(
        training.codes,
        training.y,
        training.weights(settings),
        np.random.default_rng(seed),
        trees=settings["trees"],
        tries=max(1, round(settings["column_share"] * len(training.codes))),
        depth=settings["depth"],
        least=settings["leaf_rows"],
    )
    sizes = [len(nodes) for nodes, _ in grown]
    roots = np.cumsum([0, *sizes[:-1]])
    nodes, sums = (np.concatenate(parts) for parts in zip(*grown, strict=True))
    column, left = nodes[:, 0].copy(), nodes[:, 2] + np.repeat(roots, sizes)
    # The class weight comes off in each leaf. Half a row at the base rate keeps risks off 0 and 1.
    events, others = sums[:, 1] / weight, sums[:, 0] - sums[:, 1]
    risk = (events + training.y.mean() / 2) / (events + others + 0.5)
    value = np.where(left == np.arange(len(left)), risk / len(grown), 0.0)
    threshold = training.edges[column, nodes[:, 1]]
    return Trees(roots, column, threshold, left, value, int(nodes[:, 5].max()), 0.0, True)
