"""The states that some learners give a feature, and their functions in discriminative tables.

There, a category has an indicator for each state. A number is cut into fine bins, and has a linear
term, ramps between quantiles and a step at each MDL cut, so that neighbouring bins share strength.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.encoding.discretise import Bins, bin_edges, rules_by_column
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning.tables.sample import Sample
from bayesnet_mlc.network.information import mutual_information
from bayesnet_mlc.network.variable import MISSING, MISSING_STATE, Variable

# Quantile bins of a number in a tree. With 32, accuracy was the same and tables twice as large.
_FINE_BINS = 24
# Arcs are chosen on some of those cuts, which leave so many rows in a cell of two numbers.
_GRAPH_BINS, _ROWS_PER_CELL = (2, 3, 4, 6, 8), 50
# The quantile bins of a first batch, and cuts beyond them, in multiples of their range.
_LASTING_BINS, _OUTER_CUTS = 8, (0.3, 0.6, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0)
# Three fine bins to a ramp: enough for a bend, too few to follow noise.
_N_RAMPS = 8
# Prior size of a ramp, a step or an arc's effect, where an indicator or a linear term has 1.
# For arcs, both half and twice this raised the held-out log loss.
_DETAIL = 0.5
MOST_INDICATORS = 256
"""The commonest states of a category, which alone take part in its arcs."""
# The functions kept of a feature, and those of them that a child's term uses. Time grows with
# their product, and the later ones vary too little to outweigh the penalty.
_KEPT_OF_NUMBER, _KEPT_OF_CATEGORY = (12, 4), (MOST_INDICATORS, 32)
# A function whose variance is below this is constant but for rounding.
_LEAST_VARIANCE = 1e-12


def with_fine_bins(sample: Sample, training: TrainingSet, bins: Bins, n_parents: int) -> Sample:
    """Add quantile cuts. With more feature parents there are fewer, so tables keep their size."""
    n_bins = round(_FINE_BINS ** (2 / max(2, n_parents + 1)))
    return _with_cuts(sample, training, bins, lambda _, quantiles: quantiles(n_bins))


def with_graph_bins(sample: Sample, training: TrainingSet, bins: Bins) -> Sample:
    """Add as many of the fine cuts as the rows can fill in pairs, for choosing arcs.

    A number that says nothing by itself then still shows how it goes with the others.
    """
    most = math.sqrt(sample.weights.sum() / sample.sizes[0] / _ROWS_PER_CELL)
    n_bins = max((n for n in _GRAPH_BINS if n <= most), default=1)
    return _with_cuts(sample, training, bins, lambda _, quantiles: quantiles(n_bins))


def with_lasting_bins(sample: Sample, training: TrainingSet, bins: Bins) -> Sample:
    """Add cuts that later batches may need, where a first batch could not show any.

    A class that is yet to come may lie beyond all these rows, so some cuts lie there too.
    """
    has_all = 1 < len(np.unique(sample.codes[0])) == sample.sizes[0]

    def cuts(variable: Variable, quantiles: Callable[[int], list[float]]) -> list[float]:
        if (has_all and variable.edges) or not (inner := quantiles(_LASTING_BINS)):
            return []
        steps = (inner[-1] - inner[0]) * np.array([] if has_all else _OUTER_CUTS)
        return [*inner, *(inner[0] - steps), *(inner[-1] + steps)]

    return _with_cuts(sample, training, bins, cuts)


def _with_cuts(
    sample: Sample, training: TrainingSet, bins: Bins, cuts: Callable[..., list[float]]
) -> Sample:
    """Add cuts to the columns that MDL has binned. The user's own bins stay."""
    common_rule, own_rules = rules_by_column(bins, training.features.names)
    variables, codes, frame = list(sample.variables), sample.codes.copy(), training.usable
    for at, variable in enumerate(variables):
        if variable.edges is not None and own_rules.get(variable.name, common_rule) == "mdl":
            values = frame.floats(variable.name)
            quantiles = partial(bin_edges, values, targets=codes[:1], weights=sample.weights)
            edges = np.union1d(variable.edges, cuts(variable, quantiles))
            variables[at] = Variable.binned(variable.name, edges, variable.missing_state)
            codes[at] = variables[at].encode(values)
    return replace(sample, variables=variables, codes=codes)


def without_repeated_blanks(sample: Sample) -> Sample:
    """Keep a column's blank as a state only if most of what it says of the class is new.

    Columns are often blank together, as on a page of a form that was skipped. Counted tables would
    take that one fact for as many pieces of evidence. The most telling blanks are kept first.
    """
    variables, patterns = list(sample.variables), np.zeros(len(sample), np.intp)
    added = [at for at, v in enumerate(variables) if v.missing_state and MISSING_STATE in v.states]
    if not (blanks := {at: sample.codes[at] == sample.sizes[at] - 1 for at in added}):
        return sample

    def information(at: int) -> float:
        shape = patterns.max() + 1, sample.sizes[0], 2
        cells = np.ravel_multi_index((patterns, sample.codes[0], blanks[at]), shape)
        counts = np.bincount(cells, sample.weights, math.prod(shape))
        return round(mutual_information(counts.reshape(shape)), 12)

    alone, codes = {at: information(at) for at in blanks}, sample.codes.copy()
    for at in sorted(blanks, key=lambda at: -alone[at]):
        # Beside a single value, such as "yes", a blank is all that a column has to say.
        if sample.sizes[at] <= 2 or information(at) > alone[at] / 2:
            patterns = np.unique(2 * patterns + blanks[at], return_inverse=True)[1]
        else:
            own, codes[at, blanks[at]] = variables[at], MISSING
            variables[at] = replace(own, states=own.states[:-1], missing_state=False)
    return replace(sample, variables=variables, codes=codes)


