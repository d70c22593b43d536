"""What every conditional probability distribution (CPD) offers, and the CPD that is a table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesnet_mlc._typing import Codes, Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing
from bayesnet_mlc.limits import MAX_TABLE_CELLS
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.variable import Variable

ROW_SUM_TOLERANCE = 1e-6


class CPD(ABC):
    """P(variable | parents, input).

    A network binds its CPDs to a batch of inputs once; each then answers `log_proba`.
    """

    input: Input | None = None

    def __init__(self, name: str, states: Sequence[Any] | Variable, parents: Sequence[str]) -> None:
        lists = [parents] if isinstance(states, Variable) else [states, parents]
        if any(isinstance(each, str) or not np.iterable(each) for each in lists):
            raise BayesNetError(
                f"The states and parents of {name!r} must be lists, such as ['no', 'yes'] and []."
            )
        self.variable = states if isinstance(states, Variable) else Variable(name, tuple(states))
        self.parents = tuple(parents)
        self.parent_variables: tuple[Variable, ...] = ()
        if self.variable.name != name:
            raise BayesNetError(f"The CPD of {name!r} was given variable {self.variable.name!r}.")
        if len(set(self.parents)) < len(self.parents):
            raise BayesNetError(f"{name!r} lists a parent twice: {listing(self.parents)}.")

    @property
    def name(self) -> str:
        """The variable's name."""
        return self.variable.name

    @property
    def states(self) -> tuple[Any, ...]:
        """The variable's states."""
        return self.variable.states

    def attached(self, parent_variables: Sequence[Variable]) -> Self:
        """Give a copy that knows its parents' states, having checked that they fit."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), parent_variables=tuple(parent_variables))
        twin._check_parents()
        return twin

    @abstractmethod
    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        """Give log P(state | rows, parent states), with the states on a new last axis.

        ``bound`` is what `Network.bind` made of the inputs for this CPD, and ``rows`` indexes
        it. ``parent_codes`` has one code a parent on its last axis; its other axes broadcast
        against ``rows``.
        """

    def tabulate(self, bound: Matrix, parent_codes: Codes, free: Sequence[int]) -> Floats:
        """Give `log_proba` for all rows and every setting of the parents at the ``free`` places.

        The other parents are as in ``parent_codes``: rows × parents, or one row for all. The
        axes of the result are the free parents, the rows, then the states.
        """
        shape = [self.parent_variables[at].size for at in free]
        codes = np.broadcast_to(parent_codes, (*shape, *parent_codes.shape)).copy()
        for at, states in zip(free, np.indices(shape, sparse=True), strict=True):
            codes[..., at] = states[..., None]
        return self.log_proba(bound, np.arange(bound.shape[0]), codes)

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Give the parameters as a labelled table."""

    @abstractmethod
    def arc_strengths(self) -> list[tuple[str, float, str]] | None:
        """Give (parent, strength, measure) for each arc in, or None if only the network knows."""

    @abstractmethod
    def _check_parents(self) -> None:
        """Refuse parameters that do not fit ``parent_variables``."""

    def __repr__(self) -> str:
        given = [self.input.name] if self.input else []
        given += self.parents if len(self.parents) <= 6 else [f"{len(self.parents)} parents"]
        condition = f" | {', '.join(given)}" if given else ""
        return f"<{type(self).__name__} P({self.name}{condition}), {self.variable.size} states>"


