"""Gaussian (RBF) similarities to landmarks, as the features of a chain."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from bayesnet_mlc._typing import Floats, Matrix
from bayesnet_mlc.errors import BayesNetError

_FARTHEST = 1e100  # A coordinate is clipped here, so that squared distances stay finite.


@dataclass(eq=False, repr=False)
class Kernel:
    """``exp(-gamma * |point(row) - point(landmark)|²)`` for each landmark.

    A row's point is ``(row - shift) * scales``.

    Parameters
    ----------
    landmarks : array or CSR matrix of shape (n_landmarks, n_columns)
        Points in the design's raw units.
    shift, scales : array of shape (n_columns,)
    gamma : float
    unit_length : bool
        Whether points are scaled to length 1, so that long and short texts compare.
    holds_rows : bool
        Whether the landmarks are training rows, as those of files before format 3 are.

    Examples
    --------
    >>> kernel = Kernel(np.array([[0.0], [2.0]]), shift=[0.0], scales=[0.5], gamma=np.log(2))
    >>> kernel.similarities(np.array([[0.0]])).tolist()
    [[1.0, 0.5]]
    """

    landmarks: Matrix
    _: KW_ONLY
    shift: Floats
    scales: Floats
    gamma: float
    unit_length: bool = False
    holds_rows: bool = False

    def __post_init__(self) -> None:
        as_matrix = (
            sparse.csr_array if (is_sparse := sparse.issparse(self.landmarks)) else np.asarray
        )
        self.landmarks, self.gamma = as_matrix(self.landmarks, dtype=np.float64), float(self.gamma)
        self.shift, self.scales = np.array(self.shift, float), np.array(self.scales, float)
        if (
            not self.landmarks.shape[1:]
            == self.shift.shape
            == self.scales.shape
            == (self.shift.size,)
        ):
            raise BayesNetError("A kernel needs a shift and a scale for each landmark column.")
        numbers = self.landmarks.data if is_sparse else self.landmarks, self.shift, self.scales
        if not (0 < self.gamma < np.inf and all(np.isfinite(own).all() for own in numbers)):
            raise BayesNetError("A kernel needs finite numbers, and a positive gamma.")

    def similarities(self, design: Matrix) -> Floats:
        """Give rows × landmarks. A row's values are the same to the bit in any batch."""
        pair = self.points(design), self._landmark_points
        found = (
            squared_distances(*pair) if sparse.issparse(pair[1]) else cdist(*pair, "sqeuclidean")
        )
        found *= -self.gamma
        return np.exp(found, out=found)

    @cached_property
    def _landmark_points(self) -> Matrix:
        return self.points(self.landmarks)

    def points(self, design: Matrix) -> Matrix:
        """Give the points, stored as the landmarks are."""
        if sparse.issparse(self.landmarks):
            ones = sparse.csr_array(np.ones((design.shape[0], 1)))
            points = sparse.csr_array(design) - ones @ sparse.csr_array(self.shift[None])
            points.sort_indices()
            cells, scales = points.data, self.scales[points.indices]
        else:
            dense = design.toarray() if sparse.issparse(design) else design
            points = cells = np.subtract(dense, self.shift, order="C")
            scales = self.scales
        with np.errstate(over="ignore"):
            np.clip(cells * scales, -_FARTHEST, _FARTHEST, out=cells)
        if not self.unit_length:
            return points
        squares = (points * points).sum(axis=1)
        return sparse.diags_array(1 / np.sqrt(np.where(squares > 0, squares, 1))) @ points


def squared_distances(left: Matrix, right: Matrix) -> Floats:
    """Give left × right by one product. For dense points, its last digits vary with the batch."""
    distances = left @ (-2 * right.T)
    distances = distances.toarray() if sparse.issparse(distances) else distances
    distances += (left * left).sum(axis=1)[:, None]
    distances += (right * right).sum(axis=1)
    return np.maximum(distances, 0, out=distances)
