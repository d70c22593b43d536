"""Features as the boosted network sees them: in fine states, and in a few groups of those.

A feature's own term can afford fine bins and thousands of states. A table that joins several
features cannot, so there the feature is stood for by a hidden variable that groups its states.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import entr

from bayesnet_mlc._typing import Array, Codes, Floats, Indices
from bayesnet_mlc.encoding.discretise import bin_edges, rules_by_column
from bayesnet_mlc.encoding.features import with_missing_state
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, listing, option
from bayesnet_mlc.learning.boosting.trees import Column
from bayesnet_mlc.learning.tables.options import encoding_of
from bayesnet_mlc.network.information import mutual_information
from bayesnet_mlc.network.variable import MISSING, MISSING_STATE, OTHER_STATE, Variable, match_key

_BINS, _FEWEST_BINS, _MOST_BINS = 2, 16, 255
"""A number gets the first times the root of the rows as quantile bins, within the other two."""
_REQUIRED_BINS = 12
"""A number at the end of a required arc has no groups to stand for it, and so gets few bins."""
_RARE_BLANKS, _LEAST_BLANK_SHARE = 0.03, 0.01
"""Blanks in fewer rows than the first need to tell this share of the class's entropy."""


@dataclass(frozen=True, eq=False)
class View:
    """A variable of the network: the class, a feature, or a feature's groups."""

    variable: Variable
    feature: int
    """The row of the codes that it is read from."""
    groups: Indices
    """Its state for each of the feature's, and last, for a gap, one past its states."""
    sign: int = 0
    """1 or -1 if the odds of the second class must rise or fall with its states."""

    @property
    def size(self) -> int:
        """The number of states."""
        return self.variable.size

    @property
    def n_ordered(self) -> int:
        """The number of states that are in order."""
        is_ordered = self.variable.cuts is not None or self.sign
        return len(self.variable.own_states) if is_ordered else 0

    def read(self, codes: Codes) -> Indices:
        """Give each row's state."""
        return self.groups[codes[self.feature]]

    def column(self, states: Indices) -> Column:
        """Give the column of a tree's design, for cells in these states."""
        usual = int(np.bincount(states).argmax())
        cells = np.flatnonzero(states != usual)
        return Column(cells, states[cells], usual, self.size + 1, self.n_ordered, self.sign)

    def grouped(self, worth: Floats, n_groups: int, taken: Collection[str]) -> "View":
        """Give a coarser view, under a name that is not ``taken``.

        ``worth`` says how much the cut after each ordered state matters, or else each state itself.
        A category is never grouped by its classes: the groups would give held-out rows away.
        """
        variable, n_own = self.variable, len(self.variable.own_states)
        name, blank = f"{variable.name} (grouped)", (MISSING_STATE,) * variable.missing_state
        while name in taken:
            name += "_"
        if variable.cuts is not None:
            cuts = _spread_cuts(worth[: n_own - 1], n_groups - 1)
            coarse = Variable.binned(name, np.take(variable.cuts, cuts), variable.missing_state)
            groups = np.searchsorted(cuts, np.arange(n_own))
        else:
            kept = np.sort(np.argsort(-worth[:n_own], kind="stable")[: n_groups - 1])
            kept = kept[[variable.states[at] != OTHER_STATE for at in kept]]
            states = (*(variable.states[at] for at in kept), OTHER_STATE, *blank)
            coarse = Variable(name, states, missing_state=variable.missing_state, pooled=True)
            groups = np.full(n_own + variable.pooled, len(kept))
            groups[kept] = np.arange(len(kept))
        ends = np.arange(coarse.size - len(blank), coarse.size + 1)
        return View(coarse, self.feature, np.append(groups, ends), self.sign)


