"""How features depend on the class and on each other, and the structures that follow."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.tables import structures
from bayesnet_mlc.learning.tables.information import information, information_matrix
from bayesnet_mlc.learning.tables.partitions import PartitionedSample
from bayesnet_mlc.learning.tables.sample import Sample
from bayesnet_mlc.learning.tables.smoothing import Family
from bayesnet_mlc.learning.tables.threads import SERIAL, Map


class Dependence:
    """The information in a sample with one class, computed when first needed."""

    def __init__(self, sample: Sample | PartitionedSample, spread: Map = SERIAL) -> None:
        self.sample, self.spread = sample, spread
        self.n_features = len(sample.variables) - 1

    @cached_property
    def cmi(self) -> Floats:
        """I(A; B | class) for each pair of features."""
        if isinstance(self.sample, PartitionedSample):
            return self.sample.information_matrix()
        return information_matrix(self.sample, spread=self.spread)

    @cached_property
    def order(self) -> Indices:
        """The features, from most to least informative about the class."""
        counts = self.sample.count((0, 1 + at) for at in range(self.n_features))
        return structures.ranked(np.array([information(table) for table in counts.values()]))

    def cmi_frame(self) -> pd.DataFrame:
        """Give `cmi` with the features' names."""
        names = pd.Index([variable.name for variable in self.sample.variables[1:]])
        return pd.DataFrame(self.cmi, names, names)

    def with_arcs(self, arcs: Sequence[tuple[int, int]] = ()) -> list[Family]:
        """Give naive Bayes plus these arcs between variables."""
        families = structures.under_class([()] * self.n_features)
        for parent, child in arcs:
            families[child] = families[child]._replace(parents=(*families[child].parents, parent))
        return families

    def tree(self, root: int | None = None, pruned: bool = False) -> list[Family]:
        """Give TAN, or with ``pruned`` the forest of best BIC. ``root`` is a variable."""
        weights = self.cmi
        if pruned:
            n_classes, *sizes = (variable.size for variable in self.sample.variables)
            n_rows = self.sample.count([(0,)])[0,].sum()
            weights = structures.bic_gains(weights, np.array(sizes), n_classes, n_rows)
        roots = self.order if root is None else np.append(root - 1, self.order)
        return structures.under_class(structures.spanning_forest(weights, roots))

    def k_dependence(self, k: int) -> list[Family]:
        """Give k-dependence Bayes (Sahami, 1996)."""
        return structures.under_class(structures.k_dependence(self.cmi, self.order, k))

    def stars(self, most: int) -> list[list[Family]]:
        """Give the members of AODE (Webb, Boughton and Wang, 2005), in column order."""
        centres = np.sort(self.order[:most])
        stars = [structures.under_class(structures.star(self.n_features, at)) for at in centres]
        return stars or [self.with_arcs()]
