"""The two ways to estimate GARIX+: the paper's pooled least squares, and the default."""

from dataclasses import dataclass, replace

import numpy as np

from physiostat.errors import InputError
from physiostat.perfusion.design import Terms
from physiostat.perfusion.levels import (
    LEVEL_TERMS,
    level_columns,
    opening_slopes,
    shrunk_intercepts,
)
from physiostat.perfusion.model import PROFILE_SCORES, GarixModel, Levels
from physiostat.perfusion.segments import Segments
from physiostat.stats.estimate import Estimate
from physiostat.stats.marginal import CrossProducts, solve_penalised
from physiostat.stats.panel import (
    Panel,
    PanelFit,
    fit_at_ratio,
    fit_panel,
    fits_leaving_out,
    independent_columns,
    ratio_quantiles,
)

FEWEST_OPERATIONS = 10
ROWS_PER_TERM = 3
_JACKKNIFE_GROUPS = 40
_OPERATIONS_PER_LEVEL_TERM = 6
_LOWEST_OER = 0.02  # Below it, the noise in logit OER is no longer near linear.


def enough_data(segments: Segments, terms: Terms, published: bool) -> bool:
    enough_rows = len(segments.rows(terms.lags)) >= ROWS_PER_TERM * len(terms.names)
    return enough_rows and (published or len(segments.operations) >= FEWEST_OPERATIONS)


def _kept_columns(gram: np.ndarray, regressors: int) -> np.ndarray:
    kept = independent_columns(gram[:regressors, :regressors])
    if 1 not in kept or gram[-1, -1] == 0:
        raise InputError("OER never changes from one minute to the next, so nothing can be fitted.")
    return kept


def _temperature_spread(segments: Segments, within_operations: bool) -> float:
    owner = segments.operation * within_operations
    means = np.bincount(owner, segments.temp_c) / np.maximum(np.bincount(owner), 1)
    return float(np.std(segments.temp_c - means[owner]))


def _model(
    segments: Segments,
    terms: Terms,
    coef: np.ndarray,
    cov: np.ndarray,
    df: int,
    scale: float,
    levels: Levels | None = None,
) -> GarixModel:
    """A model with the few summaries of its data that its users need."""
    body = np.median(segments.body[segments.starts], axis=0) if terms.by_body else np.ones(2)
    return GarixModel(
        terms=terms,
        coef=coef,
        cov=cov,
        df=df,
        sigma=float(np.sqrt(scale)),
        baseline=np.median(segments.settings, axis=0).round(1),
        ranges=np.quantile(segments.settings, [0.005, 0.995], axis=0).T.round(1),
        typical_body=np.array([float(f"{value:.2g}") for value in body]),
        usual_oer=np.quantile(segments.oer, [0.005, 0.9, 0.995]).round(3),
        temp_spread_c=round(_temperature_spread(segments, levels is not None), 2),
        levels=levels,
    )


def least_squares(segments: Segments, terms: Terms, gram: np.ndarray) -> GarixModel:
    """Ordinary least squares from `gram`, with its usual covariance, as R's `lm` gives."""
    size, rows = len(terms.names), round(gram[0, 0])
    kept = _kept_columns(gram, size)
    fit = solve_penalised(CrossProducts.from_gram(gram[np.ix_(*[np.r_[kept, size]] * 2)], rows))
    coef, cov, scale = np.zeros(size), np.zeros((size, size)), fit.reml_scale(len(kept))
    coef[kept], cov[np.ix_(kept, kept)] = fit.coef, scale * fit.inverse
    return _model(segments, terms, coef, cov, rows - len(kept), scale)


