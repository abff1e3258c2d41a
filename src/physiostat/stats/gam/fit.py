"""Fit a Gaussian additive model.

y = α + Σ f_j(x) + ε,    ε independent or AR(1)
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, hstack
from threadpoolctl import threadpool_limits

from physiostat.errors import InputError, check_range
from physiostat.stats.gam.blocks import Block, Data, take_rows
from physiostat.stats.gam.model import AdditiveFit, read_variables
from physiostat.stats.gam.reml import MAX_AR1, Criterion, ar1_weights, minimise
from physiostat.stats.gam.terms import Factor, Term, check_coefficients
from physiostat.stats.marginal import CrossProducts, solve_penalised

_ROWS_AT_ONCE = 50_000


def fit_gam(
    data: Mapping[str, ArrayLike],
    y: ArrayLike,
    terms: Sequence[Term],
    *,
    gamma: float = 1.0,
    ar1: float | Literal["estimate"] = 0.0,
    starts: ArrayLike | None = None,
    folds: ArrayLike | None = None,
) -> AdditiveFit:
    """Fit `y` to `terms` of the variables in `data`, choosing smoothness by REML.

    gamma: above 1, each row counts as 1/gamma of a row in that choice, which smooths more.
    ar1: the correlation of each residual with the one in the row before.
    starts: true in the rows that begin a new series, and so do not follow the row before.
    folds: a label for each row. Standard errors are then at least those of a jackknife over
        these few groups of rows, which needs no model of the noise within a group.
    """
    check_range("gamma", gamma, 0.1, 1000)
    if isinstance(ar1, str) and ar1 != "estimate":
        raise InputError(f"ar1 is {ar1!r}; it must be 'estimate' or a correlation.")
    if ar1 != "estimate":
        check_range("ar1", ar1, -MAX_AR1, MAX_AR1)
    terms = with_level_means(terms)
    variables = read_variables(data, terms)
    response = np.asarray(y, dtype=float)
    n = len(next(iter(variables.values())))
    if response.shape != (n,) or not np.isfinite(response).all():
        raise InputError(f"The response must be {n} finite numbers, one for each row.")
    follows = np.ones(n, dtype=bool) if starts is None else ~np.asarray(starts, dtype=bool)
    follows[:1] = False

    blocks = [block for term in terms for block in term.blocks(variables)]
    edges = np.cumsum([1, *(block.size for block in blocks)])
    check_coefficients(edges[-1])
    spans = [slice(*pair) for pair in zip(edges[:-1], edges[1:], strict=True)]
    mean = float(response.mean())
    local = _local_grams(blocks, variables, response - mean, follows, ar1)
    criterion = Criterion(
        np.stack([_reduce(blocks, gram) for gram in local]),
        n,
        int(follows.sum()),
        np.vstack(
            [_widen(b.penalties, span, edges[-1]) for b, span in zip(blocks, spans, strict=True)]
        ),
        np.array([block.min_sp for block in blocks for _ in block.penalties]),
        gamma,
    )
    _check_identified(criterion)
    # A thousandth in log-likelihood changes nothing; go further only where steps are cheap.
    tolerance = 1e-7 if edges[-1] < 300 else 2e-3
    # NumPy's and SciPy's BLAS threads slow each other down; small fits never wake them.
    with threadpool_limits(1, "blas") if edges[-1] >= 100 else nullcontext():
        optimum = minimise(criterion, _start(criterion, blocks, spans, local[0]), tolerance)

    sp, posterior = criterion.sp(optimum.theta), optimum.fit
    penalty = sp @ criterion.penalties
    edf = 1 - posterior.inverse.diagonal() * penalty
    owners = np.array([block.term for block in blocks for _ in block.penalties], dtype=str)
    rss = max(posterior.penalised_rss - penalty @ posterior.coef**2, 1e-9 * posterior.penalised_rss)
    coef = posterior.coef.copy()
    coef[0] += mean
    rho = float(np.tanh(optimum.theta[-1]) if ar1 == "estimate" else ar1)
    jackknife = np.zeros((0, len(coef)))
    if folds is not None:
        crosses = _fold_crosses(blocks, variables, response - mean, follows, rho, np.asarray(folds))
        jackknife = _jackknife(crosses, penalty)
    return AdditiveFit(
        terms=tuple(terms),
        blocks=tuple(zip(blocks, spans, strict=True)),
        coef=coef,
        posterior=posterior,
        coef_edf=edf,
        sp={term.name: sp[owners == term.name] for term in terms},
        scale=float(rss / max(n - edf.sum(), 1e-9 * n)),
        ar1=rho,
        jackknife=jackknife,
        converged=optimum.converged,
    )


def with_level_means(terms: Sequence[Term]) -> list[Term]:
    """Curves by level are centred, so the levels need means of their own."""
    if not terms or not all(isinstance(term, Term) for term in terms):
        raise InputError("terms must be a list of one or more terms, such as [Cubic('time_s')].")
    names = [term.name for term in terms]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} has more than one term; it must have one.")
    factors = dict.fromkeys(name for term in terms for name in term.factors)
    return [*terms, *(Factor(name) for name in factors if name not in names)]


def _local_grams(
    blocks: Sequence[Block], data: Data, y: np.ndarray, follows: np.ndarray, ar1: float | str
) -> list[np.ndarray]:
    """Z'Z for Z = [1, local bases, y], whitened; or the three lagged products behind it."""
    widths = [1, *(block.width for block in blocks), 1]
    grams = [np.zeros((sum(widths), sum(widths))) for _ in range(3 if ar1 else 1)]
    for start in range(0, len(y), _ROWS_AT_ONCE):
        # Each batch but the first takes in one earlier row, for the lag.
        skip = int(start > 0)
        rows = slice(start - skip, start + _ROWS_AT_ONCE)
        part, values = take_rows(data, rows), y[rows, None]
        ones = csr_array(np.ones_like(values))
        z = hstack([ones, *(block.basis(part) for block in blocks), csr_array(values)], "csr")
        own = z[1:] if skip else z
        whole = (own.T @ own).toarray()
        grams[0] += whole
        if ar1:
            later = np.flatnonzero(follows[rows][1:]) + 1
            lagged = (z[later].T @ z[later - 1]).toarray()
            grams[1] += lagged + lagged.T
            # ρ² weighs rows with a successor by +1, and rows with no predecessor by −1.
            first = ~follows[rows]
            last = ~np.append(follows, False)[start - skip + 1 :][: len(values)]
            for ends in (first, last):
                edge = z[np.flatnonzero(ends[skip:]) + skip]
                grams[2] -= (edge.T @ edge).toarray()
            grams[2] += whole
    if isinstance(ar1, str) or not ar1:
        return grams
    weights = ar1_weights(np.arctanh(ar1))[0]
    return [weights[0] * grams[0] + weights[1] * grams[1] + weights[2] * grams[2]]


