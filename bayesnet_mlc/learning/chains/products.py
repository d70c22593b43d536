"""Products of a design with a few dense columns, which are most of a chain's fit."""

from functools import cached_property

import numpy as np
from scipy import sparse

from bayesnet_mlc._compiled import vectorised
from bayesnet_mlc._typing import Array, Matrix

LANES = 32
"""Columns that are multiplied at once: they fill the vector registers, and stay in the cache."""
_GROUP = 4
"""Cells of a sparse row that are added in one step, which is what makes the loop beat SciPy's."""


class Block:
    """Columns of a design, dense or sparse, that can be multiplied in double or single precision.

    Single precision moves half the bytes, and is enough for all but the last digits.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

    def __matmul__(self, right: Array) -> Array:
        if right.dtype == np.float64:
            return self.matrix @ right
        if right.shape[1] == 1 or not sparse.issparse(self.matrix):
            with np.errstate(invalid="ignore"):  # OpenBLAS can set this flag on finite numbers.
                return self._single @ right
        product = np.empty((self.matrix.shape[0], right.shape[1]), np.float32)
        # Rows that start on a cache line, which holds 16 floats, are read a third faster.
        room = np.zeros(len(right) * LANES + 16, np.float32)
        skipped = -(room.ctypes.data // 4) % 16
        lanes = room[skipped : skipped - 16].reshape(-1, LANES)
        for first in range(0, right.shape[1], LANES):
            lanes[:, : right.shape[1] - first] = right[:, first : first + LANES]
            _multiply(*self._groups, lanes, product, first)
        return product

    @cached_property
    def T(self) -> "Block":
        """The transpose."""
        other = Block(self.matrix.T)
        if not sparse.issparse(self.matrix):
            other._single = self._single.T
        return other

    @cached_property
    def squares(self) -> "Block | None":
        """The squares of the cells, or None for sparse indicators, which are their own."""
        if sparse.issparse(self.matrix) and (self.matrix.data == 1).all():
            return None
        return Block(self._single**2)

    @cached_property
    def _single(self) -> Matrix:
        return self.matrix.astype(np.float32, copy=False)

    @cached_property
    def _groups(self) -> tuple[Array, Array, Array]:
        """The matrix as CSR, with zeros added so that each row has whole groups of cells."""
        matrix = self.matrix.tocsr()
        lengths = np.diff(matrix.indptr)
        starts = np.append(0, np.cumsum(lengths + -lengths % _GROUP, dtype=np.intp))
        places = np.arange(matrix.nnz) + (starts - matrix.indptr)[:-1].repeat(lengths)
        columns, cells = np.zeros(starts[-1], np.uint32), np.zeros(starts[-1], np.float32)
        columns[places], cells[places] = matrix.indices, matrix.data
        return starts // _GROUP, columns.reshape(-1, _GROUP), cells.reshape(-1, _GROUP)


@vectorised
def _multiply(
    starts: Array, columns: Array, cells: Array, lanes: Array, out: Array, first: int
) -> None:
    sums = np.empty(LANES, np.float32)
    for row in range(len(out)):
        sums[:] = 0
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            a, b, c, d = cells[at, 0], cells[at, 1], cells[at, 2], cells[at, 3]
            i, j, k, m = columns[at, 0], columns[at, 1], columns[at, 2], columns[at, 3]
            for n in range(LANES):
                sums[n] += a * lanes[i, n] + b * lanes[j, n] + c * lanes[k, n] + d * lanes[m, n]
        for n in range(min(LANES, out.shape[1] - first)):
            out[row, np.uintp(first + n)] = sums[n]


class Design:
    """A column of ones and then some blocks of columns, never joined.

    Each product has the precision and the later axes of its argument.
    """

    def __init__(self, *blocks: Block) -> None:
        self.blocks = [block for block in blocks if block.matrix.shape[1]] or [blocks[0]]

    def times(self, weights: Array) -> Array:
        """Give ``design @ weights``."""
        flat, start = weights.reshape(len(weights), -1), 1
        product = flat[0]
        for block in self.blocks:
            part = block @ flat[start : (start := start + block.matrix.shape[1])]
            product = np.add(part, product, out=part)
        return product.reshape(len(product), *weights.shape[1:])

    def gather(self, values: Array, with_squares: bool = False) -> Array:
        """Give ``design.T @ values``, and perhaps below it the same for the design's squares."""
        flat = values.reshape(len(values), -1)
        totals = np.ones((1, len(flat)), flat.dtype) @ flat
        sums = [block.T @ flat for block in self.blocks]
        if with_squares:
            pairs = zip((block.squares for block in self.blocks), sums, strict=True)
            sums = [*sums, totals, *(own.T @ flat if own else plain for own, plain in pairs)]
        return np.concatenate([totals, *sums]).reshape(-1, *values.shape[1:])
