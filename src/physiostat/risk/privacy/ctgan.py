"""DP-CTGAN: a conditional tabular GAN whose discriminator is trained by DP-SGD.

Only the discriminator sees patients. The modes of numbers, their bounds and the frequencies
of conditions all come from noised marginals.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from physiostat.risk.privacy.budget import Secret
from physiostat.risk.privacy.layers import Layers
from physiostat.risk.privacy.marginals import Marginal
from physiostat.work import tracked

STEPS = 1000
SAMPLING_RATE = 1 / 16
CLIP = 1.0
_LARGEST_BATCH = 512
_FAKE_BATCH = 128
_LATENT, _GENERATOR_WIDTH, _DISCRIMINATOR_WIDTH = 16, 64, 64
_GENERATOR_RATE, _DISCRIMINATOR_RATE = 2e-3, 1e-2
_AVERAGED_STEPS = 250


class Gan:
    """A coded row is each feature's cell, one-hot, then its place in that cell from −½ to ½.

    A condition is one feature's cell, one-hot.
    """

    def __init__(self, marginals: Sequence[Marginal], rng: np.random.Generator) -> None:
        self.marginals, self.rng = marginals, rng
        self.sizes = np.array([len(marginal.shares) for marginal in marginals])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.shares = np.concatenate([marginal.shares for marginal in marginals])
        self.widths = np.concatenate([np.append(m.high - m.low - m.whole, 0) for m in marginals])
        cells, coded = len(self.shares), len(self.shares) + len(marginals)
        self.generator = Layers([_LATENT + cells, _GENERATOR_WIDTH, coded], _GENERATOR_RATE, rng)
        self.generator.weights[-1] *= 0.3
        self.generator.weights[-1][-1, :cells] = np.log(self.shares + 1e-4)
        self.discriminator = Layers(
            [coded + cells, _DISCRIMINATOR_WIDTH, 1], _DISCRIMINATOR_RATE, rng
        )

    def _one_hot(self, cells: np.ndarray) -> np.ndarray:
        hot = np.zeros((len(cells), len(self.shares)))
        np.put_along_axis(hot, cells, 1, axis=1)
        return hot

    def _by_feature(self, reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        return np.repeat(reduce.reduceat(values, self.starts, axis=1), self.sizes, axis=1)

    def _softmax(self, logits: np.ndarray) -> np.ndarray:
        powers = np.exp(logits - self._by_feature(np.maximum, logits))
        return powers / self._by_feature(np.add, powers)

    def _shown(self, cells: np.ndarray, places: np.ndarray, condition: np.ndarray) -> np.ndarray:
        """What the discriminator sees. Centring spends the clipping bound on what varies."""
        spread = self.widths[cells] > 0
        return np.hstack([self._one_hot(cells) - self.shares, places * spread, condition])

    def real(self, x: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """Patients, each conditioned on its own cell of the feature that `choices` picks."""
        cells, places = np.empty(x.shape, np.int64), np.empty(x.shape)
        for j, marginal in enumerate(self.marginals):
            own = marginal.cells(x[:, j])
            low, high = np.append(marginal.low, 0)[own], np.append(marginal.high, 1)[own]
            cells[:, j] = self.starts[j] + own
            places[:, j] = (x[:, j] + marginal.whole / 2 - low) / (high - low)
        chosen = np.take_along_axis(cells, (choices * x.shape[1]).astype(int)[:, None], axis=1)
        return self._shown(cells, np.nan_to_num(places).clip(0, 1) - 0.5, self._one_hot(chosen))

    def _draw(self, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, list]:
        """Cells, their Gumbel-softmax relaxation, places, conditions and the generator's inputs."""
        count = len(self.shares)
        condition = self._one_hot(
            self.rng.choice(count, (rows, 1), p=self.shares / self.shares.sum())
        )
        latent = self.rng.normal(size=(rows, _LATENT))
        output, inputs = self.generator.forward(np.hstack([latent, condition]))
        # The conditioned feature takes its cell by construction, so needs no loss to teach it.
        logits = output[:, :count] + self.rng.gumbel(size=(rows, count)) + 100 * condition
        cells = np.nonzero(logits == self._by_feature(np.maximum, logits))[1].reshape(rows, -1)
        places = expit(output[:, count:] + self.rng.logistic(size=cells.shape)) - 0.5
        return cells, self._softmax(logits), places, condition, inputs

    def clipped_gradient(self, shown: np.ndarray, label: float) -> list[np.ndarray]:
        """Of the discriminator's log loss. One row adds at most CLIP to it."""
        logits, inputs = self.discriminator.forward(shown)
        return self.discriminator.summed_gradient(inputs, expit(logits) - label, CLIP)

    def step(self, real: np.ndarray, expected_rows: float, noise: float, secret: Secret) -> None:
        """The number of fake rows and the divisor must not depend on the batch that was drawn."""
        cells, soft, places, condition, inputs = self._draw(_FAKE_BATCH)
        fake = self._shown(cells, places, condition)
        gradients = [
            (of_real + noise * CLIP * secret.normal(of_real.size).reshape(of_real.shape))
            / expected_rows
            + of_fake / _FAKE_BATCH
            for of_real, of_fake in zip(
                self.clipped_gradient(real, 1), self.clipped_gradient(fake, 0), strict=True
            )
        ]
        self.discriminator.descend(gradients)

        logits, seen = self.discriminator.forward(fake)
        first = self.discriminator.backward(seen, expit(logits) - 1)[0]
        slope = first @ self.discriminator.weights[0][: soft.shape[1] + places.shape[1]].T
        of_cells, of_places = np.hsplit(slope, [soft.shape[1]])
        of_cells = soft * (of_cells - self._by_feature(np.add, soft * of_cells))
        of_places = of_places * (0.25 - places**2) * (self.widths[cells] > 0)
        self.generator.descend(
            self.generator.summed_gradient(inputs, np.hstack([of_cells, of_places]))
        )

    def sample(self, rows: int) -> np.ndarray:
        cells, _, places, _, _ = self._draw(rows)
        parts = zip(self.marginals, (cells - self.starts).T, places.T + 0.5, strict=True)
        return np.column_stack([marginal.values(own, within) for marginal, own, within in parts])


def train_gan(
    x: np.ndarray, marginals: Sequence[Marginal], patients: float, noise: float, secret: Secret
) -> Gan:
    """`x` has one row a patient, and `patients` is their noised number."""
    gan = Gan(marginals, secret.public_generator())
    # A rate below the one that is accounted for is only more private.
    rate = min(SAMPLING_RATE, _LARGEST_BATCH / patients)
    averaged = [weights.copy() for weights in gan.generator.weights]
    for _ in tracked(range(STEPS), "Training the private GAN", STEPS):
        batch = x[secret.uniform(len(x)) < rate]
        gan.step(gan.real(batch, secret.uniform(len(batch))), rate * patients, noise, secret)
        # The generator circles its goal, so its recent average is nearer than its last step.
        for mean, weights in zip(averaged, gan.generator.weights, strict=True):
            mean += (weights - mean) / _AVERAGED_STEPS
    gan.generator.weights = averaged
    return gan
