"""The learner of augmented naive Bayes: encode the rows, choose the arcs, estimate the nodes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.special import expit

from bayesnet_mlc._parallel import one_blas_thread
from bayesnet_mlc.decisions.thresholds import fit_thresholds
from bayesnet_mlc.encoding.features import Encoding
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.learning.arcs import ArcLimits, ArcReader, as_pairs
from bayesnet_mlc.learning.boosting.learner import BoostingOptions, learn_boosted
from bayesnet_mlc.learning.gaussian.components import component_bins
from bayesnet_mlc.learning.gaussian.learner import FINE_TOLERANCE, Learner
from bayesnet_mlc.learning.gaussian.mixed_structures import MixedClimb, MixedStructures
from bayesnet_mlc.learning.gaussian.nodes import component_name
from bayesnet_mlc.learning.gaussian.rows import MixedRows
from bayesnet_mlc.learning.tables.arc_search import ArcScorer, Climb, candidate_arcs, run_search
from bayesnet_mlc.learning.tables.auto_mixture import auto_mixture
from bayesnet_mlc.learning.tables.bases import with_fine_bins, with_graph_bins, with_lasting_bins
from bayesnet_mlc.learning.tables.batches import PartitionedSample, announced
from bayesnet_mlc.learning.tables.discriminative import fit_discriminative, select_discriminative
from bayesnet_mlc.learning.tables.em import family_scopes, fit_tables, tables_of
from bayesnet_mlc.learning.tables.held_out import HeldOut, leave_one_out_loss
from bayesnet_mlc.learning.tables.options import (
    SEARCHES,
    TableFit,
    em_of,
    encoding_of,
    has_structure,
    seed_of,
    smoothing_of,
)
from bayesnet_mlc.learning.tables.sample import Sample, labelled
from bayesnet_mlc.learning.tables.scoring import scoring_of
from bayesnet_mlc.learning.tables.smoothing import Family
from bayesnet_mlc.learning.tables.structures import Structures
from bayesnet_mlc.learning.tables.tally import Blueprint, Tally
from bayesnet_mlc.network.network import Network

_THRESHOLD_ROWS = 2000  # Enough to place a cut in their probabilities.
# The structures that are chosen by conditional mutual information, and so report it.
_FROM_INFORMATION = ("tan", "forest", "kdb", "auto", *SEARCHES)


@dataclass(eq=False, repr=False, kw_only=True)
class AugmentedOptions(BoostingOptions):
    """The options of `AugmentedNaiveBayes` that its learner reads."""

    parameters: str = "counts"
    root: str | int | None = None
    k: int = 2
    max_members: int = 100
    numeric: str = "bins"
    n_components: int | str = 1
    shrinkage: str | tuple[float, float] = "auto"


def learn_augmented(training: TrainingSet, options: AugmentedOptions) -> TableFit:
    """Learn a network in which the class is a parent of every feature."""
    if has_structure(options, "boosted"):
        return learn_boosted(training, options)
    known, is_plain = labelled(training), options.numeric == "bins" and options.n_components == 1
    mixed = None if is_plain else _learn_mixed(known, options)
    if mixed and (mixed.network.continuous or mixed.network.hidden):
        return mixed
    fit = learn_tables(Sample.of(known, encoding_of(options), options.n_jobs), training, options)
    if mixed and mixed.selection is not None:  # It shows why there are no components.
        fit = replace(fit, selection=mixed.selection)
    return fit if is_plain else replace(fit, n_components=1)


def learn_first_batch(training: TrainingSet, options: AugmentedOptions) -> TableFit:
    """Learn counted tables, with bins and states that leave room for the rows to come."""
    sample = Sample.of(known := labelled(training), encoding_of(options), options.n_jobs)
    fit = learn_tables(sample := with_lasting_bins(sample, known, options.bins), training, options)
    target, *features = sample.variables
    variables = [target, *(announced(own, known.features, options.missing) for own in features)]
    blueprints = Tally.from_plain(cast(dict[str, Any], fit.tally)).blueprints
    tally = Tally.of(blueprints, Sample.like(variables, known, options, "raise"))
    return replace(fit, tally=tally.plain())


def learn_tables(
    sample: Sample | PartitionedSample, training: TrainingSet, options: AugmentedOptions
) -> TableFit:
    """Learn tables of observed features. ``sample`` has the rows whose class is known."""
    smoothing, seed, for_arcs = smoothing_of(options), seed_of(options), sample
    if is_discriminative := options.parameters == "discriminative":
        for_arcs = with_graph_bins(cast(Sample, sample), known := labelled(training), options.bins)
    reader, limits = _read_limits(sample, training, options)
    structures = Structures(for_arcs, limits)
    record: dict[str, Any] = {}
    if has_structure(options, *_FROM_INFORMATION):
        record["cmi"] = structures.cmi_frame()
    if has_structure(options, "auto") and is_discriminative:
        fine = with_fine_bins(cast(Sample, sample), known, options.bins, limits.most_parents)
        fit = select_discriminative(fine, structures.candidates(), smoothing, seed)
        return replace(fit, **record)
    if has_structure(options, "auto"):
        blueprints, record["selection"] = auto_mixture(structures, smoothing, seed)
    elif has_structure(options, *SEARCHES):
        assert isinstance(for_arcs, Sample)
        held, allowed = HeldOut.of_class(for_arcs), candidate_arcs(for_arcs, limits)
        climb = Climb(held, structures.naive(), smoothing, scoring_of(options, held), allowed)
        record |= run_search(climb, options, limits.required)
        blueprints = [Blueprint(climb.families, smoothing)]
    else:
        scorer = ArcScorer(structures, reader, partial(leave_one_out_loss, for_arcs, smoothing))
        members = _members(structures, options, reader, limits, scorer)
        blueprints = [Blueprint(families, smoothing) for families in members]
    if is_discriminative:
        n_parents = max(len(family.parents) for b in blueprints for family in b.families)
        sample = with_fine_bins(cast(Sample, sample), known, options.bins, n_parents)
    elif options.missing == "em":  # The rows of unknown class count too.
        sample = Sample.like(sample.variables, training, options, "ignore")
    return replace(estimate_tables(blueprints, sample, options), **record)


def estimate_tables(
    blueprints: Sequence[Blueprint], sample: Any, options: AugmentedOptions
) -> TableFit:
    """Estimate the tables of given arcs: for P(class | features), by EM or from counts."""
    if options.parameters == "discriminative":
        return fit_discriminative(sample, blueprints, seed_of(options))
    if options.missing == "em":
        return fit_tables(blueprints, sample, options)
    tally = Tally.of(blueprints, sample)
    fit = TableFit(tally.network(), tally=tally.plain())
    is_plain = isinstance(sample, Sample) and isinstance(fit.network, Network)
    if is_plain and sample.sizes[0] == 2 and sample.codes.min() >= 0:
        return replace(fit, thresholds=_thresholds(cast(Network, fit.network), sample))
    return fit


def _thresholds(network: Network, sample: Sample) -> Any:
    """Look up some complete rows' probabilities, as a query would take longer than the counting."""
    rows = np.random.default_rng(0).permutation(len(sample))[:_THRESHOLD_ROWS]
    codes, log_odds = sample.codes.take(rows, axis=1), np.zeros(len(rows))
    with np.errstate(divide="ignore", invalid="ignore"):  # Unsmoothed tables hold zeros.
        for table, scope in zip(tables_of(network), family_scopes(network), strict=True):
            cells: Any = np.intp(0)
            for at, size in zip(scope[1:], table.shape[1:], strict=True):  # The class is first.
                cells = cells * size + codes[at].astype(np.intp)
            log_odds += np.log(table[1] / table[0]).take(cells)
    second = expit(log_odds)
    marginals = np.column_stack([1 - second, second])
    return fit_thresholds(sample.variables[:1], [marginals], codes[:1], sample.weights[rows])


