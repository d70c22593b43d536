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
from bayesnet_mlc.learning.boosting.rounds import CURVATURES, ERRORS, Sums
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
    """Give the constant, and then each feature's term, as states and a gap × folds × logits."""
    counts = [sample.counts(view) for view in views[1:]]
    bases = [np.ones((1, 1)), *map(_basis, views[1:], counts)]
    terms = Terms(parts, [[], *([view] for view in views[1:])], n_jobs)
    values = _regression(bases, terms.sums, n_folds, 1 if views[0].size == 2 else views[0].size)
    tables = np.split(values, np.cumsum(terms.sizes[:-1]))
    for view, weights, table in zip(views[1:], counts, tables[1:], strict=True):
        for own in table[: view.n_ordered, :, 0].T if view.sign else ():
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
        curves = np.column_stack(
            [_centres(view, counts[:n_ordered] + 1), _waves(counts[:n_ordered])]
        )
        functions = np.hstack([np.pad(curves, ((0, view.size + 1 - n_ordered), (0, 0))), functions])
    # Centred and uncorrelated functions have the same prior, and are far quicker to fit.
    functions[:-1] -= np.average(functions[:-1], axis=0, weights=counts[:-1] + 1)
    return functions @ np.linalg.eigh(functions.T @ (counts[:, None] * functions))[1]


def _waves(counts: Floats) -> Floats:
    shares, frequencies = (
        (counts + 1) / (counts + 1).sum(),
        np.arange(1, min(len(counts), _N_WAVES)),
    )
    return np.cos(np.pi * np.outer(shares.cumsum() - shares / 2, frequencies)) / frequencies


def _centres(view: View, counts: Floats) -> Floats:
    """Give a typical number for each ordered state, in standard deviations from the mean."""
    cuts = np.array(view.variable.cuts or np.arange(1.0, view.n_ordered))
    cuts /= np.abs(cuts).max()  # Sums of the largest floats would overflow.
    centres = np.r_[
        1.5 * cuts[0] - cuts[1] / 2, (cuts[1:] + cuts[:-1]) / 2, 1.5 * cuts[-1] - cuts[-2] / 2
    ]
    centres -= np.average(centres, weights=counts)
    return centres / (np.sqrt(np.average(centres**2, weights=counts)) or 1.0)


def _regression(
    bases: Sequence[Matrix], sums_of: Callable[[Floats, int], Sums], n_folds: int, n_logits: int
) -> Floats:
    """Fit a penalised logistic regression on each fold, and give cells × folds × logits.

    Each term's prior variances are estimated from its own coefficients and those of the others
    (MacKay, Neural Computation 4, 1992). It has one for each principal direction of the classes'
    coefficients, so that classes with an order, such as ratings, share strength.
    """
    basis = sparse.block_diag([sparse.coo_array(own) for own in bases], "csr")
    across, squared = basis.T.tocsr(), basis.power(2).T.tocsr()
    owners = np.repeat(np.arange(len(bases)), [own.shape[1] for own in bases])
    found, directions = np.zeros((len(owners), n_folds, n_logits)), np.eye(n_logits)
    variances = np.full((len(bases), n_logits), _FIRST_VARIANCE)

    def values(coefficients: Floats) -> Floats:
        by_cell = basis @ (coefficients @ directions.T).reshape(len(owners), -1)
        return by_cell.reshape(-1, n_folds, n_logits)

    def by_function(functions: Matrix, sums: Sums) -> Floats:
        by_cell = sums.by_cell[..., -n_logits:].reshape(basis.shape[0], -1)
        return (functions @ by_cell).reshape(found.shape)

    def by_term(numbers: Floats) -> Floats:
        return np.column_stack([np.bincount(owners, own) for own in numbers.mean(axis=1).T])

    def objective(scaled: Floats, scale: Floats, penalties: Floats) -> tuple[float, Floats]:
        coefficients = scale * scaled.reshape(scale.shape)
        sums, pull = sums_of(values(coefficients), ERRORS), penalties * coefficients
        slope = pull - by_function(across, sums) @ directions
        return sums.totals[1] + np.vdot(pull, coefficients) / 2, (scale * slope).ravel()

    for update in range(_N_UPDATES):
        if update == 1:
            directions = np.linalg.eigh(np.einsum("cfk,cfl->kl", found[1:], found[1:]))[1]
            found = found @ directions
        curvatures = by_function(squared, sums_of(values(found), CURVATURES)) @ directions**2
        if update:
            freedom = by_term(curvatures / (curvatures + 1 / variances[owners, None]))
            spread = by_term(found**2)
            logs = np.log((spread + _FIRST_VARIANCE) / (freedom + 1))[1:]
            usual = np.exp(logs.sum(axis=0) / max(1, len(logs)))
            variances = (spread + _SHARED_FREEDOM * usual) / (freedom + _SHARED_FREEDOM)
        variances[0] = _CLASS_VARIANCE
        penalties = 1 / variances[owners, None]
        scale = (curvatures + penalties) ** -0.5
        start = (found / scale).ravel()
        best = minimize(objective, start, (scale, penalties), "L-BFGS-B", True, options=_LBFGS)
        found = scale * best.x.reshape(scale.shape)
    return values(found)
