"""Accuracy of `risk develop` with its defaults.

    python benchmarks/risk_accuracy.py [uci_heart | eicu_demo | ist | indo_rct | coverage ...]

Each data set gets the rows, features and missing codes that its baseline.json describes.
"""

import json
import sys

import numpy as np
import polars as pl
from measure import SHARED_DATA, print_table
from scipy.special import expit, logit, ndtri

from physiostat.risk import develop
from physiostat.risk.validation import HeldOut, pool_sites, score_sites

STUDIES = {
    "uci_heart": {"outcome": "num", "event": ["1", "2", "3", "4"]},
    "eicu_demo": {"outcome": "hospitaldischargestatus", "event": ["Expired"]},
    "ist": {"outcome": "ID14"},
    "indo_rct": {"outcome": "outcome", "event": ["1_yes"]},
}


def against_baselines(name):
    folder = SHARED_DATA / "risk" / name
    baseline = json.loads((folder / "baseline.json").read_text())
    table = next(folder.glob("*.csv*"))
    if name == "ist":
        table = pl.read_csv(table, infer_schema=False).filter(SET14D="1")
    codes = {"chol": [0], "trestbps": [0]} if name == "uci_heart" else {}
    features = {
        feature: {"missing_codes": codes.get(feature, [])}
        for feature in baseline["numeric"] + baseline["categorical"]
    }
    study = STUDIES[name] | {"site": baseline["site"], "features": features}
    result = develop(table, config=study, categorical=baseline["categorical"])
    assert (result.model.rows, result.model.events) == (baseline["n"], baseline["events"])
    row = [name]
    for measure in ("auroc", "brier"):
        theirs = [scores[f"mean_{measure}"] for scores in baseline["summary"].values()]
        row += [f"{value:.4f}" for value in (result.sites[measure].mean(), *theirs)]
    return [*row, f"{result.model.validation['auroc']:.3f}"]


def coverage(sizes, tau, runs=400):
    """Sites whose true logit AUROCs are normal around logit 0.75, with 15% events."""
    rng, hits = np.random.default_rng(0), []
    site = np.repeat(np.arange(len(sizes)), sizes)
    for _ in range(runs):
        areas = expit(rng.normal(logit(0.75), tau, len(sizes) + 1))
        y = 1.0 * (rng.random(len(site)) < 0.15)
        risk = expit(rng.normal(size=len(y)) + y * np.sqrt(2) * ndtri(areas)[site] - 2)
        held = HeldOut(y, risk, risk > 0.2, risk)
        found = pool_sites(held, score_sites(held, site, [*map(str, sizes)]), site, False)
        hits.append([found["auroc"].covers(0.75), found["auroc_new_site"].covers(areas[-1])])
    return [f"{len(sizes)} of {min(sizes)} to {max(sizes)}", tau, *np.mean(hits, axis=0)]


def main(parts):
    if names := [part for part in parts if part in STUDIES]:
        header = ["data", "mean AUROC", "logistic", "LightGBM", "mean Brier", "logistic"]
        print_table([*header, "LightGBM", "pooled AUROC"], map(against_baselines, names))
    if "coverage" in parts:
        designs = [(1880, 940, 630, 470), np.geomspace(10, 1500, 20).astype(int)]
        rows = [coverage(sizes, tau) for sizes in designs for tau in (0.0, 0.1, 0.25, 0.5)]
        print_table(["sites and their rows", "τ", "covers the mean", "covers a new site"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or [*STUDIES, "coverage"])