@one_blas_thread()
def _learn_mixed(training: TrainingSet, options: AugmentedOptions) -> TableFit | None:
    """Learn a network with Gaussian nodes or a hidden variable, unless it would have neither."""
    rows, smoothing = _mixed_rows(training, options), smoothing_of(options)
    if options.n_components == 1 and not rows.slots:
        return None
    hidden = [] if options.n_components == 1 else [component_name(rows.sample.variables)]
    reader, limits = _read_limits(rows.sample, training, options, hidden)
    linked = bool(limits.required) or not has_structure(options, "naive")
    choices = options.shrinkage, options.n_components, em_of(options, FINE_TOLERANCE)
    learner = Learner(rows, linked, smoothing, *choices, seed_of(options))
    structures = MixedStructures(rows, learner.moments, limits, cross_arcs=not hidden)
    record = {"cmi": structures.cmi_frame()} if has_structure(options, *_FROM_INFORMATION) else {}
    if has_structure(options, "auto"):
        return replace(learner.select(structures.candidates()), **record)
    if has_structure(options, *SEARCHES):
        scoring = scoring_of(options, HeldOut.of_class(rows.sample))
        shrinkage = learner.trial(structures.tree()).shrinkage
        climb = MixedClimb(structures, shrinkage, smoothing, scoring)
        record |= run_search(climb, options, limits.required)
        members = [climb.families]
    elif has_structure(options, "full"):
        members = [structures.full()]
    else:  # Gaussian nodes have no counts to subtract, so a user's search is cross-validated.
        scorer = ArcScorer(structures, reader, lambda families: learner.trial(families).log_loss)
        constants = [scale.variable.name for scale in rows.scales if not scale.sd]
        members = _members(structures, options, reader, limits, scorer, constants)
    name = options.structure if isinstance(options.structure, str) else "given"
    return replace(learner.fit(name, members), **record)


