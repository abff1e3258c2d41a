"""Interval coverage and calibration of the fluids analyses, on simulated truth."""

from statistics import NormalDist

import numpy as np
from measure import print_table

from physiostat import fluids
from physiostat.fluids import designs
from physiostat.fluids.planning import Scenario
from physiostat.fluids.ventilator_simulation import RATIOS
from physiostat.stats import roc
from physiostat.stats.agreement import bland_altman

STUDIES = 1000


def percent(hits):
    return f"{np.mean(hits):.1%}"


def auc_coverage(rng):
    rows = []
    for cases, controls, area in [(10, 40, 0.75), (25, 25, 0.75), (25, 25, 0.9), (100, 100, 0.8)]:
        outcome = np.arange(cases + controls) < cases
        shift = 2**0.5 * NormalDist().inv_cdf(area) * outcome
        hits = [roc.auc_interval(rng.normal(shift), outcome).covers(area) for _ in range(4000)]
        rows.append([f"{cases} + {controls}", area, percent(hits)])
    print_table(["responders + others", "true AUC", "coverage"], rows)


def agreement_coverage(rng):
    rows = []
    for patients, repeats in [(10, 1), (20, 1), (50, 1), (200, 1), (20, 5)]:
        subject = np.arange(patients).repeat(repeats)
        hits = []
        for _ in range(STUDIES):
            difference = rng.normal(0, 0.6, patients)[subject] + rng.normal(0, 0.8, subject.size)
            for widen in (True, False):
                found = bland_altman(
                    difference, 0 * difference, subject, rng, resamples=1000, widen=widen
                )
                hits += [found.bias.covers(0), found.upper_limit.covers(1.96)]
        rows.append([f"{patients} × {repeats}", *map(percent, np.reshape(hits, (-1, 4)).T)])
    print_table(["patients × pairs", "bias", "limit", "bias, published", "limit, published"], rows)


def error_alone(rng):
    """With no true response, the observed AUC should lie in the error-alone range."""
    rows = []
    for design in ("independent", "common"):
        hits = []
        for _ in range(300):
            volumes = Scenario(0, 0, 0.3, 3, design).draw(50, rng)
            scores = fluids.challenge(volumes, responder_pct=0).scores
            hits.append(
                [
                    scores[n].error_only.covers(scores[n].auc.estimate)
                    for n in ("coupled", "remainder")
                ]
            )
        rows.append([design, *map(percent, np.transpose(hits))])
    print_table(["design, 50 patients", "full response in range", "remainder in range"], rows)


def published_challenge(rng):
    rows = []
    for name, mean, sd, threshold in [("none", 0, 0, 0), ("15% (SD 10%)", 15, 10, 15)]:
        areas = []
        for _ in range(STUDIES):
            volumes = Scenario(mean, sd, 0.3, 3, "independent").draw(2000, rng)
            mini = designs.mini_response_pct(volumes)
            areas.append(
                [roc.auc(mini, d.outcome_pct(volumes) > threshold) for d in designs.DESIGNS]
            )
        rows.append([name, *(f"{a.mean():.3f} (SD {a.std():.3f})" for a in np.transpose(areas))])
    print_table(["true response", *(design.title for design in designs.DESIGNS)], rows)


def ventilator_coverage(studies=20):
    ratios, readings = [], []
    for seed in range(studies):
        fit = fluids.ventilator(fluids.simulate_ventilator(seed=seed).data, draws=500, seed=seed)
        ratios += [r.covers(RATIOS[method][term]) for (method, term), r in fit.effects.items()]
        new = fluids.simulate_ventilator(patients=10, seed=1000 + seed).wide
        low = new.filter(vt_ml_per_kg=6, rr_per_min=24)["ppv_gam"]
        for before, after in zip(low, new.filter(vt_ml_per_kg=10)["ppv_gam"], strict=True):
            converted = fluids.convert(fit, ppv_pct=before, vt=6, rr=24, method="gam")
            readings.append(converted.new_reading_pct.covers(after))
    header = ["studies of 50 patients", "ratios covered", "new readings covered"]
    print_table(header, [[studies, percent(ratios), percent(readings)]])


if __name__ == "__main__":
    for study in (auc_coverage, agreement_coverage, error_alone, published_challenge):
        study(np.random.default_rng(0))
    ventilator_coverage()
