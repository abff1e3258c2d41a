"""The ventilator model's posterior, in coordinates in which it is nearly N(0, I), and its draws.

The change of variables carries its Jacobian, so the posterior is exact however rough the
approximation behind it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from physiostat.errors import InputError
from physiostat.fluids import ventilator_model as model
from physiostat.fluids.ventilator_data import Study
from physiostat.fluids.ventilator_model import DF, Parameters
from physiostat.stats import hmc
from physiostat.stats.mixing import mixing
from physiostat.work import tracked

CHAINS = 4
MAX_RHAT, MIN_ESS = 1.01, 400
_DRAWS_AT_ONCE = 100
# Where each patient has few of many settings, sparse products are quicker past this cost.
_SPARSE_CELLS_A_VALUE, _SPARSE_OVERHEAD = 4, 100_000


@dataclass(frozen=True)
class Diagnostics:
    """Over every parameter: rank-normalised split R-hat, and bulk and tail ESS (Vehtari 2021)."""

    max_rhat: float
    min_ess: float
    divergences: int
    chains: int
    draws: int


class _Point(NamedTuple):
    """The parameters, a row for each `z`, and the steps to them that the gradient retraces."""

    beta: np.ndarray
    gamma: np.ndarray
    alpha: np.ndarray
    tau_precision: np.ndarray
    sharpness: np.ndarray
    cell_shift: np.ndarray
    evidence: np.ndarray
    variance: np.ndarray
    level_sd: np.ndarray


class Posterior:
    """Of z = (z_β, z_γ, z_α, z_τ), a row a chain.

    β, γ and log τ are linear in z. Each α is centred and scaled by its approximate distribution
    given them, and the level that all intercepts share by its SD given τ. That removes the funnels
    in τ and γ, and the ridge between the intercepts and the α.
    """

    def __init__(self, study: Study) -> None:
        self.near = near = model.approximate(study)
        self.design = study.design
        self.weights, self.offsets = near.weights, near.offsets
        if near.weights.size > _SPARSE_CELLS_A_VALUE * study.ppv_pct.size + _SPARSE_OVERHEAD:
            from scipy.sparse import csr_array

            self.weights, self.offsets = csr_array(near.weights), csr_array(near.offsets)
        self.prior_mean, prior_sd = model.mean_prior(study.terms)
        self.prior_precision = prior_sd**-2
        self.level = study.terms.is_intercept.astype(float)
        self.level_prior_precision = self.level @ self.prior_precision
        size = self.level.size
        self.dimensions = 2 * size + study.patients + 1
        self.z_beta, self.z_gamma = np.s_[:, :size], np.s_[:, size : 2 * size]
        self.z_alpha = np.s_[:, 2 * size : -1]
        # In this basis the first coordinate moves every intercept alike, and nothing else.
        basis = np.eye(size)
        basis[:, 0] = self.level
        self.beta_root = basis @ _root_of_inverse(basis.T @ near.mean_precision @ basis)
        self.beta_root[:, 0] = 0
        self.gamma_root = _root_of_inverse(near.scale_precision)
        reliability = 1 / (1 + 1 / (near.weights.sum(1) * near.mode.patient_sd**2))
        self.log_tau_sd = max(1, 2 * np.sum(reliability**2) - 2) ** -0.5
        self.tau_precision = float(near.mode.patient_sd**-2)
        self.ppv_pct = study.ppv_pct.astype(np.float32)
        self.cell_counts = np.bincount(study.cell)
        self.cell_starts = self.cell_counts.cumsum() - self.cell_counts
        # Each value's place among the α of all chains.
        self.patient = study.patient + study.patients * np.arange(CHAINS)[:, None]

    def _point(self, z: np.ndarray) -> _Point:
        near = self.near
        tau_precision = self.tau_precision * np.exp(-2 * self.log_tau_sd * z[:, -1:])
        gamma_shift = z[self.z_gamma] @ self.gamma_root.T
        sharpness = np.exp(-2 * gamma_shift @ self.design.T)
        information = sharpness @ self.weights.T
        variance = 1 / (information + tau_precision)
        level_information = tau_precision * np.vecdot(information, variance)[:, None]
        level_sd = (level_information + self.level_prior_precision) ** -0.5
        shift = z[self.z_beta] @ self.beta_root.T + level_sd * z[:, :1] * self.level
        cell_shift = shift @ self.design.T
        evidence = sharpness @ self.offsets.T - (sharpness * cell_shift) @ self.weights.T
        alpha = variance * evidence + np.sqrt(variance) * z[self.z_alpha]
        beta, gamma = near.mode.log_mean + shift, near.mode.log_scale + gamma_shift
        return _Point(
            beta, gamma, alpha, tau_precision, sharpness, cell_shift, evidence, variance, level_sd
        )

    def parameters(self, z: np.ndarray) -> np.ndarray:
        """β, γ, α and τ side by side."""
        at = self._point(z)
        return np.hstack([at.beta, at.gamma, at.alpha, at.tau_precision**-0.5])

    def _misfit(self, at: _Point, with_value: bool) -> tuple[np.ndarray, ...]:
        """Minus the log likelihood; its slopes in each cell's log μ and log σ, and in each α.

        The only work that grows with the values, so it is done in place and in single precision.
        """
        log_scale = at.gamma @ self.design.T
        by_cell = np.exp([at.beta @ self.design.T - log_scale, -log_scale], dtype=np.float32)
        signal, residual = by_cell.repeat(self.cell_counts, axis=2)
        signal *= np.exp(at.alpha, dtype=np.float32).take(self.patient, mode="wrap")
        residual *= self.ppv_pct
        residual -= signal
        spread = residual * residual
        spread += DF
        value = np.empty(0)
        if with_value:
            value = (DF + 1) / 2 * np.log(spread).sum(1, float) + log_scale @ self.cell_counts
        pull = np.divide(residual, spread, out=spread)
        signal *= pull
        residual *= pull
        by_patient = np.bincount(self.patient.ravel(), signal.ravel()).reshape(at.alpha.shape)
        return (
            value,
            -(DF + 1) * np.add.reduceat(signal, self.cell_starts, axis=1),
            self.cell_counts - (DF + 1) * np.add.reduceat(residual, self.cell_starts, axis=1),
            -(DF + 1) * by_patient,
        )

    def potential(self, z: np.ndarray, with_value: bool) -> tuple[np.ndarray, np.ndarray]:
        """Minus the log density of `z`, up to a constant, and its gradient.

        `d_x` is the derivative with respect to x, by the chain rule back through `_point`.
        """
        at = self._point(z)
        value, d_mean, d_scale, d_alpha = self._misfit(at, with_value)
        precision, variance, patients = at.tau_precision[:, 0], at.variance, at.alpha.shape[1]
        beta_pull = (at.beta - self.prior_mean) * self.prior_precision
        gamma_pull = at.gamma / model.LOG_SCALE_SD**2
        alpha_squares = np.vecdot(at.alpha, at.alpha)
        tau_square = 1 / (precision * model.PATIENT_SD_SCALE**2)
        level_sd = at.level_sd[:, 0]
        if with_value:
            prior = np.vecdot(beta_pull, at.beta - self.prior_mean) + precision * alpha_squares
            prior += np.vecdot(gamma_pull, at.gamma) + tau_square - patients * np.log(precision)
            jacobian = np.log(variance).sum(1) + np.log(level_sd**2 / precision)
            value += (prior - jacobian) / 2
        gradient = np.empty_like(z)
        d_alpha += at.tau_precision * at.alpha
        gradient[self.z_alpha] = d_alpha * np.sqrt(variance)
        d_evidence = d_alpha * variance
        d_explained = d_evidence @ self.weights
        d_beta = (d_mean - at.sharpness * d_explained) @ self.design + beta_pull
        d_level = level_sd * (d_beta @ self.level)
        gradient[self.z_beta] = d_beta @ self.beta_root
        gradient[:, 0] += d_level
        d_level_information = level_sd**2 * (1 - d_level * z[:, 0]) / 2
        d_log_variance = (gradient[self.z_alpha] * z[self.z_alpha] - 1) / 2
        d_log_variance += d_evidence * at.evidence
        d_log_variance -= (d_level_information * precision**2)[:, None] * variance
        d_information = -d_log_variance * variance
        d_sharpness = d_information @ self.weights + d_evidence @ self.offsets
        d_sharpness -= at.cell_shift * d_explained
        d_gamma = (d_scale - 2 * at.sharpness * d_sharpness) @ self.design + gamma_pull
        gradient[self.z_gamma] = d_gamma @ self.gamma_root
        d_precision = d_level_information * (patients - 2 * precision * variance.sum(1))
        d_precision += alpha_squares / 2 + d_information.sum(1)
        d_log_tau = tau_square + (patients - 1) - 2 * precision * d_precision
        gradient[:, -1] = self.log_tau_sd * d_log_tau
        return value, gradient


def _root_of_inverse(precision: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(precision)).T


def sample(study: Study, draws: int, rng: np.random.Generator) -> tuple[Parameters, Diagnostics]:
    """Chains that mix too slowly run on, up to 8 times as long; those that diverge start again."""
    posterior = Posterior(study)
    for acceptance in (0.8, 0.95, 0.99):
        for found, checks in _ever_longer(posterior, draws, acceptance, rng):
            if checks.divergences:
                break
            if checks.max_rhat <= MAX_RHAT and checks.min_ess >= MIN_ESS:
                return found, checks
        if not checks.divergences:
            break
    raise InputError(
        f"The fit did not converge, so there are no estimates: R-hat is {checks.max_rhat:.3f} "
        f"(at most {MAX_RHAT} is needed), the smallest effective sample size {checks.min_ess:.0f} "
        f"(at least {MIN_ESS}), and {checks.divergences} draws diverged (none may). Try more "
        "--draws, or leave out methods and settings that have few or identical values."
    )


def _ever_longer(
    posterior: Posterior, draws: int, acceptance: float, rng: np.random.Generator
) -> Iterator[tuple[Parameters, Diagnostics]]:
    """`draws` from each chain, then as many from the same chains run twice as long, and so on."""
    start = rng.uniform(-2, 2, (CHAINS, posterior.dimensions))
    chain = hmc.draw(posterior.potential, start, acceptance, rng)
    kept = np.empty((draws, CHAINS, posterior.dimensions), np.float32)
    size, filled, divergences = posterior.level.size, 0, 0
    for thinning in (1, 2, 4, 8):
        blocks = np.array_split(kept[filled:], -(-draws // _DRAWS_AT_ONCE))
        for block in tracked(blocks, "Sampling", len(blocks)):
            z, diverged = zip(*islice(chain, len(block) * thinning), strict=True)
            block[:] = posterior.parameters(np.vstack(z[::thinning])).reshape(block.shape)
            divergences += sum(diverged)
        by_chain = kept.swapaxes(0, 1)
        checks = Diagnostics(*mixing(by_chain), divergences, CHAINS, CHAINS * draws)
        beta, gamma, alpha, tau = np.split(np.concatenate(by_chain), [size, 2 * size, -1], axis=1)
        yield (
            Parameters(beta.astype(float), gamma.astype(float), alpha, tau[:, 0].astype(float)),
            checks,
        )
        filled = draws // 2
        kept[:filled] = kept[1::2]
