"""Held-out predictions scored by site, pooled over sites, and by sex and age."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from physiostat.risk.columns import SMALLEST_GROUP, level_keys
from physiostat.stats import roc
from physiostat.stats.calibration import (
    calibration_slope,
    log_losses,
    log_odds_from_risk,
    risk_from_log_odds,
)
from physiostat.stats.estimate import Z95, Estimate
from physiostat.stats.meta import UNKNOWN, Pooled, pool

_AGE_BREAKS = (45, 65, 80)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each row as predicted by the model that never saw its site (or, at one site, its fold)."""

    y: np.ndarray
    risk: np.ndarray
    high: np.ndarray
    baseline: np.ndarray

    def rows(self, chosen: np.ndarray) -> "HeldOut":
        return HeldOut(**{name: values[chosen] for name, values in vars(self).items()})

    def ratios(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The measures that are one sum over rows divided by another."""
        y, high, every = self.y, self.high, np.ones(len(self.y))
        return {
            "brier": ((self.risk - y) ** 2, every),
            "log_loss": (log_losses(log_odds_from_risk(self.risk), y), every),
            "sensitivity": (high * y, y),
            "specificity": (~high * (1 - y), 1 - y),
            "accuracy": (1.0 * (high == y), every),
            "ppv": (high * y, 1.0 * high),
            "npv": (~high * (1 - y), 1.0 * ~high),
            "baseline_brier": ((self.baseline - y) ** 2, every),
        }


def _area(risk: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    return roc.delong(risk, y) if 0 < y.mean() < 1 else (math.nan, math.nan)


def _model_variance(area: float, events: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The variance of an AUROC from its size and the counts alone (Newcombe 2006)."""
    extra = (events + others) / 2 - 1
    spread = 1 + extra * ((1 - area) / (2 - area) + area / (1 + area))
    return area * (1 - area) * spread / (events * others)


def _area_interval(area: float, variance: float, events: int, others: int) -> tuple[float, float]:
    """On the logit scale; for few events, the areas that Newcombe's variance cannot reject."""
    if math.isnan(area):
        return math.nan, math.nan
    if min(events, others) >= SMALLEST_GROUP and variance > 0:
        half = Z95 * math.sqrt(variance) / (area * (1 - area))
        return tuple(risk_from_log_odds(log_odds_from_risk(np.array(area)) + [-half, half]))
    grid = np.linspace(0, 1, 2001)
    fits = (grid - area) ** 2 <= Z95**2 * _model_variance(grid, events, others)  # type: ignore[arg-type]
    return grid[fits].min(initial=area), grid[fits].max(initial=area)


def score(held: HeldOut) -> dict[str, float]:
    """One row of `sites.csv`, without its name."""
    n, events = len(held.y), int(held.y.sum())
    (area, variance), baseline = _area(held.risk, held.y), _area(held.baseline, held.y)
    low, high = _area_interval(area, variance, events, n - events)
    enough = min(events, n - events) >= SMALLEST_GROUP
    slope = calibration_slope(held.risk, held.y) if enough else (math.nan, math.nan)
    ratios = {
        name: top.sum() / bottom.sum() if bottom.any() else math.nan
        for name, (top, bottom) in held.ratios().items()
    }
    return {
        "n": n,
        "events": events,
        "auroc": area,
        "brier": ratios.pop("brier"),
        "auroc_low": low,
        "auroc_high": high,
        "auroc_se": math.sqrt(variance),
        "expected": held.risk.sum(),
        "observed_over_expected": events / held.risk.sum(),
        "calibration_slope": slope[0],
        "calibration_slope_se": math.sqrt(slope[1]),
        "youden": ratios["sensitivity"] + ratios["specificity"] - 1,
        **ratios,
        "baseline_auroc": baseline[0],
        "baseline_auroc_se": math.sqrt(baseline[1]),
    }


def score_sites(held: HeldOut, site: np.ndarray, names: Sequence[str]) -> pl.DataFrame:
    rows = [{"site": name, **score(held.rows(site == k))} for k, name in enumerate(names)]
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)


def pool_aurocs(sites: pl.DataFrame, column: str, common: bool) -> Pooled:
    """Meta-analysis of logit AUROC.

    With few events DeLong's variance is erratic, and the logit of a perfect score infinite.
    Such a site enters by the logit's tangent at the typical AUROC, with Newcombe's variance.
    """
    scored = sites.drop_nulls(column)
    if scored.is_empty():
        return Pooled(UNKNOWN, UNKNOWN, math.nan)
    area, se, events, n = scored.select(column, f"{column}_se", "events", "n").to_numpy().T
    typical = float(np.average(area, weights=events * (n - events) / n).clip(1e-4, 1 - 1e-4))
    large = (np.minimum(events, n - events) >= 3 * SMALLEST_GROUP) & (se > 0)
    at = np.where(large, area, typical)
    variances = np.where(large, se**2, _model_variance(typical, events, n - events))
    logits = log_odds_from_risk(at) + (area - at) / (at * (1 - at))
    pooled = pool(logits, variances / (at * (1 - at)) ** 2, common=common)
    return pooled.transformed(lambda logit: float(risk_from_log_odds(np.array(logit))))


