"""Counting rows a batch at a time: those of `partial_fit`, and a Dask DataFrame's partitions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.encoding.features import with_missing_state
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.positive import with_positive_states
from bayesnet_mlc.encoding.rare import is_plain_word
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.training import TrainingSet, encode_targets, target_frame
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.fitted import ModelOptions
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.learning.tables import sample as counting
from bayesnet_mlc.learning.tables.sample import MOST_ARC_CELLS, Counts, Sample, Scope, check_memory
from bayesnet_mlc.learning.tables.tally import Tally
from bayesnet_mlc.network.information import stacked_information
from bayesnet_mlc.network.variable import Variable


@dataclass(frozen=True)
class PartitionedSample:
    """A sample of one class whose rows are encoded anew, a partition at a time, for each count."""

    samples: Partitions[Sample]
    variables: Sequence[Variable]
    memory_limit: float
    n_targets = 1

    @classmethod
    def of(cls, batches: Partitions[Batch], drawn: TrainingSet, like: Sample) -> Self:
        """Read every partition as the ``drawn`` rows were read, and encode it ``like`` them."""
        variables, schema = like.variables, Schema.of(drawn.features)
        limits = ModelOptions(memory_limit=int(like.memory_limit))

        def encoded(batch: Batch) -> Sample:
            return _encoded(schema.read(batch.X), batch.y, batch.weights, variables, limits)

        return cls(batches.map(encoded), variables, like.memory_limit)

    def count(self, scopes: Iterable[Scope]) -> Counts:
        """Count each scope over the rows in which all its variables are observed."""
        wanted = tuple(counting.table_shapes(self.variables, scopes, self.memory_limit))
        tables = self.samples.sum(lambda sample: [*sample.count(wanted).values()])
        return dict(zip(wanted, tables, strict=True))

    def later_information(self) -> list[Floats]:
        """Give each feature's mutual information with those after it, given the class."""
        sizes = np.array([variable.size for variable in self.variables])
        later = {
            at: at + 1 + np.flatnonzero(sizes[0] * sizes[at] * sizes[at + 1 :] <= MOST_ARC_CELLS)
            for at in range(1, len(sizes))
        }
        n_cells = sum((sizes[at] + 1) * (sizes[own] + 1).sum() for at, own in later.items())
        check_memory("Counting all pairs at once", 8 * sizes[0] * n_cells, self.memory_limit)
        found = np.full((len(sizes), len(sizes)), np.nan)
        totals = self.samples.sum(lambda s: [s.pairs(*own, (0,)).counts for own in later.items()])
        for (at, own), counts in zip(later.items(), totals, strict=True):
            found[at, own] = stacked_information(counts, counting.padded_starts(sizes[own]))
        return [found[at, at + 1 :] for at in later]


def plus_batch(tally: Tally, features: Frame, y: Any, weights: Any, options: ModelOptions) -> Tally:
    """Add rows to the counts."""
    more = _encoded(features, y, weights, tally.variables, options).count(tally.counts)
    return replace(tally, counts={scope: tally.counts[scope] + more[scope] for scope in more})


def _encoded(
    features: Frame, y: Any, weights: Any, variables: Sequence[Variable], options: ModelOptions
) -> Sample:
    """Encode a batch, perhaps with nothing to count, into states that are already fixed."""
    features.require([variable.name for variable in variables[1:]])
    frame, given = target_frame(y)[0], np.ones(len(features)) if weights is None else weights
    # If the shapes differ, the usual checks will say what is wrong.
    if frame.data.shape == (*np.shape(given), 1) == (len(features), 1):
        is_known = ~pd.isna(frame.column(frame.names[0]))
        if not np.asarray(given)[is_known].any():
            codes = np.empty((len(variables), 0), np.int16)
            return Sample(variables, codes, memory_limit=options.memory_limit)
    training = counting.labelled(TrainingSet.checked(features, y, weights, one_class=True))
    try:
        return Sample.like(variables, with_targets(training, variables[:1]), options, "raise")
    except BayesNetError as error:
        raise BayesNetError(
            f"{error} The first rows fixed the states: announce all of them there, with a pandas "
            "category type or classes=, or fit anew."
        ) from None


def with_classes(training: TrainingSet, classes: Any, positive: Any) -> TrainingSet:
    """Give the class these states, and settle which of them is positive."""
    states = encode_targets(classes, one_class=True).variables[0].states
    training = with_targets(training, [Variable(training.targets.names[0], states)])
    variables = with_positive_states(training.targets.variables, training.targets.codes, positive)
    return with_targets(training, variables)


def with_targets(training: TrainingSet, variables: Sequence[Variable]) -> TrainingSet:
    """Give the targets the states of these variables, of which the rows may hold only some."""
    codes = training.targets.codes.copy()
    for row, own, variable in zip(codes, training.targets.variables, variables, strict=True):
        seen = np.unique(row[row >= 0])
        found = Frame(own.values[seen, None], [variable.name]).codes([variable])[0]
        row[row >= 0] = found[seen.searchsorted(row[row >= 0])]
    targets = replace(training.targets, variables=tuple(variables), codes=codes)
    return replace(training, targets=targets)


def announced(variable: Variable, features: Frame, missing: str) -> Variable:
    """Add the states that a feature's category type, or ``missing``, says may come.

    Free text announces nothing, as its categories could name the people in later rows.
    """
    dtype, has_gaps = features.dtype(variable.name), variable.missing_state
    if isinstance(dtype, pd.CategoricalDtype) and variable.edges is None and not variable.pooled:
        seen = set(variable.states)
        states = [state for state in dtype.categories if state in seen or is_plain_word(state)]
        variable = Variable(variable.name, tuple(states))
    needs_room = (has_gaps or missing == "state") and not variable.missing_state
    return with_missing_state(variable) if needs_room else variable


def seen_only(tally: Tally) -> Tally:
    """Leave out the states of features that no row has had yet, as one ``fit`` would."""
    variables, kept = [tally.variables[0]], [np.arange(tally.variables[0].size)]
    for at, variable in enumerate(tally.variables[1:], start=1):
        seen = tally.counts[0, at].sum(axis=0) > 0
        if variable.edges is not None:
            seen[: len(variable.edges) + 1] = True
        kept.append(np.flatnonzero(seen))
        states = tuple(variable.states[at] for at in kept[-1])
        has_missing = variable.missing_state and bool(seen[-1])
        variables.append(replace(variable, states=states, missing_state=has_missing))
    counts = {s: table[np.ix_(*(kept[at] for at in s))] for s, table in tally.counts.items()}
    return Tally(tally.blueprints, tuple(variables), counts)
