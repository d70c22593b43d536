"""The learner of a network with several labels, within a bound on elimination width.

The labels are first laid out in overlapping *cliques* that form a junction tree. Every family
then stays inside one clique, and two features are linked only if they share theirs. So exact
elimination stays narrow however many labels there are, and whichever cells are missing. Only a
required arc can leave a clique.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from bayesnet_mlc._options import checked, one_of, whole_number
from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning.arcs import ArcLimits, ArcReader, most_cells
from bayesnet_mlc.learning.tables.arc_search import Climb, candidate_arcs, run_search
from bayesnet_mlc.learning.tables.em import fit_tables
from bayesnet_mlc.learning.tables.family_scores import bic_gain, bic_gains
from bayesnet_mlc.learning.tables.held_out import HeldOut, scoring_of
from bayesnet_mlc.learning.tables.options import SearchOptions, TableFit, encoding_of, seed_of
from bayesnet_mlc.learning.tables.sample import Sample, Scope, check_memory
from bayesnet_mlc.learning.tables.structures import limited_forest, ranked, with_arcs
from bayesnet_mlc.learning.tables.tally import Blueprint, Family, Smoothing

STRUCTURES = ("naive", "tan", "forest", "hcs", "superparent")
_SHORTLIST = 12
"""Labels tried as the next parent, the most informative first: each costs a pass over the rows."""
_LEAST_GAIN = 1e-9
"""A smaller gain in BIC is rounding."""
# A search step costs label vectors × rows × arcs. These bounds keep it to a fraction of a second.
_SCORED_VECTORS, _SCORED_ROWS, _CANDIDATE_ARCS = 64, 2000, 1000
# However wide the data, each feature keeps a choice of parents.
_LEAST_CANDIDATE_PARENTS = 3


@dataclass(eq=False, repr=False)
class MultiLabelOptions(SearchOptions):
    """The options of `MultiLabelBayesNet` that its learner reads."""

    structure: str = checked("tan", one_of(*STRUCTURES))
    _: KW_ONLY
    max_parents: int = checked(6, whole_number(0))
    labels_per_feature: int = checked(3, whole_number(1))
    max_width: int = checked(9, whole_number(0))
    scoring: str = checked("loss", one_of("loss", "accuracy", "log_loss"))


def learn_multilabel(training: TrainingSet, options: MultiLabelOptions) -> TableFit:
    """Give each variable its label parents, link the features, and estimate the tables."""
    sample, record = Sample.of(training, encoding_of(options), options.n_jobs), {}
    from_labels, limits = _read_limits(sample, training, options)
    (families, homes), first = _label_parents(sample, options, from_labels), sample.n_targets
    smoothing = Smoothing.of(options)
    if options.structure == "naive":
        families = with_arcs(families, limits.required)
    elif options.structure in ("tan", "forest"):
        cmi = _information(sample, families, homes)
        weights = (cmi + cmi.T) / 2
        if pruned := options.structure == "forest":
            n_contexts = np.array([sample.sizes[list(f.given)].prod() for f in families[first:]])
            mean_contexts = (n_contexts + n_contexts[:, None]) / 2
            weights = bic_gains(weights, sample.sizes[first:], mean_contexts, sample.weights.sum())
        arcs = limited_forest(weights, sample.features, limits, first, pruned)
        families = with_arcs(families, arcs)
    else:
        held = HeldOut.of_labels(sample, _SCORED_VECTORS).thinned(_SCORED_ROWS, seed_of(options))
        allowed = candidate_arcs(sample, limits)
        _shortlist(allowed[first:, first:], _information(sample, families, homes))
        climb = Climb(held, families, smoothing, scoring_of(options, held), allowed)
        record, families = run_search(climb, options, limits.required), climb.families
    return replace(fit_tables([Blueprint(families, smoothing)], sample, options), **record)


def _read_limits(
    sample: Sample, training: TrainingSet, options: MultiLabelOptions
) -> tuple[ArcLimits, ArcLimits]:
    """Give the limits on arcs from labels, and those on arcs between features."""
    reader = ArcReader.of(sample.variables, training.features, "label or feature")
    limits = reader.limits(options.required_arcs, options.forbidden_arcs)
    labels, features = range(sample.n_targets), range(sample.n_targets, len(sample.sizes))
    limits.refuse(
        limits.between(features, labels).required,
        "is required, but no feature is a label's parent here. Reverse it, or use "
        "BayesNetClassifier.",
    )
    for children, setting in ((labels, "max_parents"), (features, "labels_per_feature")):
        most = getattr(options, setting)
        limits.between(labels, children).check_parents(most, "label", f"{setting}={most}")
    between_features = limits.between(features, features)
    if options.structure != "naive":
        between_features.check_parents(1, "feature", f"structure={options.structure!r}")
    return limits.between(labels, range(len(sample.sizes))), between_features


def _information(sample: Sample, families: list[Family], homes: Indices) -> Floats:
    """Give I(parent; child | the child's labels) as features × features; -inf across cliques."""
    check_memory("The matrix of feature pairs", 32 * len(homes) ** 2, sample.memory_limit)
    cmi, first = np.full((len(homes), len(homes)), -np.inf), sample.n_targets

    def fill_column(family: Family) -> None:
        child = family.child - first
        parents = np.setdiff1d(np.flatnonzero(homes == homes[child]), child)
        cmi[parents, child] = sample.information(family.child, first + parents, family.given)

    # Features with the same labels come together, so that their totals are counted once.
    sample.map(fill_column, sorted(families[first:], key=lambda family: family.given))
    return cmi


def _shortlist(allowed: Flags, cmi: Floats) -> None:
    """Narrow the ``allowed`` arcs into each feature to its most informative parents."""
    n_parents = max(_LEAST_CANDIDATE_PARENTS, _CANDIDATE_ARCS // max(1, len(cmi)))
    allowed &= np.isfinite(cmi)
    for column, order in zip(allowed.T, map(ranked, cmi.T), strict=True):
        column[order[column[order]][n_parents:]] = False


def _label_parents(
    sample: Sample, options: MultiLabelOptions, limits: ArcLimits
) -> tuple[list[Family], Indices]:
    """Choose label parents by BIC. Give the families, and the clique of each feature's."""
    labels = np.arange(n_labels := sample.n_targets)
    relevance = np.array(sample.map(lambda at: _relevance(sample, at), range(len(sample.sizes))))
    required, forbidden = np.zeros((2, *relevance.shape), dtype=bool)  # As children × labels.
    for flags, arcs in ((required, limits.required), (forbidden, limits.forbidden)):
        for label, child in arcs:
            flags[child, label] = True
    # A label follows its required parents and, if it can, those to which it may only be a child.
    waits = required[:n_labels], forbidden[:n_labels].T & ~forbidden[:n_labels]
    affinity, max_states = _affinity(relevance, required), most_cells(options.max_width)
    order, cliques = _junction_tree(affinity, sample.sizes[labels], max_states, waits)

    def choose(child: int, among: Flags, least: int, most: int) -> Scope:
        """Add parents, the most useful first, while the BIC rises and one clique holds them all."""
        among, chosen = among & ~forbidden[child], limits.parents(child)
        by_relevance = ranked(relevance[child])
        while len(chosen) < most:
            possible = among[:, list(chosen)].all(axis=1) @ among
            possible[list(chosen)] = False
            tried = by_relevance[possible[by_relevance]][:_SHORTLIST].tolist()
            tables = sample.count((*chosen, label, child) for label in tried).values()
            gains = np.array([bic_gain(table) for table in tables])
            if not tried or (gains.max() <= _LEAST_GAIN and len(chosen) >= least):
                break
            chosen += (tried[ranked(gains)[0]],)
        return chosen

    def label_family(step: int) -> Family:
        label = order[step]
        earlier = cliques[step : step + 1] & (labels != label)
        return Family(label, (), choose(label, earlier, 0, options.max_parents))

    def feature_family(at: int) -> Family:
        return Family(at, choose(at, cliques, 1, options.labels_per_feature))

    features = sample.map(feature_family, sample.features.tolist())
    # A clique inside another would only keep features apart for nothing.
    largest = cliques[[cliques[:, clique].all(axis=1).sum() == 1 for clique in cliques]]
    homes = [largest[:, list(family.given)].all(axis=1).argmax() for family in features]
    return sorted(sample.map(label_family, labels)) + features, np.array(homes, dtype=np.intp)


def _relevance(sample: Sample, variable: int) -> Floats:
    """Give a variable's mutual information with each label, and 0 with itself."""
    others = np.setdiff1d(np.arange(sample.n_targets), variable)
    found = np.zeros(sample.n_targets)
    found[others] = np.nan_to_num(sample.information(variable, others, ()))
    return found


def _affinity(relevance: Floats, required: Flags) -> Floats:
    """Rate pairs of labels by their own dependence, plus that on the features they share.

    Pairs that required arcs put in one family come before all others.
    """
    n_labels = relevance.shape[1]
    roots = np.sqrt(relevance[n_labels:])
    affinity = relevance[:n_labels] + roots.T @ roots / max(1, len(roots))
    families = (required | np.eye(len(required), n_labels, dtype=np.bool_))[required.any(axis=1)]
    return affinity + (families.T @ families) * (1 + affinity.sum())


def _junction_tree(
    affinity: Floats, sizes: Indices, max_states: float, waits: Sequence[Flags]
) -> tuple[list[int], Flags]:
    """Add labels one by one, each with as much of one earlier clique as ``max_states`` allows.

    Each of ``waits`` flags, for each label, those that should come before it. The first is binding.
    Returns the order, and each step's clique as flags over the labels.
    """
    n_labels = len(sizes)
    order, cliques = [], np.zeros((n_labels, n_labels), dtype=bool)
    pull, anchors = np.full(n_labels, -1.0), np.zeros(n_labels, dtype=np.intp)
    outside = np.ones(n_labels, dtype=bool)
    for step in range(n_labels):
        ready = outside
        for before in waits:
            narrowed = ready & ~before[:, outside].any(axis=1)
            ready = narrowed if narrowed.any() else ready
        label = int(ranked(np.where(ready, pull if step else affinity.sum(axis=1), -np.inf))[0])
        anchor = np.flatnonzero(cliques[anchors[label]])
        closest = anchor[ranked(affinity[label, anchor])]
        fits = sizes[label] * np.cumprod(sizes[closest], dtype=np.float64) <= max_states
        cliques[step, [label, *closest[fits]]] = True
        order.append(label)
        outside[label] = False
        offered = affinity[:, cliques[step]].sum(axis=1).round(12)
        anchors[offered >= pull], pull = step, np.maximum(pull, offered)
    return order, cliques
