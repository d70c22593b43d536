"""The loss by distance in a hierarchy of tags."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Array, Codes, Floats, Matrix
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss, Risk
from bayesnet_mlc.decisions.mistakes import HammingLoss
from bayesnet_mlc.encoding.hierarchy import hierarchy_pairs, place_labels, with_ancestors
from bayesnet_mlc.network.label_forest import lineage


@dataclass(frozen=True)
class TreeDistanceLoss(Loss):
    """The number of steps in the hierarchy between the true tags and the predicted ones.

    That is the number of tags, ancestors included, that are on one side only. The decision goes
    down a branch for as long as it is likelier than not, so it may stop at a general tag.

    Parameters
    ----------
    hierarchy : (parent, child) pairs or a table of them, optional
        Needed only to score rows that do not list their tags' ancestors. A `LabelTree` decides by
        its own hierarchy, so it can be given the name ``"tree_distance"``.

    Examples
    --------
    >>> loss = TreeDistanceLoss([("dog", "pug"), ("dog", "collie")])
    >>> loss.score_rows([{"pug"}, {"pug"}], [{"collie"}, {"dog"}]).tolist()
    [2.0, 1.0]
    """

    hierarchy: Any = ()

    name, needs_binary = "tree_distance", True

    def __post_init__(self) -> None:
        if not isinstance(self.hierarchy, tuple) or self.hierarchy:
            vars(self).update(hierarchy=hierarchy_pairs(self.hierarchy))

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        true, chosen = (self._closed(space, codes) for codes in (truth, prediction))
        return (true != chosen).sum(axis=1).astype(np.float64)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        closed = self._closed(space, prediction)[:, : len(space)].toarray()
        risks, exact = HammingLoss()._risk(space, beliefs, space.from_flags(closed))
        return Risk(risks * len(space), exact & self._is_kept_by(beliefs))

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        codes, exact, method, _ = HammingLoss()._minimise(space, beliefs)
        closed = self._closed(space, codes)[:, : len(space)].toarray()
        return Choice(space.from_flags(closed), exact & self._is_kept_by(beliefs), method)

    def _closed(self, space: LabelSpace, codes: Array) -> Matrix:
        """Give rows × (labels, then the hierarchy's other tags), with all ancestors."""
        _, parents = place_labels(self.hierarchy, space.names)
        return with_ancestors(sparse.csr_array(codes == space.positive), parents) > 0

    def _is_kept_by(self, beliefs: Any) -> bool:
        """Say whether every vector that the posterior allows lists its ancestors."""
        if not self.hierarchy or not hasattr(beliefs, "forest"):
            return not self.hierarchy
        wanted = lineage(place_labels(self.hierarchy, beliefs.forest.targets)[1])
        kept = beliefs.forest.implied
        return wanted.shape == kept.shape and not (wanted > kept).nnz
