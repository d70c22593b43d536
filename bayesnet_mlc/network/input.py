"""The features of a chain: one node that is always given and never modelled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Matrix
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.kernel import Kernel
from bayesnet_mlc.network.text import TextFeatures, Texts
from bayesnet_mlc.network.trees import Trees
from bayesnet_mlc.network.variable import MISSING, MISSING_STATE, Variable

_MOST_DENSE_COLUMNS_PER_FEATURE = 5
"""A design that is wider than this is at most a fifth full, and so is smaller if kept sparse."""


class Columns(Protocol):
    """Rows whose columns can be had by name, as those of `encoding.frame.Frame` can."""

    def require(self, names: Sequence[str]) -> None:
        """Refuse rows that lack any of these columns."""

    def numbers(self, names: Sequence[str]) -> Matrix:
        """Give rows × columns of floats."""

    def codes(self, variables: Sequence[Variable], on_unknown: str) -> Codes:
        """Give variables × rows of codes."""

    def texts(self, names: Sequence[str]) -> Texts:
        """Give columns × rows of strings."""


@dataclass(eq=False, repr=False)
class Input:
    """Feature columns, and their fitted encoding as a design matrix in raw units.

    The design has the numeric columns first, then an indicator for each state of each category,
    one for each ``flagged`` column's blanks, and the encoding of any prose. A missing number or
    category takes its design columns' ``means``, and missing prose is an empty text.

    Parameters
    ----------
    numeric : sequence of str
    categories : sequence of Variable
    means : array, optional
        One for each number and each indicator. Zeros by default.
    name : str
        The node's name in the graph.
    coded : bool
        Give each category one column of codes instead, and leave missing cells as NaN. That is
        for classifiers that handle both themselves.
    kernel : Kernel, optional
        Replace the design by its similarities to the kernel's landmarks.
    text : TextFeatures, optional
        The columns of prose, with their fitted encoding.
    trees : Trees, optional
        Replace the design's first columns, as many as the trees take, by the trees' scores.
    bounds : array of shape (2, n_numeric), optional
        Each number is clipped to these, so that a wild one counts as the most extreme in training.
    flagged : sequence of str
        Numbers and prose whose blank says something, and so is no gap.
    fillers : array of shape (n_numeric,), optional
        For each flagged number, a value such as -999 that stands for a blank, or NaN if none does.
    marks_gaps : bool
        Whether the design tells the nodes of its gaps. See `split`.

    Examples
    --------
    >>> x = Input(["age"], [Variable("sex", ("f", "m"))], means=[40, 0.5, 0.5])
    >>> x.assemble(np.array([[np.nan]]), np.array([[1]])).tolist()
    [[40.0, 0.0, 1.0]]
    """

    numeric: Sequence[str] = ()
    categories: Sequence[Variable] = ()
    _: KW_ONLY
    means: Any = None
    name: str = "x"
    coded: bool = False
    kernel: Kernel | None = None
    text: TextFeatures | None = None
    trees: Trees | None = None
    bounds: Floats | None = None
    flagged: Sequence[str] = ()
    fillers: Floats | None = None
    marks_gaps: bool = False

    def __post_init__(self) -> None:
        self.numeric, self.categories = tuple(self.numeric), tuple(self.categories)
        self.flagged, prose = tuple(self.flagged), self.text.columns if self.text else ()
        self.features = (*self.numeric, *(variable.name for variable in self.categories), *prose)
        self.n_parts = len(self.numeric) + len(self.categories) + bool(self.text)
        """The number of things that can be missing: each number, each category, and all prose."""
        if repeated := [name for name, count in Counter(self.features).items() if count > 1]:
            raise BayesNetError(f"The input lists the feature {listing(repeated)} twice.")
        if self.bounds is not None:
            self.bounds = np.array(self.bounds, dtype=np.float64)
            if self.bounds.shape != (2, len(self.numeric)) or not np.less_equal(*self.bounds).all():
                raise BayesNetError("bounds needs a lowest and a highest value for each number.")
        if self.fillers is not None:
            self.fillers = np.array(self.fillers, dtype=np.float64)
            if not self.flagged or self.fillers.shape != (len(self.numeric),):
                raise BayesNetError("fillers needs flagged columns, and a value for each number.")
        places = {name: at for at, name in enumerate((*self.numeric, *prose))}
        if not set(self.flagged) <= set(places):
            raise BayesNetError("Only the input's numbers and prose can be flagged.")
        self._flags = [places[name] for name in self.flagged]
        self._starts = np.cumsum([len(self.numeric), *(v.size for v in self.categories)])
        n_plain = int(self._starts[-1]) + len(self.flagged)
        self.means = np.zeros(n_plain) if self.means is None else np.array(self.means, np.float64)
        if self.means.shape != (n_plain,) or not np.isfinite(self.means).all():
            raise BayesNetError(
                f"means needs {n_plain} finite numbers: one for each numeric feature, each "
                "state of each category and each flagged column."
            )
        self._n_columns = n_columns = n_plain + (self.text.width if self.text else 0)
        if self.kernel and (self.coded or len(self.kernel.scales) != n_columns):
            raise BayesNetError(f"The kernel must be on {n_columns} columns that are not coded.")
        is_altered = self.coded or self.kernel
        if self.trees and (is_altered or self.trees.n_columns not in (n_plain, n_columns)):
            raise BayesNetError(
                f"The trees must be on {n_columns} columns, or on all but those of prose, with no "
                "codes and no kernel."
            )

    @property
    def width(self) -> int:
        """The number of design columns."""
        if self.trees:
            return self._n_columns + len(self.trees.names) - self.trees.n_columns
        if self.kernel:
            return self.kernel.landmarks.shape[0]
        return len(self.features) if self.coded else self._n_columns

    @property
    def is_linear(self) -> bool:
        """Whether each design column stands for one feature, so that its weight can be read."""
        return not (self.kernel or self.trees)

    def through(self, kernel: Kernel | None = None, trees: Trees | None = None) -> "Input":
        """Give the input whose design is this one's, passed through a kernel or trees."""
        return replace(self, kernel=kernel, trees=trees)

    @cached_property
    def design_columns(self) -> tuple[tuple[str, object], ...]:
        """The (feature, state) behind each design column; the state of a number is None."""
        if self.kernel or self.coded:
            names = self.features if self.coded else (f"landmark {at}" for at in range(self.width))
            return tuple((name, None) for name in names)
        columns: list[tuple[str, object]] = [(name, None) for name in self.numeric]
        columns += [(v.name, state) for v in self.categories for state in v.states]
        columns += [(name, MISSING_STATE) for name in self.flagged]
        columns += [(name, None) for name in (self.text.names if self.text else ())]
        if self.trees:
            columns[: self.trees.n_columns] = [(name, None) for name in self.trees.names]
        return tuple(columns)

    def design(self, table: Columns, on_unknown: str = "raise") -> Matrix:
        """Encode rows as finite floats: CSR if the rows are sparse or have many states."""
        numbers, codes, texts = self.read(table, on_unknown)
        design = self.transformed(self.assemble(numbers, codes, texts))
        gaps = self._gaps(numbers, codes, texts) if self.marks_gaps else None
        return design if gaps is None else _with_flags(design, gaps)

    def split(self, design: Matrix) -> tuple[Matrix, Matrix | None]:
        """Take off the further columns, one for each part, that rows with gaps give a `design`."""
        if not self.marks_gaps or design.shape[1] != self.width + self.n_parts:
            return design, None
        return design[:, : self.width], design[:, self.width :] if self.n_parts else None

    def read(self, table: Columns, on_unknown: str = "raise") -> tuple[Matrix, Codes, Texts]:
        """Give the numbers, the categories' codes and the prose of some rows."""
        table.require(self.features)
        texts = table.texts(self.text.columns) if self.text else ()
        numbers = without_fillers(table.numbers(self.numeric), self.fillers)
        return numbers, table.codes(self.categories, on_unknown), texts

    def assemble(
        self, numbers: Matrix, codes: Codes, texts: Texts = (), encoded: Matrix | None = None
    ) -> Matrix:
        """Make the design, less any kernel or trees. ``encoded`` spares encoding the ``texts``."""
        if self.coded:
            return np.hstack([dense(numbers), np.where(codes == MISSING, np.nan, codes).T])
        design = self._filled(numbers)
        if self.categories:
            design = side_by_side(design, self._indicators(codes))
        if self.flagged:
            design = _with_flags(design, blanks(numbers, texts)[:, self._flags])
        if self.text:
            design = side_by_side(design, self.text.encode(texts) if encoded is None else encoded)
        return design

    def transformed(self, design: Matrix) -> Matrix:
        """Pass an assembled design through the kernel or the trees."""
        if self.trees:
            if (stop := self.trees.n_columns) == design.shape[1]:
                return self.trees.scores(design)
            return side_by_side(self.trees.scores(design[:, :stop]), design[:, stop:])
        return self.kernel.similarities(design) if self.kernel else design

    def clipped(self, numbers: Floats, columns: Any = slice(None)) -> Floats:
        """Bring numbers within their bounds."""
        if self.bounds is None:
            return numbers
        return np.minimum(np.maximum(numbers, self.bounds[0][columns]), self.bounds[1][columns])

    def _gaps(self, numbers: Matrix, codes: Codes, texts: Texts) -> Matrix | None:
        """Flag the gaps as rows × parts, or give None if there is none."""
        others = codes.T == MISSING
        if self.text:
            is_unflagged = set(self.flagged).isdisjoint(self.text.columns)
            others = np.column_stack([others, _blank_texts(texts).all(axis=1) & is_unflagged])
        if not (others.any() or np.isnan(cells_of(numbers)).any()):
            return None
        counted = np.isin(np.arange(len(self.numeric)), self._flags, invert=True) * 1.0
        return side_by_side(blanks(numbers) * counted, others)

    def _indicators(self, codes: Codes) -> Matrix:
        """Give an indicator for each state. A missing cell takes the states' shares."""
        starts, is_gap = self._starts - self._starts[0], codes == MISSING
        shares = self.means[self._starts[0] : self._starts[-1]]
        owners, rows = np.nonzero(~is_gap)
        columns = starts[owners] + codes[owners, rows]
        if self._starts[-1] <= _MOST_DENSE_COLUMNS_PER_FEATURE * len(self.features):
            table = is_gap.T.repeat(np.diff(starts), axis=1) * shares
            table[rows, columns] = 1
            return table
        shape = codes.shape[1], len(shares)
        indicators = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
        if len(rows) == codes.size:
            return indicators
        by_category = sparse.csr_array((shares, np.arange(len(shares)), starts), copy=True)
        by_category.eliminate_zeros()
        return indicators + sparse.csr_array(is_gap.T) @ by_category

    def _filled(self, numbers: Matrix) -> Matrix:
        is_sparse, cells = sparse.issparse(numbers), cells_of(numbers)
        columns: Any = numbers.indices if is_sparse else slice(len(self.numeric))
        if not np.isfinite(cells).all():
            if (infinite := np.isinf(cells)).any():
                places = np.unique(columns[infinite] if is_sparse else infinite.nonzero()[1])
                raise BayesNetError(
                    f"Infinite values (inf) in {listing([self.numeric[at] for at in places])}. "
                    "Clip them, or replace them with NaN."
                )
            cells = np.where(np.isnan(cells), self.means[columns], cells)
        return with_cells(numbers, self.clipped(cells, columns))


