import numpy as np
import pytest

from physiostat.risk.columns import Feature
from physiostat.risk.privacy import budget, ctgan
from physiostat.risk.privacy.marginals import noised_marginals

FEATURES = [Feature("a", "a"), Feature("b", "b"), Feature("c", "c", levels=("0", "1"))]


@pytest.fixture
def x():
    rng = np.random.default_rng(1)
    z = rng.normal(size=(3000, 1)) + 0.5 * rng.normal(size=(3000, 3))
    return np.column_stack([60 + 10 * z[:, 0], np.exp(z[:, 1] / 2), z[:, 2] > 0.5])


@pytest.fixture
def shapes(x, secret):
    return noised_marginals(x, FEATURES, (), 0.4, 1e-8, secret)[0]


@pytest.fixture
def gan(shapes):
    gan = ctgan.Gan(shapes, np.random.default_rng(2))
    for weights in gan.discriminator.weights:
        weights *= 2
    return gan


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def test_one_row_moves_the_summed_gradient_by_no_more_than_the_bound(gan, x, secret):
    choices = secret.uniform(65)

    def summed(batch):
        return flat(gan.clipped_gradient(gan.real(batch, choices[: len(batch)]), 1))

    others = [*x[100:140], [1e12, -1e12, 1], [np.nan] * 3]
    without, with_one = summed(x[:64]), [summed(np.vstack([x[:64], row])) for row in others]
    added = np.linalg.norm(np.array(with_one) - without, axis=1)
    assert added.max() == pytest.approx(ctgan.CLIP, rel=1e-9)
    # Changing a row is removing one and adding one.
    assert np.linalg.norm(np.array(with_one) - with_one[0], axis=1).max() <= 2 * ctgan.CLIP


def test_clipping_agrees_with_jax_one_example_at_a_time(gan, x, secret):
    import jax
    import optax

    def loss(weights, row):
        hidden = jax.nn.leaky_relu(row @ weights[0][:-1] + weights[0][-1], 0.2)
        return jax.nn.softplus(-(hidden @ weights[1][:-1] + weights[1][-1]))[0]

    shown = gan.real(x[:32], secret.uniform(32))
    each = jax.jit(jax.vmap(jax.grad(loss), (None, 0)))(gan.discriminator.weights, shown)
    expected, clipped = optax.per_example_global_norm_clip(each, ctgan.CLIP)
    assert clipped > 0
    assert flat(gan.clipped_gradient(shown, 1)) == pytest.approx(flat(expected), abs=1e-4)


def test_every_weight_gets_the_stated_noise_even_from_an_empty_batch(gan, x, secret):
    taken = []
    gan.discriminator.descend = taken.append
    gan.step(gan.real(x[:0], np.empty(0)), 10, 500, secret)
    assert flat(taken[0]).std() == pytest.approx(500 * ctgan.CLIP / 10, rel=0.03)


def test_batches_are_poisson(x, shapes, secret, monkeypatch):
    sizes = []
    monkeypatch.setattr(ctgan.Gan, "step", lambda self, real, *rest: sizes.append(len(real)))
    ctgan.train_gan(x, shapes, 3000, 1, secret)
    rate = ctgan.SAMPLING_RATE
    assert len(sizes) == ctgan.STEPS
    assert np.mean(sizes) == pytest.approx(3000 * rate, rel=0.01)
    assert np.var(sizes) == pytest.approx(3000 * rate * (1 - rate), rel=0.15)


def test_it_learns_the_dependence_that_marginals_lack(x, shapes, secret):
    noise = budget.affordable_noise(ctgan.SAMPLING_RATE, ctgan.STEPS, 5, 1e-6, 0.4)
    made = ctgan.train_gan(x, shapes, 3000, noise, secret).sample(3000)
    made = made[~np.isnan(made).any(axis=1)]
    assert np.abs((made.mean(axis=0) - x.mean(axis=0)) / x.std(axis=0)).max() < 0.2
    assert np.abs(np.corrcoef(made.T) - np.corrcoef(x.T)).max() < 0.3


def test_a_level_that_was_held_back_looks_missing_to_the_discriminator(secret):
    ward = [Feature("ward", "Ward", levels=("a", "b", "c"))]
    x = np.repeat([0.0, 1, 2], [500, 500, 10])[:, None]
    shapes, _ = noised_marginals(x, ward, ["ward"], 0.4, 1e-8, secret)
    gan = ctgan.Gan(shapes, np.random.default_rng(2))
    rare, missing = gan.real(np.array([[2], [np.nan]]), np.zeros(2))
    assert (rare == missing).all()