def coarse_states(sample: Sample, at: int) -> Indices:
    """Give the bin that MDL puts each of a number's fine bins in. Other states stay apart."""
    variable, counts = sample.variables[at], sample.count([(0, at)])[0, at]
    states = np.arange(variable.size)
    if variable.edges is None:
        return states
    classes, bins = np.nonzero(counts[:, : len(variable.own_states)])
    targets = classes[None].astype(np.int16)
    cuts = bin_edges(bins.astype(np.float64), "mdl", targets, counts[classes, bins])
    return np.searchsorted([*cuts, len(variable.edges) + 0.5], states)


class FeatureBasis(NamedTuple):
    """A feature's functions, rotated to be centred and uncorrelated over the training rows.

    The rotation leaves a ridge penalty as it is, and speeds up the optimiser.
    """

    values: Any
    """(1 + states) × functions. The first row is for a missing cell, and holds their mean: 0."""
    variances: Floats
    """Of each function, largest first."""
    n_for_children: int

    @classmethod
    def of(cls, variable: Variable, coarse: Indices, counts: Floats) -> "FeatureBasis":
        """Make the basis of a variable, from its `coarse_states` and its states' counts."""
        shares = counts / (counts.sum() or 1.0)
        functions = _functions(variable, coarse, shares)
        functions -= shares @ functions
        variances, rotation = np.linalg.eigh(functions.T @ (shares[:, None] * functions))
        most, n_for_children = _KEPT_OF_CATEGORY if variable.edges is None else _KEPT_OF_NUMBER
        n_kept = np.clip(np.count_nonzero(variances > _LEAST_VARIANCE), 1, most)
        kept = np.argsort(-variances)[:n_kept]
        values = np.pad(functions @ rotation[:, kept], ((1, 0), (0, 0)))
        return cls(values, variances[kept].clip(0), n_for_children)

    @classmethod
    def of_rare_states(cls, counts: Floats) -> "FeatureBasis":
        """Give a sparse indicator for each state of a category that `of` has no room for."""
        rare = np.argsort(-counts, kind="stable")[MOST_INDICATORS:]
        values = sparse.eye_array(len(counts) + 1, format="csc")[:, rare + 1]
        return cls(values, counts[rare] / (counts.sum() or 1.0), 0)

    def as_parent(self) -> "FeatureBasis":
        """Give a constant, which carries the child's own effect, then the leading functions."""
        leading = slice(self.n_for_children)
        values = np.column_stack([np.ones(len(self.values)), _DETAIL * self.values[:, leading]])
        return FeatureBasis(values, np.append(1.0, _DETAIL**2 * self.variances[leading]), 0)


def _functions(variable: Variable, coarse: Indices, shares: Floats) -> Floats:
    """Give states × functions, scaled so that all their coefficients take the same penalty."""
    states, n_values = np.arange(variable.size)[:, None], len(variable.own_states)
    if variable.edges is not None:
        indicators: Array = states == np.arange(n_values, variable.size)  # A missing state alone.
        centres = _centres(np.array(variable.edges))
        steps: Array = coarse[:n_values, None] > np.arange(coarse[n_values - 1])
    else:
        indicators = states == np.argsort(-shares, kind="stable")[:MOST_INDICATORS]
        values = variable.states[:n_values]
        if n_values <= 2 or not all(isinstance(v, Real) and math.isfinite(v) for v in values):
            return indicators.astype(np.float64)
        # Numbers as categories may be counts or mere codes, so they get both kinds of function.
        indicators = _DETAIL * indicators
        centres, steps = np.array(values, np.float64), np.empty((n_values, 0))
    known = shares[:n_values] / (shares[:n_values].sum() or 1.0)
    centres = centres / (np.abs(centres).max() or 1.0)
    centres -= known @ centres
    order, ranks = np.argsort(centres), np.empty(n_values)
    ranks[order] = known[order].cumsum() - known[order] / 2
    ramps = (_N_RAMPS * ranks[:, None] - np.arange(_N_RAMPS)).clip(0, 1)
    linear = centres / (math.sqrt(known @ centres**2) or 1.0)
    ordered = np.column_stack([linear, _DETAIL * ramps, _DETAIL * steps])
    ordered = np.pad(ordered - known @ ordered, ((0, variable.size - n_values), (0, 0)))
    return np.column_stack([indicators, ordered])


def _centres(edges: Floats) -> Floats:
    """Give a typical value for each bin, in any unit. Outliers count as lying just outside."""
    if len(edges) < 2:
        return np.arange(len(edges) + 1.0)
    edges = edges / np.abs(edges).max()  # Sums of the largest floats would overflow.
    middles = (edges[1:] + edges[:-1]) / 2
    return np.array([2 * edges[0] - edges[1], *middles, 2 * edges[-1] - edges[-2]])
