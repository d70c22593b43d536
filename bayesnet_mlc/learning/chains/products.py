"""The products of a design matrix with many nodes' weights at once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesnet_mlc._compiled import vectorised
from bayesnet_mlc._typing import Array, Matrix

_CELLS_PER_CHUNK = 2**18


class Block:
    """Columns of a design, dense or CSR, that can be multiplied in double or single precision.

    Single precision moves half the bytes, and is enough to find a direction.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

    def add_product(self, weights: Array, out: Array) -> None:
        """Add ``matrix @ weights`` to ``out``, in the precision of ``weights``."""
        if weights.dtype == np.float64:
            out += self.matrix @ weights
        else:
            _add_product(self._single, weights, out)

    def add_gathered(self, values: Array, out: Array) -> None:
        """Add ``matrix.T @ values`` to ``out``, in the precision of ``values``."""
        if values.dtype == np.float64:
            out += self.matrix.T @ values
        else:
            _add_product(self._transposed, values, out)

    def add_gathered_squares(self, values: Array, out: Array) -> None:
        """Add ``(matrix ** 2).T @ values`` to ``out``, in single precision."""
        if sparse.issparse(self.matrix):
            _add_product(self._transposed.power(2), values, out)
            return
        step = max(1, _CELLS_PER_CHUNK // self.matrix.shape[1])
        for start in range(0, len(values), step):
            out += np.square(self._single[start : start + step]).T @ values[start : start + step]

    @cached_property
    def _single(self) -> Matrix:
        return self.matrix.astype(np.float32)

    @cached_property
    def _transposed(self) -> Matrix:
        return self._single.T.tocsr() if sparse.issparse(self.matrix) else self._single.T


class Design:
    """A column of ones and then some blocks of columns, never joined."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.n_rows = blocks[0].matrix.shape[0]
        stops = np.cumsum([1, *(block.matrix.shape[1] for block in blocks)])
        self.width = int(stops[-1])
        self.blocks = [
            (block, slice(start, stop))
            for block, start, stop in zip(blocks, stops[:-1], stops[1:], strict=True)
            if stop > start
        ]

    def times(self, weights: Array) -> Array:
        """Give ``design @ weights``, in the precision and with the later axes of ``weights``."""
        flat = np.ascontiguousarray(weights).reshape(self.width, -1)
        product = np.tile(flat[0], (self.n_rows, 1))
        for block, span in self.blocks:
            block.add_product(flat[span], product)
        return product.reshape(self.n_rows, *weights.shape[1:])

    def gather(self, values: Array, squared: bool = False) -> Array:
        """Give ``design.T @ values``, or the same with each cell of the design squared."""
        flat = np.ascontiguousarray(values).reshape(self.n_rows, -1)
        sums = np.zeros((self.width, flat.shape[1]), flat.dtype)
        sums[0] = np.ones(self.n_rows, flat.dtype) @ flat
        for block, span in self.blocks:
            (block.add_gathered_squares if squared else block.add_gathered)(flat, sums[span])
        return sums.reshape(self.width, *values.shape[1:]).astype(np.float64, copy=False)


def _add_product(matrix: Matrix, right: Array, out: Array) -> None:
    if not sparse.issparse(matrix) or matrix.indices.dtype != np.int32:
        out += matrix @ right
        return
    if right.shape[0] != matrix.shape[1] or out.shape != (matrix.shape[0], right.shape[1]):
        raise IndexError(f"Cannot multiply shapes {matrix.shape} and {right.shape}.")
    _add_sparse_product(matrix.indptr, matrix.indices.view(np.uint32), matrix.data, right, out)


@vectorised
def _add_sparse_product(
    starts: Array, columns: Array, cells: Array, right: Array, out: Array
) -> None:
    for row in range(len(starts) - 1):
        # Taking four cells at a time saves three quarters of the writes.
        rest = starts[row + 1] - (starts[row + 1] - starts[row]) % 4
        for at in range(starts[row], rest, 4):
            i, j, k, m = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
            a, b, c, d = cells[at], cells[at + 1], cells[at + 2], cells[at + 3]
            for n in range(right.shape[1]):
                out[row, n] += a * right[i, n] + b * right[j, n] + c * right[k, n] + d * right[m, n]
        for at in range(rest, starts[row + 1]):
            i, a = columns[at], cells[at]
            for n in range(right.shape[1]):
                out[row, n] += a * right[i, n]