def _pool_observed_over_expected(sites: pl.DataFrame, common: bool) -> Pooled:
    """Meta-analysis of log O/E, with sites of few events on the tangent as above."""
    observed, expected, n = sites.select("events", "expected", "n").to_numpy().T
    typical = max(observed.sum(), 0.5) / expected.sum()
    at = np.where(observed >= 3 * SMALLEST_GROUP, observed, typical * expected)
    logs = np.log(at / expected) + (observed - at) / at
    variances = np.maximum(1 - at / n, 1 / n) / at
    return pool(logs, variances, common=common).transformed(math.exp)


def _ratio(top: np.ndarray, bottom: np.ndarray, site: np.ndarray | None, most: float) -> Estimate:
    """Σ top / Σ bottom, with the wider of the intervals that rows and that sites give."""
    from scipy.special import stdtrit

    if not bottom.any():
        return UNKNOWN
    value = top.sum() / bottom.sum()
    residuals = (top - value * bottom) / bottom.sum()
    # Two rows' worth of doubt keeps the interval open when a proportion is 0 or 1.
    half = max(Z95 * np.linalg.norm(residuals), 2 / bottom.sum() * (value in (0, 1)))
    if site is not None and (counted := np.bincount(site, bottom) > 0).sum() > 1:
        share = np.bincount(site, bottom)[counted] / bottom.sum()
        sums = np.bincount(site, residuals)[counted] / np.sqrt(1 - share)
        half = max(half, stdtrit(len(share) - 1, 0.975) * np.linalg.norm(sums))
    return Estimate(float(value), max(float(value - half), 0.0), min(float(value + half), most))


def _plain_mean(values: pl.Series) -> Estimate:
    from scipy.special import stdtrit

    known = values.drop_nulls().to_numpy()
    if len(known) < 2:
        return Estimate(float(known[0]), math.nan, math.nan) if len(known) else UNKNOWN
    half = stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / math.sqrt(len(known))
    return Estimate(*map(float, np.clip(known.mean() + np.array([0, -half, half]), 0, 1)))


def pool_sites(
    held: HeldOut, sites: pl.DataFrame, site: np.ndarray | None, published: bool
) -> dict[str, Estimate]:
    """`site` is None where the rows of `sites` are folds of one site."""
    common = site is None
    slopes = sites.select("calibration_slope", pl.col("calibration_slope_se") ** 2).to_numpy().T
    pooled = {
        "auroc": pool_aurocs(sites, "auroc", common),
        "baseline_auroc": pool_aurocs(sites, "baseline_auroc", common),
        "calibration_slope": pool(slopes[0], slopes[1], common=common),
        "observed_over_expected": _pool_observed_over_expected(sites, common),
    }
    found = {name: result.mean for name, result in pooled.items()}
    for name, (top, bottom) in held.ratios().items():
        found[name] = _ratio(top, bottom, site, math.inf if name == "log_loss" else 1.0)
    found |= {f"{name}_new_site": result.new_study for name, result in pooled.items()}
    averaged = ["auroc", "brier", "baseline_auroc", "baseline_brier"]
    found |= {f"mean_{name}": _plain_mean(sites[name]) for name in averaged}
    if published:
        found["meta_auroc"] = found["auroc"]
        averaged += ["sensitivity", "specificity", "accuracy"]
        found |= {name: _plain_mean(sites[name]) for name in averaged}
    return found


def _subgroups(sex: pl.Series | None, age: pl.Series | None) -> Iterator[tuple[str, np.ndarray]]:
    if sex is not None and (keys := level_keys(sex)).n_unique() <= 6:
        for key in keys.drop_nulls().unique().sort():
            name = key if sex.dtype.is_numeric() else str(sex.filter(keys == key).min())
            yield f"Sex {name}", (keys == key).fill_null(False).to_numpy()
    if age is not None:
        years = age.to_numpy()
        for low, high in zip((0, *_AGE_BREAKS), (*_AGE_BREAKS, math.inf), strict=True):
            span = f"{low} and over" if high == math.inf else f"{low} to {high - 1}"
            yield f"Age {span if low else f'under {high}'}", (years >= low) & (years < high)


def score_subgroups(held: HeldOut, sex: pl.Series | None, age: pl.Series | None) -> pl.DataFrame:
    groups = ((name, chosen) for name, chosen in _subgroups(sex, age) if chosen.any())
    rows = [{"group": name, **score(held.rows(chosen))} for name, chosen in groups]
    return pl.DataFrame(rows).fill_nan(None)