def _mixed_rows(training: TrainingSet, options: AugmentedOptions) -> MixedRows:
    def read(encoding: Encoding) -> MixedRows:
        return MixedRows.of(Sample.of(training, encoding, options.n_jobs), training.features)

    binned = encoding_of(options)
    if options.numeric == "bins" and not isinstance(options.bins, str | Mapping):
        return read(binned)
    rows = read(replace(binned, numeric="gaussian"))
    if options.numeric == "gaussian" or not rows.slots:
        return rows
    edges = component_bins(rows, options.n_components, seed_of(options))
    named = options.bins if isinstance(options.bins, Mapping) else {}
    return read(replace(binned, bins={**edges, **named}))


def _read_limits(
    sample: Any, training: TrainingSet, options: AugmentedOptions, hidden: Sequence[str] = ()
) -> tuple[ArcReader, ArcLimits]:
    """Read arcs between features. Those from the class and a component are implied."""
    names = [variable.name for variable in sample.variables]
    frame, implied = training.features, [names[0], *hidden]
    reader = ArcReader(names, "feature", 1, frame.names, implied, numbered=frame.is_numbered)
    limits = reader.limits(options.required_arcs, options.forbidden_arcs)
    if has_structure(options, "tan", "forest", *SEARCHES):
        limits.check_parents(1, "feature", f"structure={options.structure!r}")
    return reader, limits


def _members(
    structures: Structures,
    options: AugmentedOptions,
    reader: ArcReader,
    limits: ArcLimits,
    scorer: ArcScorer,
    constants: Collection[str] = (),
) -> list[list[Family]]:
    """Give the families of each network, for a structure that needs none of our searches."""
    if has_structure(options, "naive"):
        return [structures.naive(limits.required)]
    if has_structure(options, "aode"):
        return structures.stars(options.max_members)
    if has_structure(options, "kdb"):
        return [structures.k_dependence(options.k)]
    if isinstance(options.structure, str):
        root = None if options.root is None else reader.position("root", options.root)
        return [structures.tree(root, pruned=has_structure(options, "forest"))]
    arcs = options.structure(scorer) if callable(options.structure) else options.structure
    given, (target, *features) = reader.acyclic("structure", arcs), reader.names
    listed = {child for parent, child in as_pairs(arcs) if parent == target}
    if listed and (others := [name for name in features if name not in {*listed, *constants}]):
        raise BayesNetError(
            f"structure has arcs from {target!r} to some features, but not to {listing(others)}. "
            "Here the class is a parent of every feature, so leave its arcs out. To use a graph "
            "exactly as it is, pass it to BayesNetClassifier."
        )
    barred = (arc for arc in given if arc in limits.forbidden)
    limits.refuse(barred, "is in structure and in forbidden_arcs. Take it out of one.")
    both = [(reader.names[p], reader.names[c]) for p, c in (*given, *limits.required)]
    return [structures.naive(reader.acyclic("structure and required_arcs", both))]