def _reduce(blocks: Sequence[Block], gram: np.ndarray) -> np.ndarray:
    """From the local bases to the coefficients, on both sides."""
    for _ in range(2):
        parts, start = [gram[:1]], 1
        for block in blocks:
            parts.append(block.reduce(gram[start : start + block.width]))
            start += block.width
        gram = np.vstack([*parts, gram[-1:]]).T
    return gram


def _fold_crosses(
    blocks: Sequence[Block],
    data: Data,
    y: np.ndarray,
    follows: np.ndarray,
    rho: float,
    folds: np.ndarray,
) -> list[CrossProducts]:
    crosses = []
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        linked = follows[rows] & (np.diff(rows, prepend=-2) == 1)
        (gram,) = _local_grams(blocks, take_rows(data, rows), y[rows], linked, rho)
        crosses.append(CrossProducts.from_gram(_reduce(blocks, gram), len(rows)))
    return crosses


def _jackknife(crosses: Sequence[CrossProducts], penalty: np.ndarray) -> np.ndarray:
    """J, with J'J the jackknife covariance of the coefficients at fixed smoothness."""
    whole = sum(crosses[1:], crosses[0])
    coefs = np.array([solve_penalised(whole - cross, np.diag(penalty)).coef for cross in crosses])
    return (coefs - coefs.mean(axis=0)) * np.sqrt(1 - 1 / len(crosses))


def _widen(penalties: np.ndarray, span: slice, size: int) -> np.ndarray:
    wide = np.zeros((len(penalties), size))
    wide[:, span] = penalties
    return wide


def _check_identified(criterion: Criterion) -> None:
    free = np.flatnonzero(~criterion.penalties.any(axis=0))
    if criterion.residual_df <= 0:
        least = int(criterion.gamma * len(free)) + 1
        raise InputError(f"There are {criterion.n} rows; this model needs at least {least}.")
    gram = criterion.grams[0][np.ix_(free, free)]
    sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    if np.linalg.eigvalsh(gram / sizes / sizes[:, None])[0] < 1e-11:
        raise InputError(
            "The terms cannot be told apart: one's straight line or level means repeat "
            "another's. Drop one of them."
        )


def _start(
    criterion: Criterion, blocks: Sequence[Block], spans: Sequence[slice], local: np.ndarray
) -> np.ndarray:
    """Each penalty starts as large as the information that it competes with."""
    theta, position = [], 1
    information, local_information = criterion.grams[0].diagonal(), local.diagonal()
    for block, span in zip(blocks, spans, strict=True):
        # An adaptive term's coefficients are differences, which overstate it.
        bound = 4 * local_information[position : position + block.width].sum()
        position += block.width
        theta += list(np.log(min(information[span].sum(), bound) / block.penalties.sum(axis=1)))
    if not criterion.estimates_ar1:
        return np.array(theta)
    residual = np.append(-criterion.evaluate(np.array([*theta, 0]))[1].coef, 1)
    squares, lagged = (residual @ gram @ residual for gram in criterion.grams[:2])
    return np.array([*theta, np.arctanh(np.clip(lagged / max(2 * squares, 1e-300), -0.99, 0.99))])
