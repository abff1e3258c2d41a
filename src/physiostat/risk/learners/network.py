"""The protocol's network: (dense, ReLU, dropout, batch normalisation) × layers, with AdamW.

It is so small that NumPy trains it in less time than a compiler takes to start.
"""

from itertools import pairwise

import numpy as np

from physiostat.risk.learners.training import Settings, Training
from physiostat.risk.predictors import Network
from physiostat.stats.calibration import risk_from_log_odds

BATCH_ROWS = 256
# An epoch of a larger or smaller table is drawn to lie within these.
EPOCH_ROWS = (1_024, 8_192)
_EPSILON = 1e-3


def split_parameters(flat: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
    """Views of `flat`. A layer's rows are its weights, then its bias, gain and shift."""
    shapes = [(inputs + 3, outputs) for inputs, outputs in pairwise(sizes)]
    stops = np.cumsum([rows * columns for rows, columns in shapes])
    return [part.reshape(s) for part, s in zip(np.split(flat, stops[:-1]), shapes, strict=True)]


def backpropagate(
    layers: list[np.ndarray],
    gradients: list[np.ndarray],
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    masks: np.ndarray,
) -> np.ndarray:
    """Fill `gradients` for the batch's mean weighted log loss, and give its log odds."""
    ones, kept = np.ones(len(x), dtype=x.dtype), []
    averaging = ones / len(x)
    for layer, mask in zip(layers[:-1], masks, strict=True):
        active = x @ layer[:-3] + layer[-3]
        gate = mask * (active > 0)
        active *= gate
        active -= averaging @ active
        inverse_sd = (averaging @ (active * active) + _EPSILON) ** -0.5
        active *= inverse_sd
        kept.append((x, gate, active, inverse_sd))
        x = active * layer[-2] + layer[-1]
    log_odds = (x @ layers[-1][:-3] + layers[-1][-3])[:, 0]
    error = (averaging * weights * (risk_from_log_odds(log_odds) - y))[:, None]
    gradients[-1][:-3], gradients[-1][-3] = x.T @ error, error.sum()
    for k in reversed(range(len(kept))):
        x, gate, normal, inverse_sd = kept[k]
        error = np.dot(error, layers[k + 1][:-3].T)
        gradient = gradients[k]
        gradient[-2], gradient[-1] = ones @ (error * normal), ones @ error
        error -= normal * (gradient[-2] / len(x)) + gradient[-1] / len(x)
        error *= gate
        error *= layers[k][-2] * inverse_sd
        gradient[:-3], gradient[-3] = x.T @ error, ones @ error
    return log_odds


def _folded(layers: list[np.ndarray], x: np.ndarray, dropout: float, offset: float) -> Network:
    """Normalise by the training rows' mean and variance, with the variance that dropout adds."""
    weights, biases = [], []
    gain, shift = np.ones(x.shape[1]), np.zeros(x.shape[1])
    for layer in layers:
        weights.append(gain[:, None] * layer[:-3])
        biases.append(shift @ layer[:-3] + layer[-3])
        x = np.maximum(x @ weights[-1] + biases[-1], 0)
        mean = x.mean(axis=0)
        gain = layer[-2] / np.sqrt((x**2).mean(axis=0) / (1 - dropout) - mean**2 + _EPSILON)
        shift = layer[-1] - gain * mean
    return Network(tuple(weights), (*biases[:-1], biases[-1] + offset))


def fit_network(training: Training, settings: Settings, seed: int) -> Network:
    rng, dropout = np.random.default_rng(seed), settings["dropout"]
    x, y, weights = (
        a.astype(np.float32) for a in (training.x, training.y, training.weights(settings))
    )
    sizes = [x.shape[1], *[settings["width"]] * settings["layers"], 1]
    count = sum((inputs + 3) * outputs for inputs, outputs in pairwise(sizes))
    flat, gradient, decays, mean, square = np.zeros((5, count), dtype=np.float32)
    layers, gradients = split_parameters(flat, sizes), split_parameters(gradient, sizes)
    for layer, decay in zip(layers, split_parameters(decays, sizes), strict=True):
        layer[:-3] = rng.normal(0, np.sqrt(2 / (len(layer) - 3)), layer[:-3].shape)  # Kaiming
        layer[-2], decay[:-3] = 1, settings["decay"]
    offset = float(np.log(training.event_weight(settings)))
    layers[-1][:-3] *= 0.1  # Start close to the base rate.
    layers[-1][-3] = training.log_odds + offset
    batch = min(BATCH_ROWS, len(y))
    steps = settings["epochs"] * int(np.clip(len(y), *EPOCH_ROWS)) // BATCH_ROWS
    order = np.concatenate([rng.permutation(len(y)) for _ in range(steps * batch // len(y) + 1)])
    # Drawing masks would take as long as the rest, so each step cuts its own from one long roll.
    shape = settings["layers"], batch, settings["width"]
    cells = int(np.prod(shape))
    roll = (rng.random(4 * cells) >= dropout) / np.float32(1 - dropout)
    for step, start in enumerate(rng.integers(3 * cells, size=steps), start=1):
        rows, masks = order[(step - 1) * batch : step * batch], roll[start : start + cells]
        backpropagate(layers, gradients, x[rows], y[rows], weights[rows], masks.reshape(shape))
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-7)
        flat -= settings["rate"] * (1 - (step - 1) / steps) * (direction + decays * flat)
    return _folded(layers, training.x, dropout, -offset)
