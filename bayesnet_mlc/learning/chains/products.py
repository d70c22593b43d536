"""The products of a design matrix with many nodes' weights at once."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Floats, Matrix

_CELLS_PER_CHUNK = 2**18


class Design:
    """A column of ones and then some blocks of columns, each dense or CSR, never joined."""

    def __init__(self, blocks: Sequence[Matrix]) -> None:
        self.n_rows = blocks[0].shape[0]
        stops = np.cumsum([1, *(block.shape[1] for block in blocks)])
        self.width = int(stops[-1])
        self.blocks = [
            (block, slice(start, stop))
            for block, start, stop in zip(blocks, stops[:-1], stops[1:], strict=True)
            if stop > start
        ]

    def times(self, weights: Floats) -> Floats:
        """Give ``design @ weights``, keeping the later axes of ``weights``."""
        flat = weights.reshape(self.width, -1)
        product = np.tile(flat[0], (self.n_rows, 1))
        for block, span in self.blocks:
            product += block @ flat[span]
        return product.reshape(self.n_rows, *weights.shape[1:])

    def gather(self, values: Floats, squared: bool = False) -> Floats:
        """Give ``design.T @ values``, or the same with each cell of the design squared."""
        flat = values.reshape(self.n_rows, -1)
        sums = np.empty((self.width, flat.shape[1]))
        sums[0] = np.ones(self.n_rows) @ flat
        for block, span in self.blocks:
            sums[span] = _gather_squares(block, flat) if squared else block.T @ flat
        return sums.reshape(self.width, *values.shape[1:])


def _gather_squares(block: Matrix, values: Floats) -> Floats:
    if sparse.issparse(block):
        return block.power(2).T @ values
    step = max(1, _CELLS_PER_CHUNK // block.shape[1])
    chunks = (slice(start, start + step) for start in range(0, len(block), step))
    return sum(np.square(block[rows]).T @ values[rows] for rows in chunks)
