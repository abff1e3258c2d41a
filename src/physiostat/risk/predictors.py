"""Fitted algorithms as plain arrays. Each maps prepared inputs to log odds with NumPy alone."""

from dataclasses import dataclass

import numpy as np

from physiostat.stats.calibration import log_odds_from_risk

_CACHED_CELLS = 16_000


@dataclass(frozen=True, eq=False)
class Linear:
    intercept: float
    weights: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.intercept + x @ self.weights


def kernel_matrix(
    kernel: str, x: np.ndarray, landmarks: np.ndarray, gamma: float, degree: int
) -> np.ndarray:
    products = gamma * (x @ landmarks.T)
    if kernel == "polynomial":
        return np.prod([products + 1] * degree, axis=0)
    if kernel == "sigmoid":
        return np.tanh(products)
    lengths = (x**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1)
    return np.exp(2 * products - gamma * lengths)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A linear model of the kernel at landmarks, which are random points and not patients."""

    kernel: str
    gamma: float
    degree: int
    centre: np.ndarray
    landmarks: np.ndarray
    linear: Linear

    def __call__(self, x: np.ndarray) -> np.ndarray:
        centred = x - self.centre
        return self.linear(
            kernel_matrix(self.kernel, centred, self.landmarks, self.gamma, self.degree)
        )


@dataclass(frozen=True, eq=False)
class Trees:
    """The nodes of all trees. A row moves to `left[node]`, plus 1 if it is over the threshold.

    A leaf is its own `left`, with an infinite threshold. A missing value goes left, or right
    where `column` is raised by the number of inputs.
    sums_risks: the leaves add up to a risk (a forest), not to log odds (boosting).
    """

    roots: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    value: np.ndarray
    depth: int
    intercept: float
    sums_risks: bool = False

    def __call__(self, x: np.ndarray) -> np.ndarray:
        missing = np.isnan(x)
        both = np.hstack([np.where(missing, -np.inf, x), np.where(missing, np.inf, x)])
        total = np.empty(len(x))
        step = max(1, _CACHED_CELLS // len(self.roots))
        for start in range(0, len(x), step):
            rows = both[start : start + step]
            offsets = np.arange(len(rows))[:, None] * rows.shape[1]
            node = np.tile(self.roots, (len(rows), 1))
            for _ in range(self.depth):
                over = rows.take(offsets + self.column.take(node)) > self.threshold.take(node)
                node = self.left.take(node) + over
            total[start : start + step] = self.value.take(node).sum(axis=1)
        return self.intercept + (log_odds_from_risk(total) if self.sums_risks else total)


@dataclass(frozen=True, eq=False)
class Network:
    """ReLU layers, with each batch normalisation folded into the layer after it."""

    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for weights, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = np.maximum(x @ weights + bias, 0)
        return (x @ self.weights[-1] + self.biases[-1])[:, 0]


Predictor = Linear | Kernel | Trees | Network
