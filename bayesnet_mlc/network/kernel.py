"""Gaussian (RBF) similarities to landmarks, as the features of a chain."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from bayesnet_mlc._typing import Floats, Matrix
from bayesnet_mlc.errors import BayesNetError

_FARTHEST = 1e100  # A coordinate is clipped here, so that squared distances stay finite.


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

    def __init__(
        self,
        landmarks: Matrix,
        *,
        shift: Floats,
        scales: Floats,
        gamma: float,
        unit_length: bool = False,
        holds_rows: bool = False,
    ) -> None:
        as_matrix = sparse.csr_array if sparse.issparse(landmarks) else np.asarray
        self.landmarks = as_matrix(landmarks, dtype=np.float64)
        self.shift = np.array(shift, dtype=np.float64)
        self.scales = np.array(scales, dtype=np.float64)
        self.gamma, self.unit_length = float(gamma), bool(unit_length)
        self.holds_rows = holds_rows
        if not self.landmarks.shape[1:] == self.shift.shape == self.scales.shape == (len(scales),):
            raise BayesNetError("A kernel needs a shift and a scale for each landmark column.")
        cells = self.landmarks.data if sparse.issparse(landmarks) else self.landmarks
        if self.gamma <= 0 or not all(np.isfinite(a).all() for a in (cells, shift, scales, gamma)):
            raise BayesNetError("A kernel needs finite numbers, and a positive gamma.")

    def similarities(self, design: Matrix) -> Floats:
        """Give rows × landmarks. A row's values are the same to the bit in any batch."""
        distances = self.squared_distances(design)
        distances *= -self.gamma
        return np.exp(distances, out=distances)

    def squared_distances(self, design: Matrix) -> Floats:
        """Give the squared distance from each row's point to each landmark's."""
        points, landmarks = self.points(design), self._landmark_points
        if not sparse.issparse(points):
            return cdist(points, landmarks, "sqeuclidean")
        distances = (points @ landmarks.T).toarray()
        distances *= -2
        distances += _squared_lengths(points)[:, None]
        distances += _squared_lengths(landmarks)
        return np.maximum(distances, 0, out=distances)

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
        squares = _squared_lengths(points)
        return sparse.diags_array(1 / np.sqrt(np.where(squares > 0, squares, 1))) @ points


def _squared_lengths(points: Matrix) -> Floats:
    return (points * points).sum(axis=1)
