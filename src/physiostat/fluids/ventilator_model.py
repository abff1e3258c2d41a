"""The ventilator model, its priors, and a Gaussian approximation that guides the sampler.

PPV ~ StudentT(4, μ, σ),  log μ = xβ + α_patient,  log σ = xγ,  α ~ N(0, τ),
where x holds each method's intercept and its effects of tidal volume and rate.
"""

from dataclasses import dataclass

import numpy as np

from physiostat.fluids.ventilator_data import Study, Terms

DF = 4
INTERCEPT_MEAN, INTERCEPT_SD = 2.3, 1.0
EFFECT_SD = 2.0
LOG_SCALE_SD = 1.5
PATIENT_SD_SCALE = 1.5
_LOCATION_INFORMATION, _SCALE_INFORMATION = (DF + 1) / (DF + 3), 2 * DF / (DF + 3)
_SCORING_STEPS = 60
_LARGEST_STEP = 0.5


@dataclass(frozen=True)
class Parameters:
    """β, γ, α and τ; as draws, each has leading axes."""

    log_mean: np.ndarray
    log_scale: np.ndarray
    patient: np.ndarray
    patient_sd: np.ndarray


@dataclass(frozen=True)
class Approximation:
    """The posterior near its mode, from Fisher's information.

    weights: patients × cells; what the values there tell of the patient's α, as a precision.
    offsets: patients × cells; the α that those values alone would give, times their weight.
    mean_precision, scale_precision: of β and of γ, with the α integrated out.
    """

    mode: Parameters
    weights: np.ndarray
    offsets: np.ndarray
    mean_precision: np.ndarray
    scale_precision: np.ndarray


def mean_prior(terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """The prior mean and SD of each β."""
    is_intercept = terms.is_intercept
    return INTERCEPT_MEAN * is_intercept, np.where(is_intercept, INTERCEPT_SD, EFFECT_SD)


def approximate(study: Study) -> Approximation:
    """Fisher scoring for β, α and γ, with EM steps for τ. Linear in the number of patients."""
    design, cell, patient, ppv = study.design, study.cell, study.patient, study.ppv_pct
    shape = (study.patients, len(design))

    def on_grid(values: np.ndarray) -> np.ndarray:
        return np.bincount(patient * shape[1] + cell, values, shape[0] * shape[1]).reshape(shape)

    prior_mean, prior_sd = mean_prior(study.terms)
    logs = np.log(np.maximum(ppv, ppv.mean() / 10))
    beta = np.linalg.lstsq(design, np.bincount(cell, logs) / np.bincount(cell))[0]
    alpha = np.bincount(patient, logs - (design @ beta)[cell]) / np.bincount(patient)
    gamma, tau = np.log(ppv.mean() / 4) * study.terms.is_intercept, max(alpha.std(), 0.1)
    for _ in range(_SCORING_STEPS):
        mean, scale = np.exp((design @ beta)[cell] + alpha[patient]), np.exp(design @ gamma)[cell]
        residual = (ppv - mean) / scale
        robustness = (DF + 1) / (DF + residual**2)
        score, weight = (
            robustness * residual * mean / scale,
            _LOCATION_INFORMATION * (mean / scale) ** 2,
        )
        grid = on_grid(weight)
        pooled, cross = grid.sum(1) + tau**-2, grid @ design
        mean_precision = (design.T * grid.sum(0)) @ design - (cross.T / pooled) @ cross
        mean_precision += np.diag(prior_sd**-2)
        # The share of a value that fitting its patient's α leaves free, as in REML.
        free = 1 - weight / pooled[patient]
        scale_precision = _SCALE_INFORMATION * (design.T * np.bincount(cell, free**2)) @ design
        scale_precision += np.eye(beta.size) / LOG_SCALE_SD**2
        alpha_score = np.bincount(patient, score) - alpha / tau**2
        beta_score = design.T @ np.bincount(cell, score) - (beta - prior_mean) / prior_sd**2
        gamma_score = design.T @ np.bincount(cell, robustness * residual**2 - free)
        beta_step = np.linalg.solve(mean_precision, beta_score - cross.T @ (alpha_score / pooled))
        alpha_step = (alpha_score - cross @ beta_step) / pooled
        gamma_step = np.linalg.solve(scale_precision, gamma_score - gamma / LOG_SCALE_SD**2)
        beta, alpha, gamma = (
            value + np.clip(step / 2, -_LARGEST_STEP, _LARGEST_STEP)
            for value, step in ((beta, beta_step), (alpha, alpha_step), (gamma, gamma_step))
        )
        # A scale that collapses, on identical values, would make the information singular.
        gamma = gamma.clip(-4, 6)
        tau = np.sqrt(
            np.sum(alpha**2 + 1 / pooled) / (shape[0] - 1 + (tau / PATIENT_SD_SCALE) ** 2)
        )
    # Least squares on log PPV with these weights has the same score as the model.
    log_ratio = np.log(np.maximum(ppv / mean, 1e-6))
    log_ratio[log_ratio == 0] = 1e-12
    weight *= robustness * np.expm1(log_ratio) / log_ratio
    return Approximation(
        mode=Parameters(beta, gamma, alpha, np.asarray(tau)),
        weights=on_grid(weight),
        offsets=on_grid(weight * (alpha[patient] + log_ratio)),
        mean_precision=mean_precision,
        scale_precision=scale_precision,
    )
