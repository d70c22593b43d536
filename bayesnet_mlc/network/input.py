"""The features of a chain: one node that is always given and never modelled."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Codes, Floats, Matrix
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.table import Table
from bayesnet_mlc.network.variable import MISSING, Variable

_MOST_DENSE_INDICATORS = 1024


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
    coded : bool
        Give each category one column of codes instead, and leave missing cells as NaN. That is
        for classifiers that handle both themselves.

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
        coded: bool = False,
    ) -> None:
        self.name, self.coded = name, coded
        self.numeric = tuple(numeric)
        self.categories = tuple(categories)
        self.features = self.numeric + tuple(variable.name for variable in self.categories)
        self.means = np.zeros(self.width) if means is None else np.array(means, dtype=np.float64)

    @cached_property
    def design_columns(self) -> tuple[tuple[str, object], ...]:
        """The (feature, state) behind each design column; the state of a number is None."""
        if self.coded:
            return tuple((name, None) for name in self.features)
        indicators = [(v.name, state) for v in self.categories for state in v.states]
        return (*((name, None) for name in self.numeric), *indicators)

    @property
    def width(self) -> int:
        """The number of design columns."""
        return len(self.design_columns)

    def design(self, table: Table, on_unknown: str = "raise") -> Matrix:
        """Encode rows as finite floats: CSR if the table is sparse or has very many states."""
        table.require(self.features)
        return self.assemble(table.numbers(self.numeric), table.codes(self.categories, on_unknown))

    def assemble(self, numbers: Matrix, codes: Codes) -> Matrix:
        """Make the design from the numeric columns and the categories' codes."""
        if self.coded:
            dense = numbers.toarray() if sparse.issparse(numbers) else numbers
            return np.hstack([dense, np.where(codes == MISSING, np.nan, codes).T])
        filled = self._filled(numbers)
        if not self.categories:
            return filled
        indicators = self._indicators(codes)
        if sparse.issparse(filled) or indicators.shape[1] > _MOST_DENSE_INDICATORS:
            return sparse.hstack([sparse.csr_array(filled), indicators], format="csr")
        return np.hstack([filled, indicators.toarray()])

    def _indicators(self, codes: Codes) -> Matrix:
        sizes = [variable.size for variable in self.categories]
        starts = np.cumsum([0, *sizes])
        owners, rows = np.nonzero(codes != MISSING)
        columns = starts[owners] + codes[owners, rows]
        shape = codes.shape[1], starts[-1]
        indicators = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
        if len(rows) == codes.size:
            return indicators
        shares = sparse.csr_array((self.means[len(self.numeric) :], np.arange(starts[-1]), starts))
        return indicators + sparse.csr_array((codes == MISSING).T) @ shares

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
