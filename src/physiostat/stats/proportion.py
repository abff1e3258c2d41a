"""A proportion with Wilson's interval."""

import math

import numpy as np

from physiostat.stats.estimate import Z95, Estimate


def proportion(hits: np.ndarray, clusters: np.ndarray | None = None) -> Estimate:
    """The share of `hits`. With `clusters`, the sample shrinks by its design effect.

    Where all rows agree the design effect is unknown, and each cluster counts once.
    """
    if not hits.size:
        return Estimate(math.nan, math.nan, math.nan)
    share, size = float(hits.mean()), float(hits.size)
    if clusters is not None:
        sums = np.bincount(np.unique(clusters, return_inverse=True)[1], hits - share)
        if sums.size == 1 or share in (0, 1):
            size = sums.size
        elif sums.size < hits.size and sums.any():
            variance = sums.size / (sums.size - 1) * (sums @ sums) / size**2
            size = min(size, float(share * (1 - share) / variance))
    pull = Z95**2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half)))
