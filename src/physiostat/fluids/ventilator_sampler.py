"""NUTS for the ventilator model, in coordinates in which the posterior is nearly N(0, I).

The change of variables carries its Jacobian, so the posterior is exact however rough the
approximation behind it. Only this module needs JAX and NumPyro.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from numpyro.infer.hmc import hmc
from scipy.special import ndtri

from physiostat.fluids import ventilator_model as model
from physiostat.fluids.ventilator_data import Study
from physiostat.fluids.ventilator_model import Parameters
from physiostat.work import tracked

CHAINS = 4
WARMUP = 200
_MAX_TREE_DEPTH = 8


@dataclass(frozen=True)
class Diagnostics:
    """Over every parameter: rank-normalised split R-hat, and bulk and tail ESS (Vehtari 2021)."""

    max_rhat: float
    min_ess: float
    divergences: int
    chains: int
    draws: int


class Problem(NamedTuple):
    """The data and the change of variables, as arrays that one compiled sampler takes."""

    ppv_pct: Any
    patient: Any
    cell: Any
    design: Any
    prior_mean: Any
    prior_sd: Any
    beta: Any
    beta_root: Any
    common_level: Any
    gamma: Any
    gamma_root: Any
    log_tau: Any
    log_tau_sd: Any
    weights: Any
    offsets: Any


def prepare(study: Study) -> Problem:
    near = model.approximate(study)
    common_level = study.terms.is_intercept.astype(float)
    # In this basis the first coordinate moves every intercept alike, and nothing else.
    basis = np.eye(common_level.size)
    basis[:, 0] = common_level
    beta_root = basis @ np.linalg.inv(np.linalg.cholesky(basis.T @ near.mean_precision @ basis)).T
    beta_root[:, 0] = 0
    reliability = 1 / (1 + 1 / (near.weights.sum(1) * near.mode.patient_sd**2))
    return Problem(
        study.ppv_pct,
        study.patient,
        study.cell,
        study.design,
        *model.mean_prior(study.terms),
        beta=near.mode.log_mean,
        beta_root=beta_root,
        common_level=common_level,
        gamma=near.mode.log_scale,
        gamma_root=np.linalg.inv(np.linalg.cholesky(near.scale_precision)).T,
        log_tau=np.log(near.mode.patient_sd),
        log_tau_sd=max(1, 2 * np.sum(reliability**2) - 2) ** -0.5,
        weights=near.weights,
        offsets=near.offsets,
    )


def to_parameters(problem: Problem, z: Any, xp: Any = np) -> tuple[Parameters, Any]:
    """The parameters at standard coordinates `z` (… × dimensions), and the log Jacobian.

    Each α is centred and scaled by its approximate distribution given β, γ and τ, and the level
    that all intercepts share by its SD given τ. That removes the funnels in τ and γ, and the ridge
    between the intercepts and the α.
    """
    size = problem.beta.size
    z_beta, z_gamma, z_alpha, z_tau = xp.split(z, [size, 2 * size, z.shape[-1] - 1], axis=-1)
    log_tau = problem.log_tau + problem.log_tau_sd * z_tau
    tau_precision = xp.exp(-2 * log_tau)
    gamma_shift = z_gamma @ problem.gamma_root.T
    sharpness = xp.exp(-2 * gamma_shift @ problem.design.T)
    information = sharpness @ problem.weights.T
    variance = 1 / (information + tau_precision)
    level_precision = tau_precision * (information * variance).sum(-1, keepdims=True)
    level_precision += problem.common_level.sum() / model.INTERCEPT_SD**2
    shift = z_beta @ problem.beta_root.T
    shift += problem.common_level * z_beta[..., :1] / xp.sqrt(level_precision)
    explained = (sharpness * (shift @ problem.design.T)) @ problem.weights.T
    alpha = variance * (sharpness @ problem.offsets.T - explained)
    parameters = Parameters(
        problem.beta + shift,
        problem.gamma + gamma_shift,
        alpha + xp.sqrt(variance) * z_alpha,
        xp.exp(log_tau[..., 0]),
    )
    log_jacobian = xp.log(variance).sum(-1) / 2 + (log_tau - xp.log(level_precision) / 2)[..., 0]
    return parameters, log_jacobian


def potential(problem: Problem, z: Any) -> Any:
    """Minus the log posterior density of `z`, up to a constant."""
    at, log_jacobian = to_parameters(problem, z, jnp)
    log_scale = (problem.design @ at.log_scale)[problem.cell]
    mean = jnp.exp((problem.design @ at.log_mean)[problem.cell] + at.patient[problem.patient])
    residual = (problem.ppv_pct - mean) * jnp.exp(-log_scale)
    misfit = jnp.sum((model.DF + 1) / 2 * jnp.log(1 + residual**2 / model.DF) + log_scale)
    squares = (
        jnp.sum(((at.log_mean - problem.prior_mean) / problem.prior_sd) ** 2)
        + jnp.sum((at.log_scale / model.LOG_SCALE_SD) ** 2)
        + jnp.sum((at.patient / at.patient_sd) ** 2)
        + (at.patient_sd / model.PATIENT_SD_SCALE) ** 2
    )
    return misfit + squares / 2 + at.patient.size * jnp.log(at.patient_sd) - log_jacobian


@partial(jax.jit, static_argnames="draws")
def _chain(problem: Problem, start: Any, seed: Any, acceptance: Any, draws: int) -> Any:
    """One compiled program serves every chain, and any later study of the same shape."""
    initialise, advance = hmc(partial(potential, problem), algo="NUTS")
    state = initialise(
        start,
        WARMUP,
        step_size=0.3,
        adapt_mass_matrix=False,
        target_accept_prob=acceptance,
        max_tree_depth=_MAX_TREE_DEPTH,
        rng_key=jax.random.PRNGKey(seed),
    )

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = advance(state)
        return state, (state.z, state.diverging)

    return jax.lax.scan(step, state, length=WARMUP + draws)[1]


def sample(
    problem: Problem, draws: int, acceptance: float, thinning: int, rng: np.random.Generator
) -> tuple[Parameters, Diagnostics]:
    """Draws from all chains together. Each starts up to two posterior SDs from the mode."""
    dimensions = 2 * problem.beta.size + len(problem.weights) + 1
    chains: list[np.ndarray] = []
    divergences = 0
    for run in tracked(range(CHAINS * thinning), "Sampling", CHAINS * thinning):
        # A thinned chain is several runs end to end, so that it needs no second compilation.
        start = chains[-1][-1] if run % thinning else rng.uniform(-2, 2, dimensions)
        z, diverged = _chain(problem, start, rng.integers(2**31), acceptance, draws)
        chains.append(np.asarray(z, dtype=float)[WARMUP:])
        divergences += int(np.asarray(diverged)[WARMUP:].sum())
    found = to_parameters(problem, np.concatenate(chains)[::thinning])[0]
    stacked = np.column_stack(list(vars(found).values())).reshape(CHAINS, draws, -1)
    return found, Diagnostics(*mixing(stacked), divergences, CHAINS, CHAINS * draws)


def mixing(draws: np.ndarray) -> tuple[float, float]:
    """The largest R-hat and smallest ESS of chains × draws × parameters."""
    half = draws.shape[1] // 2
    rhats, sizes = [], []
    for first in range(0, draws.shape[2], 64):
        block = draws[..., first : first + 64]
        split = np.concatenate([block[:, :half], block[:, -half:]])
        low, median, high = np.quantile(split, [0.05, 0.5, 0.95], axis=(0, 1))
        bulk, folded = _normal_scores(split), _normal_scores(np.abs(split - median))
        with np.errstate(divide="ignore", invalid="ignore"):
            rhats += [gelman_rubin(bulk), gelman_rubin(folded)]
            for series in (bulk, split <= low, split >= high):
                size = effective_sample_size(series.astype(float))
                # Strongly antithetic draws can drive the estimate through infinity.
                sizes.append(np.where(size < 0, np.inf, size))
    return float(np.max(np.concatenate(rhats))), float(np.min(np.concatenate(sizes)))


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    pooled = np.ascontiguousarray(draws.reshape(-1, draws.shape[2]).T)
    count = pooled.shape[1]
    scores = np.empty_like(pooled)
    np.put_along_axis(
        scores, pooled.argsort(), ndtri((np.arange(count) + 0.625) / (count + 0.25)), 1
    )
    return scores.T.reshape(draws.shape)