def without_fillers(numbers: Matrix, fillers: Floats | None) -> Matrix:
    """Put NaN in place of each column's filler."""
    if fillers is None:
        return numbers
    cells = cells_of(numbers)
    return with_cells(numbers, np.where(cells == by_cell(numbers, fillers), np.nan, cells))


def blanks(numbers: Matrix, texts: Texts = ()) -> Matrix:
    """Flag the missing cells of the numbers, and then of the columns of prose."""
    flags = with_cells(numbers, np.isnan(cells_of(numbers)))
    return side_by_side(flags, _blank_texts(texts)) if len(texts) else flags


def _with_flags(design: Matrix, flags: Matrix) -> Matrix:
    return side_by_side(design, (flags > 0 if sparse.issparse(design) else dense(flags)) * 1.0)


def _blank_texts(texts: Texts) -> Flags:
    return np.array([[not text.strip() for text in column] for column in texts], bool).T


def cells_of(matrix: Matrix) -> Floats:
    """Give the cells that are stored."""
    return matrix.data if sparse.issparse(matrix) else matrix


def by_cell(matrix: Matrix, by_column: Array) -> Array:
    """Spread a value for each column over the cells that are stored."""
    return by_column[matrix.indices] if sparse.issparse(matrix) else by_column


def with_cells(matrix: Matrix, cells: Any) -> Matrix:
    """Give a matrix that stores ``cells`` in place of its own."""
    if not sparse.issparse(matrix):
        return cells
    return sparse.csr_array((cells, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def dense(matrix: Matrix) -> Floats:
    """Give a matrix as an array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def side_by_side(left: Matrix, right: Matrix) -> Matrix:
    """Join columns, as CSR if either part is sparse."""
    if sparse.issparse(right) and not left.shape[1]:
        return right
    if getattr(right, "format", "") == "csr" and not cells_of(left).any():  # As flags mostly are.
        arrays = right.data, right.indices + left.shape[1], right.indptr
        return sparse.csr_array(arrays, (left.shape[0], left.shape[1] + right.shape[1]))
    if sparse.issparse(left) or sparse.issparse(right):
        return sparse.hstack([sparse.csr_array(left), sparse.csr_array(right)], format="csr")
    return np.hstack([left, right])