def fine_variables(training: TrainingSet, options: Any) -> tuple[list[Variable], Codes]:
    """Give the class and the features with their codes, and with quantile cuts beside MDL's."""
    encoding = encoding_of(options)
    variables, codes = encoding.learn(training)
    n_rows = codes.shape[1] if training.weights is None else training.weights.sum()
    n_bins = int(np.clip(_BINS * math.sqrt(n_rows), _FEWEST_BINS, _MOST_BINS))
    common_rule, own_rules = rules_by_column(encoding.bins, training.features.names)
    required = training.named_in({"required_arcs": options.required_arcs})
    for at, variable in enumerate(variables[1:], start=1):
        if variable.edges is not None and own_rules.get(variable.name, common_rule) == "mdl":
            values = training.features.floats(variable.name)
            n_own = _REQUIRED_BINS if variable.name in required else n_bins
            edges = np.union1d(
                variable.edges, bin_edges(values, n_own, codes[:1], training.weights)
            )
            variables[at] = Variable.binned(variable.name, edges, variable.missing_state)
            codes[at] = variables[at].encode(values)
        if encoding.missing == "auto" and variable.missing_state and variables[at].size > 2:
            _drop_weak_blank(variables, codes, at, training.weights)
        # Summing out a gap could undo a monotone rule, so the rows at hand get none.
        if options.monotone and encoding.missing == "auto" and (gaps := codes[at] < 0).any():
            codes[at, gaps], variables[at] = variables[at].size, with_missing_state(variables[at])
    return variables, codes


def _drop_weak_blank(variables: list[Variable], codes: Codes, at: int, weights: Any) -> None:
    """Sum out blanks that say little, since a state would also take in every unrecorded cell."""
    variable, n_classes = variables[at], variables[0].size
    is_blank = codes[at] == variable.size - 1
    counts = np.bincount(is_blank * n_classes + codes[0], weights, 2 * n_classes).reshape(2, -1)
    shares = counts / counts.sum()
    is_weak = mutual_information(shares) < _LEAST_BLANK_SHARE * entr(shares.sum(axis=0)).sum()
    if is_weak and shares[1].sum() < _RARE_BLANKS:
        variables[at] = replace(variable, states=variable.states[:-1], missing_state=False)
        codes[at, is_blank] = MISSING


def whole_views(
    variables: Sequence[Variable], monotone: Mapping[str, int], frame: Frame
) -> list[View]:
    """See the class and the features in all their states, and check ``monotone``."""
    target, *features = variables
    if unknown := [name for name in monotone if name not in frame]:
        raise BayesNetError(
            f"{option('monotone')} names {listing(unknown)}, but X has {listing(frame.names)}."
        )
    if monotone and target.size > 2:
        raise BayesNetError(
            f"{option('monotone')} is about the odds of two classes, and {target.name!r} has "
            f"{target.size}. Fit the positive class against the rest, or leave the option out."
        )
    signs = [
        0,
        *(monotone.get(variable.name, 0) * (1 if target.positive else -1) for variable in features),
    ]
    for variable, sign in zip(variables, signs, strict=True):
        if sign and not _has_order(variable, frame):
            raise BayesNetError(
                f"{option('monotone')} names {variable.name!r}, whose values have no order: "
                f"{variable.describe_states()}. Pass it as numbers or as an ordered category."
            )
    return [View(v, at, np.arange(v.size + 1), int(signs[at])) for at, v in enumerate(variables)]


def _has_order(variable: Variable, frame: Frame) -> bool:
    if getattr(frame.dtype(variable.name), "ordered", False) or variable.cuts is not None:
        return True
    keys = [match_key(state) for state in variable.own_states]
    return all(isinstance(key, int | float) for key in keys) and keys == sorted(keys)


def _spread_cuts(worth: Floats, n_cuts: int) -> Array:
    """Take cuts at even steps of their total worth. One that is worth a whole step is sure."""
    sure = np.zeros(len(worth), dtype=bool)
    while (new := ~sure & (worth * (n_cuts - sure.sum()) > worth[~sure].sum())).any():
        sure |= new
    totals, n_left = np.where(sure, 0, worth).cumsum(), n_cuts - sure.sum()
    steps = totals[-1] * np.arange(1, n_left + 1) / (n_left + 1)
    return np.union1d(np.flatnonzero(sure), np.searchsorted(totals, steps))
