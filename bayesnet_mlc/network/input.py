"""The features of a chain: one node that is always given and never modelled."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Floats, Matrix
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.table import Table
from bayesnet_mlc.network.variable import MISSING, Variable


class Input:
    """Feature columns, and their fitted encoding as a design matrix in raw units.

    The design has the numeric columns first, then an indicator for each state of each category.
    A missing cell takes its design columns' ``means``.

    Parameters
    ----------
    numeric : sequence of str
    categories : sequence of Variable
    means : array of shape (n_design_columns,), optional
        Zeros by default.
    name : str
        The node's name in the graph.

    Examples
    --------
    >>> x = Input(["age"], [Variable("sex", ("f", "m"))], means=[40, 0.5, 0.5])
    >>> x.design(Table({"age": None, "sex": "m"})).tolist()
    [[40.0, 0.0, 1.0]]
    """

    def __init__(
        self,
        numeric: Sequence[str] = (),
        categories: Sequence[Variable] = (),
        *,
        means: Floats | Sequence[float] | None = None,
        name: str = "x",
    ) -> None:
        self.name = name
        self.numeric = tuple(numeric)
        self.categories = tuple(categories)
        self.features = self.numeric + tuple(variable.name for variable in self.categories)
        self.means = np.zeros(self.width) if means is None else np.array(means, dtype=np.float64)

    @cached_property
    def design_columns(self) -> tuple[tuple[str, object], ...]:
        """The (feature, state) behind each design column; the state of a number is None."""
        indicators = [(v.name, state) for v in self.categories for state in v.states]
        return (*((name, None) for name in self.numeric), *indicators)

    @property
    def width(self) -> int:
        """The number of design columns."""
        return len(self.design_columns)

    def design(self, table: Table, on_unknown: str = "raise") -> Matrix:
        """Encode rows as finite floats: CSR if the table is sparse, else a dense array."""
        table.require(self.features)
        blocks = [self._filled(table.numbers(self.numeric))]
        start = len(self.numeric)
        category_codes = table.codes(self.categories, on_unknown)
        for variable, codes in zip(self.categories, category_codes, strict=True):
            block = (codes[:, None] == np.arange(variable.size)).astype(np.float64)
            block[codes == MISSING] = self.means[start : start + variable.size]
            blocks.append(block)
            start += variable.size
        if len(blocks) == 1:
            return blocks[0]
        return sparse.hstack(blocks, format="csr") if table.is_sparse else np.hstack(blocks)

    def _filled(self, numbers: Matrix) -> Matrix:
        is_sparse = sparse.issparse(numbers)
        cells = numbers.data if is_sparse else numbers
        if np.isfinite(cells).all():
            return numbers
        columns = numbers.indices if is_sparse else np.indices(cells.shape)[1]
        if (infinite := np.isinf(cells)).any():
            names = [self.numeric[column] for column in np.unique(columns[infinite])]
            raise BayesNetError(
                f"Infinite values (inf) in {listing(names)}. Clip them, or replace them with NaN."
            )
        filled = np.where(np.isnan(cells), self.means[columns], cells)
        if is_sparse:
            return sparse.csr_array((filled, columns, numbers.indptr), shape=numbers.shape)
        return filled