def fit_pooled(segments: Segments, terms: Terms) -> GarixModel:
    """The paper's estimate: one level of demand for all."""
    blocks = segments.split(np.arange(segments.operations[-1] + 1) // 50)
    return least_squares(segments, terms, np.sum([terms.gram(b) for b in blocks], axis=0))


@dataclass(frozen=True)
class _Bundle:
    """Some operations' sums, with each segment's body terms and its share of its operation."""

    panel: Panel
    body: np.ndarray
    share: np.ndarray


def _noise_slopes(segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    """The change in log OER and in logit OER for a fall of one point in SvO2.

    They are taken at a three-minute mean of OER, so that noise does not inflate its own size.
    """
    index = np.arange(len(segments.oer))
    before = index - (segments.position > 0)
    after = index + (segments.position < segments.length - 1)
    oer = (segments.oer[before] + segments.oer + segments.oer[after]) / 3
    oer = oer.clip(_LOWEST_OER, 1 - _LOWEST_OER)
    in_log = 1 / (oer * segments.settings[:, 2])
    return in_log, in_log / (1 - oer)


def _bundle(segments: Segments, terms: Terms, usual_oer: float) -> _Bundle:
    """The panel's columns are the model's, the level terms, the instrument and the response.

    Sensor noise in logit OER grows as 1 / (OER (1 − OER)), and makes successive changes cancel.
    So the instrument is the last change, weighted by how noisy its OER is.
    """
    lags, size, own = terms.lags, len(terms.names), terms.groups[1]
    rows, starts, matrix = segments.rows(lags), segments.starts, terms.matrix(segments)
    sizes = segments.length[starts] - lags - 1
    levels = level_columns(segments, lags)
    recent = (segments.oer[rows] + segments.oer[rows - 1]) / 2
    noisiness = 1 / (1 + (recent * (1 - recent) / (usual_oer * (1 - usual_oer))) ** 2) - 0.5
    instrument = noisiness * matrix[:, own.start]
    columns = np.vstack(
        [matrix.T[:-1], np.repeat(levels.T, sizes, axis=1), instrument, matrix[:, -1]]
    )

    # The noisy columns: log VO2i, the β terms, the instrument, the response, then level terms.
    constant = opening_slopes(levels)
    varying, last = lags + 3, len(columns) - 1
    noisy = np.r_[1, own.start : own.stop, last - 1, last, size + np.array(list(constant))]
    in_log, in_logit = _noise_slopes(segments)
    noise, totals = np.zeros((len(noisy),) * 2), np.zeros((len(noisy), len(in_log)))
    change_column = [varying - 1, *range(1, lags + 1)]
    for back in range(lags + 2):
        # One minute's noise reaches the changes into and out of that minute.
        minutes = rows + 1 - back
        slopes = {}
        if back <= lags:
            slopes[change_column[back]] = in_logit[minutes]
        if back >= 1:
            slopes[change_column[back - 1]] = -in_logit[minutes]
        if back == 1:
            slopes[0] = in_log[minutes]
        if 1 in slopes:
            slopes[varying - 2] = noisiness * slopes[1]
        for place, slope in slopes.items():
            noise[place, list(slopes)] += [slope @ other for other in slopes.values()]
            totals[place][minutes] += slope
    opening = starts + lags
    for place, slope in enumerate(constant.values(), start=varying):
        totals[place, opening] = sizes * slope * in_log[opening]
    sum_noise = np.array([part @ part.T for part in np.split(totals, starts[1:], axis=1)])
    per_row = np.tensordot(1 / sizes, sum_noise, 1)
    noise[varying:], noise[:, varying:] = per_row[varying:], per_row[:, varying:]

    sums = np.add.reduceat(columns, np.cumsum(sizes) - sizes, axis=1).T
    owner = segments.operation[starts]
    return _Bundle(
        Panel(columns @ columns.T, noise, sizes, sums, sum_noise, noisy),
        np.column_stack([np.ones(len(starts)), terms.body_columns(segments.body[starts])]),
        sizes / np.bincount(owner, sizes)[owner],
    )


def _typical_patient(
    cohort: _Bundle, fit: PanelFit, kept: np.ndarray, terms: Terms
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Move the mean of the levels, by age and weight if asked, into the model's own terms.

    Gives the model's coefficients, the level terms', what was moved, and the levels' variance.
    """
    panel, share = cohort.panel, cohort.share
    size, own = len(terms.names), kept < len(terms.names)
    coef = np.zeros(size + len(LEVEL_TERMS))
    coef[kept] = fit.coef
    prior = panel.sums[:, :-2] @ (fit.coef * ~own) / panel.sizes
    residual_sums = panel.sums[:, -1] - panel.sums[:, :-2] @ (fit.coef * own)
    levels = shrunk_intercepts(prior, residual_sums, panel.sizes, fit.ratio)
    stop = terms.groups[0].stop
    targets = np.r_[0, stop - cohort.body.shape[1] + 1 : stop]
    body = cohort.body * np.isin(targets, kept)
    moved = np.linalg.lstsq(body * np.sqrt(share)[:, None], levels * np.sqrt(share))[0]
    coef[targets] += moved
    variance = np.average((prior - body @ moved) ** 2, weights=share) + fit.ratio * fit.scale
    return coef[:size], coef[size:], moved, float(variance)


def fit_levels(
    segments: Segments, terms: Terms, sensor_sd_pct: float | None, rng: np.random.Generator
) -> GarixModel:
    """The default estimate.

    Its uncertainty has two parts: the profile of the levels' variance, with which k moves, and
    the jackknife over bundles of operations at the best variance.
    """
    usual_oer = float(np.median(segments.oer))
    bundles = [_bundle(b, terms, usual_oer) for b in segments.bundles(_JACKKNIFE_GROUPS, rng)]
    level_terms = np.clip(len(segments.operations) // _OPERATIONS_PER_LEVEL_TERM, 5, None)
    gram = np.sum([bundle.panel.gram for bundle in bundles], axis=0)
    kept = _kept_columns(gram, len(terms.names) + min(level_terms, len(LEVEL_TERMS)))
    parts = [bundle.panel.with_regressors(kept) for bundle in bundles]
    known = None if sensor_sd_pct is None else sensor_sd_pct**2

    whole = Panel.joined(parts)
    cohort = _Bundle(
        whole,
        np.concatenate([bundle.body for bundle in bundles]),
        np.concatenate([bundle.share for bundle in bundles]),
    )
    fit = fit_panel(whole, known)
    coef, level_coef, moved, level_variance = _typical_patient(cohort, fit, kept, terms)
    bundle_of = np.repeat(np.arange(len(parts)), [len(part.sizes) for part in parts])
    replicates = []
    for left_out, refit in enumerate(fits_leaving_out(whole, parts, fit.ratio, known)):
        rest = replace(cohort, share=cohort.share * (bundle_of != left_out))
        replicates.append(
            np.r_[_typical_patient(rest, refit, kept, terms)[0], refit.noise_variance]
        )
    cov = np.cov(replicates, rowvar=False, bias=True) * (len(bundles) - 1)
    noise = Estimate.from_se(fit.noise_variance, np.sqrt(cov[-1, -1]))
    sensor = Estimate(*np.sqrt(np.clip([noise.estimate, noise.low, noise.high], 0, None)).tolist())
    profile = [
        _typical_patient(cohort, fit_at_ratio(whole, ratio, fit.noise_variance), kept, terms)[0]
        for ratio in ratio_quantiles(whole, fit, PROFILE_SCORES)
    ]
    levels = Levels(
        level_coef,
        moved,
        fit.ratio,
        np.sqrt(level_variance),
        np.array(profile) - coef,
        sensor,
        bool(fit.capped),
    )
    return _model(segments, terms, coef, cov[:-1, :-1], len(bundles) - 1, fit.scale, levels)
