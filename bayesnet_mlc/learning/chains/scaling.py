"""The coordinates in which logistic nodes are fitted, and the way back to raw units."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Floats, Matrix
from bayesnet_mlc.network.classifier import with_short_indices
from bayesnet_mlc.network.input import Input, by_cell, cells_of, dense, side_by_side, with_cells
from bayesnet_mlc.network.text import Vocabulary

_MOST_SPARSE_DENSITY = 0.2
"""A fuller matrix is stored dense, as its products are then quicker that way."""
_FEW_CELLS = 2**16
"""A table this small is quicker dense, however many of its indicators are zero."""
_MOST_ROTATED_COLUMNS = 1024
"""The cost of finding the principal axes grows with the cube of the number of columns."""
_BESIDE_TEXT = 0.3
"""A whole text has length 1 or so. This lets a standardised column count as a few of its words."""


@dataclass(frozen=True)
class Basis:
    """Training rows as ``matrix = ((design - shift) * factors) @ rotation``."""

    matrix: Matrix
    shift: Floats
    factors: Floats
    rotation: Matrix | None = None

    def applied(self, design: Matrix) -> Matrix:
        """Put other rows into these coordinates."""
        if sparse.issparse(self.matrix):
            shifts = sparse.csr_array(self.shift[None])[np.zeros(design.shape[0], np.intp)]
            matrix = sparse.csr_array((sparse.csr_array(design) - shifts) * self.factors)
        else:
            matrix = (dense(design) - self.shift) * self.factors
        return compact(matrix if self.rotation is None else matrix @ self.rotation)

    def raw(self, intercept: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Give the intercept and the weights that act on the design itself."""
        if self.rotation is not None:
            weights = self.rotation @ weights
        weights = weights * self.factors[:, None]
        return intercept - self.shift @ weights, weights


def compact(matrix: Matrix) -> Matrix:
    """Store a matrix as its values suggest, so that the form it came in changes nothing."""
    is_filled = cells_of(matrix) != 0
    if np.count_nonzero(is_filled) > _MOST_SPARSE_DENSITY * matrix.shape[0] * matrix.shape[1]:
        return matrix.toarray() if sparse.issparse(matrix) else np.ascontiguousarray(matrix)
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    else:  # SciPy's own conversion takes several times as long.
        rows, columns = np.divmod(np.flatnonzero(is_filled), max(1, matrix.shape[1]))
        starts = rows.searchsorted(np.arange(len(matrix) + 1))
        matrix = sparse.csr_array((matrix[rows, columns], columns, starts), matrix.shape)
    return with_short_indices(matrix)


def standardised(design: Matrix, weights: Floats) -> Basis:
    """Put the columns on one scale, whatever their units.

    A column is divided by its standard deviation. That would blow up rare words, so an
    indicator, or a column that is mostly zero, is divided by the root mean square of its other
    values instead. A constant column becomes zero.
    """
    matrix, shares = compact(design), weights / weights.sum()
    low, high = extremes(matrix)
    # Dividing by the peak first keeps the squares of huge or tiny numbers in range.
    peaks = np.maximum(np.maximum(-low, high), np.finfo(float).tiny)
    matrix = with_cells(matrix, cells_of(matrix) / by_cell(matrix, peaks))
    filled, squares = shares @ (matrix != 0), shares @ (matrix * matrix)
    shift = shares @ matrix
    if sparse.issparse(matrix):
        shift *= np.bincount(matrix.indices, minlength=len(shift)) == matrix.shape[0]
    cells_of(matrix)[...] -= by_cell(matrix, shift)
    is_indicator = np.isclose(squares, filled, rtol=1e-12) & ((low == 0) | (high == 0))
    counted = is_indicator | (filled < 0.5 - 1e-9)
    spreads = np.where(counted, squares / np.maximum(filled, 1e-300), variances(matrix, weights))
    varies = (high / peaks - low / peaks > 1e-13) & (spreads > 0) & (peaks > 1e-290)
    factors = varies / np.sqrt(np.where(varies, spreads, 1))
    cells_of(matrix)[...] *= by_cell(matrix, factors)
    return Basis(matrix, shift * peaks, factors / peaks)


def scaled_for(input: Input, design: Matrix, weights: Floats) -> Basis:
    """Standardise an input's design, except for a sparse encoding of prose.

    TF-IDF has set those columns' scales on purpose, and rescaling them would blow up rare words.
    """
    if has_sparse_text(input, design):
        n_plain, shift, factors = len(input.means), np.zeros(input.width), np.ones(input.width)
        if n_plain:
            plain = standardised(design[:, :n_plain], weights)
            shift[:n_plain], factors[:n_plain] = plain.shift, plain.factors * _BESIDE_TEXT
            design = side_by_side(plain.matrix * _BESIDE_TEXT, design[:, n_plain:])
        return _with_trends(input, Basis(compact(design), shift, factors))
    basis = _with_trends(input, standardised(design, weights))
    is_small = input.categories and math.prod(basis.matrix.shape) <= _FEW_CELLS
    matrix = dense(basis.matrix) if is_small else basis.matrix
    if sparse.issparse(matrix) or not 1 < matrix.shape[1] <= _MOST_ROTATED_COLUMNS:
        return replace(basis, matrix=matrix)
    # On their principal axes, dense columns give the same L2 fit in far fewer steps.
    weighted = matrix * np.sqrt(weights)[:, None]  # A symmetric product takes half the time.
    spreads, axes = np.linalg.eigh(weighted.T @ weighted)
    axes = axes[:, spreads > 1e-13 * spreads[-1]]
    rotation = axes if basis.rotation is None else basis.rotation @ axes
    return replace(basis, matrix=matrix @ axes, rotation=rotation)


def _with_trends(input: Input, basis: Basis) -> Basis:
    """Add each ordered category's rank, so that a rare state follows its neighbours."""
    trends, start = [], len(input.numeric)
    for variable in input.categories:
        if variable.ordered and (size := len(variable.own_states)) > 2:
            shares, ranks = input.means[start : start + size], np.arange(float(size))
            ranks -= np.average(ranks, weights=shares)
            trends.append(np.zeros(input.width))
            trends[-1][start : start + size] = ranks / np.sqrt(shares @ ranks**2)
        start += variable.size
    if not trends:
        return basis
    rotation = side_by_side(sparse.eye_array(input.width), np.transpose(trends))
    return replace(basis, matrix=compact(basis.matrix @ rotation), rotation=rotation)


def has_sparse_text(input: Input, design: Matrix) -> bool:
    """Say whether the design ends in columns of word counts or the like."""
    if not (input.text and sparse.issparse(design)):
        return False
    is_ours = isinstance(input.text, Vocabulary)
    return is_ours or sparse.issparse(compact(design[:, len(input.means) :]))


def variances(matrix: Matrix, weights: Floats) -> Floats:
    """Give each column's weighted variance."""
    shares = weights / weights.sum()
    return np.maximum(shares @ (matrix * matrix) - (shares @ matrix) ** 2, 0)


def extremes(matrix: Matrix) -> Floats:
    """Give each column's lowest value, and its highest."""
    if not sparse.issparse(matrix):
        return np.array([matrix.min(axis=0), matrix.max(axis=0)])
    is_full = np.bincount(matrix.indices, minlength=matrix.shape[1]) == matrix.shape[0]
    found = np.where(is_full, [[np.inf], [-np.inf]], 0.0)
    np.minimum.at(found[0], matrix.indices, matrix.data)
    np.maximum.at(found[1], matrix.indices, matrix.data)
    return found
