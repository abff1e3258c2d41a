"""Bias and coverage of k and Q10 in simulated cohorts whose true values are 0.030 and 2.4.

python benchmarks/perfusion_accuracy.py [COHORTS]
"""

import sys

import numpy as np
from measure import print_table

from physiostat import perfusion

PLAIN = {"operations": 963, "variance_sd": 0, "interruptions": False}
SCENARIOS = {
    "exact SvO2": PLAIN | {"sensor_sd_pct": 0},
    "sensor noise": PLAIN,
    "noise, arrests, gaps, unequal variance": {"operations": 963},
    "the same, flow raised as SvO2 falls": {"operations": 963, "feedback": 0.05},
    "no feedback, 100 operations": {"operations": 100},
    "no feedback, 30 operations": {"operations": 30},
    "no feedback, sensor noise 1.5": {"operations": 963, "sensor_sd_pct": 1.5},
}


def describe(estimates, truth, tolerance):
    known = [one for one in estimates if np.isfinite(one.estimate)]
    values = np.array([one.estimate for one in known])
    return [
        f"{values.mean():.3g} ({values.std(ddof=1):.2g})",
        f"{np.sum(np.abs(values / truth - 1) <= tolerance)}/{len(estimates)}",
        f"{sum(one.covers(truth) for one in known)}/{len(known)}",
    ]


def study(options, seeds):
    default, pooled = [], []
    for seed in seeds:
        data = perfusion.simulate(seed=seed, **options).data
        # These options cut short the side analyses, and do not touch k or Q10.
        result = perfusion.fit(data, max_lags=1, repeats=1, split_c=10, seed=seed)
        default.append((result.k, result.q10))
        pooled.append((result.pooled.k, result.pooled.q10))
    k, q10 = zip(*default, strict=True)
    pooled_k, pooled_q10 = np.nanmean([[k.estimate, q.estimate] for k, q in pooled], axis=0)
    k_tolerance = 0.15 if options.get("sensor_sd_pct") == 0 else 0.25
    return [
        *describe(k, 0.03, k_tolerance),
        *describe(q10, 2.4, 0.08),
        f"{pooled_k:.3f}, {pooled_q10:.2f}",
    ]


if __name__ == "__main__":
    cohorts = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    header = ["cohort", "k: mean (SD)", "close", "covered", "Q10: mean (SD)", "close", "covered"]
    rows = [
        [name, *study(options, range(1000 * number, 1000 * number + cohorts))]
        for number, (name, options) in enumerate(SCENARIOS.items(), start=1)
    ]
    print_table([*header, "pooled k, Q10"], rows)
    print("Close: k within 15% (25% with sensor noise); Q10 within 8%.")
