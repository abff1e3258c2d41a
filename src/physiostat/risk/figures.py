"""The figures of a risk model's report."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from physiostat.report.theme import BLUE, GREY, INK, ORANGE, RED, new_figure
from physiostat.risk.columns import Feature
from physiostat.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SITES, MOST_FEATURES = 40, 20


def _label_rows(axes: "Axes", labels: Sequence[str]) -> None:
    short = [label if len(label) <= 48 else label[:47] + "…" for label in labels]
    axes.set_yticks(range(len(labels)), short)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)


def forest(sites: pl.DataFrame, validation: Mapping[str, Estimate]) -> "Figure":
    shown = sites.sort("n", descending=True, maintain_order=True).head(MOST_SITES)
    labels = [f"{s[:28]}  ({e:,}/{n:,})" for s, e, n in shown.select("site", "events", "n").rows()]
    figure, axes = new_figure(height=1.7 + 0.24 * len(labels))
    area, low, high, plain = (
        shown[name].to_numpy() for name in ("auroc", "auroc_low", "auroc_high", "baseline_auroc")
    )
    rows = np.arange(len(labels))
    pooled, new_site = validation["auroc"], validation["auroc_new_site"]
    axes.axvline(0.5, color=GREY, linestyle=":")
    axes.hlines(rows, low, high, color=BLUE)
    axes.plot(area, rows, "o", color=BLUE, markersize=6, label="Model", clip_on=False)
    plain = np.r_[plain, validation["baseline_auroc"].estimate]
    marks = {"color": ORANGE, "markersize": 6, "zorder": 3, "clip_on": False}
    axes.plot(plain, range(len(plain)), "x", label="Plain logistic baseline", **marks)
    for row in rows[np.isnan(area)]:
        axes.text(0.51, row, "one outcome only", va="center", color=GREY, fontsize=8)
    axes.hlines(len(labels), pooled.low, pooled.high, color=INK, linewidth=2.5)
    axes.plot(pooled.estimate, len(labels), "D", color=INK, markersize=7)
    labels.append("Overall")
    if not math.isnan(new_site.low):
        axes.hlines(len(labels), new_site.low, new_site.high, color=RED, linewidth=2.5)
        labels.append("Expected at a new site")
    _label_rows(axes, labels)
    axes.set_xlim(min(0.45, axes.get_xlim()[0]), 1)
    axes.set_xlabel("AUROC in held-out patients")
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def calibration_and_benefit(calibration: pl.DataFrame, decisions: pl.DataFrame) -> "Figure":
    figure, (left, right) = new_figure(1, 2, height=3.8)
    predicted, observed, low, high = 100 * calibration.drop("n").to_numpy().T
    top = min(100, 1.05 * max(high.max(), predicted.max()))
    left.plot([0, top], [0, top], color=GREY, linestyle=":")
    left.vlines(predicted, low, high, color=BLUE, alpha=0.6)
    left.plot(predicted, observed, "o-", color=BLUE)
    left.set(title="Calibration", xlabel="Predicted risk (%)", ylabel="Observed rate (%)")
    left.set(xlim=(0, top), ylim=(0, top))
    threshold, model, baseline, everyone = 100 * decisions.to_numpy().T
    right.plot(threshold, model, color=BLUE, label="Model")
    right.plot(threshold, baseline, color=ORANGE, label="Plain logistic baseline")
    right.plot(threshold, everyone, color=GREY, label="Act for everyone")
    right.axhline(0, color=INK, linewidth=0.8, label="Act for no one")
    best = max(model.max(), everyone.max(), 0.1)
    right.set(title="Decision curve", ylim=(-0.15 * best, 1.1 * best), xlim=(0, threshold[-1]))
    right.set(xlabel="Risk at which you would act (%)", ylabel="Net benefit per 100 patients")
    right.legend()
    return figure


def importance(features: pl.DataFrame) -> "Figure":
    used = features.filter(pl.col("in_model") | (pl.col("importance") != 0))
    shown = used.sort("importance", descending=True, maintain_order=True).head(MOST_FEATURES)
    figure, axes = new_figure(height=0.9 + 0.24 * shown.height)
    rows = range(shown.height)
    axes.barh(rows, shown["importance"], height=0.6, color=BLUE)
    axes.hlines(rows, shown["importance_low"], shown["importance_high"], color=INK, linewidth=1)
    _label_rows(axes, shown["label"].to_list())
    axes.set_xlabel("Rise in log loss when the feature is shuffled")
    return figure


def _swarm(values: np.ndarray, width: float) -> np.ndarray:
    """Offsets within ±0.4 that stack the points which fall in one bin."""
    bins = np.round(values / width)
    order = np.argsort(bins, kind="stable")
    layer = np.empty(len(values))
    layer[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(layer / 2) * (-1) ** layer
    return 0.38 * offsets / max(np.abs(offsets).max(), 4)


def beeswarm(features: Sequence[Feature], rows: np.ndarray, values: np.ndarray) -> "Figure":
    from matplotlib.colors import LinearSegmentedColormap

    order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:MOST_FEATURES]
    figure, axes = new_figure(height=1.2 + 0.3 * len(order))
    across, down, shades = 100 * values[:, order].T, [], []
    for row, j in enumerate(order):
        down.append(row + _swarm(across[row], np.ptp(across) / 150 or 1))
        present = rows[~np.isnan(rows[:, j]), j]
        low, high = np.quantile(present, [0.05, 0.95]) if len(present) else (0, 0)
        shades.append((rows[:, j] - low) / (high - low or 1))
    colours = LinearSegmentedColormap.from_list("value", [BLUE, "#B9A6C9", RED])
    axes.axvline(0, color=GREY, linewidth=0.8)
    points = axes.scatter(
        across, down, c=shades, s=9, linewidths=0, vmin=0, vmax=1, plotnonfinite=True,
        cmap=colours.with_extremes(bad=GREY),
    )  # fmt: skip
    _label_rows(axes, [features[j].label for j in order])
    axes.set_xlabel("Change in the patient's risk (percentage points)")
    bar = figure.colorbar(points, ax=axes, aspect=40, label="Feature's value")
    bar.set_ticks([0, 1], labels=["Low", "High"])
    return figure


def risk_histogram(risk: np.ndarray, threshold: float) -> "Figure":
    figure, axes = new_figure()
    axes.hist(100 * risk, bins=40, range=(0, 100 * max(risk.max(), 1.2 * threshold)), color=BLUE)
    axes.axvline(100 * threshold, color=RED, label="High risk from here")
    axes.set(xlabel="Predicted risk (%)", ylabel="Patients")
    axes.locator_params("y", integer=True)
    axes.legend()
    return figure


def rates_by_site(sites: pl.DataFrame) -> "Figure":
    figure, axes = new_figure(height=1 + 0.35 * min(sites.height, MOST_SITES))
    shown = sites.head(MOST_SITES)
    axes.barh(range(shown.height), 100 * shown["events"] / shown["n"], height=0.6, color=BLUE)
    _label_rows(axes, [f"{site} ({n:,})" for site, n in shown.select("site", "n").rows()])
    axes.set_xlabel("Patients with the outcome (%)")
    return figure
