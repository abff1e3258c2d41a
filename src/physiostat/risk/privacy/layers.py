"""Small dense networks with per-example gradient clipping, for the private GAN."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_LEAK = 0.2


class Layers:
    """Leaky-ReLU layers trained by Adam. The last row of each weight matrix is its bias.

    No layer mixes the rows of a batch, so each row has a gradient of its own.
    """

    def __init__(self, sizes: Sequence[int], rate: float, rng: np.random.Generator) -> None:
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]
        self.weights = [rng.normal(0, shape[0] ** -0.5, shape) for shape in shapes]
        self._mean = [np.zeros(shape) for shape in shapes]
        self._square = [np.zeros(shape) for shape in shapes]
        self._rate, self._steps = rate, 0

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The output, and the input of each layer."""
        inputs: list[np.ndarray] = []
        for weights in self.weights:
            x = np.maximum(x, _LEAK * x) if inputs else x
            inputs.append(np.column_stack([x, np.ones(len(x))]))
            x = inputs[-1] @ weights
        return x, inputs

    def backward(self, inputs: list[np.ndarray], slope: np.ndarray) -> list[np.ndarray]:
        """The loss's slope in each layer's output, from its slope in the last."""
        slopes = [slope]
        for weights, x in zip(self.weights[:0:-1], inputs[:0:-1], strict=True):
            slopes.insert(0, slopes[0] @ weights[:-1].T * np.where(x[:, :-1] > 0, 1, _LEAK))
        return slopes

    def summed_gradient(
        self, inputs: list[np.ndarray], slope: np.ndarray, bound: float = np.inf
    ) -> list[np.ndarray]:
        """Σᵢ gᵢ min(1, bound / ‖gᵢ‖), with the norm over all layers.

        In one layer gᵢ is an outer product, so ‖gᵢ‖ = ‖inputᵢ‖ ‖slopeᵢ‖ without forming it.
        """
        pairs = list(zip(inputs, self.backward(inputs, slope), strict=True))
        norms = np.sqrt(sum((x**2).sum(axis=1) * (s**2).sum(axis=1) for x, s in pairs))
        shrink = 1 / np.maximum(norms / bound, 1)
        return [x.T @ (s * shrink[:, None]) for x, s in pairs]

    def descend(self, gradients: Sequence[np.ndarray]) -> None:
        self._steps += 1
        rate = self._rate * np.sqrt(1 - 0.99**self._steps) / (1 - 0.5**self._steps)
        for weights, mean, square, gradient in zip(
            self.weights, self._mean, self._square, gradients, strict=True
        ):
            mean += 0.5 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            weights -= rate * mean / (np.sqrt(square) + 1e-8)
