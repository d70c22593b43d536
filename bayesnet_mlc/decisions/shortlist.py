"""Each row's likeliest labels, and the limit on writing out an answer for thousands of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Array, Flags, Floats, Indices, Matrix
from bayesnet_mlc.decisions.loss import LabelSpace
from bayesnet_mlc.encoding.tags import tag_of_label
from bayesnet_mlc.errors import TooLargeError, byte_size
from bayesnet_mlc.network.variable import Variable

_MOST_ANSWER_BYTES = 2**31


class Shortlist(NamedTuple):
    """Each row's likeliest labels, best first, as rows × ranks."""

    labels: Indices
    p: Floats
    exact: Flags
    method: str

    @classmethod
    def of(cls, beliefs: Any, k: int) -> "Shortlist":
        """Rank any posterior's labels, or a lone target's states. A tie goes to the earlier."""
        if getattr(beliefs, "has_all_tags", False):
            return beliefs.top_labels(k)
        space = LabelSpace(beliefs.variables)
        space.require_binary("A ranking of labels", len(space) > 1)
        marginals, exact, method = beliefs.marginals()
        p = space.p_positive(marginals) if len(space) > 1 else marginals
        labels = np.argsort(-p, axis=1, kind="stable")[:, :k]
        return cls(labels, np.take_along_axis(p, labels, axis=1), exact, method)

    def names(self, variables: Sequence[Variable]) -> Array:
        """Give the listed tags, or a lone target's states, in one flat array."""
        if len(variables) == 1:
            return variables[0].values[self.labels.ravel()]
        used, places = np.unique(self.labels.ravel(), return_inverse=True)
        return np.array([tag_of_label(variables[at].name) for at in used], dtype=object)[places]

    def spread(self, values: Array, n_labels: int) -> Matrix:
        """Turn rows × ranks into a sparse matrix of rows × labels."""
        rows, ranks = np.nonzero(values)
        cells = values[rows, ranks].astype(float), (rows, self.labels[rows, ranks])
        return sparse.csr_array(cells, shape=(len(values), n_labels))


def check_dense_answer(n_rows: int, n_labels: int, cell_bytes: int) -> None:
    """Refuse a table of rows × labels that is past the limit, and say what would work."""
    if (n_bytes := n_rows * n_labels * cell_bytes) > _MOST_ANSWER_BYTES:
        raise TooLargeError(
            f"A table of {n_rows:,} rows by {n_labels:,} labels would take {byte_size(n_bytes)}, "
            f"and the limit is {byte_size(_MOST_ANSWER_BYTES)}. Ask posterior(X) for "
            "top_labels(5) or decide(loss).tags(), or pass fewer rows at a time."
        )
