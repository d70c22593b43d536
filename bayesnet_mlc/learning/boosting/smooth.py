"""The start of boosting: a smooth, penalised term for each feature.

Trees are poor at gentle slopes, and at categories whose states have a few rows each. Here the bins
of a number share a few functions, and the states of a category are pulled towards their mean.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.isotonic import isotonic_regression

from bayesnet_mlc._typing import Floats, Matrix
from bayesnet_mlc.learning.boosting.rounds import Sums
from bayesnet_mlc.learning.boosting.terms import Coded, Terms
from bayesnet_mlc.learning.boosting.views import View
from bayesnet_mlc.learning.partitions import Partitions

_N_WAVES = 12
"""Cosines of a number's rank. Each is divided by its frequency, as under a random walk."""
_MOST_CENTRED = 32
"""A wider category keeps its sparse indicators."""
_N_UPDATES, _LBFGS = 4, {"maxiter": 7, "ftol": 1e-5, "maxcor": 6}
"""Estimates of the prior variances, and the steps after each. Trees take up what is left."""
_FIRST_VARIANCE, _CLASS_VARIANCE = 0.1, 100.0
"""Where the features' priors start, and that of the constant, which only keeps it finite."""
_SHARED_FREEDOM = 2.0
"""The typical variance of all features counts for so many coefficients in that of each."""


def smooth_terms(
    views: Sequence[View], sample: Coded, parts: Partitions[Coded], n_folds: int, n_jobs: int | None
) -> list[Floats]:
    """Give the constant, and then each feature's term, as folds × states and a gap × logits."""
    counts = [sample.counts(view) for view in views[1:]]
    bases = [np.ones((1, 1)), *map(_basis, views[1:], counts)]
    terms = Terms(parts, [[], *([view] for view in views[1:])], n_jobs)
    values = _regression(bases, terms.sums, n_folds, 1 if views[0].size == 2 else views[0].size)
    tables = np.split(values, np.cumsum(terms.sizes[:-1]), axis=1)
    for view, weights, table in zip(views[1:], counts, tables[1:], strict=True):
        for own in table[:, : view.n_ordered, 0] if view.sign else ():
            own[:] = isotonic_regression(
                own, sample_weight=weights[: len(own)] + 1, increasing=view.sign > 0
            )
    return tables


def _basis(view: View, counts: Floats) -> Matrix:
    """Give states and a gap × functions, whose coefficients all have the same prior."""
    n_ordered = view.n_ordered if view.n_ordered > 2 else 0
    if not n_ordered and view.size > _MOST_CENTRED:
        return sparse.eye_array(view.size + 1, view.size)
    functions = np.eye(view.size + 1, view.size)[:, n_ordered:]
    if n_ordered:
        shares = (counts[:n_ordered] + 1) / (counts[:n_ordered] + 1).sum()
        ranks, waves = shares.cumsum() - shares / 2, np.arange(1, min(n_ordered, _N_WAVES))
        curves = np.column_stack(
            [
                _centres(view, shares),
                np.cos(np.pi * np.outer(ranks, waves)) / waves,
            ]
        )
        functions = np.hstack([np.pad(curves, ((0, view.size + 1 - n_ordered), (0, 0))), functions])
    # Centred and uncorrelated functions have the same prior, and are far quicker to fit.
    functions[:-1] -= np.average(functions[:-1], axis=0, weights=counts[:-1] + 1)
    return functions @ np.linalg.eigh(functions.T @ (counts[:, None] * functions))[1]


def _centres(view: View, shares: Floats) -> Floats:
    """Give a typical number for each ordered state, in standard deviations from the mean."""
    cuts = np.array(view.variable.cuts or np.arange(1.0, view.n_ordered))
    cuts /= np.abs(cuts).max()  # Sums of the largest floats would overflow.
    centres = np.r_[
        1.5 * cuts[0] - cuts[1] / 2, (cuts[1:] + cuts[:-1]) / 2, 1.5 * cuts[-1] - cuts[-2] / 2
    ]
    centres -= shares @ centres
    return centres / (np.sqrt(shares @ centres**2) or 1.0)


def _regression(
    bases: Sequence[Matrix], sums_of: Callable[[Floats, bool], Sums], n_folds: int, n_logits: int
) -> Floats:
    """Fit a penalised logistic regression on each fold, and give folds × cells × logits.

    Each term's prior variance is estimated from its own coefficients and those of the others
    (MacKay, Neural Computation 4, 1992).
    """
    basis = sparse.block_diag([sparse.coo_array(own) for own in bases], "csr")
    across, squared = basis.T.tocsr(), basis.power(2).T.tocsr()
    owners = np.repeat(np.arange(len(bases)), [own.shape[1] for own in bases])
    variances = np.full(len(bases), _FIRST_VARIANCE)
    found = np.zeros((len(owners), n_folds * n_logits))

    def values(coefficients: Floats) -> Floats:
        return (basis @ coefficients).reshape(-1, n_folds, n_logits).transpose(1, 0, 2).copy()

    def by_function(functions: Matrix, part: slice) -> Floats:
        return functions @ np.hstack([own[:, part] for own in sums.by_cell])

    def objective(scaled: Floats, scale: Floats, penalties: Floats) -> tuple[float, Floats]:
        nonlocal sums
        coefficients = scale * scaled.reshape(scale.shape)
        sums, pull = sums_of(values(coefficients), True), penalties * coefficients
        slope = pull - by_function(across, slice(n_logits))
        return sums.totals[:, 1].sum() + np.vdot(pull, coefficients) / 2, (scale * slope).ravel()

    sums = sums_of(values(found), False)
    for update in range(_N_UPDATES):
        curvatures = by_function(squared, slice(n_logits, -1))
        if update:
            settled = curvatures / (curvatures + 1 / variances[owners, None])
            freedom = np.bincount(owners, settled.sum(axis=1)) / n_folds
            freedom *= max(1, n_logits - 1) / n_logits
            spread = np.bincount(owners, (found**2).sum(axis=1)) / n_folds
            usual = np.exp(
                np.log((spread + _FIRST_VARIANCE) / (freedom + 1))[1:].sum()
                / max(1, len(bases) - 1)
            )
            variances = (spread + _SHARED_FREEDOM * usual) / (freedom + _SHARED_FREEDOM)
        variances[0] = _CLASS_VARIANCE
        penalties = 1 / variances[owners, None]
        scale = (curvatures + penalties) ** -0.5
        start = (found / scale).ravel()
        best = minimize(objective, start, (scale, penalties), "L-BFGS-B", True, options=_LBFGS)
        found = scale * best.x.reshape(scale.shape)
    return values(found)
