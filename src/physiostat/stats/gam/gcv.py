"""One smooth curve whose smoothness is chosen by generalised cross-validation, not REML."""

import numpy as np

from physiostat.stats.gam.fit import fit_gam
from physiostat.stats.gam.terms import Cubic


def gcv_residuals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """y less the cubic spline of x that minimises RSS / (n − edf)².

    The score can have several minima. Like mgcv, this goes downhill from a middling smoothness.
    """
    fit = fit_gam({"x": x}, y, [Cubic("x")])
    basis, triangle = np.linalg.qr(fit.design({"x": x}))
    penalty = fit.posterior.factor @ fit.posterior.factor.T - fit.posterior.cross.xx
    # In the eigenvectors of the whitened penalty, every smoothness is a shrinkage of each axis.
    whiten = np.linalg.inv(triangle)
    roughness, axes = np.linalg.eigh(whiten.T @ penalty @ whiten)
    roughness = np.where(np.arange(len(roughness)) < 2, 0, roughness / roughness[-1])
    shrinkage = 1 / (1 + np.logspace(-2, 8, 201)[:, None] * roughness)
    residuals = y - (shrinkage * (y @ basis @ axes)) @ (basis @ axes).T
    edf = shrinkage.sum(axis=1)
    score = np.pad((residuals**2).sum(axis=1) / (len(y) - edf) ** 2, 1, constant_values=np.inf)
    place = 1 + int(np.abs(edf - len(roughness) / 2).argmin())
    while (lower := place - 1 + int(score[place - 1 : place + 2].argmin())) != place:
        place = lower
    return residuals[place - 1]