class TableCPD(CPD):
    """A conditional probability table.

    Parameters
    ----------
    name : str
    states : sequence or Variable
        The variable's values. A `Variable` also carries bin edges.
    parents : sequence of str
    table : array
        One axis a parent, in the order of ``parents``, and the child's axis last::

            table[first parent's state, second parent's state, ..., own state]

    strengths : sequence of (float, str), optional
        Each parent's arc strength and the name of its measure, as seen in training data. By
        default `Network.arcs` computes them from the network's own distribution.

    Examples
    --------
    >>> wet = TableCPD("wet", ["no", "yes"], ["rain"], [[0.9, 0.1], [0.2, 0.8]])
    >>> float(wet.table[1, 1])
    0.8
    """

    def __init__(
        self,
        name: str,
        states: Sequence[Any] | Variable,
        parents: Sequence[str],
        table: ArrayLike,
        *,
        strengths: Sequence[tuple[float, str]] | None = None,
    ) -> None:
        super().__init__(name, states, parents)
        self.table = self._checked(table)
        self.table.flags.writeable = False
        self.strengths = None if strengths is None else tuple(strengths)
        if self.strengths is not None and len(self.strengths) != len(self.parents):
            raise BayesNetError(f"{name!r} needs one strength for each of its parents.")

    @cached_property
    def log_table(self) -> Floats:
        """The table's logarithm, with -inf for zero."""
        with np.errstate(divide="ignore"):
            return np.log(self.table)

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        found = self.log_table[tuple(np.moveaxis(parent_codes, -1, 0))]
        shape = np.broadcast_shapes(rows.shape, parent_codes.shape[:-1])
        return np.broadcast_to(found, (*shape, self.variable.size))

    def to_frame(self) -> pd.DataFrame:
        """Give the table with a row for each setting of the parents and a column a state."""
        levels = [v.values for v in self.parent_variables] or map(range, self.table.shape[:-1])
        index = product_index(list(levels), self.parents) if self.parents else None
        columns = pd.Index(self.variable.values, name=self.name, tupleize_cols=False)
        return pd.DataFrame(self.table.reshape(-1, self.variable.size), index, columns, copy=True)

    def arc_strengths(self) -> list[tuple[str, float, str]] | None:
        if self.strengths is None:
            return None if self.parents else []
        return [(name, *pair) for name, pair in zip(self.parents, self.strengths, strict=True)]

    def _checked(self, values: ArrayLike) -> Floats:
        try:
            table = np.array(values, dtype=np.float64, order="C")
        except (TypeError, ValueError):
            raise BayesNetError(
                f"The table of {self.name!r} must be a rectangular array of numbers."
            ) from None
        check_table_size(self.name, table.shape)
        if table.ndim != len(self.parents) + 1 or table.shape[-1] != self.variable.size:
            raise BayesNetError(
                f"The table of {self.name!r} has shape {table.shape}. It needs an axis for each "
                f"of its {len(self.parents)} parents, then one for its {self.variable.size} states."
            )
        if not table.size or not table.min() >= 0:
            raise BayesNetError(f"The table of {self.name!r} has negative or missing numbers.")
        sums = table.sum(axis=-1, keepdims=True)
        gaps = np.abs(sums - 1)
        if (widest := gaps.max()) > ROW_SUM_TOLERANCE:
            row = np.unravel_index(gaps.argmax(), gaps.shape)
            which = f"the row at {[int(at) for at in row[:-1]]}" if self.parents else "it"
            raise BayesNetError(
                f"Each row of the table of {self.name!r} must sum to 1, but {which} sums to "
                f"{sums[row]:.8g}. The child's axis comes last."
            )
        # Leaving rounding error alone keeps a saved table identical to the bit.
        return table / sums if widest > 1e-11 else table

    def _check_parents(self) -> None:
        expected = (*(parent.size for parent in self.parent_variables), self.variable.size)
        if self.table.shape != expected:
            raise BayesNetError(
                f"The table of {self.name!r} has shape {self.table.shape}, but its parents "
                f"{listing(self.parents)} and its own states need {expected}."
            )


def check_table_size(name: str, shape: Sequence[int]) -> None:
    """Refuse a table past the stated limit, before it is allocated."""
    if (cells := math.prod(map(int, shape))) > MAX_TABLE_CELLS:
        raise TooLargeError(
            f"The table of {name!r} would have {cells:,} cells, and the limit is "
            f"{MAX_TABLE_CELLS:,}. Give it fewer parents or fewer states."
        )


def product_index(levels: Sequence[Any], names: Sequence[str]) -> pd.Index:
    """Label every combination of the levels, the last varying fastest."""
    indexes = [pd.Index(level, tupleize_cols=False) for level in levels]
    if len(indexes) == 1:
        return indexes[0].rename(names[0])
    codes = np.indices([len(index) for index in indexes], dtype=np.int16).reshape(len(indexes), -1)
    return pd.MultiIndex(indexes, codes, names=list(names), verify_integrity=False)
