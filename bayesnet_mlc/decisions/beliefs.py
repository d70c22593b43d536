"""The interface through which a loss reads a posterior."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.decisions.constraints import CountBounds
from bayesnet_mlc.network.variable import Variable


@dataclass(frozen=True)
class Support:
    """The label vectors of some consecutive rows, with their probabilities.

    The expectation of any ``f`` is ``weights @ f(vectors)``. Rows share their vectors where the
    whole joint is listed, and have their own where they were sampled.
    """

    vectors: Codes
    """Vectors × targets."""
    weights: sparse.csr_array
    """Rows × vectors. Each row sums to 1."""
    exact: Flags
    """For each row, whether this is its whole posterior rather than a sample of it."""
    method: str = ""
    """The inference engines that gave it."""


class SizeTable(NamedTuple):
    """All that an F-measure needs of some rows' posteriors, which is far less than their joint."""

    rows: Indices
    values: Floats
    """Rows × sizes × (labels + 1): P(so many labels are positive, this one among them), and last
    P(so many labels are positive)."""
    dropped: Floats
    """For each row, the probability that is missing from its table."""


class Answer(NamedTuple):
    """An array with a leading axis of rows, and how it was found."""

    values: Array
    exact: Flags
    method: str


class Beliefs(Protocol):
    """A posterior over the targets, for rows whose evidence is possible.

    It is already conditioned on ``constraints``. Every answer is computed when first asked for.
    A label tree's can also ``choose``: it decides from each row's top labels, as a sparse matrix.
    """

    variables: tuple[Variable, ...]
    index: pd.Index
    constraints: CountBounds | None

    def marginals(self) -> Answer:
        """Give P(state), as rows × (each target's states, side by side)."""

    def mode(self) -> Answer:
        """Give the codes of the most probable vector, as rows × targets."""

    def log_prob(self, codes: Codes) -> Answer:
        """Give the log probability of one vector a row."""

    def supports(self) -> Iterator[Support]:
        """Give the whole posterior, or a sample of it, in chunks of rows that fit in memory."""

    def size_tables(self, rough: bool) -> Iterator[SizeTable]:
        """Give the tables of the rows, if any, for which that is quicker than `supports`.

        A ``rough`` table may drop more of the posterior.
        """

    def take(self, rows: Indices) -> "Beliefs":
        """Select rows by position."""
