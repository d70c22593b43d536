"""Tags as evidence: a list of those that are known to apply, for each row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Codes, Indices, Matrix
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.tags import Tags
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.pool import AnyNetwork


def read_listed_tags(
    evidence: Any, network: AnyNetwork, features: Frame | None
) -> tuple[Any, Matrix]:
    """Give lists of tags as a table, or for a large label tree as a sparse matrix after None.

    A tag that a row does not list is unknown. Any other evidence comes back as it is.
    """
    is_column = isinstance(evidence, pd.Series) and evidence.name not in network.positions
    is_column = is_column and network.positions.keys().isdisjoint(evidence.index[:1])
    if features is None or not (is_column or isinstance(evidence, list)):
        return evidence, None
    rows = pd.Series(in_row_order(evidence, features.labels, "evidence"), dtype=object)
    if (tags := Tags.of_lists(rows, network.targets)) is None:
        return evidence, None
    if others := tags.names[len(network.targets) :]:
        raise BayesNetError(f"The evidence has the unknown tag {listing(others)}. Leave it out.")
    if len(rows) != len(features):
        raise BayesNetError(
            f"There are {len(features)} cases, but {len(rows)} lists of tags in evidence. Give "
            "one list for each case, which may be empty."
        )
    if isinstance(network, LabelForest) and network.is_large:
        return None, tags.present
    labels = [network.variable(tags.names[at]) for at in np.unique(tags.present.indices)]
    cells = tags.present[:, np.unique(tags.present.indices)].toarray().T > 0
    columns = {
        v.name: np.where(own, np.array(v.states[v.positive], object), np.array(None))
        for v, own in zip(labels, cells, strict=True)
    }
    return pd.DataFrame(columns, features.index), None


def signed_tags(forest: LabelForest, nodes: Indices, codes: Codes) -> Matrix:
    """Turn the codes of some nodes × rows into rows × tags, with 1 if true and -1 if false."""
    places, rows = np.nonzero(codes[: len(nodes)] >= 0)
    forest.refuse_if_large(bool(nodes.max(initial=0) >= len(forest.labels)))
    signs = np.where(codes[places, rows] == forest.positive[nodes[places]], 1.0, -1.0)
    return sparse.csr_array((signs, (rows, nodes[places])), (codes.shape[1], len(forest.labels)))
